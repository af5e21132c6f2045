"""Reductions over axes, and the ops that scale a tensor by one."""

import math
from typing import Any, Protocol

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, no_gradient, stop_gradient
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import (
    ANY,
    BOOL,
    FLOAT,
    INEXACT,
    NUMERIC,
    REAL,
    Family,
    exact_quotient,
    is_exact,
    named,
    one_where,
    operand,
    reduction_axes,
    result_dtype,
    widened,
    zero_where,
)
from tf2jax_ctrl._ops.math.arithmetic import larger
from tf2jax_ctrl._ops.math.elementwise import inverse_root, sqrt

Axes = tuple[int, ...]
_FEW_CHANNELS = 8


class Reduction(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Tensor: ...


def _reduction(op: str, kernel: Kernel, family: Family, doc: str, tf: str | None = None) -> Reduction:
    def function(
        input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor:
        x = operand(op, input_tensor, family)
        return apply(kernel, x, axis=reduction_axes(op, axis, x.ndim), keepdims=bool(keepdims))

    define = operation(f"math.{op}", shape=shape_rules.reduction(op, family), tf=tf, kernel=kernel)
    return define(named(function, op, doc))


def _count(x: Array, axis: Axes) -> int:
    return math.prod([x.shape[each] for each in axis])


def _total(xp: Namespace, x: Array, axis: Axes, keepdims: bool) -> Array:
    # NumPy adds pairwise along the last axis only. Down a long column float32 would lose digits.
    if xp is not np:
        return xp.sum(x, axis, x.dtype, keepdims=keepdims).astype(x.dtype)
    if x.size > 1024 and x.ndim - 1 not in axis and x.shape[-1] <= _FEW_CHANNELS < _count(x, axis) // 8:
        # NumPy's inner loop would run over the few channels. It is ten times as quick along a copied row.
        rows = np.moveaxis(x, axis, range(-len(axis), 0)).copy()
        total = np.add.reduce(rows.reshape(*rows.shape[: -len(axis)], -1), -1, x.dtype)
        return np.expand_dims(total, axis) if keepdims else total
    if x.size > 1024 and x.dtype == np.float32 and _count(x, axis) > 1024:
        return xp.add.reduce(x, axis, np.float64, keepdims=keepdims).astype(x.dtype)
    return xp.add.reduce(x, axis, x.dtype, keepdims=keepdims)


@kernel(cost=1, linear=Linearity.JOINT)
@widened
def _sum(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return _total(xp, x, axis, keepdims)


@widened
def _prod(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return xp.prod(x, axis, x.dtype, keepdims=keepdims)


@kernel(cost=1, linear=Linearity.JOINT)
@widened
def _mean(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    if not is_exact(x):
        return exact_quotient(xp, _total(xp, x, axis, keepdims), _count(x, axis))
    total, count = xp.sum(x, axis, keepdims=keepdims), max(_count(x, axis), 1)
    return (total - xp.fmod(total, count)) // count


def _extreme(xp: Namespace, x: Array, axis: Axes, keepdims: bool, largest: bool) -> Array:
    reduce = xp.max if largest else xp.min
    if _count(x, axis):
        return reduce(x, axis, keepdims=keepdims)
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_exact(x) else (-np.inf, np.inf)
    return xp.full_like(xp.sum(x, axis, keepdims=keepdims), low if largest else high, x.dtype)


@kernel(cost=1)
def _max(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return _extreme(xp, x, axis, keepdims, largest=True)


@kernel(cost=1)
def _min(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return _extreme(xp, x, axis, keepdims, largest=False)


@kernel(cost=1)
def _all(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return xp.all(x, axis, keepdims=keepdims)


@kernel(cost=1)
def _any(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return xp.any(x, axis, keepdims=keepdims)


def _peak(xp: Namespace, x: Array, axis: Axes) -> Array:
    """What to take from `x` so that `exp` cannot overflow."""
    return _max(xp, stop_gradient(xp, x), axis=axis, keepdims=True)


@widened
def _logsumexp(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    peak = _peak(xp, x, axis)
    peak = zero_where(xp, ~xp.isfinite(peak), peak)
    result = xp.log(_total(xp, xp.exp(x - peak), axis, keepdims))
    return result + peak.reshape(result.shape)


def _squared_magnitude(xp: Namespace, x: Array) -> Array:
    return xp.square(x.real) + xp.square(x.imag) if x.dtype.kind == "c" else xp.square(x)


@widened
def _euclidean_norm(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    total = _total(xp, _squared_magnitude(xp, x), axis, keepdims)
    if is_exact(x):
        return xp.sqrt(total.astype(float))
    return zero_where(xp, total == 0, xp.sqrt(one_where(xp, total == 0, total)))  # the gradient at 0 is 0


def _variance(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    deviations = x - _mean(xp, x, axis=axis, keepdims=True)
    return _mean(xp, _squared_magnitude(xp, deviations), axis=axis, keepdims=keepdims)


reduce_sum = _reduction("reduce_sum", _sum, NUMERIC, "The sum over `axis`, or over every axis.", tf="Sum")
reduce_prod = _reduction(
    "reduce_prod", _prod, NUMERIC, "The product over `axis`, or over every axis.", tf="Prod"
)
reduce_mean = _reduction(
    "reduce_mean", _mean, NUMERIC, "The mean. That of integers is rounded toward zero.", tf="Mean"
)
reduce_max = _reduction(
    "reduce_max", _max, REAL, "The largest element. Ties share the gradient evenly.", tf="Max"
)
reduce_min = _reduction(
    "reduce_min", _min, REAL, "The smallest element. Ties share the gradient evenly.", tf="Min"
)
reduce_all = _reduction("reduce_all", _all, BOOL, "Whether every element is true.", tf="All")
reduce_any = _reduction("reduce_any", _any, BOOL, "Whether some element is true.", tf="Any")
reduce_logsumexp = _reduction("reduce_logsumexp", _logsumexp, FLOAT, "`log(sum(exp(x)))`, without overflow.")
reduce_euclidean_norm = _reduction(
    "reduce_euclidean_norm",
    _euclidean_norm,
    NUMERIC,
    "The root of the sum of squared magnitudes.",
    tf="EuclideanNorm",
)


def _inexact(op: str, x: TensorLike) -> Tensor:
    x = convert_to_tensor(x)
    if x.dtype.is_integer:
        raise TypeError(f"{op} needs floats or complex numbers, not {x.dtype.name}. Use tf.cast.")
    return operand(op, x, INEXACT)


@operation("math.reduce_variance", shape=shape_rules.reduction("reduce_variance", INEXACT, is_real=True))
def reduce_variance(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean."""
    x = _inexact("reduce_variance", input_tensor)
    return apply(_variance, x, axis=reduction_axes("reduce_variance", axis, x.ndim), keepdims=bool(keepdims))


@operation("math.reduce_std", shape=FROM_PARTS)
def reduce_std(
    input_tensor: TensorLike, axis: TensorLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`."""
    return sqrt(reduce_variance(_inexact("reduce_std", input_tensor), axis, keepdims))


def _is_zero(x: Array) -> Array:
    return x == (np.array(b"", object) if x.dtype == object else 0)


@no_gradient
def _count_nonzero(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool, dtype: DType) -> Array:
    return xp.sum(~_is_zero(x), axis, keepdims=keepdims).astype(dtype._numpy)


@operation("math.count_nonzero", shape=shape_rules.count_nonzero, no_gradient=True)
def count_nonzero(
    input: TensorLike,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements are not zero, or for strings not empty."""
    x, dtype = convert_to_tensor(input), result_dtype("count_nonzero", dtype, ANY)
    axes = reduction_axes("count_nonzero", axis, x.ndim)
    return apply(_count_nonzero, x, axis=axes, keepdims=bool(keepdims), dtype=dtype)


@no_gradient
def _zero_fraction(xp: Namespace, x: Array) -> Array:
    return exact_quotient(xp, xp.sum(_is_zero(x)).astype(np.float32), np.float32(x.size))


@operation("math.zero_fraction", shape=shape_rules.zero_fraction, no_gradient=True)
def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of elements that are zero, as float32. It is NaN for an empty tensor."""
    return apply(_zero_fraction, convert_to_tensor(value))


@kernel(cost=4)
@widened
def _softmax(xp: Namespace, x: Array, *, axis: Axes) -> Array:
    weights = xp.exp(x - _peak(xp, x, axis))
    return exact_quotient(xp, weights, _total(xp, weights, axis, True))


@kernel(cost=4)
@widened
def log_probabilities(xp: Namespace, x: Array, *, axis: Axes) -> Array:
    shifted = x - _peak(xp, x, axis)
    return shifted - xp.log(_total(xp, xp.exp(shifted), axis, True))


def _over_classes(op: str, kernel: Kernel, logits: TensorLike, axis: TensorLike) -> Tensor:
    x = operand(op, logits, FLOAT)
    if not x.ndim:
        raise invalid_argument(f"{op}: logits must have at least one axis.")
    return apply(kernel, x, axis=(static_axis(op, -1 if axis is None else axis, x.ndim),))


def _over_the_last_axis(logits: Tensor, axis: TensorLike = None, name: str | None = None) -> bool:
    return axis is None or (type(axis) is int and axis in (-1, (logits.shape.rank or 0) - 1))


@operation("nn.softmax", tf="Softmax", kernel_applies=_over_the_last_axis, shape=shape_rules.softmax)
def softmax(logits: TensorLike, axis: TensorLike = None, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to 1 along `axis`, by default the last."""
    return _over_classes("softmax", _softmax, logits, axis)


@operation("math.log_softmax", shape=shape_rules.softmax, tf="LogSoftmax")
def log_softmax(logits: TensorLike, axis: TensorLike = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return _over_classes("log_softmax", log_probabilities, logits, axis)


def _l2_normalize(xp: Namespace, x: Array, epsilon: Array, *, axis: Axes) -> Array:
    total = _sum(xp, _squared_magnitude(xp, x), axis=axis, keepdims=True)
    return x * inverse_root(xp, larger(xp, total, epsilon))


@operation("math.l2_normalize", shape=shape_rules.l2_normalize)
def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: TensorLike = 1e-12,
    name: str | None = None,
    dim: TensorLike = None,
) -> Tensor:
    """`x / sqrt(max(sum(x ** 2), epsilon))`. `dim` is the old name of `axis`."""
    if axis is not None and dim is not None:
        raise ValueError("l2_normalize: pass axis or dim, not both.")
    x = _inexact("l2_normalize", x)
    axes = reduction_axes("l2_normalize", axis if dim is None else dim, x.ndim)
    return apply(_l2_normalize, x, convert_to_tensor(epsilon, x.dtype.real_dtype), axis=axes)
