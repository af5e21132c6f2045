"""Elementwise ops on ragged tensors: bring the operands to one partition, and run the op on flat values.

An axis broadcasts if it has a size, and that size is one. A ragged axis never does, even if each row has one
item. The common cases need only ordinary ops, and so compile. The general one walks down the axes on the
host, and keeps for each operand which of its items stands at each place of the result.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.ragged.partition import RowPartition, uniform
from tf2jax_ctrl._ops.ragged.tensor import (
    RaggedTensor,
    Values,
    as_values,
    deepened,
    is_ragged,
    nrows_of,
    partitioned,
    splits_dtype,
)
from tf2jax_ctrl._ops.sizes import Size, known, rank_of

Partitions = Sequence[RowPartition]
_OP = "Ragged broadcasting"


def shared_partitions(op: str, tensors: Sequence[RaggedTensor]) -> list[RowPartition]:
    """The partitions of ragged tensors that must all have the same ones."""
    splits_dtype(op, *tensors)
    if len({tensor.ragged_rank for tensor in tensors}) > 1:
        raise ValueError(f"{op}: all ragged inputs must have the same ragged_rank.")
    levels = zip(*(tensor._nested_row_partitions for tensor in tensors))
    return [functools.reduce(lambda one, other: one._merged(other, op), level) for level in levels]


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with `.flat_values` in the place of each ragged tensor. All must have the same splits."""
    leaves, structure = _nest.flatten((args, kwargs))
    ragged = [leaf for leaf in leaves if is_ragged(leaf)]
    if not ragged:
        return op(*args, **kwargs)
    if len({x.flat_values.shape[0] for x in ragged} - {None}) > 1:
        raise ValueError("map_flat_values: the ragged inputs must have the same number of flat values.")
    partitions = shared_partitions("map_flat_values", ragged)
    args, kwargs = structure.unflatten([x.flat_values if is_ragged(x) else x for x in leaves])
    return partitioned(ragged[0].flat_values, partitions).with_flat_values(op(*args, **kwargs))


def with_new_axis(value: Values, axis: int) -> Values:
    """`expand_dims`, for an axis that is not negative."""
    if not is_ragged(value):
        return array.expand_dims(value, axis)
    if axis > 1:
        return value.with_values(with_new_axis(value.values, axis - 1))
    length, count = (1, nrows_of(value)) if axis else (nrows_of(value), 1)
    return partitioned(value, [uniform(length, count, value.row_splits.dtype)])


def _flat_beside(lead: RaggedTensor, other: Values) -> Tensor | None:
    """The flat values that stand for `other`, if it is plain that the result has the rows of `lead`."""
    if other.shape.rank == 0:
        return other
    depth, rank = lead.ragged_rank, lead.shape.rank
    if is_ragged(other):
        pairs = zip(lead._nested_row_partitions, other._nested_row_partitions)
        same_rows = lead.row_splits is other.row_splits or None is not lead.shape[0] == other.shape[0]
        alike = (other.ragged_rank, other.shape.rank) == (depth, rank)
        if not (
            alike and same_rows and all(a is b or not (a.is_uniform() or b.is_uniform()) for a, b in pairs)
        ):
            return None
        shared_partitions(_OP, [lead, other])
        return other.flat_values
    extra = rank_of(_OP, lead) - rank_of(_OP, other)
    outer = ([1] * extra + other.shape.as_list())[: depth + 1]
    if extra < 0 or set(outer[1:]) != {1}:
        return None
    if outer[0] == 1:
        return sizes.merged(other, 0, max(depth - extra, 0))
    if outer[0] is None or outer[0] != lead.shape[0]:
        return None
    flat = sizes.merged(other, 0, depth)
    for ids in lead.nested_value_rowids():
        flat = array.gather(flat, ids)
    return flat


