"""Arithmetic on sizes and positions that may be unknown until a graph runs, for sparse and ragged tensors.

Their ops split in two. Positions whose number depends on data are worked out on the host, by `positions`.
Values only ever move through ordinary ops, which is what gives them gradients and any dtype.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import index_dtype
from tf2jax_ctrl._ops.math import cast, equal, maximum, reduce_max
from tf2jax_ctrl._ops.shape_rules import (
    no_result,
)

Size = Any  # an int where it is known, and otherwise an INT64 scalar
INT64 = index_dtype("", dtypes.int64)  # int32 where 64 bits are off


def known(size: Size) -> int | None:
    return size if isinstance(size, int) else None


def as_size(value: TensorLike) -> Size:
    if isinstance(value, int | np.integer):
        return int(value)
    tensor = convert_to_tensor(value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"A size or an index must be an integer, not {tensor.dtype.name}. Use tf.cast.")
    tensor.shape.assert_has_rank(0)
    found = static_value(tensor)
    return cast(tensor, INT64) if found is None else int(found)


def as_sizes(vector: TensorLike) -> list[Size]:
    """The entries of a vector whose length is known."""
    if isinstance(vector, list | tuple):
        return [as_size(item) for item in vector]
    vector = convert_to_tensor(vector)
    count = vector.shape.with_rank(1)[0]
    if count is None:
        raise ValueError("The length of this vector of sizes must be known. Use tf.ensure_shape on it.")
    found = array.get_static_value(vector, partial=True)
    return [as_size(vector[i] if found is None or found[i] is None else found[i]) for i in range(count)]


def rank_of(op: str, value: Any) -> int:
    if value.shape.rank is None:
        raise ValueError(f"{op} needs to know the rank of its input. Give it with tf.ensure_shape or a spec.")
    return value.shape.rank


def dim(tensor: Tensor, axis: int = 0) -> Size:
    size = tensor.shape[axis]
    return array.shape(tensor, INT64)[axis] if size is None else size


def dims(tensor: Tensor) -> list[Size]:
    return [dim(tensor, axis) for axis in range(rank_of("This op", tensor))]


def as_tensor(sizes: Size | Sequence[Size], dtype: DType = INT64) -> Tensor:
    return cast(convert_to_tensor(sizes, INT64), dtype)


def iota(count: Size, dtype: DType = INT64) -> Tensor:
    return array.identity(array.range(as_tensor(count, dtype)))


def larger(one: Size, other: Size) -> Size:
    return max(one, other) if isinstance(one, int) and isinstance(other, int) else maximum(one, other)


def longest(lengths: Tensor) -> Size:
    """The largest of some lengths, or 0 if there is none."""
    return as_size(maximum(reduce_max(lengths), 0))


def reshaped(tensor: Tensor, sizes: Sequence[Size]) -> Tensor:
    result = array.reshape(tensor, as_tensor(list(sizes)))
    result.set_shape([known(size) for size in sizes])
    return result


def merged(tensor: Tensor, first: int, last: int) -> Tensor:
    """The axes from `first` to `last` as one."""
    if first == last:
        return tensor
    sizes = dims(tensor)
    return reshaped(tensor, [*sizes[:first], math.prod(sizes[first : last + 1]), *sizes[last + 1 :]])


def positive_axis(op: str, axis: TensorLike, rank: int | None) -> int:
    found = known(as_size(axis))
    if found is None or (rank is None and found < 0):
        raise ValueError(f"{op}: the axis must be a constant, and may be negative only if the rank is known.")
    if rank is not None and not -rank <= found < rank:
        raise ValueError(f"{op}: axis={found} out of bounds: expected {-rank}<=axis<{rank}.")
    return found if rank is None else found % rank


@operation("sizes.require", shape=no_result, effects=Effects.CHECKS)
def require(ok: TensorLike, message: str) -> None:
    """Raises InvalidArgumentError unless all of `ok` holds."""
    check(convert_to_tensor(ok), message)


@operation("sizes.require_same", shape=no_result, effects=Effects.CHECKS)
def _require_same(one: Tensor, other: Tensor, message: str) -> None:
    require(one.shape == other.shape and equal(one, cast(other, one.dtype)), message)


def require_same(one: Any, other: Any, message: str) -> None:
    """Likewise, unless two sizes or integer tensors have the same shape and elements."""
    if one is other:
        return
    one, other = convert_to_tensor(one), convert_to_tensor(other)
    first, second = static_value(one), static_value(other)
    if one.shape.is_compatible_with(other.shape) and (first is None or second is None):
        _require_same(one, other, message)
    elif first is None or second is None or not np.array_equal(first, second):
        raise invalid_argument(message)


def positions(op: str, fn: Callable[..., Sequence[Any]], inputs: Sequence[Any], *shapes: Any) -> list[Tensor]:
    """Calls `fn` on the NumPy values of `inputs`, for one INT64 tensor for each of `shapes`."""
    tensors = [convert_to_tensor(x, dtype_hint=INT64) for x in inputs]
    return on_host(op, fn, tensors, [TensorSpec(shape, INT64) for shape in shapes])


def splits_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def runs(starts: np.ndarray, lengths: np.ndarray, step: Any = 1) -> np.ndarray:
    """`lengths[i]` numbers from each of `starts`, one run after another."""
    splits = splits_of(lengths)
    return np.repeat(starts - splits[:-1] * step, lengths) + np.arange(splits[-1]) * step
