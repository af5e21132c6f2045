"""Joining, cutting, tiling and squeezing ragged tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._ops import array, sizes
from tf2jax_ctrl._ops.ragged.broadcasting import alike, with_new_axis
from tf2jax_ctrl._ops.ragged.gathering import take
from tf2jax_ctrl._ops.ragged.partition import RowPartition, uniform
from tf2jax_ctrl._ops.ragged.tensor import (
    RaggedTensor,
    Values,
    constant_axes,
    deepened,
    is_ragged,
    nrows_of,
    partitioned,
    splits_dtype,
)
from tf2jax_ctrl._ops.sizes import Size, as_tensor, positive_axis, require, require_same


def _end_to_end(parts: Sequence[Values]) -> Values:
    if not is_ragged(parts[0]):
        return array.concat(list(parts), 0)
    lengths = array.concat([part.row_lengths() for part in parts], 0)
    return RaggedTensor.from_row_lengths(
        _end_to_end([part.values for part in parts]), lengths, validate=False
    )


def _join(op: str, parts: Sequence[Values], axis: int, stacks: bool, dtype: Any) -> Values:
    rank = next((part.shape.rank for part in parts if part.shape.rank is not None), None)
    dense = not any(map(is_ragged, parts))
    if dense and rank is not None and axis >= rank - 1 and (rank, axis, stacks) != (1, 0, True):
        return (array.stack if stacks else array.concat)(list(parts), axis)
    if rank != 1:
        depth = max(part.ragged_rank if is_ragged(part) else 1 for part in parts)
        parts = [deepened(part, depth, dtype) for part in parts]
    if axis == 0:
        lengths = as_tensor([nrows_of(part) for part in parts], dtypes.int32 if rank == 1 else dtype)
        joined = _end_to_end(parts)
        return RaggedTensor.from_row_lengths(joined, lengths, validate=False) if stacks else joined
    if axis > 1:
        for part in parts[1:]:
            parts[0]._row_partition._merged(part._row_partition, op)
        values = _join(op, [part.values for part in parts], axis - 1, stacks, dtype)
        return partitioned(values, [RowPartition(parts[0].row_splits)])
    counts = [nrows_of(part) for part in parts]
    count, width = next((count for count in counts if isinstance(count, int)), counts[0]), len(parts)
    for other in counts:
        require_same(count, other, f"{op}: the inputs must have the same number of rows.")
    in_turn = sizes.iota(count)[:, None] + sizes.iota(width) * count
    rows = take(_end_to_end(parts), array.reshape(in_turn, [-1]))
    stacked = partitioned(rows, [RowPartition(uniform(width, count, dtype).row_splits())])
    return stacked if stacks else stacked.merge_dims(1, 2)


def _joined(op: str, values: Any, axis: TensorLike, stacks: bool) -> Values:
    parts = alike(*values) if isinstance(values, list | tuple) else alike(values)
    ranks = {part.shape.rank for part in parts} - {None}
    if not parts or len(ranks) > 1:
        raise ValueError(
            f"{op} needs at least one input, and all of one rank, not the ranks {sorted(ranks)}."
        )
    if len(parts) == 1 and not stacks:
        return parts[0]
    at = positive_axis(op, axis, ranks.pop() + stacks if ranks else None)
    return _join(op, parts, at, stacks, splits_dtype(op, *parts))


def concat(values: Any, axis: TensorLike, name: str | None = None) -> Values:
    return _joined("concat", values, axis, stacks=False)


def stack(values: Any, axis: int = 0, name: str | None = None) -> Values:
    """Joins tensors or ragged tensors along a new axis. They need one rank, but not one shape."""
    return _joined("ragged.stack", values, axis, stacks=True)


def _tiled(value: Values, multiples: list[Size]) -> Values:
    if not is_ragged(value):
        return array.tile(value, multiples)
    down, across, *inner = multiples
    rows = array.tile(sizes.iota(nrows_of(value))[:, None], [down, across])
    copies = take(value.with_values(_tiled(value.values, [1, *inner])), array.reshape(rows, [-1]))
    lengths = array.tile(value.row_lengths(), [down]) * as_tensor(across, value.row_splits.dtype)
    return RaggedTensor.from_row_lengths(copies.values, lengths, validate=False)


def tile(input: RaggedTensor, multiples: TensorLike, name: str | None = None) -> Values:
    counts = sizes.as_sizes(multiples)
    require(input.shape.rank in (None, len(counts)), "tile: multiples needs one entry for each axis.")
    return _tiled(input, counts)


def expand_dims(input: RaggedTensor, axis: TensorLike, name: str | None = None) -> Values:
    rank = input.shape.rank
    return with_new_axis(input, positive_axis("expand_dims", axis, None if rank is None else rank + 1))


def _squeezed(value: Values, axis: int) -> Values:
    if not is_ragged(value):
        return array.squeeze(value, [axis])
    if axis > 1:
        return value.with_values(_squeezed(value.values, axis - 1))
    require((value.row_lengths() if axis else value.nrows()) == 1, "squeeze: the axis must have size 1.")
    return value.values


def _axes(op: str, axis: TensorLike, value: RaggedTensor) -> set[int]:
    return constant_axes(op, axis, value.shape.rank)


def squeeze(input: RaggedTensor, axis: TensorLike = None, name: str | None = None) -> Values:
    if axis is None:
        raise ValueError("squeeze: a RaggedTensor needs an explicit axis.")
    for each in sorted(_axes("squeeze", axis, input), reverse=True):
        input = _squeezed(input, each)
    return input


def reverse(tensor: RaggedTensor, axis: TensorLike, name: str | None = None) -> Values:
    axes = _axes("reverse", axis, tensor)
    return tensor[[slice(None, None, -1 if i in axes else None) for i in range(max(axes, default=-1) + 1)]]


def split(
    value: RaggedTensor,
    num_or_size_splits: Any,
    axis: TensorLike = 0,
    num: Any = None,
    name: str | None = None,
) -> list[Values]:
    at, depth = positive_axis("split", axis, value.shape.rank), value.ragged_rank
    if isinstance(num_or_size_splits, int) and num_or_size_splits == 1:
        return [value]
    uniform_sizes = [nrows_of(value), *(rows._uniform for rows in value._nested_row_partitions)]
    whole = uniform_sizes[at] if at <= depth else sizes.dim(value.flat_values, at - depth)
    if whole is None:
        raise ValueError(f"split: axis {at} is ragged, so it cannot be split. Slice it instead.")
    if isinstance(num_or_size_splits, int):
        lengths = [whole // max(num_or_size_splits, 1)] * num_or_size_splits
    else:
        lengths = sizes.as_sizes(num_or_size_splits)
    if not lengths or num not in (None, len(lengths)):
        raise ValueError(f"split needs at least one part, and as many as any num says, not {len(lengths)}.")
    ends = [0, *itertools.accumulate(lengths)]
    fits = (as_tensor(lengths) >= 0) & (as_tensor(ends[-1]) == whole)
    require(fits, "split: the parts must add up to the size of the axis, and none may be negative.")
    return [value[(*[slice(None)] * at, slice(start, stop))] for start, stop in itertools.pairwise(ends)]
