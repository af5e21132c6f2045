"""Making arrays."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.numpy import shape_rules
from tf2jax_ctrl._ops.numpy.promotion import asarray, inexact, promoted, refuse, result_type
from tf2jax_ctrl._ops.numpy.shaping import as_shape, moveaxis, ravel, with_rank


def array(val: TensorLike, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """No tensor can change, so `copy` makes no difference."""
    return with_rank(asarray(val, dtype), ndmin) if ndmin else asarray(val, dtype)


def ascontiguousarray(a: TensorLike, dtype: Any = None) -> Tensor:
    return array(a, dtype, ndmin=1)


def copy(a: TensorLike) -> Tensor:
    return ops.identity(asarray(a))


def full(shape: TensorLike, fill_value: TensorLike, dtype: Any = None) -> Tensor:
    return ops.broadcast_to(asarray(fill_value, dtype), as_shape(shape))


def full_like(
    a: TensorLike,
    fill_value: TensorLike,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    """`order` and `subok` are hints."""
    refuse("full_like", shape=shape)
    a = asarray(a)
    return full(ops.shape(a), fill_value, a.dtype if dtype is None else dtype)


def zeros(shape: TensorLike, dtype: Any = float) -> Tensor:
    return full(shape, 0.0, dtype)


def ones(shape: TensorLike, dtype: Any = float) -> Tensor:
    return full(shape, 1.0, dtype)


def zeros_like(a: TensorLike, dtype: Any = None) -> Tensor:
    return full_like(a, 0, dtype)


def ones_like(a: TensorLike, dtype: Any = None) -> Tensor:
    return full_like(a, 1, dtype)


def _diagonal_numbers(rows: TensorLike, columns: TensorLike) -> Tensor:
    """Which diagonal each entry of a matrix is on."""
    down, across = (
        ops.range(math.cast(n, dtypes.int32)) for n in (rows, rows if columns is None else columns)
    )
    return across - down[:, None]


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Tensor:
    return asarray(math.equal(_diagonal_numbers(N, M), math.cast(k, dtypes.int32)), dtype or float)


def identity(n: int, dtype: Any = float) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    return asarray(_diagonal_numbers(N, M) <= math.cast(k, dtypes.int32), dtype or float)


@operation("numpy.triangle", shape=shape_rules.triangle, no_gradient=("k",))
def _triangle(m: Tensor, k: TensorLike, lower: bool) -> Tensor:
    if m.ndim < 2:
        raise ValueError(f"tril and triu need a matrix, or a batch of them, not shape {m.shape}.")
    numbers, k = _diagonal_numbers(*m.shape[-2:]), math.cast(k, dtypes.int32)
    return ops.where(numbers <= k if lower else numbers >= k, m, ops.zeros([], m.dtype))


def tril(m: TensorLike, k: int = 0) -> Tensor:
    return _triangle(asarray(m), k, True)


def triu(m: TensorLike, k: int = 0) -> Tensor:
    return _triangle(asarray(m), k, False)


@operation("experimental.numpy.diagonal", shape=shape_rules.diagonal)
def diagonal(a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = a.shape
    places = np.arange(rows * columns).reshape(rows, columns).diagonal(static_int("diagonal", "k", offset))
    return ops.gather(ops.reshape(a, [*batch, rows * columns]), places, axis=-1)


@operation("experimental.numpy.diag", shape=shape_rules.diag)
def diag(v: TensorLike, k: int = 0) -> Tensor:
    v, k = asarray(v), static_int("diag", "k", k)
    if v.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}.")
    if v.ndim == 2:
        return diagonal(v, k)
    return ops.picked(ops.concat([ops.zeros([1], v.dtype), v], 0), np.diag(np.arange(len(v)) + 1, k))


def diagflat(v: TensorLike, k: int = 0) -> Tensor:
    return diag(ravel(v), k)


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    if n < 0 or ndim < 0:
        raise ValueError(f"diag_indices: n and ndim must not be negative, and are {n} and {ndim}.")
    return (ops.range(n),) * ndim


def arange(start: TensorLike, stop: TensorLike = None, step: TensorLike = 1, dtype: Any = None) -> Tensor:
    if isinstance(step, int | float) and not step:
        raise ValueError("arange: the step must not be 0.")
    bounds = (0, start, step) if stop is None else (start, stop, step)
    dtype = result_type(bounds if dtype is None else dtype)
    start, stop, step = (asarray(x, dtype) for x in bounds) if dtype.is_floating else promoted(*bounds)
    stop = ops.where(step > 0, math.maximum(start, stop), math.minimum(start, stop))
    return math.cast(ops.range(start, stop, step), dtype)


@operation("numpy.spaced", shape=shape_rules.spaced)
def _spaced(start: Tensor, stop: Tensor, num: int, endpoint: bool) -> Tensor:
    if (num := static_int("linspace", "num", num)) < 0:
        raise ValueError(f"linspace: num must not be negative, and is {num}.")
    return ops.linspace(start, stop, max(num - bool(endpoint), 0) + 1)[:num]


@operation("numpy.spacing", shape=shape_rules.spacing)
def _spacing(start: Tensor, stop: Tensor, num: int, endpoint: bool) -> Tensor:
    gaps = static_int("linspace", "num", num) - bool(endpoint)
    return (stop - start) / gaps if gaps > 0 else ops.constant(np.nan, start.dtype)


@composed("experimental.numpy.linspace")
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Any:
    start, stop = map(inexact, promoted(start, stop))
    result = _spaced(start, stop, num, endpoint)
    if dtype is not None and dtype is not float:
        result = asarray(math.floor(result) if result_type(dtype).is_integer else result, dtype)
    result = moveaxis(result, 0, axis)
    return (result, _spacing(start, stop, num, endpoint)) if retstep else result


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    exponents = linspace(start, stop, num, endpoint, axis=axis)
    return asarray(asarray(base, exponents.dtype) ** exponents, dtype)


def geomspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    start, stop = asarray(start, float), asarray(stop, float)
    sign = ops.where((start < 0) & (stop < 0), -ops.ones_like(start), ops.ones_like(start))
    logs = linspace(math.log(sign * start), math.log(sign * stop), num, endpoint)
    values = moveaxis(sign * math.exp(logs), 0, axis)
    if dtype is not None and result_type(dtype).is_integer:
        values *= 1 + 1e-12  # so that an exact power is not cut down to the integer below it
    return asarray(values, dtype)


@operation("experimental.numpy.vander", shape=shape_rules.vander)
def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    x = asarray(x)
    if x.ndim != 1 or (count := len(x) if N is None else static_int("vander", "N", N)) < 0:
        raise ValueError(f"vander needs a vector and an N of 0 or more, not shape {x.shape} and {N}.")
    return x[:, None] ** asarray(np.arange(count)[:: 1 if increasing else -1], x.dtype)


def meshgrid(*xi: TensorLike, **kwargs: Any) -> list[Tensor]:
    refuse("meshgrid", sparse=kwargs.pop("sparse", None) or None)
    kwargs.pop("copy", None)
    return ops.meshgrid(*map(asarray, xi), **kwargs)
