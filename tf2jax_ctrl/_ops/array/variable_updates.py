"""A Variable's methods that read or change some of its rows."""

import math
from typing import Any

from tf2jax_ctrl._core import in_place, kernels
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable, no_results
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops.array.arguments import dims_of, index_tensor
from tf2jax_ctrl._ops.array.creation import ones_like
from tf2jax_ctrl._ops.array.gathering import gather, gather_nd
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices
from tf2jax_ctrl._ops.array.scattering import checked_rows, scatter_edit, scatter_into


def _write_rows(variable: Variable, op: str, how: str, vectors: Tensor, updates: Tensor) -> None:
    with LOCK, setting(recorders=()):
        dims = dims_of(variable.read_value())
        rows, depth = checked_rows(op, dims, vectors, updates)
        if (spare := _spare(rows._value.size)) and in_place.compiles(variable._cell):
            rows, updates = apply_many(_padded, rows, updates, spare=spare, nowhere=math.prod(dims[:depth]))
        in_place.write(variable._cell, scatter_edit(rows, updates, depth, how))


def _spare(count: int) -> int:
    """What is missing from a power of two, so that a new number of rows seldom costs a compile."""
    return count and (1 << (count - 1).bit_length()) - count


@no_gradient
def _padded(xp: Namespace, rows: Array, updates: Array, *, spare: int, nowhere: int) -> tuple[Array, Array]:
    updates = xp.pad(updates.reshape(rows.size, -1), [(0, spare), (0, 0)])
    return xp.concatenate([rows.reshape(-1), xp.full(spare, nowhere, rows.dtype)]), updates


def _scatter_nd(variable: Variable, op: str, how: str, indices: TensorLike, updates: TensorLike) -> Variable:
    _update_slices(variable, op, how, index_tensor(op, indices), convert_to_tensor(updates, variable.dtype))
    return variable


@operation("array.update_slices", shape=no_results, effects=Effects.WRITES, resource="variable")
def _update_slices(variable: Variable, op: str, how: str, indices: Tensor, updates: Tensor) -> None:
    _write_rows(variable, op, how, indices, updates)


def _truncated_quotient(xp: Namespace, x: Array, y: Array) -> Array:
    return (x - xp.fmod(x, y)) // y


def _index_vectors(xp: Namespace, indices: Array, *, batched: bool) -> Array:
    leading = xp.indices(indices.shape, indices.dtype)[:-1] if batched else ()
    return xp.stack([*leading, indices], -1)


def _scatter(variable: Variable, op: str, how: str, delta: Any, batched: bool = False) -> Variable:
    if not isinstance(delta, IndexedSlices):
        raise TypeError(f"{op} takes tf.IndexedSlices(values, indices), not a {type(delta).__name__}.")
    indices, updates = index_tensor(op, delta.indices), convert_to_tensor(delta.values, variable.dtype)
    _update_rows(variable, op, how, indices, updates, batched)
    return variable


@operation("array.update_rows", shape=no_results, effects=Effects.WRITES, resource="variable")
def _update_rows(
    variable: Variable, op: str, how: str, indices: Tensor, updates: Tensor, batched: bool
) -> None:
    with LOCK, setting(recorders=()):
        shape = dims_of(indices) + dims_of(variable.read_value())[indices.ndim if batched else 1 :]
        if updates.ndim and dims_of(updates) != shape:
            raise invalid_argument(
                f"{op}: the values must be a scalar or of shape {shape}, not {updates.shape}."
            )
        vectors = apply(_index_vectors, indices, batched=batched)
        rows = apply(kernels.broadcast_to, updates, shape=shape)
        if not indices.ndim:
            vectors, rows = vectors[None], rows[None]
        if how != "divide" or not rows.dtype.is_integer:
            return _write_rows(variable, op, how, vectors, rows)
        check(rows != 0, f"{op}: Integer division by zero.")
        current = variable.read_value()
        divisors = scatter_into(op, "multiply", ones_like(current), vectors, rows)
        return variable._cell.write(apply(_truncated_quotient, current, divisors))


OPERATORS.update(scatter=_scatter, scatter_nd=_scatter_nd, gather=gather, gather_nd=gather_nd)
