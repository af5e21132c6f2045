"""Sums, products, reductions and counts of sparse tensors."""

import importlib
import math as pymath
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import static_int, static_ints, static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.math._common import NUMERIC, is_half, operand
from tf2jax_ctrl._ops.shape_rules import (
    size_from,
)
from tf2jax_ctrl._ops.sizes import (
    INT64,
    Size,
    as_size,
    as_tensor,
    dim,
    dims,
    iota,
    larger,
    longest,
    positions,
    rank_of,
    require,
    require_same,
    reshaped,
)
from tf2jax_ctrl._ops.sparse import layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse, is_sparse


def _distinct(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))
    ordered, is_new = indices[order], np.ones(len(indices), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    groups = np.empty_like(order)
    groups[order] = np.cumsum(is_new) - 1
    return ordered[is_new], groups


def grouped(op: str, indices: Tensor) -> list[Tensor]:
    """The distinct rows of `indices` in order, and which of them each row is."""
    return positions(op, _distinct, [indices], [None, indices.shape[1]], indices.shape[:1])


def _merge(op: str, combine: Callable[..., Tensor], a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """`combine` at each place where either has an entry, with zero for the one that has none."""
    require_same(
        array.shape(a, INT64), array.shape(b, INT64), f"{op}: the operands must have the same dense_shape."
    )
    indices, groups = grouped(op, array.concat([a.indices, b.indices], 0))
    cut, count = dim(a.values), dim(indices)
    one = segments.unsorted_segment_sum(a.values, groups[:cut], count)
    result = a._with_entries(
        indices, combine(one, segments.unsorted_segment_sum(b.values, groups[cut:], count))
    )
    result._assume(b.shape)
    return result


def add(a: Any, b: Any, threshold: TensorLike = 0) -> Any:
    """`a + b`, which is dense if either is. Two entries whose sum is below `threshold` are dropped."""
    op = "sparse.add"
    if is_sparse(a) and is_sparse(b):
        a, b = as_sparse(op, a), as_sparse(op, b)
        total = _merge(op, math.add, a, b)
        if isinstance(threshold, int | float) and not threshold:
            return total
        terms = _merge(op, math.add, *(x.with_values(array.ones_like(x.values, INT64)) for x in (a, b)))
        return layout.retain(total, (terms.values == 1) | (math.abs(total.values) >= threshold))
    sparse, dense = (as_sparse(op, a), b) if is_sparse(a) else (as_sparse(op, b), a)
    values, dense = convert_alike(op, sparse.values, dense)
    require_same(sparse.dense_shape, array.shape(dense, INT64), f"{op}: the operands must have one shape.")
    return array.tensor_scatter_nd_add(dense, sparse.indices, values)


def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The larger of each pair of elements."""
    return _merge(op := "sparse.maximum", math.maximum, as_sparse(op, sp_a), as_sparse(op, sp_b))


def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The smaller of each pair of elements."""
    return _merge(op := "sparse.minimum", math.minimum, as_sparse(op, sp_a), as_sparse(op, sp_b))


def with_dense(combine: Callable[..., Tensor], sparse: SparseTensor, dense: TensorLike) -> SparseTensor:
    """`combine` on each entry and the element in its place in `dense`, which must broadcast."""
    op, dense = f"sparse {combine.__name__}", convert_to_tensor(dense, sparse.dtype)
    extra, sizes = rank_of(op, sparse) - rank_of(op, dense), as_tensor(dims(dense))
    if dense.shape.rank:
        fits = extra >= 0 and (sizes == 1) | (sizes == sparse.dense_shape[extra:])
        require(fits, f"{op}: the dense operand must broadcast to the sparse one's shape {sparse.shape}.")
        dense = array.gather_nd(dense, sparse.indices[:, extra:] * math.cast(sizes != 1, INT64))
    return sparse.with_values(combine(sparse.values, dense))


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with `.values` in the place of each sparse tensor. All must have the same indices."""
    leaves, structure = _nest.flatten((args, kwargs))
    found = [leaf for leaf in leaves if isinstance(leaf, SparseTensor)]
    if not found:
        raise ValueError("sparse.map_values: no SparseTensor is among the arguments. Call op directly.")
    for other in found[1:]:
        layout.require_alike("sparse.map_values", found[0], other)
    args, kwargs = structure.unflatten([x.values if isinstance(x, SparseTensor) else x for x in leaves])
    return found[0].with_values(op(*args, **kwargs))


def _segment_max_or_zero(values: Tensor, ids: Tensor, count: Size) -> Tensor:
    peaks = segments.unsorted_segment_max(values, ids, count)
    # The maximum starts from the lowest finite number, which a segment of -inf would keep.
    finite = math.cast(values >= values.dtype.min, INT64) + math.cast(math.not_equal(values, values), INT64)
    lowest = segments.unsorted_segment_sum(
        array.where(finite > 0, array.zeros_like(values), values), ids, count
    )
    return array.where(segments.unsorted_segment_sum(finite, ids, count) > 0, peaks, lowest)


def _reduce(
    op: str, how: Callable[..., Tensor], sparse: Any, axis: Any, keepdims: Any, as_entries: bool
) -> Any:
    sparse = as_sparse(op, sparse)
    sizes, rank = sparse._sizes(op), rank_of(op, sparse)
    layout.require_in_bounds(op, sparse)
    if axis is not None and static_value(axis) is None:
        return _reduce_unknown_axes(op, how, sparse, axis, keepdims, as_entries)
    given = range(rank) if axis is None else static_ints(op, "the axis", axis)
    gone = {layout.axis_of(op, each, rank) for each in given}
    kept = [i for i in range(rank) if keepdims or i not in gone]
    indices = layout.columns(sparse.indices * as_tensor([int(i not in gone) for i in range(rank)]), kept)
    return _combined(
        op, how, indices, sparse.values, [1 if i in gone else sizes[i] for i in kept], as_entries
    )


def _combined(
    op: str, how: Callable[..., Tensor], indices: Tensor, values: Tensor, sizes: list[Size], as_entries: bool
) -> Any:
    """`how` over the values that have the same index."""
    if as_entries:
        indices, groups = grouped(op, indices)
        return SparseTensor(indices, how(values, groups, dim(indices)), sizes)
    return reshaped(how(values, layout.raveled(indices, sizes), pymath.prod(sizes)), sizes)


def _reduce_unknown_axes(
    op: str, how: Callable[..., Tensor], sparse: SparseTensor, axis: Any, keepdims: Any, as_entries: bool
) -> Any:
    rank, axes = rank_of(op, sparse), array.reshape(math.cast(axis, INT64), [-1])
    require((axes >= -rank) & (axes < rank), f"{op}: an axis is not in [{-rank}, {rank}).")
    stays = math.reduce_all(iota(rank)[:, None] != axes % rank, 1)
    sizes = array.where(stays, sparse.dense_shape, as_tensor(1))
    indices = sparse.indices * math.cast(stays, INT64)
    result = _combined(op, how, indices, sparse.values, array.unstack(sizes, rank), as_entries)
    if keepdims:
        return result
    kept = array.where(stays)[:, 0]
    if as_entries:
        return SparseTensor(
            array.gather(result.indices, kept, axis=1), result.values, array.gather(sizes, kept)
        )
    return array.reshape(result, array.gather(sizes, kept))


def reduce_sum(
    sp_input: SparseTensor,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sum over `axis`, or over every axis."""
    return _reduce(
        "sparse.reduce_sum", segments.unsorted_segment_sum, sp_input, axis, keepdims, output_is_sparse
    )


def reduce_max(
    sp_input: SparseTensor,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The largest of the stored entries. The other zeros count only where there is no entry."""
    return _reduce("sparse.reduce_max", _segment_max_or_zero, sp_input, axis, keepdims, output_is_sparse)


def softmax(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The softmax of the stored entries along the last axis."""
    sparse = as_sparse(op := "sparse.softmax", sp_input)
    if rank_of(op, sparse) < 2:
        raise invalid_argument(f"{op}: the input needs at least two axes, but has the shape {sparse.shape}.")
    sparse = layout.reorder(sparse)
    leading = sparse.indices[:, :-1]
    is_new = math.reduce_any(math.not_equal(leading, array.concat([leading[:1], leading[:-1]], 0)), 1)
    rows, count = math.cumsum(math.cast(is_new, INT64)), dim(sparse.values)
    peaks = array.stop_gradient(segments.unsorted_segment_max(sparse.values, rows, count))
    weights = math.exp(sparse.values - array.picked(peaks, rows))
    return sparse.with_values(
        weights / array.picked(segments.unsorted_segment_sum(weights, rows, count), rows)
    )


@kernel(cost=0)
def sparse_product(
    xp: Namespace, rows: Array, inner: Array, values: Array, dense: Array, *, count: int
) -> Array:
    if xp is np and not is_half(values):
        matrix = importlib.import_module("scipy.sparse").coo_array(
            (values, (rows, inner)), (count, len(dense))
        )
        return np.asarray(matrix @ dense, values.dtype).reshape(count, dense.shape[1])
    return segments.segment_total(xp, values[:, None] * take(xp, dense, inner, axis=0), rows, count=count)


def _product_shape(rows: Tensor, inner: Tensor, values: Tensor, dense: Tensor, nrows: Size) -> TensorSpec:
    op = "sparse_dense_matmul"
    return TensorSpec([size_from(op, "a size", nrows), dense.shape[1]], operand(op, values, NUMERIC).dtype)


@operation("sparse.product", shape=_product_shape)
def _product(rows: Tensor, inner: Tensor, values: Tensor, dense: Tensor, nrows: Size) -> Tensor:
    op = "sparse_dense_matmul"
    count = static_int(op, "the number of rows", nrows)
    check_indices(op, rows, count)
    check_indices(op, inner, dense.shape[0])
    values, shape = operand(op, values, NUMERIC), (count, dense.shape[1])
    return build(op, shape, values.dtype, sparse_product, rows, inner, values, dense, count=count)


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The dense product of two matrices, one of them sparse. It takes time for each entry, not each zero."""
    op = "sparse_dense_matmul"
    if is_sparse(b) and not is_sparse(sp_a):
        return array.transpose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a), conjugate=True)
    sparse = as_sparse(op, sp_a)
    values, dense = convert_alike(op, sparse.values, b)
    if not (sparse.shape.is_compatible_with([None] * 2) and dense.shape.is_compatible_with([None] * 2)):
        raise invalid_argument(f"{op} needs two matrices, not the shapes {sparse.shape} and {dense.shape}.")
    sparse.set_shape([None, None])
    if adjoint_b:
        dense = array.transpose(dense, [1, 0], conjugate=True)
    if adjoint_a and values.dtype.is_complex:
        values = math.conj(values)
    sizes, outer, inner = sparse._sizes(op), int(adjoint_a), int(not adjoint_a)
    require_same(
        sizes[inner], dim(dense), f"{op}: the inner sizes of {sparse.shape} and {dense.shape} differ."
    )
    return _product(sparse.indices[:, outer], sparse.indices[:, inner], values, dense, sizes[outer])


def sampled_addmm(
    indices: TensorLike,
    values: TensorLike,
    dense_shape: TensorLike,
    mat1: TensorLike,
    mat2: TensorLike,
    beta: TensorLike = 1.0,
    alpha: TensorLike = 1.0,
    output_type: Any = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """`alpha * (mat1 @ mat2) + beta * values` at `indices` alone, between `indices` and `dense_shape`."""
    indices, shape = convert_to_tensor(indices), convert_to_tensor(dense_shape, dtypes.int32)
    values, left, right = (convert_to_tensor(x, output_type) for x in (values, mat1, mat2))
    batch, sizes = rank_of("sampled_addmm", left) - 2, [dim(left, -2), dim(right, -1)]
    message = f"sampled_addmm: dense_shape must be that of the product of {left.shape} and {right.shape}."
    if array.get_static_value(math.reduce_all(shape == as_tensor(sizes, shape.dtype))) is np.False_:
        raise ValueError(message)
    require_same(shape, as_tensor(sizes), message)
    right = array.transpose(right, [*range(batch), batch + 1, batch])
    rows = array.gather(left, indices[..., -2], axis=batch, batch_dims=batch)
    products = math.reduce_sum(rows * array.gather(right, indices[..., -1], axis=batch, batch_dims=batch), -1)
    return indices, products * alpha + values * beta, shape


def _segment_op(op: str, how: Callable[..., Tensor], what: str) -> Callable[..., Tensor]:
    def function(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        num_segments: TensorLike = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        ids = convert_to_tensor(segment_ids, dtype_hint=dtypes.int32)
        require(ids >= 0, f"sparse.{op}: segment ids must not be negative.")
        require(ids[1:] >= ids[:-1], f"sparse.{op}: segment ids are not increasing. Sort them.")
        data = convert_to_tensor(data)
        if sparse_gradient:  # it has one row for each distinct index, in order
            distinct, places = grouped(op, index_tensor(op, indices)[:, None])
            rows = array.gather(array.gather(data, distinct[:, 0]), places)
        else:
            rows = array.picked(data, indices)
        return how(rows, ids, longest(ids + 1) if num_segments is None else num_segments)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = f"{what} of the rows of `data` at `indices`, for each of the sorted `segment_ids`."
    return function


segment_sum = _segment_op("segment_sum", segments.unsorted_segment_sum, "The sum")
segment_mean = _segment_op("segment_mean", segments.unsorted_segment_mean, "The mean")
segment_sqrt_n = _segment_op(
    "segment_sqrt_n", segments.unsorted_segment_sqrt_n, "The sum over the count's root"
)


def entries_to_count(op: str, values: Any, weights: Any, axis: Any) -> tuple[Tensor, Any, Any, Size]:
    """The integers as a vector, their weights, and for axis=-1 their rows and the number of rows."""
    if axis not in (None, 0, -1):
        raise ValueError(f"{op}: axis must be None, 0 or -1, not {axis}.")
    by_row = axis == -1 and rank_of(op, values) != 1
    if by_row and values.shape.rank != 2:
        raise invalid_argument(
            f"{op}: with axis=-1 the input needs one axis or two, not shape {values.shape}."
        )
    if isinstance(values, SparseTensor):
        if weights is not None and not isinstance(weights, SparseTensor):
            raise ValueError(f"{op}: the weights of a SparseTensor must be one too.")
        if weights is not None:
            layout.require_alike(op, values, weights)
        rows, nrows = (values.indices[:, 0], values._sizes(op)[0]) if by_row else (None, None)
        return values.values, weights and weights.values, rows, nrows
    if weights is not None:
        weights = convert_to_tensor(weights)
        require_same(
            array.shape(values), array.shape(weights), f"{op}: weights need the shape of the values."
        )
        weights = array.reshape(weights, [-1])
    flat = array.reshape(values, [-1])
    rows, nrows = (iota(dim(flat)) // dim(values, 1), dim(values)) if by_row else (None, None)
    return flat, weights, rows, nrows


@composed("sparse.bincount")
def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: int | None = None,
    maxlength: int | None = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each integer appears, or the sum of its weights. `axis=-1` counts each row on its own."""
    op = "sparse.bincount"
    if weights is not None and binary_output:
        raise ValueError(f"{op}: pass weights or binary_output, not both.")
    values = values if isinstance(values, SparseTensor) else convert_to_tensor(values)
    flat, weights, rows, nrows = entries_to_count(op, values, weights, axis)
    require(flat >= 0, f"{op}: the values must not be negative.")
    bins = math.cast(flat, INT64)
    weights = array.ones_like(flat) if weights is None else weights
    size = maxlength or larger(longest(bins + 1), minlength or 0)
    indices, sizes = (
        (bins[:, None], [size]) if rows is None else (array.stack([rows, bins], 1), [nrows, size])
    )
    counted = layout.retain(SparseTensor(indices, weights, [*map(as_size, sizes)]), bins < size)
    indices, groups = grouped(op, counted.indices)
    totals = segments.unsorted_segment_sum(counted.values, groups, dim(indices))
    return counted._with_entries(indices, array.ones_like(totals) if binary_output else totals)
