"""A Variable's methods that read or change some of its rows."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.recordable import indivisible
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.arguments import dims_of, index_tensor
from tf2jax_ctrl._ops.array.creation import ones_like
from tf2jax_ctrl._ops.array.gathering import gather, gather_nd
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices
from tf2jax_ctrl._ops.array.scattering import scatter_into


def _rewrite(variable: Variable, change: Callable[[Tensor], Tensor]) -> None:
    with LOCK, setting(recorders=()):
        variable._cell.write(change(variable.read_value()))


def _scatter_nd(variable: Variable, op: str, how: str, indices: TensorLike, updates: TensorLike) -> Variable:
    _update_slices(variable, op, how, index_tensor(op, indices), convert_to_tensor(updates, variable.dtype))
    return variable


@indivisible
def _update_slices(variable: Variable, op: str, how: str, indices: Tensor, updates: Tensor) -> None:
    _rewrite(variable, lambda current: scatter_into(op, how, current, indices, updates))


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


@indivisible
def _update_rows(
    variable: Variable, op: str, how: str, indices: Tensor, updates: Tensor, batched: bool
) -> None:
    def change(current: Tensor) -> Tensor:
        shape = dims_of(indices) + dims_of(current)[indices.ndim if batched else 1 :]
        if updates.ndim and dims_of(updates) != shape:
            raise invalid_argument(
                f"{op}: the values must be a scalar or of shape {shape}, not {updates.shape}."
            )
        vectors = apply(_index_vectors, indices, batched=batched)
        rows = apply(kernels.broadcast_to, updates, shape=shape)
        if not indices.ndim:
            vectors, rows = vectors[None], rows[None]
        if how != "divide" or not rows.dtype.is_integer:
            return scatter_into(op, how, current, vectors, rows)
        check(rows != 0, f"{op}: Integer division by zero.")
        divisors = scatter_into(op, "multiply", ones_like(current), vectors, rows)
        return apply(_truncated_quotient, current, divisors)

    _rewrite(variable, change)


OPERATORS.update(scatter=_scatter, scatter_nd=_scatter_nd, gather=gather, gather_nd=gather_nd)
