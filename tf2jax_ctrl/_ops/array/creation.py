"""Tensors made from a shape and a few values."""

import math
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import context, graph_being_recorded, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import SMALL, apply
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import ELEMENTWISE, composed, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import require_static, static_axis, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import (
    Shape,
    convert_all,
    dims_of,
    on_and_off,
    one_hot_indices,
    refuse_layout,
    static_shape,
    widened,
)


def _spread(op: str, value: Tensor, shape: Shape) -> Tensor:
    return build(op, shape, value.dtype, kernels.broadcast_to, value, shape=shape)


def constant(value: TensorLike, dtype: Any = None, shape: Any = None, name: str | None = "Const") -> Tensor:
    """`value` as a tensor. With `shape`, it is reshaped, or repeated if it has one element."""
    if isinstance(value, Tensor) and dtype is not None and value.dtype != dtype:
        raise TypeError(f"constant: the value is {value.dtype.name}, not {dtype!r}. Use tf.cast.")
    tensor = convert_to_tensor(value, dtype)
    if shape is None:
        is_named = context.graph is not None and name != "Const" and not isinstance(value, Operand)
        return graph_being_recorded().named(tensor, name) if is_named else tensor  # type: ignore[no-any-return]
    dims, count = tuple(TensorShape(shape)), tensor._value.size
    if None in dims or count not in (1, math.prod(dims)):
        raise TypeError(f"constant: a value of {count} elements cannot fill the shape {list(dims)}.")
    if count == math.prod(dims):
        return apply(kernels.reshape, tensor, shape=dims)
    return _spread("constant", apply(kernels.reshape, tensor, shape=()), dims)


def _uniform(op: str, shape: Shape, value: bool, dtype: Any, layout: Any) -> Tensor:
    refuse_layout(op, layout)
    dtype = dtypes.as_dtype(dtype)
    scalar = convert_to_tensor(b"" if dtype is dtypes.string and not value else value, dtype)
    if isinstance(size := math.prod(shape), int) and size <= SMALL:
        return Tensor(np.full(shape, scalar._value))
    return _spread(op, scalar, shape)


