"""Writing at a tensor of indices. Where checks are dropped, so is an update that is out of range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import invalid_argument, runtime
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.in_place import Edit
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, custom_tangent, per_backend
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import Shape, convert_all, dims_of, index_tensor, static_shape
from tf2jax_ctrl._ops.array.creation import zeros
from tf2jax_ctrl._ops.array.gathering import gather, locate
from tf2jax_ctrl._ops.array.joining import concat
from tf2jax_ctrl._ops.array.sorting import stable_order

_UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}
_NARROWEST_ROW, _LEAST_IN_A_ROUND = 8, 2048  # elements, below which `ufunc.at` is the quicker


@per_backend
def _combine(xp: Namespace, x: Array, rows: Array, updates: Array, *, how: str) -> Array:
    """`x` with `updates[i]` merged into row `rows[i]`. `how` is a method of JAX's `x.at[...]`."""
    result = x.copy()
    _merge(result, rows, updates, how)
    return result


def _merge(table: Array, rows: Array, updates: Array, how: str) -> None:
    kept, width = rows < len(table), table.shape[1]
    if not kept.all():
        rows, updates = rows[kept], updates[kept]
    if how == "set":
        table[rows] = updates
        return
    if width >= _NARROWEST_ROW and updates.size >= 16 * _LEAST_IN_A_ROUND:
        left = _merge_in_rounds(table, rows, updates, _UFUNCS[how])
        rows, updates = rows[left], updates[left]
    # `at` is several times as quick on a vector.
    places = rows if width == 1 else (rows.astype(np.intp)[:, None] * width + np.arange(width)).ravel()
    _UFUNCS[how].at(table.reshape(-1), places, updates.ravel())


def _merge_in_rounds(table: Array, rows: Array, updates: Array, ufunc: np.ufunc) -> Array:
    """Merges the first update of every row at once, then the second, and so on, which keeps their order.

    It stops when few rows have any more, and returns the numbers of the updates that are left.
    """
    rows = np.where(rows < 0, rows.astype(np.intp) + len(table), rows) if rows.min() < 0 else rows
    order = stable_order(np, rows.astype(np.int32) if len(table) < 2**31 else rows, 0)
    starts = np.flatnonzero(np.diff(rows[order].astype(np.intp), prepend=-1))
    counts = np.diff(starts, append=len(rows))
    busiest = np.argsort(-counts)
    starts, counts = starts[busiest], counts[busiest]
    targets, is_left = rows[order[starts]], np.ones(len(rows), bool)
    merged = table.take(targets, 0)
    for turn, active in enumerate(np.searchsorted(-counts, -np.arange(counts[0]))):
        if active * table.shape[1] < _LEAST_IN_A_ROUND:
            break
        chosen = order[starts[:active] + turn]
        ufunc(merged[:active], updates.take(chosen, 0), out=merged[:active])
        is_left[chosen] = False
    table[targets] = merged
    return np.flatnonzero(is_left)


@_combine.on_jax
def _(xp: Namespace, x: Array, rows: Array, updates: Array, *, how: str) -> Array:
    if how == "set" and len(rows) != 1 and runtime().jax.default_backend() != "cpu":
        # Of the updates to one row the last must stay, and an accelerator makes them in any order.
        turn = xp.arange(len(rows))
        last = xp.zeros(len(x), turn.dtype).at[rows].max(turn, mode="drop")
        rows = xp.where(last[rows] == turn, rows, len(x))
    return getattr(x.at[rows], how)(updates, mode="drop", unique_indices=len(rows) == 1)


def _overwrite_tangent(xp: Namespace, primals: Sequence[Array], tangents: Sequence[Array], _: Any) -> Array:
    # TensorFlow gives a row's gradient to every update of it, not only to the one that wins.
    x, rows, _ = primals
    written = xp.zeros((len(x), 1), bool).at[rows].set(True, mode="drop")
    return xp.where(written, 0, tangents[0]).at[rows].add(tangents[2], mode="drop")


@custom_tangent(_overwrite_tangent)
def _overwrite(xp: Namespace, x: Array, rows: Array, updates: Array) -> Array:
    return _combine(xp, x, rows, updates, how="set")


def scatter(xp: Namespace, x: Array, rows: Array, updates: Array, *, depth: int, how: str) -> Array:
    """Merges `updates` into `x` at `rows`, which are positions among its first `depth` axes."""
    if not x.size or not rows.size:
        return x
    table = x.reshape(math.prod(x.shape[:depth]), -1)
    rows, updates = rows.reshape(-1), updates.reshape(rows.size, -1)
    if how == "set" and len(rows) > 1 and x.dtype.kind not in "biu":
        return _overwrite(xp, table, rows, updates).reshape(x.shape)
    if x.dtype.kind == "b" and how == "add":
        how = "max"
    return _combine(xp, table, rows, updates, how=how).reshape(x.shape)


def _scatter_in_place(x: Array, rows: Array, updates: Array, *, depth: int, how: str) -> None:
    if rows.size:
        _merge(
            x.reshape(math.prod(x.shape[:depth]), -1), rows.reshape(-1), updates.reshape(rows.size, -1), how
        )


