"""Ops that make, densify, reorder, cut and join sparse tensors. No value changes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array import IndexedSlices
from tf2jax_ctrl._ops.math import cast, equal, maximum, minimum, not_equal, reduce_all, reduce_max, reduce_sum
from tf2jax_ctrl._ops.shape_rules import (
    shape_from,
)
from tf2jax_ctrl._ops.sizes import (
    INT64,
    Size,
    as_size,
    as_sizes,
    as_tensor,
    dims,
    iota,
    known,
    larger,
    positions,
    rank_of,
    require,
    require_same,
)
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse


def axis_of(op: str, axis: TensorLike, rank: int) -> int:
    found = known(as_size(axis))
    if found is None or not -rank <= found < rank:
        raise invalid_argument(f"{op}: the axis must be a constant in [{-rank}, {rank}), not {axis}.")
    return found % rank


def _strides(sizes: Sequence[Size]) -> Tensor:
    return as_tensor([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))])


def raveled(indices: Tensor, sizes: Sequence[Size]) -> Tensor:
    """The row-major position of each row of `indices`."""
    return reduce_sum(indices * _strides(sizes), 1)


def columns(indices: Tensor, axes: Sequence[int]) -> Tensor:
    return array.gather(indices, as_tensor(list(axes)), axis=1)


def picked(sparse: SparseTensor, rows: Tensor) -> SparseTensor:
    return sparse._with_entries(array.gather(sparse.indices, rows), array.picked(sparse.values, rows))


def require_in_bounds(op: str, sparse: SparseTensor) -> None:
    inside = (sparse.indices >= 0) & (sparse.indices < sparse.dense_shape)
    require(inside, f"{op}: an index of the sparse tensor is out of bounds for its dense_shape.")


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, or for strings not empty."""
    tensor = convert_to_tensor(tensor)
    indices = array.where(not_equal(tensor, array.zeros([], tensor.dtype)))
    shape = array.shape(tensor, INT64) if tensor.shape.rank is None else dims(tensor)
    return SparseTensor(indices, array.gather_nd(tensor, indices), shape)


def _scattered_shape(indices: Tensor, values: Tensor, shape: Any, *_: Any) -> TensorSpec:
    return TensorSpec(shape_from("sparse.to_dense", shape), values.dtype)


@operation("sparse.scattered", shape=_scattered_shape, tf="SparseToDense")
def _scattered(indices: Tensor, values: Tensor, shape: Any, default: Tensor, validate: bool) -> Tensor:
    blank = array.fill(shape, default)
    sizes = dims(blank)
    require_in_bounds("sparse.to_dense", SparseTensor(indices, values, sizes))
    places = raveled(indices, sizes)
    if validate:
        require(places[1:] != places[:-1], "sparse.to_dense: an index is repeated. Add up its values first.")
        require(
            places[1:] >= places[:-1], "sparse.to_dense: indices are out of order. Use tf.sparse.reorder."
        )
    if not math.prod(sizes):
        return blank
    return array.reshape(
        array.tensor_scatter_nd_update(array.reshape(blank, [-1]), places[:, None], values), sizes
    )