@operation("zeros", shape=shape_rules.uniform)
def zeros(
    shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of zeros."""
    return _uniform("zeros", static_shape("zeros", shape), False, dtype, layout)


@operation("ones", shape=shape_rules.uniform)
def ones(
    shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of ones."""
    return _uniform("ones", static_shape("ones", shape), True, dtype, layout)


@operation("zeros_like", shape=ELEMENTWISE, tf="ZerosLike", no_gradient=True)
def zeros_like(input: TensorLike, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Zeros in the shape of `input`, and by default in its dtype."""
    like = convert_to_tensor(input)
    return _uniform("zeros_like", dims_of(like), False, like.dtype if dtype is None else dtype, layout)


@operation("ones_like", shape=ELEMENTWISE, tf="OnesLike", no_gradient=True)
def ones_like(input: TensorLike, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Ones in the shape of `input`, and by default in its dtype."""
    like = convert_to_tensor(input)
    return _uniform("ones_like", dims_of(like), True, like.dtype if dtype is None else dtype, layout)


@operation("fill", shape=shape_rules.fill, tf="Fill")
def fill(dims: TensorLike, value: TensorLike, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor with the scalar `value` everywhere."""
    refuse_layout("fill", layout)
    value = convert_to_tensor(value)
    if dims_of(value) not in ((), (1,)):
        raise invalid_argument(f"fill: value must be a scalar, not of shape {value.shape}. Use broadcast_to.")
    scalar = apply(kernels.reshape, value, shape=()) if value.ndim else value
    return _spread("fill", scalar, static_shape("fill", dims))


def _eye(xp: Namespace, *, shape: Shape, dtype: DType) -> Array:
    return xp.broadcast_to(xp.eye(*shape[-2:], dtype=dtype._numpy), shape)


@operation("eye", shape=shape_rules.eye)
def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    sizes = [num_rows, num_rows if num_columns is None else num_columns]
    if any(isinstance(size, float) for size in sizes):
        raise TypeError(f"eye: num_rows and num_columns must be integers, not {sizes}.")
    batch = () if batch_shape is None else static_shape("eye", batch_shape)
    shape = batch + static_shape("eye", [static_int("eye", "the size", size) for size in sizes])
    dtype = convert_to_tensor(False, dtype).dtype
    return build("eye", shape, dtype, _eye, shape=shape, dtype=dtype)


@no_gradient
def _one_hot(xp: Namespace, indices: Array, on: Array, off: Array, *, depth: int, axis: int) -> Array:
    indices = widened(indices)
    classes = xp.arange(depth, dtype=indices.dtype).reshape(depth, *[1] * (indices.ndim - axis))
    return xp.where(xp.expand_dims(indices, axis) == classes, on, off)


@operation("one_hot", shape=shape_rules.one_hot, tf="OneHot", no_gradient=True)
def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`on_value` at each index along a new axis, `off_value` elsewhere. An index out of range is all off."""
    indices, (on, off) = one_hot_indices(indices), on_and_off(on_value, off_value, dtype)
    depth, axis = static_int("one_hot", "the depth", depth), -1 if axis is None else axis
    if depth < 0 or axis < -1:
        raise invalid_argument(f"one_hot: needs depth >= 0 and axis >= -1, not {depth} and {axis}.")
    axis = static_axis("one_hot", axis, indices.ndim + 1)
    return build(
        "one_hot", (*dims_of(indices), depth), on.dtype, _one_hot, indices, on, off, depth=depth, axis=axis
    )


@no_gradient
def _sequence_mask(xp: Namespace, lengths: Array, *, maxlen: int, counter: np.dtype, dtype: DType) -> Array:
    return (xp.arange(maxlen, dtype=counter) < lengths.astype(counter)[..., None]).astype(dtype._numpy)


@operation("sequence_mask", shape=shape_rules.sequence_mask, no_gradient=True)
def sequence_mask(
    lengths: TensorLike, maxlen: TensorLike = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """True in the first `lengths[...]` places of a new last axis. To compile, give a fixed `maxlen`."""
    lengths = convert_to_tensor(lengths)
    if maxlen is None:
        limit = require_static("sequence_mask", "the default maxlen", lengths).max(initial=0)
    else:
        limit = require_static("sequence_mask", "maxlen", maxlen)
    if limit.ndim:
        raise ValueError(f"sequence_mask: maxlen must be a scalar, not of shape {limit.shape}.")
    if limit < 0:
        raise invalid_argument(f"sequence_mask: maxlen must not be negative, but is {limit}.")
    dtype = convert_to_tensor(False, dtype).dtype
    options = {"maxlen": math.ceil(limit.item()), "counter": limit.dtype, "dtype": dtype}
    return build(
        "sequence_mask", (*dims_of(lengths), options["maxlen"]), dtype, _sequence_mask, lengths, **options
    )


def _grid(xp: Namespace, x: Array, *, axis: int, shape: Shape) -> Array:
    return xp.broadcast_to(x.reshape(x.size, *[1] * (len(shape) - axis - 1)), shape)


@operation("array.grid", shape=shape_rules.grid, no_gradient=("vectors",))
def _over_grid(x: Tensor, vectors: list[Tensor], axis: int) -> Tensor:
    """`x` along one axis of the grid that `vectors` span."""
    shape = tuple(vector._value.size for vector in vectors)
    return build("meshgrid", shape, x.dtype, _grid, x, axis=axis, shape=shape)


@composed("meshgrid")
def meshgrid(*args: TensorLike, **kwargs: Any) -> list[Tensor]:
    """Each vector, repeated over the grid of them all. `indexing` is "xy" (the default) or "ij"."""
    if unknown := kwargs.keys() - {"indexing", "name"}:
        raise TypeError(f"meshgrid takes the keywords indexing and name, not {sorted(unknown)}.")
    indexing = kwargs.get("indexing", "xy")
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: indexing must be "xy" or "ij", not {indexing!r}.')
    vectors, axes = convert_all("meshgrid", args), list(range(len(args)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    return [_over_grid(x, [vectors[i] for i in axes], axis) for x, axis in zip(vectors, axes)]
