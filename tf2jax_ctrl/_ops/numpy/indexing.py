"""Choosing elements, by conditions and by arrays of indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.numpy import shape_rules
from tf2jax_ctrl._ops.numpy.promotion import asarray, promoted, refuse
from tf2jax_ctrl._ops.numpy.shaping import atleast_1d, axis_of, broadcast_arrays, moveaxis, ravel


def nonzero(a: TensorLike) -> list[Tensor]:
    a = atleast_1d(asarray(a, bool))
    return ops.unstack(ops.where(a), a.shape.rank, 1)


def where(condition: TensorLike, x: TensorLike = None, y: TensorLike = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("where needs both x and y, or neither.")
    if x is None:
        return nonzero(condition)
    x, y = promoted(x, y)
    return ops.where(asarray(condition, bool), x, y)


def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select needs a choice for each condition: {len(choicelist)} for {len(condlist)}.")
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = where(condition, choice, result)
    return result


def compress(condition: TensorLike, a: TensorLike, axis: int | None = None) -> Tensor:
    """As in TensorFlow, conditions beyond the end of the axis are dropped."""
    condition, a = asarray(condition, bool), ravel(a) if axis is None else atleast_1d(a)
    if condition.shape.rank != 1:
        raise ValueError(f"compress: the condition must be a vector, not of shape {condition.shape}.")
    return ops.gather(a, nonzero(condition[: ops.shape(a)[axis or 0]])[0], axis=axis or 0)


def _indices(value: TensorLike) -> Tensor:
    indices = asarray(value)
    if not indices.dtype.is_integer and indices.shape.num_elements() != 0:
        raise IndexError(f"Indices must be integers or bools, not {indices.dtype.name}.")
    return math.cast(indices, dtypes.int64)


@operation("experimental.numpy.take", shape=shape_rules.take)
def take(
    a: TensorLike, indices: TensorLike, axis: int | None = None, out: None = None, mode: str = "clip"
) -> Tensor:
    refuse("take", out=out)
    if mode not in ("clip", "wrap"):
        raise ValueError(f'take: the mode must be "clip" or "wrap", not {mode!r}. tf.gather checks indices.')
    a, indices = ravel(a) if axis is None else asarray(a), _indices(indices)
    size = a.shape[axis := axis_of(a, 0 if axis is None else axis)]
    return ops.gather(
        a, indices % size if mode == "wrap" else math.clip_by_value(indices, 0, size - 1), axis=axis
    )


@operation("numpy.gather", shape=shape_rules.gather)
def _gather(a: Tensor, axes: list[int], indices: list[Tensor]) -> Tensor:
    """Indexes `axes` together. The result's axes take their place if they are neighbours, else come first."""
    wrapped = [ops.where(at < 0, at + a.shape[axis], at) for axis, at in zip(axes, indices)]
    places = ops.stack(broadcast_arrays(*wrapped), -1)
    result = ops.gather_nd(moveaxis(a, axes, list(range(len(axes)))), places)
    new = np.arange(places.ndim - 1)
    return moveaxis(result, new, new + axes[0]) if axes[-1] - axes[0] < len(axes) else result


@operation("experimental.numpy.take_along_axis", shape=shape_rules.take_along_axis)
def take_along_axis(arr: TensorLike, indices: TensorLike, axis: int | None) -> Tensor:
    arr, indices = ravel(arr) if axis is None else asarray(arr), _indices(indices)
    if arr.ndim != indices.ndim:
        raise ValueError(f"take_along_axis needs shapes of one rank, not {arr.shape} and {indices.shape}.")
    grids = ix_(*map(np.arange, arr.shape))
    grids[axis_of(arr, 0 if axis is None else axis)] = indices
    return _gather(arr, list(range(arr.ndim)), grids)


def ix_(*args: TensorLike) -> list[Tensor]:
    vectors = [asarray(a) for a in args]
    if not all(v.shape.rank == 1 and (v.dtype.is_integer or v.dtype.is_bool) for v in vectors):
        raise ValueError("ix_ takes vectors of integers or of bools.")
    return [
        ops.reshape(nonzero(v)[0] if v.dtype.is_bool else v, [-1 if i == j else 1 for j in range(len(args))])
        for i, v in enumerate(vectors)
    ]


def _is_array(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or (
        (isinstance(item, Operand) or hasattr(item, "__array__")) and len(item.shape) > 0
    )


def has_arrays(key: Any) -> bool:
    """Whether an index needs NumPy's advanced rules."""
    return any(map(_is_array, key)) if isinstance(key, tuple) else _is_array(key)


def advanced_getitem(a: TensorLike, key: Any) -> Tensor:
    """`a[key]`, where arrays of integers or bools stand among the slices."""
    a, items = asarray(a), list[Any]()
    for item in key if isinstance(key, tuple) else (key,):
        if not _is_array(item):
            items.append(item)
        else:
            items += nonzero(item) if asarray(item).dtype.is_bool else [_indices(item)]
    spare = a.ndim - sum(item is not None and item is not ... for item in items)
    axes, axis = [], 0
    for item in items:
        axes += [axis] * _is_array(item)
        axis += spare if item is ... else item is None or isinstance(item, slice) or _is_array(item)
    sliced = a[tuple(slice(None) if _is_array(item) else item for item in items)]
    return _gather(sliced, axes, [item for item in items if _is_array(item)])
