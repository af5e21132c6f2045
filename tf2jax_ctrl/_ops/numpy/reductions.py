"""Functions along an axis: reductions, running totals, differences and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.numpy import shape_rules
from tf2jax_ctrl._ops.numpy.elementwise import equal, isclose, isnan
from tf2jax_ctrl._ops.numpy.promotion import asarray, inexact, promoted, refuse, result_type
from tf2jax_ctrl._ops.numpy.shaping import atleast_1d, axis_of, moveaxis, ravel, with_rank

Reduce = Callable[..., Tensor]


def _widened(a: TensorLike, dtype: Any) -> Tensor:
    """Unless a dtype is given, integers and bools are summed in 64 bits."""
    a = asarray(a, dtype)
    if dtype is not None or not (a.dtype.is_integer or a.dtype.is_bool):
        return a
    return asarray(a, np.uint64 if a.dtype.is_unsigned else np.int64)


def _reduce(on_numbers: Reduce, on_bools: Reduce, a: Tensor, axis: Any, keepdims: Any) -> Tensor:
    return (on_bools if a.dtype.is_bool else on_numbers)(a, axis, bool(keepdims))


def all(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return math.reduce_all(asarray(a, bool), axis, bool(keepdims))


def any(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return math.reduce_any(asarray(a, bool), axis, bool(keepdims))


def sum(a: TensorLike, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    return _reduce(math.reduce_sum, any, _widened(a, dtype), axis, keepdims)


def prod(a: TensorLike, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    return _reduce(math.reduce_prod, all, _widened(a, dtype), axis, keepdims)


def max(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return _reduce(math.reduce_max, any, asarray(a), axis, keepdims)


def min(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return _reduce(math.reduce_min, all, asarray(a), axis, keepdims)


def amax(a: TensorLike, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    refuse("amax", out=out)
    return max(a, axis, keepdims)


def amin(a: TensorLike, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    refuse("amin", out=out)
    return min(a, axis, keepdims)


def ptp(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return max(a, axis, keepdims) - min(a, axis, keepdims)


def mean(
    a: TensorLike, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = None
) -> Tensor:
    refuse("mean", out=out)
    return math.reduce_mean(inexact(a) if dtype is None else asarray(a, dtype), axis, bool(keepdims))


def var(
    a: TensorLike, axis: Any = None, dtype: Any = None, out: None = None, ddof: int = 0, keepdims: Any = None
) -> Tensor:
    refuse("var", out=out)
    a = inexact(a if dtype is None else asarray(a, result_type(a, dtype)))
    variance = math.reduce_variance(a, axis, bool(keepdims))
    if ddof:
        count = math.cast(ops.size(a), variance.dtype) / math.cast(ops.size(variance), variance.dtype)
        variance = variance * count / (count - ddof)
    return asarray(variance, dtype)


def std(a: TensorLike, axis: Any = None, keepdims: Any = None) -> Tensor:
    return math.reduce_std(inexact(a), axis, bool(keepdims))


def _without_nan(a: TensorLike, value: int) -> Tensor:
    a = asarray(a)
    return ops.where(isnan(a), asarray(value, a.dtype), a)


def nansum(a: TensorLike, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    return sum(_without_nan(a, 0), axis, dtype, keepdims)


def nanprod(a: TensorLike, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    return prod(_without_nan(a, 1), axis, dtype, keepdims)


def nanmean(a: TensorLike, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    total = nansum(inexact(a), axis, dtype, keepdims)
    return total / sum(~isnan(a), axis, total.dtype, keepdims)


@operation("numpy.weights_like", shape=shape_rules.weights_like, no_gradient=("a",))
def _weights_like(a: Tensor, weights: Tensor, axis: int | None) -> Tensor:
    if weights.shape == a.shape:
        return weights
    if axis is None or weights.shape != [a.shape[axis]]:
        raise ValueError(f"average: weights {weights.shape} fit neither {a.shape} nor its axis {axis}.")
    return ops.broadcast_to(moveaxis(with_rank(weights, a.ndim), -1, axis), a.shape)


@composed("experimental.numpy.average")
def average(
    a: TensorLike, axis: int | None = None, weights: TensorLike = None, returned: bool = False
) -> Any:
    a = asarray(a)
    a, weights = promoted(inexact(a), ops.ones_like(inexact(a)) if weights is None else weights)
    weights = _weights_like(a, weights, axis)
    total = math.reduce_sum(weights, axis)
    check((total != 0) | (ops.size(a, dtypes.int64) == 0), "average: the weights sum to zero.")
    result = math.reduce_sum(a * weights, axis) / total
    return (result, total) if returned else result


def count_nonzero(a: TensorLike, axis: Any = None) -> Tensor:
    return math.count_nonzero(asarray(a), axis)


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    return all(isclose(a, b, rtol, atol, equal_nan))


@operation("experimental.numpy.array_equal", shape=shape_rules.array_equal)
def array_equal(a1: TensorLike, a2: TensorLike) -> Tensor:
    a1, a2 = promoted(a1, a2)
    return all(equal(a1, a2)) if a1.shape == a2.shape else ops.constant(False)


def _along(a: TensorLike, axis: Any) -> tuple[Tensor, Any]:
    """No axis stands for that of the flattened array."""
    return (ravel(a), 0) if axis is None else (atleast_1d(a), axis)


def cumsum(a: TensorLike, axis: Any = None, dtype: Any = None) -> Tensor:
    return math.cumsum(*_along(_widened(a, dtype), axis))


def cumprod(a: TensorLike, axis: Any = None, dtype: Any = None) -> Tensor:
    return math.cumprod(*_along(_widened(a, dtype), axis))


def argmax(a: TensorLike, axis: Any = None) -> Tensor:
    return math.argmax(*_along(a, axis))


def argmin(a: TensorLike, axis: Any = None) -> Tensor:
    return math.argmin(*_along(a, axis))


def sort(a: TensorLike, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """Every `kind` is stable."""
    refuse("sort", order=order)
    return ops.sort(*_along(a, axis))


def argsort(a: TensorLike, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Tensor:
    """Every `kind` is stable."""
    refuse("argsort", order=order)
    return math.cast(ops.argsort(*_along(a, axis), stable=True), dtypes.int64)


@operation("experimental.numpy.diff", shape=shape_rules.diff)
def diff(a: TensorLike, n: int = 1, axis: int = -1) -> Tensor:
    a = asarray(a)
    if n < 0:
        raise ValueError(f"diff: n must not be negative, and is {n}.")
    before, step = (slice(None),) * axis_of(a, axis), math.not_equal if a.dtype.is_bool else math.subtract
    for _ in range(n):
        a = step(a[*before, 1:], a[*before, :-1])
    return a
