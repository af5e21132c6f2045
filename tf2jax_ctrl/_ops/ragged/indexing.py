"""`ragged[...]`. Any axis can be sliced, but a ragged one cannot be indexed: some rows may be too short."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._ops import math, sizes
from tf2jax_ctrl._ops.ragged.broadcasting import with_new_axis
from tf2jax_ctrl._ops.ragged.gathering import take
from tf2jax_ctrl._ops.ragged.partition import RowPartition, spans
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, Values, is_ragged, partitioned
from tf2jax_ctrl._ops.sizes import as_size, known

_ALL = slice(None)


def _is_whole(key: Any) -> bool:
    return isinstance(key, slice) and key.start is key.stop is key.step is None


def _rows(ragged: RaggedTensor, key: slice) -> RaggedTensor:
    starts, lengths = ragged.row_starts()[key], ragged.row_lengths()[key]
    if key.step is None or known(as_size(key.step)) == 1:
        first = math.reduce_sum(starts[:1])
        values = ragged.values[first : first + math.reduce_sum(lengths)]
    else:
        values = take(ragged.values, spans(starts, lengths))
    splits = RowPartition.from_row_lengths(lengths, validate=False).row_splits()
    return partitioned(values, [RowPartition(splits, ragged._row_partition._uniform)])


def _clamped(lengths: np.ndarray, start: Any, stop: Any, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Where Python's slice begins in rows of these lengths, and how many items it takes."""
    if not step:
        raise invalid_argument("The step of a slice must not be 0.")
    low = 0 if step > 0 else -1
    ends = (np.full_like(lengths, low), lengths + low)
    first, last = (
        end if bound is None else np.clip(bound + lengths * (bound < 0), *ends)
        for bound, end in zip((start, stop), ends if step > 0 else ends[::-1])
    )
    return first, np.maximum(-((first - last) // step), 0)


def _columns(ragged: RaggedTensor, key: slice) -> RaggedTensor:
    rows = ragged._row_partition
    bounds = [None if bound is None else as_size(bound) for bound in (key.start, key.stop, key.step)]
    absent = [bound is None for bound in bounds]

    def locate(splits: np.ndarray, length: np.ndarray, *given: np.ndarray) -> list[Any]:
        start, stop, step = (None if skip else int(bound) for skip, bound in zip(absent, given))
        step = 1 if step is None else step
        first, counts = _clamped(np.append(np.diff(splits), length).astype(np.int64), start, stop, step)
        return [
            sizes.runs(splits[:-1] + first[:-1], counts[:-1], step),
            sizes.splits_of(counts[:-1]),
            counts[-1],
        ]

    inputs = [0 if x is None else x for x in (rows.row_splits(), rows._uniform, *bounds)]
    places, splits, length = sizes.positions(
        "Ragged slicing", locate, inputs, [None], rows.row_splits().shape, []
    )
    uniform = None if rows._uniform is None else as_size(length)
    if all(isinstance(x, int) for x in inputs[1:]) and rows._uniform is not None:
        uniform = len(range(rows._uniform)[slice(*bounds)])
    return partitioned(take(ragged.values, places), [RowPartition(math.cast(splits, rows.dtype), uniform)])


def _inner(value: Values, keys: list[Any]) -> Values:
    """`value[:, *keys]`."""
    if all(map(_is_whole, keys)):
        return value
    if not is_ragged(value):
        return value[(_ALL, *keys)]
    key, *rest = keys
    if key is None:
        return with_new_axis(_inner(value, rest), 1)
    if isinstance(key, slice):
        value = value if _is_whole(key) else _columns(value, key)
        return value.with_values(_inner(value.values, rest))
    length, index = value._row_partition._uniform, as_size(key)
    if length is None:
        raise ValueError("Cannot index into an inner ragged dimension. Slice it, as in x[:, :1].")
    sizes.require(
        (-length <= index) & (index < length), "Index out of bounds when indexing into a ragged tensor."
    )
    return _inner(
        take(value.values, value.row_starts() + sizes.as_tensor(index % length, value.row_splits.dtype)), rest
    )


def _outer(value: Values, keys: list[Any]) -> Values:
    if not keys or not is_ragged(value):
        return value[tuple(keys)] if keys else value
    key, *rest = keys
    if key is None:
        inner = _outer(value, rest)
        return with_new_axis(inner, 0)
    if isinstance(key, slice):
        return _inner(value if _is_whole(key) else _rows(value, key), rest)
    index, count = as_size(key), value.shape[0]
    if isinstance(index, int) and count is not None and index >= count:
        raise (ValueError if context.in_function else IndexError)(
            f"Row key {index} out of bounds for {count} rows."
        )
    return _outer(value.values[value.row_starts()[index] : value.row_limits()[index]], rest)


def getitem(ragged: RaggedTensor, key: Any) -> Values:
    keys = list(key) if isinstance(key, list | tuple) else [key]
    used = sum(key is not None and key is not ... for key in keys)
    dots = [place for place, key in enumerate(keys) if key is ...]
    if dots:
        spare = sizes.rank_of("An ellipsis", ragged) - used
        if spare < 0 or len(dots) > 1:
            raise IndexError(f"Too many indices or ellipses for a RaggedTensor of shape {ragged.shape}.")
        keys[dots[0] : dots[0] + 1] = [_ALL] * spare
    elif ragged.shape.rank is not None and used > ragged.shape.rank:
        raise invalid_argument(f"Too many indices for a RaggedTensor of shape {ragged.shape}.")
    return _outer(ragged, keys)


OPERATORS["ragged_getitem"] = getitem