def _walk(depth: int, *encodings: np.ndarray) -> list[np.ndarray]:
    """Takes each operand's splits and uniform length (or -1) at each level. Gives the result's splits, and
    the positions in each operand's flat values.
    """
    operands = [encodings[start : start + 2 * depth] for start in range(0, len(encodings), 2 * depth)]
    counts = [len(operand[0]) - 1 for operand in operands]
    count = next((count for count in counts if count != 1), 1)
    if set(counts) - {1, count}:
        raise invalid_argument(f"Unable to broadcast: the numbers of rows are {counts}.")
    places, nested = [np.arange(count) * (own != 1) for own in counts], []
    for level in range(depth):
        splits, moves = [x[2 * level] for x in operands], [x[2 * level + 1] != 1 for x in operands]
        own = [np.diff(each)[rows] for each, rows in zip(splits, places)]
        lengths, *others = [each for each, move in zip(own, moves) if move] or own
        if not all(np.array_equal(lengths, other) for other in others):
            raise invalid_argument(f"Unable to broadcast: the rows of axis {level + 1} differ in length.")
        places = [
            sizes.runs(each[rows], lengths, int(move)) for each, rows, move in zip(splits, places, moves)
        ]
        nested.append(sizes.splits_of(lengths))
    return [*nested, *places]


def _common_length(partitions: Partitions) -> Size | None:
    """The one length of the result's rows, if it has one."""
    lengths = [rows._uniform for rows in partitions if known(rows._uniform) != 1]
    if any(length is None for length in lengths):
        return None
    if any(isinstance(length, int) for length in lengths):
        return next(length for length in lengths if isinstance(length, int))
    return functools.reduce(lambda a, b: array.where(a == 1, b, a), lengths) if lengths else 1


def _in_general(operands: Sequence[Values]) -> tuple[list[Tensor], Partitions]:
    rank, dtype = max(rank_of(_OP, x) for x in operands), splits_dtype(_OP, *operands)
    full = [functools.reduce(with_new_axis, [0] * (rank - x.shape.rank), x) for x in operands]
    depth = max(x.ragged_rank for x in full if is_ragged(x))
    full = [deepened(x, depth, dtype) for x in full]
    encodings = [
        part
        for x in full
        for rows in x._nested_row_partitions
        for part in (rows.row_splits(), -1 if rows._uniform is None else rows._uniform)
    ]
    counts = {x.shape[0] for x in full}
    count = max(counts - {None, 1}, default=None if None in counts else 1)
    shapes = [[None if count is None else count + 1], *[[None]] * (depth - 1 + len(full))]
    found = sizes.positions(_OP, functools.partial(_walk, depth), encodings, *shapes)
    levels = zip(found[:depth], zip(*(x._nested_row_partitions for x in full)))
    partitions = [RowPartition(math.cast(splits, dtype), _common_length(level)) for splits, level in levels]
    return [array.gather(x.flat_values, places) for x, places in zip(full, found[depth:])], partitions


def aligned(*operands: Values) -> tuple[list[Tensor], Partitions]:
    """Flat values that broadcast against each other as dense tensors, and the partitions of the result."""
    lead = max(filter(is_ragged, operands), key=lambda x: x.ragged_rank)
    flats: list[Any] = [lead.flat_values if x is lead else _flat_beside(lead, x) for x in operands]
    return _in_general(operands) if any(x is None for x in flats) else (flats, lead._nested_row_partitions)


def alike(*operands: Any) -> list[Values]:
    """Each as a tensor or a ragged one. Python's numbers try the dtype of the first that has one."""
    hint = next((x.dtype for x in operands if isinstance(x, Operand | RaggedTensor)), None)
    return [as_values(x, dtype_hint=hint) for x in operands]


def _pair(x: Any, y: Any) -> tuple[Sequence[Any], Partitions]:
    if isinstance(x, int | float) or isinstance(y, int | float):  # the dense op knows best what these become
        lead = x if is_ragged(x) else y
        return [lead.flat_values if each is lead else each for each in (x, y)], lead._nested_row_partitions
    return aligned(*alike(x, y))


def unary(op: Callable[..., Tensor], x: RaggedTensor) -> RaggedTensor:
    return x.with_flat_values(op(x.flat_values))


def binary(op: Callable[..., Tensor], x: Any, y: Any) -> Any:
    if not (is_ragged(x) or is_ragged(y)):
        return NotImplemented
    flats, partitions = _pair(x, y)
    return partitioned(op(*flats), partitions)


def assertion(op: Callable[..., Any], x: Any, y: Any) -> Any:
    return op(*_pair(x, y)[0]) if is_ragged(x) or is_ragged(y) else NotImplemented
