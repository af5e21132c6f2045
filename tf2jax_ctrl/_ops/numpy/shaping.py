"""Reshaping, joining, splitting and rearranging."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import require_static, static_int, static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops.numpy import shape_rules
from tf2jax_ctrl._ops.numpy.promotion import asarray, promoted, refuse


def as_shape(shape: Any) -> Any:
    """One size stands for a vector's shape."""
    if isinstance(shape, Operand):
        return ops.reshape(shape, [-1])
    if isinstance(shape, list | tuple) and any(isinstance(size, Operand) for size in shape):
        return [asarray(size, dtypes.int32) if isinstance(size, Operand) else size for size in shape]
    return [int(shape)] if isinstance(shape, numbers.Integral) else shape


def axis_of(a: Tensor, axis: TensorLike) -> int:
    return normalize_axis_index(static_int("numpy", "the axis", axis), a.ndim)


def shape(a: TensorLike) -> TensorShape:
    return asarray(a).shape


def ndim(a: TensorLike) -> int | None:
    return shape(a).rank


def size(x: TensorLike, axis: None = None) -> Any:
    refuse("size", axis=axis)
    count = shape(x).num_elements()
    return ops.size(x) if count is None else count


def isscalar(num: TensorLike) -> bool:
    return ndim(num) == 0


def reshape(a: TensorLike, newshape: TensorLike, order: str = "C") -> Tensor:
    if order not in ("C", "F"):
        raise ValueError(f'reshape: order must be "C" or "F", not {order!r}.')
    if order == "F":
        return transpose(ops.reshape(transpose(a), as_shape(newshape)[::-1]))
    return ops.reshape(asarray(a), as_shape(newshape))


def ravel(a: TensorLike) -> Tensor:
    return reshape(a, -1)


def flatten(a: TensorLike, order: str = "C") -> Tensor:
    return reshape(a, -1, "C" if order in ("A", "K") else order)


def expand_dims(a: TensorLike, axis: TensorLike) -> Tensor:
    return ops.expand_dims(asarray(a), axis)


def squeeze(a: TensorLike, axis: Any = None) -> Tensor:
    return ops.squeeze(asarray(a), axis)


def transpose(a: TensorLike, axes: TensorLike = None) -> Tensor:
    return ops.transpose(asarray(a), axes)