def to_dense(
    sp_input: SparseTensor,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """The whole tensor. With `validate_indices`, indices must be in order and not repeated."""
    sparse = as_sparse("sparse.to_dense", sp_input)
    default = array.zeros([], sparse.dtype) if default_value is None else default_value
    default = convert_to_tensor(default, sparse.dtype)
    shape = sparse.dense_shape if sparse.shape.rank is None else as_tensor(sparse._sizes("sparse.to_dense"))
    result = _scattered(sparse.indices, sparse.values, shape, default, validate_indices)
    result.set_shape(sparse.shape)
    return result


def to_indicator(sp_input: SparseTensor, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """Bools whose last axis says which ids are among the values of each row."""
    sparse = as_sparse("sparse.to_indicator", sp_input)
    indices = array.concat([sparse.indices[:, :-1], cast(sparse.values, INT64)[:, None]], 1)
    sizes = [*sparse._sizes("sparse.to_indicator")[:-1], as_size(vocab_size)]
    return to_dense(SparseTensor(indices, array.ones_like(sparse.values, dtypes.bool), sizes), False, False)


def eye(
    num_rows: TensorLike, num_columns: TensorLike = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """The sparse identity matrix."""
    sizes = as_sizes([num_rows, num_rows if num_columns is None else num_columns])
    diagonal = iota(as_size(minimum(as_tensor(sizes[0]), sizes[1])))
    return SparseTensor(array.stack([diagonal, diagonal], 1), array.ones_like(diagonal, dtype), sizes)


def _lexsort(xp: Namespace, indices: Array) -> Array:
    return (xp.lexsort(indices.T[::-1]) if indices.size else xp.arange(len(indices))).astype(INT64._numpy)


@operation("sparse.order", shape=lambda indices: TensorSpec([indices.shape[0]], INT64))
def _order(indices: Tensor) -> Tensor:
    return apply(_lexsort, indices)


def reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same entries in row-major order."""
    sparse = as_sparse("sparse.reorder", sp_input)
    return picked(sparse, _order(sparse.indices))


def transpose(sp_input: SparseTensor, perm: TensorLike = None, name: str | None = None) -> SparseTensor:
    """Axis `i` of the result is axis `perm[i]`. By default the axes are reversed."""
    sparse = as_sparse(op := "sparse.transpose", sp_input)
    sizes = sparse._sizes(op)
    axes = list(range(len(sizes)))[::-1] if perm is None else as_sizes(perm)
    if None in map(known, axes):
        new_sizes: Any = array.gather(sparse.dense_shape, perm)
    elif sorted(axis + len(sizes) * (axis < 0) for axis in axes) != list(range(len(sizes))):
        raise invalid_argument(f"{op}: perm must name each of {len(sizes)} axes once, but is {axes}.")
    else:
        axes = [axis % len(sizes) for axis in axes]
        new_sizes = [sizes[axis] for axis in axes]
    return reorder(SparseTensor(columns(sparse.indices, axes), sparse.values, new_sizes))


def reshape(sp_input: SparseTensor, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """The same entries in another dense shape. One size may be -1, to be worked out."""
    sparse = as_sparse(op := "sparse.reshape", sp_input)
    old, asked = sparse._sizes(op), as_sizes(shape)
    total, given = math.prod(old), abs(math.prod(asked))
    missing = total // larger(given, 1)
    new = [as_size(array.where(as_tensor(size) == -1, as_tensor(missing), as_tensor(size))) for size in asked]
    blanks = reduce_sum(cast(as_tensor(asked) == -1, INT64))
    fits = (blanks <= 1) & reduce_all(as_tensor(asked) >= -1) & (as_tensor(math.prod(new)) == total)
    message = f"{op}: the shape must hold as many elements as {sparse.shape}. At most one size may be -1."
    if array.get_static_value(fits) is np.False_:
        raise invalid_argument(message)
    require(fits, message)
    indices = raveled(sparse.indices, old)[:, None] // maximum(_strides(new), 1) % maximum(as_tensor(new), 1)
    return SparseTensor(indices, sparse.values, new)


def expand_dims(sp_input: SparseTensor, axis: TensorLike = None, name: str | None = None) -> SparseTensor:
    """Adds an axis of size one, by default at the end."""
    sparse = as_sparse(op := "sparse.expand_dims", sp_input)
    sizes, indices = sparse._sizes(op), sparse.indices
    at = axis_of(op, -1 if axis is None else axis, len(sizes) + 1)
    zeros = array.zeros_like(sparse.values, INT64)[:, None]
    indices = array.concat([indices[:, :at], zeros, indices[:, at:]], 1)
    return SparseTensor(indices, sparse.values, [*sizes[:at], 1, *sizes[at:]])


def concat(
    axis: int,
    sp_inputs: Sequence[SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Joins along an axis. The other sizes must agree, or with `expand_nonconcat_dims` the largest counts."""
    op = "sparse.concat"
    if not isinstance(sp_inputs, list | tuple) or not sp_inputs:
        raise TypeError(f"{op}: sp_inputs must be a list of at least one SparseTensor.")
    parts = [as_sparse(op, part) for part in sp_inputs]
    if len(parts) == 1:
        return parts[0]
    shapes = [part._sizes(op) for part in parts]
    if len(set(map(len, shapes))) > 1:
        raise invalid_argument(f"{op}: the ranks must be the same, not {[*map(len, shapes)]}.")
    at = axis_of(op, axis, len(shapes[0]))
    sizes = [functools.reduce(larger, column) for column in zip(*shapes)]
    sizes[at], shifted = 0, []
    for part, shape in zip(parts, shapes):
        if not expand_nonconcat_dims:
            own, common = (as_tensor(each[:at] + each[at + 1 :]) for each in (shape, sizes))
            require(equal(own, common), f"{op}: shapes must be the same, except along axis {at}.")
        shifted.append(part.indices + as_tensor([sizes[at] if i == at else 0 for i in range(len(sizes))]))
        sizes[at] += shape[at]
    return reorder(SparseTensor(array.concat(shifted, 0), array.concat([p.values for p in parts], 0), sizes))


def retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """The entries for which a vector of bools holds."""
    sparse, keep = as_sparse("sparse.retain", sp_input), convert_to_tensor(to_retain)
    sparse.values.shape.assert_is_compatible_with(keep.shape.with_rank(1))
    return picked(sparse, array.where(keep)[:, 0])


def slice(
    sp_input: SparseTensor, start: TensorLike, size: TensorLike, name: str | None = None
) -> SparseTensor:
    """The entries in a box, which is cut short at the end of each axis."""
    sparse = as_sparse(op := "sparse.slice", sp_input)
    sizes, starts, lengths = sparse._sizes(op), as_sizes(start), as_sizes(size)
    if not len(sizes) == len(starts) == len(lengths):
        raise invalid_argument(f"{op}: start and size need one entry for each of {len(sizes)} axes.")
    sizes = [larger(-larger(low - whole, -length), 0) for whole, low, length in zip(sizes, starts, lengths)]
    moved = sparse.indices - as_tensor(starts)
    inside = reduce_all((moved >= 0) & (moved < as_tensor(sizes)), 1)
    return retain(SparseTensor(moved, sparse.values, sizes), inside)


def split(
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
) -> list[SparseTensor]:
    """Cuts an axis into `num_split` parts. If it does not divide, the first parts are one longer."""
    op = "sparse.split"
    if sp_input is None or num_split is None or axis is None:
        raise ValueError(f"{op} needs sp_input, num_split and axis.")
    sizes, count = as_sparse(op, sp_input)._sizes(op), static_int(op, "num_split", num_split)
    at = axis_of(op, axis, len(sizes))
    require(count > 0 and sizes[at] >= count, f"{op}: num_split must be between 1 and the size of the axis.")
    parts, starts = [], [0] * len(sizes)
    for index in range(count):
        length = (sizes[at] + count - 1 - index) // count
        parts.append(slice(sp_input, starts, [*sizes[:at], length, *sizes[at + 1 :]]))
        starts[at] += length
    return parts


def reset_shape(sp_input: SparseTensor, new_shape: TensorLike = None) -> SparseTensor:
    """The same entries in a shape that is at least as large, or by default in the tightest one."""
    sparse = as_sparse(op := "sparse.reset_shape", sp_input)
    if new_shape is None:
        return SparseTensor(sparse.indices, sparse.values, maximum(reduce_max(sparse.indices, 0), -1) + 1)
    result = SparseTensor(sparse.indices, sparse.values, as_sizes(new_shape))
    message = f"{op}: no size of new_shape may be below that in {sparse.shape}."
    if any(None not in (old, new) and new < old for old, new in zip(sparse.shape, result.shape)):
        raise ValueError(message)
    require(result.dense_shape >= sparse.dense_shape, message)
    return result


def fill_empty_rows(
    sp_input: SparseTensor, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Puts `default_value` at the start of each empty row. Also says which rows were empty."""
    sparse = as_sparse(op := "sparse.fill_empty_rows", sp_input)
    rank, nrows = rank_of(op, sparse), sparse._sizes(op)[0]

    def fill(indices: np.ndarray, nrows: np.ndarray) -> tuple[np.ndarray, ...]:
        if ((indices[:, 0] < 0) | (indices[:, 0] >= nrows)).any():
            raise invalid_argument(f"{op}: a row index is not in [0, {nrows}).")
        empty = np.bincount(indices[:, 0], minlength=int(nrows)) == 0
        joined = np.concatenate([indices, np.pad(np.flatnonzero(empty)[:, None], [(0, 0), (0, rank - 1)])])
        order = np.argsort(joined[:, 0], stable=True)
        return joined[order], np.minimum(order, len(indices)), empty.astype(int)

    indices, source, empty = positions(
        op, fill, [sparse.indices, nrows], [None, rank], [None], [known(nrows)]
    )
    values = array.concat(
        [sparse.values, array.reshape(convert_to_tensor(default_value, sparse.dtype), [1])], 0
    )
    return sparse._with_entries(indices, array.picked(values, source)), empty > 0


def mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> IndexedSlices:
    """The slices whose index is not among `mask_indices`."""
    inputs = [a.indices, mask_indices]
    (kept,) = positions("sparse.mask", lambda own, out: [np.flatnonzero(~np.isin(own, out))], inputs, [None])
    return IndexedSlices(array.gather(a.values, kept), array.gather(a.indices, kept), a.dense_shape)


def row(sparse: SparseTensor, index: TensorLike) -> SparseTensor:
    """One slice along the first axis, without that axis."""
    kept = retain(sparse, equal(sparse.indices[:, 0], as_size(index)))
    return SparseTensor(kept.indices[:, 1:], kept.values, sparse._sizes("Unbatching")[1:])


def require_alike(op: str, one: SparseTensor, other: SparseTensor) -> None:
    """Checks that two sparse tensors have their entries in the same places."""
    message = f"{op}: the sparse tensors must have the same indices and dense_shape."
    require_same(one.dense_shape, other.dense_shape, message)
    require_same(one.indices, other.indices, message)