def _rows_if(xp: Namespace, rows: Array, flag: Array, *, nowhere: int) -> Array:
    return xp.where(flag, rows, nowhere).astype(rows.dtype)


def scatter_edit(rows: Tensor, updates: Tensor, depth: int, how: str) -> Edit:
    def only_if(before: Tensor, flag: Tensor) -> Edit:
        return scatter_edit(
            apply(_rows_if, rows, flag, nowhere=math.prod(dims_of(before)[:depth])), updates, depth, how
        )

    return Edit(scatter, _scatter_in_place, [rows, updates], {"depth": depth, "how": how}, only_if)


def scatter_into(
    op: str, how: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike, policy: str = ""
) -> Tensor:
    tensor, updates = convert_alike(op, tensor, updates)
    rows, depth = checked_rows(op, dims_of(tensor), indices, updates, policy)
    return apply(scatter, tensor, rows, updates, depth=depth, how=how)


def checked_rows(
    op: str, dims: Shape, indices: TensorLike, updates: Tensor, policy: str = ""
) -> tuple[Tensor, int]:
    """The checks that all scatters at index vectors share. Gives `rows` and `depth` for `scatter`."""
    indices = index_tensor(op, indices)
    if indices.ndim == 1:
        indices = apply(kernels.reshape, indices, shape=(len(indices), 1))
    *batch, depth = dims_of(indices) or (len(dims) + 1,)
    if not dims or depth > len(dims) or dims_of(updates) != (*batch, *dims[depth:]):
        raise invalid_argument(
            f"{op}: indices {indices.shape} and updates {updates.shape} do not fit the shape {dims}. Updates "
            "must have the shape indices.shape[:-1] + shape[indices.shape[-1]:]."
        )
    return locate(op, indices, dims[:depth], policy), depth


@operation("scatter_nd", shape=shape_rules.scatter_nd, tf="ScatterNd")
def scatter_nd(
    indices: TensorLike,
    updates: TensorLike,
    shape: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Zeros of `shape`, with `updates` added at `indices`."""
    updates = convert_to_tensor(updates)
    blank = zeros(static_shape("scatter_nd", shape), updates.dtype)
    return scatter_into("scatter_nd", "add", blank, indices, updates, bad_indices_policy)


@operation("tensor_scatter_nd_update", shape=shape_rules.tensor_scatter, tf="TensorScatterUpdate")
def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor` with `updates` in place of the slices at `indices`. On a CPU, the last of a repeat wins."""
    return scatter_into("tensor_scatter_nd_update", "set", tensor, indices, updates)


@operation("tensor_scatter_nd_add", shape=shape_rules.tensor_scatter, tf="TensorScatterAdd")
def tensor_scatter_nd_add(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """`tensor` with `updates` added to the slices at `indices`."""
    return scatter_into("tensor_scatter_nd_add", "add", tensor, indices, updates, bad_indices_policy)


@operation("tensor_scatter_nd_sub", shape=shape_rules.tensor_scatter, tf="TensorScatterSub")
def tensor_scatter_nd_sub(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """`tensor` with `updates` taken from the slices at `indices`."""
    return scatter_into("tensor_scatter_nd_sub", "subtract", tensor, indices, updates, bad_indices_policy)


@operation("tensor_scatter_nd_min", shape=shape_rules.tensor_scatter, tf="TensorScatterMin")
def tensor_scatter_nd_min(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """`tensor` with the slices at `indices` lowered to `updates`."""
    return scatter_into("tensor_scatter_nd_min", "min", tensor, indices, updates, bad_indices_policy)


@operation("tensor_scatter_nd_max", shape=shape_rules.tensor_scatter, tf="TensorScatterMax")
def tensor_scatter_nd_max(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """`tensor` with the slices at `indices` raised to `updates`."""
    return scatter_into("tensor_scatter_nd_max", "max", tensor, indices, updates, bad_indices_policy)


@operation("dynamic_stitch", shape=shape_rules.dynamic_stitch, tf="DynamicStitch")
def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """One tensor whose row `indices[m][i]` is `data[m][i]`. The indices decide its length."""
    op = "dynamic_stitch"
    places = [require_static(op, "the length", index_tensor(op, part)) for part in indices]
    parts = convert_all(op, data)
    tails = {dims_of(part)[place.ndim :] for place, part in zip(places, parts)}
    fits = all(dims_of(part)[: place.ndim] == place.shape for place, part in zip(places, parts))
    if len(places) != len(parts) or len(tails) != 1 or not fits:
        raise invalid_argument(
            f"{op}: each data[m] must have the shape of indices[m] and then one shared shape."
        )
    tail, rows = tails.pop(), np.concatenate([place.reshape(-1) for place in places])
    updates = [apply(kernels.reshape, part, shape=(place.size, *tail)) for place, part in zip(places, parts)]
    if (rows < 0).any():
        raise invalid_argument(f"{op}: indices must not be negative.")
    # The last of a repeated index wins, and a row that none names reads the zeros at the end.
    sources = np.full(int(rows.max(initial=-1)) + 1, len(rows))
    sources[rows] = np.arange(len(rows))
    return gather(concat([*updates, zeros((1, *tail), parts[0].dtype)], 0), sources)
