"""Reads one feature of many Examples into arrays.

A cell is what one Example, or one step of a SequenceExample, has under a key: a list, or None.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._ops.strings.common import bad_value

KINDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
Cells = Sequence[Sequence[Any] | None]


def cells(key: str, features: Sequence[Any], dtype: DType) -> Cells:
    """The lists in Feature messages. None, and a Feature of no kind, are missing."""
    wanted, found = KINDS[dtype], []
    for feature in features:
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind and kind != wanted:
            raise bad_value(
                f"Feature {key!r} is a {kind}, but is parsed as {dtype.name}, which needs a {wanted}."
            )
        found.append(getattr(feature, kind).value if kind else None)
    return found


def lengths(cells: Cells) -> np.ndarray:
    return np.array([len(cell or ()) for cell in cells], np.int64)


def values(cells: Cells, dtype: DType) -> np.ndarray:
    if dtype is dtypes.string or not cells or len(cells[0] or ()) <= 16:
        kind = object if dtype is dtypes.string else dtype._numpy
        # A slice is a list, which is made several times as quickly as protobuf's own container is iterated.
        return np.fromiter(itertools.chain.from_iterable([cell[:] for cell in cells if cell]), kind)
    # Protobuf hands a long list over whole.
    arrays = [np.asarray(cell or (), dtype._numpy) for cell in cells]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def fixed(
    key: str, cells: Cells, dtype: DType, shape: tuple[int, ...], default: np.ndarray | None
) -> np.ndarray:
    """A row of this shape for each cell."""
    size = math.prod(shape)
    if default is not None and default.size != size:
        raise bad_value(
            f"Feature {key!r} has shape {list(shape)}, but its default has {default.size} values."
        )
    filling = None if default is None else default.ravel().tolist()
    rows = [filling if cell is None else cell for cell in cells]
    for number, row in enumerate(rows):
        if row is None:
            raise bad_value(
                f"Feature {key!r} is required, but record {number} lacks it. Give a default_value."
            )
        if len(row) != size:
            raise bad_value(
                f"Feature {key!r} has {len(row)} values in record {number}, not the shape {list(shape)}."
            )
    return values(rows, dtype).reshape(len(rows), *shape)


def padded(rows: np.ndarray, counts: np.ndarray, padding: Any) -> np.ndarray:
    """`rows` in groups of these sizes, each filled up to the largest."""
    shape = (len(counts), int(counts.max(initial=0)), *rows.shape[1:])
    check_allocation("parse_example", shape, dtypes.as_dtype(rows.dtype))
    result = np.full(shape, np.array(padding, rows.dtype))
    result[np.arange(shape[1]) < counts[:, None]] = rows
    return result


def coordinates(nested_lengths: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """The index of each value under these row lengths, outermost first, and the shape that bounds them."""
    indices = np.arange(len(nested_lengths[0]), dtype=np.int64)[:, None]
    for counts in nested_lengths:
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        indices = np.column_stack([np.repeat(indices, counts, 0), within])
    return indices, [len(nested_lengths[0]), *(int(counts.max(initial=0)) for counts in nested_lengths)]
