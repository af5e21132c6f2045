"""Kernels for the buffer behind a TensorArray. Callers check the indices."""

import numpy as np

from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace, dynamic_update_slice, per_backend
from tf2jax_ctrl._ops.array.allocation import check_allocation


def empty(capacity: int, shape: tuple[int, ...], dtype: DType) -> Tensor:
    check_allocation("TensorArray", (capacity, *shape), dtype)
    return filled((capacity, *shape), 0, dtype)


def with_row(xp: Namespace, buffer: Array, row: Array, index: Array) -> Array:
    return dynamic_update_slice(xp, buffer, row[None], [index, *[0] * row.ndim]) if len(buffer) else buffer


@per_backend
def with_rows(xp: Namespace, buffer: Array, rows: Array, indices: Array) -> Array:
    """Where an index repeats, its last row stays."""
    result, fits = buffer.copy(), (indices >= 0) & (indices < len(buffer))
    result[indices[fits]] = rows[fits]
    return result


@with_rows.on_jax
def _(xp: Namespace, buffer: Array, rows: Array, indices: Array) -> Array:
    if not len(buffer):
        return buffer
    order = xp.arange(len(indices))
    last = xp.full(len(buffer), -1).at[indices].max(order)
    return buffer.at[xp.where(last[indices] == order, indices, len(buffer))].set(rows, mode="drop")


@kernel(reads_rows=True)
def rows(xp: Namespace, buffer: Array, indices: Array) -> Array:
    if not len(buffer):
        return xp.zeros((len(indices), *buffer.shape[1:]), buffer.dtype)
    return xp.take(buffer, indices, axis=0, mode="clip")


@kernel(cost=0)
def between(xp: Namespace, buffer: Array, *, start: int, stop: int) -> Array:
    return buffer[start:stop]


@kernel(cost=1)
def _padded(xp: Namespace, buffer: Array, *, capacity: int) -> Array:
    return xp.concatenate([buffer, xp.zeros((capacity - len(buffer), *buffer.shape[1:]), buffer.dtype)])


def resized(buffer: Tensor, capacity: int) -> Tensor:
    if capacity > len(buffer):
        check_allocation("TensorArray", (capacity, *buffer.shape[1:]), buffer.dtype)
        return apply(_padded, buffer, capacity=capacity)
    return buffer if capacity == len(buffer) else apply(between, buffer, start=0, stop=capacity)


@kernel(shape=ELEMENTWISE)
def within(xp: Namespace, indices: Array, size: Array) -> Array:
    return (indices >= 0) & (indices < size)


@kernel(shape=ELEMENTWISE)
def size_with(xp: Namespace, size: Array, index: Array) -> Array:
    return xp.maximum(size, index.astype(np.int32) + np.int32(1))
