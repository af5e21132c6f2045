"""Sorting, and searching what is sorted."""

import importlib
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, no_gradient, per_backend, stop_gradient
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import dims_of, index_dtype
from tf2jax_ctrl._ops.shape_rules import (
    axis_in,
    like,
)

_LARGEST = 2**31 - 1


def _comparable(x: Array) -> Array:
    """NumPy does not order NaN in bfloat16."""
    return x.astype(np.float32) if x.dtype.kind == "V" else x


def _mirrored(x: Array, descending: bool) -> Array:
    """Reverses the order of values, and is its own inverse. Sorting these keeps ties in their order."""
    if not descending:
        return x
    return ~x if x.dtype.kind in "iu" else -x


def stable_order(xp: Namespace, keys: Array, axis: int) -> Array:
    """A stable argsort. Both backends sort plain integers several times as fast as anything else."""
    if keys.dtype.itemsize > 4 or not dtypes.X64:
        return xp.argsort(keys, axis, stable=True).astype(np.int32)
    if keys.dtype.kind == "f":
        bits = xp.where(keys == 0, 0, keys).astype(np.float32).view(np.int32)
        keys = xp.where(xp.isnan(keys), _LARGEST, xp.where(bits < 0, bits ^ _LARGEST, bits))
    places = xp.arange(keys.shape[axis], dtype=np.int64).reshape(-1, *[1] * (keys.ndim - 1 - axis))
    packed = keys.astype(np.int64) << 31 | places
    return (xp.sort(packed, axis, stable=False) & _LARGEST).astype(np.int32)


def _sort(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    keys = _mirrored(_comparable(x), descending)
    if xp is not np and keys.dtype.kind == "f" and keys.dtype.itemsize <= 4 and x.size:
        return xp.take_along_axis(x, stable_order(xp, stop_gradient(xp, keys), axis), axis)
    return _mirrored(xp.sort(keys, axis, stable=True), descending).astype(x.dtype)


@no_gradient
def _argsort(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    return stable_order(xp, _mirrored(_comparable(x), descending), axis)


def _require_real(op: str, x: Tensor) -> None:
    if not (x.dtype.is_integer or x.dtype.is_floating):
        raise invalid_dtype(f"{op}: {x.dtype.name} values have no order. Use tf.cast.")


def _sortable(op: str, values: TensorLike, direction: str) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f'{op}: direction must be "ASCENDING" or "DESCENDING", not {direction!r}.')
    values = convert_to_tensor(values)
    _require_real(op, values)
    return values


def _sorted_spec(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", *hints: Any, **named: Any
) -> TensorSpec:
    values = _sortable("sort", values, direction)
    axis_in("sort", axis, values.ndim)
    return like(values)


def _order_spec(*args: Any, **kwargs: Any) -> TensorSpec:
    return TensorSpec(_sorted_spec(*args, **kwargs).shape, dtypes.int32)


def _sorted(op: str, kernel: Kernel, values: TensorLike, axis: TensorLike, direction: str) -> Tensor:
    values = _sortable(op, values, direction)
    return apply(
        kernel, values, axis=static_axis(op, axis, values.ndim), descending=direction == "DESCENDING"
    )


@operation("sort", shape=_sorted_spec)
def sort(
    values: TensorLike, axis: TensorLike = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """Sorts along an axis. NaN comes last in both directions."""
    return _sorted("sort", _sort, values, axis, direction)


@operation("argsort", shape=_order_spec)
def argsort(
    values: TensorLike,
    axis: TensorLike = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The int32 indices that sort along an axis. Ties keep their order, whatever `stable` says."""
    return _sorted("argsort", _argsort, values, axis, direction)


@per_backend
def _search_rows(xp: Namespace, rows: Array, values: Array, *, side: Any) -> Array:
    return np.stack([np.searchsorted(row, wanted, side) for row, wanted in zip(rows, values)])


@_search_rows.on_jax
def _(xp: Namespace, rows: Array, values: Array, *, side: str) -> Array:
    # Counting is quicker than bisection on a short row, and puts no inner loop into a compiled body.
    method = "compare_all" if rows.shape[1] <= 32 else "scan"
    return importlib.import_module("jax").vmap(lambda a, v: xp.searchsorted(a, v, side, method=method))(
        rows, values
    )


@no_gradient
def _searchsorted(xp: Namespace, sequence: Array, values: Array, *, side: str, dtype: DType) -> Array:
    if not sequence.size or not values.size:
        return xp.zeros(values.shape, dtype._numpy)
    rows, wanted = (_comparable(x).reshape(-1, x.shape[-1]) for x in (sequence, values))
    found = _search_rows(xp, rows, wanted, side=side)
    if side == "left" and wanted.dtype.kind == "f":
        found = xp.where(xp.isnan(wanted), 0, found)  # nothing is below NaN
    return found.reshape(values.shape).astype(dtype._numpy)


@operation("searchsorted", shape=shape_rules.searchsorted)
def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in its row of `sorted_sequence`: before equal entries, or after them."""
    op = "searchsorted"
    if side not in ("left", "right"):
        raise ValueError(f'{op}: side must be "left" or "right", not {side!r}.')
    sequence, values = convert_alike(op, sorted_sequence, values)
    _require_real(op, sequence)
    if (
        not (sequence.ndim and values.ndim)
        or sequence.shape[:-1].num_elements() != values.shape[:-1].num_elements()
    ):
        raise invalid_argument(
            f"{op}: shapes {dims_of(sequence)} and {dims_of(values)} must differ in the last axis alone."
        )
    return apply(_searchsorted, sequence, values, side=side, dtype=index_dtype(op, out_type))
