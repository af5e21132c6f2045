"""The kernels that the core itself runs, or recognises in a tensor's history."""

import functools
import operator
from typing import Any

import numpy as np

from tf2jax_ctrl._core import xp as extras
from tf2jax_ctrl._core.kernel import ALL, kernel
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient


@kernel(moves=1)
def identity(xp: Namespace, x: Array) -> Array:
    return x


@no_gradient
def stop_gradient(xp: Namespace, x: Array) -> Array:
    return x


def add(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.add(x, y)


def subtract(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.subtract(x, y)


def multiply(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.multiply(x, y)


def negative(xp: Namespace, x: Array) -> Array:
    return xp.negative(x)


def add_n(xp: Namespace, *xs: Array) -> Array:
    return functools.reduce(operator.add, xs)


@kernel(moves=1)
def cast(xp: Namespace, x: Array, *, dtype: Any) -> Array:
    """`dtype` is a DType. Complex to real keeps the real part; float to integer truncates."""
    if x.dtype.kind == "c" and not dtype.is_complex:
        x = x.real
    if dtype.is_integer and dtype.size < 4 and x.dtype.kind in "fV":
        x = x.astype("int32")  # so that 256.0 wraps around, as in TensorFlow, where XLA would saturate
    return x.astype(dtype._numpy)


@kernel(moves=ALL)
def stack(xp: Namespace, *xs: Array, axis: int = 0) -> Array:
    if xp is np and not axis and xs[0].dtype != object:
        return np.array(xs)  # several times as quick
    return xp.stack(xs, axis)


@kernel(moves=1)
def unstack(xp: Namespace, x: Array, *, axis: int = 0) -> list[Array]:
    return list(xp.moveaxis(x, axis, 0))


@kernel(moves=1)
def reshape(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@kernel(moves=1)
def broadcast_to(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    return xp.broadcast_to(x, shape)


def detached(part: Array, whole: Array) -> Array:
    """A copy, in place of a small NumPy view that would keep a large array alive."""
    return part.copy() if type(part) is np.ndarray and whole.size > max(1 << 16, 16 * part.size) else part


@kernel(moves=1)
def row(xp: Namespace, x: Array, index: Array) -> Array:
    """`x[index]`, for an index that the caller checks. An empty `x` gives zeros."""
    if not x.shape[0]:
        return xp.zeros(x.shape[1:], x.dtype)
    if xp is np:
        return detached(x[min(max(int(index), 0), len(x) - 1), ...], x)
    return extras.dynamic_slice(xp, x, [index, *[0] * (x.ndim - 1)], (1, *x.shape[1:])).reshape(x.shape[1:])
