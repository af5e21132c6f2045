"""Repeating, padding, rolling and reversing."""

import math

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.allocation import build, check_allocation
from tf2jax_ctrl._ops.array.arguments import (
    Pairs,
    Shape,
    dims_of,
    index_tensor,
    pad_mode,
    static_axes,
    static_pairs,
    static_shape,
    widened,
)
from tf2jax_ctrl._ops.array.gathering import take


@kernel(cost=1, linear=Linearity.JOINT)
def _tile(xp: Namespace, x: Array, *, multiples: Shape) -> Array:
    return xp.tile(x, multiples)


@operation("tile", shape=shape_rules.tile, tf="Tile", kernel=_tile)
def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """Copies of `input`, `multiples[i]` of them along axis `i`."""
    tensor, counts = convert_to_tensor(input), static_shape("tile", multiples, "multiples")
    if len(counts) != tensor.ndim:
        raise invalid_argument(
            f"tile: multiples {list(counts)} needs one entry for each axis of {tensor.shape}."
        )
    shape = [dim * count for dim, count in zip(dims_of(tensor), counts)]
    return build("tile", shape, tensor.dtype, _tile, tensor, multiples=counts)


def _repeat(xp: Namespace, x: Array, *, count: int, axis: int) -> Array:
    return xp.repeat(x, count, axis)


@operation("repeat", shape=shape_rules.repeat)
def repeat(
    input: TensorLike, repeats: TensorLike, axis: int | None = None, name: str | None = None
) -> Tensor:
    """Each slice along `axis` so many times in a row. Without an axis, `input` is flattened first."""
    tensor, counts = convert_to_tensor(input), static_shape("repeat", repeats, "repeats")
    if axis is None or not tensor.ndim:
        tensor = apply(kernels.reshape, tensor, shape=(tensor._value.size,))
    dims, at = dims_of(tensor), 0 if axis is None else static_int("repeat", "the axis", axis)
    if not -len(dims) <= at < len(dims):
        raise ValueError(f"repeat: axis {at} is not in [{-len(dims)}, {len(dims)}).")
    at %= len(dims)
    if len(counts) == 1:
        return build("repeat", (*dims, *counts), tensor.dtype, _repeat, tensor, count=counts[0], axis=at)
    if len(counts) != dims[at]:
        raise ValueError(f"repeat: there are {len(counts)} repeats for an axis of size {dims[at]}.")
    check_allocation("repeat", (*dims[:at], sum(counts), *dims[at + 1 :]), tensor.dtype)
    return apply(take, tensor, convert_to_tensor(np.repeat(np.arange(dims[at]), counts)), axis=at)


@kernel(cost=1, linear=Linearity.JOINT)
def padded(xp: Namespace, x: Array, value: Array, *, widths: Pairs) -> Array:
    if xp is not np:
        return xp.pad(x, widths, constant_values=value) if widths else x
    result: Array = np.full([size + sum(pair) for size, pair in zip(x.shape, widths)], value, x.dtype)
    result[..., *(slice(low, low + size) for size, (low, _) in zip(x.shape, widths))] = x
    return result


def _mirror_pad(xp: Namespace, x: Array, *, widths: Pairs, mode: str) -> Array:
    return xp.pad(x, widths, mode) if widths else x


@operation("pad", shape=shape_rules.pad, no_gradient=("constant_values",))
def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Adds `paddings[i]` entries before and after axis `i`: a constant, or a mirror image."""
    tensor, mode = convert_to_tensor(tensor), pad_mode(mode)
    dims, widths = dims_of(tensor), static_pairs("pad", "paddings", paddings, tensor.ndim)
    if mode != "constant":
        edge = int(mode == "reflect")
        if any(max(pair) > dim - edge for dim, pair in zip(dims, widths)):
            limit = "smaller than" if edge else "at most"
            raise invalid_argument(f"pad: to mirror, each of {widths} must be {limit} its size in {dims}.")
        return apply(_mirror_pad, tensor, widths=widths, mode=mode)
    if isinstance(constant_values, int | float) and constant_values == 0:
        constant_values = b"" if tensor.dtype is dtypes.string else False  # fits every other dtype
    _, value = convert_alike("pad", tensor, constant_values)
    if value.ndim:
        raise invalid_argument(f"pad: constant_values must be a scalar, not of shape {value.shape}.")
    if not isinstance(constant_values, int | float):
        value = apply(kernels.stop_gradient, value)
    shape = [dim + sum(pair) for dim, pair in zip(dims, widths)]
    return build("pad", shape, tensor.dtype, padded, tensor, value, widths=widths)


def _roll(xp: Namespace, x: Array, shifts: Array, *, axes: Shape) -> Array:
    for shift, axis in zip(widened(shifts).reshape(-1), axes):
        x = xp.roll(x, shift % max(x.shape[axis], 1), axis)
    return x


@operation("roll", shape=shape_rules.roll, tf="Roll")
def roll(input: TensorLike, shift: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Moves elements along axes, wrapping around. `shift` may be traced."""
    tensor, shift = convert_to_tensor(input), index_tensor("roll", shift)
    axes = static_axes("roll", axis, tensor.ndim)
    if shift.ndim > 1 or math.prod(dims_of(shift)) != len(axes):
        raise invalid_argument(f"roll: a shift of shape {shift.shape} does not match the axes {list(axes)}.")
    return apply(_roll, tensor, shift, axes=axes)


def _reverse(xp: Namespace, x: Array, *, axes: Shape) -> Array:
    return xp.flip(x, axes)


@operation("reverse", shape=shape_rules.reverse, tf="ReverseV2")
def reverse(tensor: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Reverses each axis in the vector `axis`."""
    tensor = convert_to_tensor(tensor)
    axes = static_axes("reverse", axis, tensor.ndim)
    if convert_to_tensor(axis).ndim != 1 or len(set(axes)) != len(axes):
        raise invalid_argument(f"reverse: axis must be a vector that names no axis twice, not {axis}.")
    return apply(_reverse, tensor, axes=axes)


def _reverse_sequence(xp: Namespace, x: Array, lengths: Array, *, axes: tuple[int, int]) -> Array:
    x = xp.moveaxis(x, axes, (0, 1))
    steps, lengths = xp.arange(x.shape[1]), lengths[:, None]
    sources = xp.where(steps < lengths, xp.minimum(lengths, x.shape[1]) - 1 - steps, steps)
    return xp.moveaxis(x[xp.arange(len(x))[:, None], sources], (0, 1), axes)


@operation("reverse_sequence", shape=shape_rules.reverse_sequence, tf="ReverseSequence")
def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of batch entry `i`."""
    op = "reverse_sequence"
    tensor, lengths = convert_to_tensor(input), index_tensor(op, seq_lengths)
    if seq_axis is None:
        raise TypeError(f"{op} needs seq_axis.")
    batch, steps = (static_axis(op, axis, tensor.ndim) for axis in (batch_axis or 0, seq_axis))
    if batch == steps or dims_of(lengths) != (dims_of(tensor)[batch],):
        raise invalid_argument(
            f"{op}: needs two different axes and one length for each batch entry, but has axes {batch} and "
            f"{steps} of shape {tensor.shape}, and lengths of shape {lengths.shape}."
        )
    check_indices(op, lengths, dims_of(tensor)[steps] + 1)
    return apply(_reverse_sequence, tensor, lengths, axes=(batch, steps))
