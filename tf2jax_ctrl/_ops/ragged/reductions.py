"""Reductions, running sums and matrix products of ragged tensors."""

import functools
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.linalg import products
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.ragged.broadcasting import alike, with_new_axis
from tf2jax_ctrl._ops.ragged.gathering import take, under
from tf2jax_ctrl._ops.ragged.padding import coordinates
from tf2jax_ctrl._ops.ragged.partition import RowPartition, spans
from tf2jax_ctrl._ops.ragged.tensor import (
    RaggedTensor,
    Values,
    as_rows,
    as_values,
    constant_axes,
    is_ragged,
    nrows_of,
    partitioned,
    splits_dtype,
)
from tf2jax_ctrl._ops.sizes import Size, dim, positive_axis, rank_of, require

Function = Callable[..., Any]


def by_segment(segment_op: Function, data: Values, ids: Tensor, count: Size) -> Values:
    """Merges the rows that share an id. Ragged ones are laid over each other from their starts."""
    if not is_ragged(data):
        return segment_op(data, ids, count)
    lengths = data.row_lengths()
    rows = RowPartition.from_row_lengths(math.maximum(segments.unsorted_segment_max(lengths, ids, count), 0))
    places = spans(array.gather(rows.row_starts(), ids), lengths)
    return partitioned(by_segment(segment_op, data.values, places, sizes.as_size(rows.nvals())), [rows])


def _along(dense_op: Function, segment_op: Function, value: Values, axis: int, keepdims: bool) -> Values:
    if not is_ragged(value):
        return dense_op(value, axis, keepdims)
    if axis > 1:
        return value.with_values(_along(dense_op, segment_op, value.values, axis - 1, keepdims))
    ids, count = value.value_rowids(), nrows_of(value)
    if axis == 0:
        ids = sizes.iota(dim(ids), ids.dtype) - array.gather(value.row_splits, ids)
        count = sizes.longest(value.row_lengths())
    result = by_segment(segment_op, value.values, ids, count)
    return with_new_axis(result, axis) if keepdims else result


def reduce(
    dense_op: Function, segment_op: Function, value: RaggedTensor, axis: TensorLike, keepdims: Any
) -> Any:
    """Reduces by `dense_op(x, axis, keepdims)` and `segment_op(x, ids, count)`, from the last axis on."""
    if axis is None:
        result = dense_op(value.flat_values, None, bool(keepdims))
        return result[(None,) * value.ragged_rank] if keepdims else result
    op = getattr(dense_op, "__name__", "reduce")
    axes = constant_axes(op, axis, value.shape.rank)
    for each in sorted(axes, reverse=True):
        value = _along(dense_op, segment_op, value, each, bool(keepdims))
    return value


def _reduction(dense_op: Function, segment_op: Function) -> Function:
    def form(input_tensor: RaggedTensor, axis: Any = None, keepdims: Any = False, name: Any = None) -> Values:
        return reduce(dense_op, segment_op, input_tensor, axis, keepdims)

    return form


def _logical(counted: Function) -> Function:
    def form(input_tensor: RaggedTensor, axis: Any = None, keepdims: Any = False, name: Any = None) -> Values:
        return math.cast(counted(math.cast(input_tensor, dtypes.int32), axis, keepdims), dtypes.bool)

    return form


reduce_sum = _reduction(math.reduce_sum, segments.unsorted_segment_sum)
reduce_prod = _reduction(math.reduce_prod, segments.unsorted_segment_prod)
reduce_min = _reduction(math.reduce_min, segments.unsorted_segment_min)
reduce_max = _reduction(math.reduce_max, segments.unsorted_segment_max)
reduce_all, reduce_any = _logical(reduce_prod), _logical(reduce_sum)


def _flatwise(op: Function, x: Values, y: Values) -> Values:
    """`op` on two values that are known to have the same rows."""
    return x.with_flat_values(op(x.flat_values, y.flat_values)) if is_ragged(x) else op(x, y)


