"""Reading ragged tensors at indices, with ragged indices, and where a mask holds."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.ragged.broadcasting import with_new_axis
from tf2jax_ctrl._ops.ragged.partition import RowPartition, spans
from tf2jax_ctrl._ops.ragged.tensor import (
    RaggedTensor,
    Values,
    as_rows,
    as_values,
    is_ragged,
    nrows_of,
    partitioned,
    splits_dtype,
)
from tf2jax_ctrl._ops.sizes import INT64, positive_axis, rank_of, require


def take(params: Values, indices: Values) -> Values:
    """The rows at `indices`. Either may be ragged."""
    if is_ragged(indices):
        return indices.with_values(take(params, indices.values))
    if not is_ragged(params):
        return array.gather(params, indices)
    if rank_of("gather", indices) > 1:
        rows = as_rows(indices, params.row_splits.dtype)
        return partitioned(take(params, rows.values), [RowPartition(rows.row_splits)])
    flat = indices if indices.shape.rank else indices[None]
    lengths = array.gather(params.row_lengths(), flat)
    values = take(params.values, spans(array.gather(params.row_starts(), flat), lengths))
    return RaggedTensor.from_row_lengths(values, lengths, validate=False) if indices.shape.rank else values


def _inside(op: str, rows: RaggedTensor, which: Tensor, columns: Tensor) -> Tensor:
    """The position in `rows.values` of each pair of a row and a column, which must be in that row."""
    columns = math.cast(columns, rows.row_splits.dtype)
    require(
        (columns >= 0) & (columns < array.gather(rows.row_lengths(), which)),
        f"{op}: an index is outside its row.",
    )
    return array.gather(rows.row_starts(), which) + columns


def _each_in_its_row(rows: RaggedTensor, which: Tensor, indices: Values) -> Values:
    if is_ragged(indices):
        which = array.gather(which, indices.value_rowids())
        return indices.with_values(_each_in_its_row(rows, which, indices.values))
    return _inside("gather", rows, which[(..., *[None] * (rank_of("gather", indices) - 1))], indices)


def _gather(params: Values, indices: Values, axis: int, batch: int) -> Values:
    if not (is_ragged(params) or is_ragged(indices)):
        return array.gather(params, indices, axis=axis, batch_dims=batch)
    if not axis:
        return take(params, indices)
    dtype = splits_dtype("gather", params, indices)
    rows = as_rows(params, dtype)
    every_row = sizes.iota(nrows_of(rows), dtype)
    if batch > 1:
        chosen = as_rows(indices, dtype)
        shared = rows._row_partition._merged(chosen._row_partition, "gather")
        return partitioned(_gather(rows.values, chosen.values, axis - 1, batch - 1), [shared])
    if batch:
        sizes.require_same(
            nrows_of(rows), nrows_of(indices), "gather: params and indices differ in batch size."
        )
    if axis > 1:
        inner = take(indices, rows.value_rowids()) if batch else indices
        return rows.with_values(_gather(rows.values, inner, axis - 1, batch))
    if not batch:
        once, indices = indices, take(with_new_axis(indices, 0), every_row * 0)
        if is_ragged(once):
            indices = partitioned(indices.values, [RowPartition(indices.row_splits, nrows_of(once))])
    return take(rows.values, _each_in_its_row(rows, every_row, indices))


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Values:
    params, indices = as_values(params), as_values(indices, dtype_hint=dtypes.int32)
    rank = indices.shape.rank
    batch = batch_dims if batch_dims in (0, rank) else positive_axis("gather (batch_dims)", batch_dims, rank)
    at = positive_axis("gather", batch if axis is None else axis, params.shape.rank)
    if at < batch or not params.shape[:batch].is_compatible_with(indices.shape[:batch]):
        raise ValueError(
            f"gather: params {params.shape} and indices {indices.shape} must share {batch} batch axes, "
            f"which must come before axis {at}."
        )
    return _gather(params, indices, at, batch)


def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Values:
    op, params, indices = "gather_nd", as_values(params), as_values(indices)
    if batch_dims or bad_indices_policy not in ("", "DEFAULT"):
        raise ValueError(
            f"{op}: with a ragged tensor, batch_dims must be 0 and bad_indices_policy the default."
        )
    if not indices.shape.rank or indices.shape[-1] is None:
        raise ValueError(
            f"{op}: the last axis of indices must have a known size, but the shape is {indices.shape}."
        )
    if is_ragged(indices):
        return indices.with_flat_values(array.gather_nd(params, indices.flat_values))
    if not indices.shape[-1]:
        return take(with_new_axis(params, 0), math.reduce_sum(indices, -1))
    places, depth = indices[..., 0], 1
    while depth < indices.shape[-1] and is_ragged(params):
        places, params, depth = _inside(op, params, places, indices[..., depth]), params.values, depth + 1
    if is_ragged(params):
        return take(params, places)
    return array.gather_nd(
        params, array.concat([math.cast(places, indices.dtype)[..., None], indices[..., depth:]], -1)
    )


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Values:
    """The items where `mask` holds. Unlike `tf.boolean_mask`, it keeps the mask's axes."""
    op, data, mask = "ragged.boolean_mask", as_values(data), as_values(mask, dtypes.bool)
    if not rank_of(op, mask):
        raise ValueError(f"{op}: the mask cannot be a scalar.")
    if mask.shape.rank == 1:
        if not is_ragged(data):
            return array.boolean_mask(data, mask)
        sizes.require_same(nrows_of(data), nrows_of(mask), f"{op}: the mask needs one item for each row.")
        return take(data, array.where(mask)[:, 0])
    dtype = splits_dtype(op, data, mask)
    data, mask = as_rows(data, dtype), as_rows(mask, dtype)
    splits = data._row_partition._merged(mask._row_partition, op).row_splits()
    kept = boolean_mask(data.values, mask.values)
    if mask.shape.rank > 2:
        return partitioned(kept.with_row_splits_dtype(dtype), [RowPartition(splits)])
    lengths = segments.unsorted_segment_sum(
        math.cast(mask.values, dtype), mask.value_rowids(), nrows_of(mask)
    )
    return RaggedTensor.from_row_lengths(kept, lengths, validate=False)


def under(op: str, data: Values, ids: Values) -> tuple[Values, Tensor]:
    """`ids` as a vector, and the items of `data` that they stand over."""
    dtype = splits_dtype(op, data, ids)
    ids.shape.assert_is_compatible_with(data.shape[: rank_of(op, ids)])
    if not ids.shape.rank:
        return with_new_axis(data, 0), ids[None]
    while ids.shape.rank > 1:
        data, ids = as_rows(data, dtype), as_rows(ids, dtype)
        data._row_partition._merged(ids._row_partition, op)
        data, ids = data.values, ids.values
    return data, ids


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: TensorLike, name: str | None = None
) -> RaggedTensor:
    """Row `i` holds the items of `data` whose number in `partitions` is `i`."""
    op, count = "stack_dynamic_partitions", sizes.as_size(num_partitions)
    data, ids = as_values(data), as_values(partitions)
    dtype = data.row_splits.dtype if is_ragged(data) else ids.dtype
    data, ids = under(op, data, ids)
    require((ids >= 0) & (math.cast(ids, INT64) < count), f"{op}: partitions must be in [0, num_partitions).")
    order = array.argsort(ids, stable=True)
    ids = math.cast(array.gather(ids, order), dtype)
    return RaggedTensor.from_value_rowids(take(data, order), ids, count, validate=False)