@operation("experimental.numpy.swapaxes", shape=shape_rules.swapaxes)
def swapaxes(a: TensorLike, axis1: int, axis2: int) -> Tensor:
    a = asarray(a)
    first, second = axis_of(a, axis1), axis_of(a, axis2)
    return ops.transpose(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@operation("experimental.numpy.moveaxis", shape=shape_rules.moveaxis)
def moveaxis(a: TensorLike, source: Any, destination: Any) -> Tensor:
    a = asarray(a)
    old, new = (
        normalize_axis_tuple(static_ints("moveaxis", "an axis", x), a.ndim) for x in (source, destination)
    )
    order = [i for i in range(a.ndim) if i not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return ops.transpose(a, order)


@operation("numpy.with_rank", shape=shape_rules.with_rank)
def with_rank(a: Tensor, rank: int) -> Tensor:
    """`a` with as many leading axes of size 1 as bring it to `rank`."""
    return a if a.ndim >= rank else ops.reshape(a, [*[1] * (rank - a.ndim), *a.shape])


def _one_or_all(arrays: list[Tensor]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


def atleast_1d(*arys: TensorLike) -> Any:
    return _one_or_all([with_rank(asarray(a), 1) for a in arys])


def atleast_2d(*arys: TensorLike) -> Any:
    return _one_or_all([with_rank(asarray(a), 2) for a in arys])


@operation("numpy.with_depth", shape=shape_rules.with_depth)
def _with_depth(a: Tensor) -> Tensor:
    return a[..., None] if a.ndim == 2 else a


@composed("experimental.numpy.atleast_3d")
def atleast_3d(*arys: TensorLike) -> Any:
    return _one_or_all([_with_depth(a) for a in map(atleast_2d, arys)])


def broadcast_to(array: TensorLike, shape: TensorLike) -> Tensor:
    return ops.broadcast_to(asarray(array), as_shape(shape))


@operation("numpy.broadcast_with", shape=shape_rules.broadcast_with, no_gradient=("others",))
def _broadcast_with(a: Tensor, others: Sequence[Tensor]) -> Tensor:
    return ops.broadcast_to(a, np.broadcast_shapes(*(tuple(x.shape) for x in (a, *others))))


@composed("experimental.numpy.broadcast_arrays")
def broadcast_arrays(*args: TensorLike, **kwargs: Any) -> list[Tensor]:
    refuse("broadcast_arrays", **{name: value or None for name, value in kwargs.items()})
    arrays = [asarray(a) for a in args]
    return [_broadcast_with(a, arrays) for a in arrays]


def concatenate(arys: Sequence[TensorLike], axis: int | None = 0) -> Tensor:
    arrays = promoted(*arys) if isinstance(arys, list | tuple) else [asarray(arys)]
    if not arrays:
        raise ValueError("concatenate needs at least one array.")
    return ops.concat([ravel(a) for a in arrays], 0) if axis is None else ops.concat(arrays, axis)


def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    return concatenate([ravel(arr), ravel(values)]) if axis is None else concatenate([arr, values], axis)


def stack(arrays: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """As in TensorFlow, one tensor has its first axis swapped with `axis`."""
    return swapaxes(arrays, 0, axis) if isinstance(arrays, Tensor) else ops.stack(promoted(*arrays), axis)


@operation("experimental.numpy.hstack", shape=shape_rules.hstack)
def hstack(tup: Sequence[TensorLike]) -> Tensor:
    arrays = [atleast_1d(a) for a in tup]
    return concatenate(arrays, int(any(a.ndim > 1 for a in arrays)))


def vstack(tup: Sequence[TensorLike]) -> Tensor:
    return concatenate([atleast_2d(a) for a in tup])


def dstack(tup: Sequence[TensorLike]) -> Tensor:
    return concatenate([atleast_3d(a) for a in tup], 2)


def split(ary: TensorLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary = asarray(ary)
    if isinstance(indices_or_sections, numbers.Integral):
        return ops.split(ary, int(indices_or_sections), axis)
    before = (slice(None),) * axis_of(ary, axis)
    return [ary[*before, start:stop] for start, stop in itertools.pairwise([0, *indices_or_sections, None])]


def _split_evenly(ary: TensorLike, indices_or_sections: Any, axis: int) -> list[Tensor]:
    ary = asarray(ary)
    if isinstance(indices_or_sections, int) and (ary.shape[axis] or 0) % indices_or_sections:
        raise ValueError(f"Axis {axis} of shape {ary.shape} has no {indices_or_sections} equal parts.")
    return split(ary, indices_or_sections, axis)


def vsplit(ary: TensorLike, indices_or_sections: Any) -> list[Tensor]:
    return _split_evenly(ary, indices_or_sections, 0)


def hsplit(ary: TensorLike, indices_or_sections: Any) -> list[Tensor]:
    return _split_evenly(ary, indices_or_sections, int(ndim(ary) != 1))


def dsplit(ary: TensorLike, indices_or_sections: Any) -> list[Tensor]:
    return _split_evenly(ary, indices_or_sections, 2)


@operation("experimental.numpy.tile", shape=shape_rules.tile)
def tile(a: TensorLike, reps: TensorLike) -> Tensor:
    counts = static_ints("tile", "reps", reps)
    a = with_rank(asarray(a), len(counts))
    return ops.tile(a, [*[1] * (a.ndim - len(counts)), *counts])


def repeat(a: TensorLike, repeats: TensorLike, axis: int | None = None) -> Tensor:
    return ops.repeat(asarray(a), repeats, axis)


@operation("experimental.numpy.pad", shape=shape_rules.pad, no_gradient=("kwargs",))
def pad(array: TensorLike, pad_width: TensorLike, mode: str, **kwargs: Any) -> Tensor:
    array, value = asarray(array), kwargs.pop("constant_values", 0)
    refuse("pad", **kwargs)
    if mode not in ("constant", "reflect", "symmetric"):
        raise ValueError(f'pad: the mode must be "constant", "reflect" or "symmetric", not {mode!r}.')
    widths = np.broadcast_to(require_static("pad", "the widths", pad_width), (array.ndim, 2))
    return ops.pad(array, widths, mode.upper(), asarray(value, array.dtype))


@operation("experimental.numpy.flip", shape=shape_rules.flip)
def flip(m: TensorLike, axis: Any = None) -> Tensor:
    m = asarray(m)
    return ops.reverse(m, list(range(m.ndim) if axis is None else static_ints("flip", "the axis", axis)))


def flipud(m: TensorLike) -> Tensor:
    return flip(m, 0)


def fliplr(m: TensorLike) -> Tensor:
    return flip(m, 1)


def roll(a: TensorLike, shift: TensorLike, axis: TensorLike = None) -> Tensor:
    a = asarray(a)
    return (
        ops.reshape(ops.roll(ravel(a), shift, 0), ops.shape(a)) if axis is None else ops.roll(a, shift, axis)
    )


def rot90(m: TensorLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    m = asarray(m)
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
