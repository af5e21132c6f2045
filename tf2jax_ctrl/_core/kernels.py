"""The kernels that the core itself runs, or recognises in a tensor's history."""

import functools
import operator
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core import xp as extras
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import ALL, Inferred, Linearity, Slices, kernel
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient

Type = tuple[TensorShape, DType]
ELEMENTWISE, JOINT = Inferred.ELEMENTWISE, Linearity.JOINT


def _stacked(*xs: Any, axis: int = 0) -> Type:
    shape = functools.reduce(TensorShape.merge_with, [x.shape for x in xs])
    if shape.rank is None:
        return shape, xs[0].dtype
    dims, at = shape.as_list(), axis % (shape.rank + 1)
    return TensorShape([*dims[:at], len(xs), *dims[at:]]), xs[0].dtype


def _given(x: Any, *, shape: tuple[int, ...]) -> Type:
    return TensorShape(shape), x.dtype


def _one_row(x: Any, index: Any) -> Type:
    return x.shape[1:], x.dtype


@kernel(cost=0, linear=JOINT, shape=ELEMENTWISE, moves=1, slices=Slices.PASSES)
def identity(xp: Namespace, x: Array) -> Array:
    return x


@kernel(cost=0, linear=JOINT, shape=ELEMENTWISE, moves=1)
def dense_identity(xp: Namespace, x: Array) -> Array:
    """The gradient of `x` is never IndexedSlices."""
    return x


@kernel(cost=0, shape=ELEMENTWISE)
@no_gradient
def stop_gradient(xp: Namespace, x: Array) -> Array:
    return x


@kernel(cost=1, linear=JOINT, shape=ELEMENTWISE, slices=Slices.UNLESS_BROADCAST)
def add(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.add(x, y)


@kernel(cost=1, linear=JOINT, shape=ELEMENTWISE, slices=Slices.UNLESS_BROADCAST)
def subtract(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.subtract(x, y)


@kernel(cost=1, linear=Linearity.EACH, shape=ELEMENTWISE)
def multiply(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.multiply(x, y)


@kernel(cost=1, linear=JOINT, shape=ELEMENTWISE, slices=Slices.PASSES)
def negative(xp: Namespace, x: Array) -> Array:
    return xp.negative(x)


@kernel(cost=1, linear=JOINT, shape=ELEMENTWISE, slices=Slices.PASSES)
def add_n(xp: Namespace, *xs: Array) -> Array:
    return functools.reduce(operator.add, xs)


@kernel(cost=1, linear=JOINT, shape=ELEMENTWISE, moves=1, slices=Slices.PASSES)
def cast(xp: Namespace, x: Array, *, dtype: Any) -> Array:
    """`dtype` is a DType. Complex to real keeps the real part; float to integer truncates."""
    if x.dtype.kind == "c" and not dtype.is_complex:
        x = x.real
    if dtype.is_integer and x.dtype.kind in "fV":
        return _truncated(xp, x, dtype._numpy)
    return x.astype(dtype._numpy)


def _truncated(xp: Namespace, x: Array, dtype: np.dtype) -> Array:
    """As in TensorFlow on x86, NaN or a float out of range gives the least int32 or int64, which then wraps.

    NumPy leaves that to the processor and XLA saturates, so a function's answer would change once it
    compiled.
    """
    is_wide = dtypes.X64 and (dtype.itemsize == 8 or dtype == np.uint32)
    signed = np.dtype(np.int64 if is_wide else np.int32)
    x, limit = x.astype(np.float32) if x.dtype.itemsize < 4 else x, 2.0 ** (8 * signed.itemsize - 1)
    whole = xp.where(abs(x) < limit, x.astype(signed), signed.type(-limit)).astype(dtype)
    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        return xp.where((x >= limit) & (x < 2 * limit), x.astype(dtype), whole)
    return whole


@kernel(cost=1, linear=JOINT, shape=_stacked, moves=ALL)
def stack(xp: Namespace, *xs: Array, axis: int = 0) -> Array:
    if xp is np and not axis and xs[0].dtype != object:
        return np.array(xs)  # several times as quick
    return xp.stack(xs, axis)


@kernel(cost=0, linear=JOINT, moves=1)
def unstack(xp: Namespace, x: Array, *, axis: int = 0) -> list[Array]:
    return list(xp.moveaxis(x, axis, 0))


@kernel(cost=0, linear=JOINT, shape=_given, moves=1)
def reshape(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@kernel(cost=1, linear=JOINT, shape=_given, moves=1)
def broadcast_to(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    return xp.broadcast_to(x, shape)


def either(xp: Namespace, flag: Array, x: Array, y: Array) -> Array:
    return xp.where(flag, x, y)


def detached(part: Array, whole: Array) -> Array:
    """A copy, in place of a small NumPy view that would keep a large array alive."""
    return part.copy() if type(part) is np.ndarray and whole.size > max(1 << 16, 16 * part.size) else part


@kernel(cost=0, linear=JOINT, shape=_one_row, moves=1)
def row(xp: Namespace, x: Array, index: Array) -> Array:
    """`x[index]`, for an index that the caller checks. An empty `x` gives zeros."""
    if not x.shape[0]:
        return xp.zeros(x.shape[1:], x.dtype)
    if xp is np:
        return detached(x[min(max(int(index), 0), len(x) - 1), ...], x)
    return extras.dynamic_slice(xp, x, [index, *[0] * (x.ndim - 1)], (1, *x.shape[1:])).reshape(x.shape[1:])