def reduce_mean(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Values:
    """Integers divide as in `truediv`, and an empty row gives NaN."""
    counts = reduce_sum(array.ones_like(input_tensor), axis, keepdims)
    return _flatwise(math.truediv, reduce_sum(input_tensor, axis, keepdims), counts)


def reduce_variance(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Any:
    if input_tensor.dtype.is_complex:
        raise ValueError("reduce_variance cannot take a complex RaggedTensor. Reduce each part on its own.")
    squares = reduce_mean(input_tensor * input_tensor, axis, keepdims)
    mean = reduce_mean(input_tensor, axis, keepdims)
    return math.maximum(_flatwise(math.subtract, squares, math.square(mean)), 0)


def reduce_std(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Values:
    return math.sqrt(reduce_variance(input_tensor, axis, keepdims))


def softmax(logits: RaggedTensor, axis: TensorLike = None, name: str | None = None) -> Values:
    at = positive_axis("softmax", -1 if axis is None else axis, logits.shape.rank)
    weights = math.exp(logits - array.stop_gradient(reduce_max(logits, at, keepdims=True)))
    return weights / reduce_sum(weights, at, keepdims=True)


def unsorted_segment(segment_op: Function, scale: Function | None = None) -> Function:
    """The ragged form of `segment_op`. With `scale`, its result is divided by that function of the counts."""

    def form(data: Any, segment_ids: Any, num_segments: TensorLike, name: str | None = None) -> Values:
        data, ids = under(segment_op.__name__, as_values(data), as_values(segment_ids))
        if is_ragged(data):
            kept = array.where(ids >= 0)[:, 0]
            data, ids = take(data, kept), array.gather(ids, kept)
        merge = functools.partial(by_segment, segment_op, ids=ids, count=sizes.as_size(num_segments))
        return (
            merge(data)
            if scale is None
            else _flatwise(math.truediv, merge(data), scale(merge(array.ones_like(data))))
        )

    return form


def cumsum(
    x: RaggedTensor, axis: TensorLike = 0, exclusive: bool = False, reverse: bool = False, name: Any = None
) -> Values:
    at, depth = positive_axis("cumsum", axis, x.shape.rank), x.ragged_rank
    if at > depth:
        return x.with_flat_values(math.cumsum(x.flat_values, at - depth, exclusive, reverse))
    # Padding keeps the rounding errors and NaNs of one row from the next, as a sum over all values would not.
    sums = math.cumsum(x.to_tensor(), at, exclusive, reverse)
    return x.with_flat_values(array.gather_nd(sums, coordinates(x.flat_values, x._nested_row_partitions)))


def _matrices(value: Values) -> tuple[Tensor, list[Tensor]]:
    """A batch of matrices, padded, and each one's height and width."""
    rows = as_rows(value)
    heights = math.cast(rows.row_lengths(), sizes.INT64)
    if not is_ragged(rows.values):
        return rows.to_tensor(), [heights, array.zeros_like(heights) + dim(rows.values, 1)]
    lengths, ids = math.cast(rows.values.row_lengths(), sizes.INT64), rows.value_rowids()
    widths = math.maximum(segments.unsorted_segment_max(lengths, ids, nrows_of(rows)), 0)
    require(lengths == array.gather(widths, ids), "matmul: the rows of a matrix must have one length.")
    return rows.to_tensor(), [heights, widths]


def _matmul(a: Values, b: Values, flips: list[bool], multiply: Function) -> Values:
    if not (is_ragged(a) or is_ragged(b)):
        return multiply(a, b)
    rank, dtype = rank_of("matmul", a), splits_dtype("matmul", a, b)
    if rank == 2:
        return multiply(*(_matrices(with_new_axis(x, 0))[0][0] for x in (a, b)))
    if rank > 3:
        a, b = as_rows(a, dtype), as_rows(b, dtype)
        shared = a._row_partition._merged(b._row_partition, "matmul")
        return partitioned(_matmul(a.values, b.values, flips, multiply), [shared])
    sizes.require_same(nrows_of(a), nrows_of(b), "matmul: a and b must have the same batch size.")
    if is_ragged(a) and a.ragged_rank == 1 and not (is_ragged(b) or flips[0]):
        return a.with_values(multiply(a.values[:, None], array.picked(b, a.value_rowids()))[:, 0])
    (left, left_sizes), (right, right_sizes) = _matrices(a), _matrices(b)
    heights, inner = left_sizes[:: -1 if flips[0] else 1]
    other_inner, widths = right_sizes[:: -1 if flips[1] else 1]
    require(inner == other_inner, "matmul: the inner sizes of a pair of matrices differ.")
    product = RaggedTensor.from_tensor(multiply(left, right), heights, row_splits_dtype=dtype)
    if (height := a.shape[2 if flips[0] else 1]) is not None:
        product = partitioned(product.values, [RowPartition(product.row_splits, height)])
    if not is_ragged(b) or (b.ragged_rank == 1 and not flips[1]):
        return product
    lengths = array.gather(widths, product.value_rowids())
    return product.with_values(RaggedTensor.from_tensor(product.values, lengths, row_splits_dtype=dtype))


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    *args: Any,
    **kwargs: Any,
) -> Values:
    """Each matrix is rectangular, but those of a batch may differ in size."""
    a, b = alike(a, b)
    if rank_of("matmul", a) != rank_of("matmul", b) or a.shape.rank < 2 or a.dtype is not b.dtype:
        raise ValueError(
            f"matmul needs one dtype, and one rank of at least 2, not shapes {a.shape} and {b.shape}."
        )

    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return products.matmul(x, y, transpose_a, transpose_b, adjoint_a, adjoint_b, *args, **kwargs)

    return _matmul(a, b, [transpose_a or adjoint_a, transpose_b or adjoint_b], multiply)
