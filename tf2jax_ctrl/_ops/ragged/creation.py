"""Ragged tensors from nested lists, and from ranges."""

import builtins
import itertools
import math
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, Values
from tf2jax_ctrl._ops.sizes import runs, splits_of

_RANGE_DTYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | builtins.range) or len(getattr(item, "shape", ())) > 0


def _levels(pylist: Any) -> tuple[list[list[int]], list[Any], Any]:
    """The lengths of the lists at each depth, the scalars in the last of them, and any tensor's dtype."""
    levels: list[list[int]] = []
    items, dtype = [pylist], None
    while any(nested := [*map(_is_row, items)]):
        if not all(nested) or len(levels) == _nest.MAX_DEPTH:
            raise ValueError("ragged.constant: all scalar values must have the same nesting depth.")
        dtype = dtype or next((item.dtype for item in items if isinstance(item, Operand)), None)
        rows = [np.asarray(item) if hasattr(item, "shape") else item for item in items]
        levels.append([len(row) for row in rows])
        items = [*itertools.chain.from_iterable(rows)]
    return levels, items, dtype


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Values:
    """A ragged tensor from nested lists. Each axis is ragged but the first, and those of `inner_shape`."""
    if isinstance(pylist, RaggedTensor):
        raise TypeError("ragged.constant: pylist may not be a RaggedTensor. Use it as it is.")
    levels, scalars, own_dtype = _levels(pylist)
    if ragged_rank is None:
        ragged_rank = max(len(levels) - 1 - (len(inner_shape or ()) if scalars else 0), 0)
    if not scalars:  # empty lists may be deeper than they show
        levels += [[]] * (1 + ragged_rank - len(levels))
    found = [set(lengths) for lengths in levels[1 + ragged_rank :]]
    inner = [max(lengths) for lengths in found] if inner_shape is None else list(inner_shape)
    fits = len(inner) == len(found) or (not scalars and len(inner) > len(found))
    if not (0 <= ragged_rank < max(len(levels), 1) and fits and all(a == {b} for a, b in zip(found, inner))):
        raise ValueError(
            f"ragged.constant: lists {len(levels)} deep do not fit ragged_rank={ragged_rank} and the inner "
            f"shape {inner}. The lists below the ragged axes must have one length at each depth."
        )
    flat = convert_to_tensor(scalars, dtype or own_dtype)
    values = array.reshape(flat, [sum(levels[ragged_rank]), *inner] if levels else [])
    nested = [convert_to_tensor(lengths, row_splits_dtype) for lengths in levels[1 : 1 + ragged_rank]]
    return RaggedTensor.from_nested_row_lengths(values, nested, validate=False)


def _ranges(*bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if any(x.ndim > 1 for x in bounds) or len({x.shape for x in bounds} - {()}) > 1:
        raise invalid_argument(
            "ragged.range: starts, limits and deltas must be scalars or vectors of one size."
        )
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not (deltas.all() and all(np.isfinite(x).all() for x in bounds)):
        raise invalid_argument("ragged.range: Requires delta != 0, and finite bounds.")
    exact = starts.dtype.kind == "i"
    counts = -((starts.astype(np.int64) - limits) // deltas) if exact else np.ceil((limits - starts) / deltas)
    check_allocation("ragged.range", [math.ceil(np.maximum(counts, 0).sum(dtype=float))], dtypes.int64)
    lengths = np.maximum(counts, 0).astype(np.int64)
    steps = runs(np.zeros_like(lengths), lengths) * np.repeat(deltas, lengths)
    return (np.repeat(starts, lengths) + steps).astype(starts.dtype), splits_of(lengths)


def range(
    starts: TensorLike,
    limits: TensorLike = None,
    deltas: TensorLike = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """Row `i` is `tf.range(starts[i], limits[i], deltas[i])`. Scalars stand for every row."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [convert_to_tensor(x, dtype) for x in given]
    if not all(x.dtype in _RANGE_DTYPES for x in bounds):
        raise TypeError("ragged.range takes int32, int64, float32 and float64. Use tf.cast.")
    dtype = max((x.dtype for x in bounds), key=_RANGE_DTYPES.index)
    sizes = [x.shape[0] for x in bounds if x.shape.rank != 0] or [1]
    if len(set(sizes) - {None}) > 1:
        raise invalid_argument(f"ragged.range: the vectors must have one size, not {sizes}.")
    count = next((size + 1 for size in sizes if size is not None), None)
    specs = [TensorSpec([None], dtype), TensorSpec([count], row_splits_dtype)]
    values, splits = on_host("ragged.range", _ranges, [cast(x, dtype) for x in bounds], specs)
    return RaggedTensor.from_row_splits(values, splits, validate=False)
