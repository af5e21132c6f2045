"""Rules for arithmetic, casts and the elementary functions."""

from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.gradient_rules.table import each, joint, restated, slopes
from tf2jax_ctrl._ops.gradient_rules.tools import like, one_if, only, scaled, unless
from tf2jax_ctrl._ops.math import arithmetic, casts, elementwise
from tf2jax_ctrl._ops.math._common import widened


def _same(g: Tensor, *_: Tensor) -> Tensor:
    return g


def _negated(g: Tensor, *_: Tensor) -> Tensor:
    return apply(kernels.negative, g)


slopes(kernels.identity, _same)
slopes(kernels.add, _same, _same)
slopes(kernels.subtract, _same, _negated)
slopes(kernels.negative, _negated)
slopes(
    kernels.multiply,
    lambda g, z, x, y: apply(kernels.multiply, g, y),
    lambda g, z, x, y: apply(kernels.multiply, g, x),
)
joint(kernels.add_n)(lambda g, z, *terms: [g] * len(terms))
slopes(math.square, lambda g, z, x: g * (x + x))
slopes(math.realdiv, lambda g, z, x, y: g / y, lambda g, z, x, y: g * (-z / y))
slopes(math.reciprocal, lambda g, z, x: scaled(g, -(z * z)))
slopes(
    arithmetic._divide_no_nan,
    lambda g, z, x, y: math.divide_no_nan(g, y),
    lambda g, z, x, y: g * math.divide_no_nan(-z, y),
)
slopes(math.multiply_no_nan, lambda g, z, x, y: math.multiply_no_nan(g, y), lambda g, z, x, y: g * x)
slopes(
    math.xdivy,
    lambda g, z, x, y: math.xdivy(math.cast(x != 0, x.dtype), y) * g,
    lambda g, z, x, y: math.xdivy(-x, y * y) * g,
)
slopes(math.xlogy, lambda g, z, x, y: math.log(y) * g, lambda g, z, x, y: math.xdivy(x, y) * g)
slopes(math.xlog1py, lambda g, z, x, y: math.log1p(y) * g, lambda g, z, x, y: math.xdivy(x, y + 1) * g)
slopes(arithmetic._floormod, _same, lambda g, z, x, y: g * -math.floordiv(x, y))
slopes(arithmetic._truncatemod, _same, lambda g, z, x, y: g * -math.truncatediv(x, y))
slopes(arithmetic._nextafter, _same, None)
slopes(math.maximum, lambda g, z, x, y: only(x >= y, g), lambda g, z, x, y: unless(x >= y, g))
slopes(math.minimum, lambda g, z, x, y: only(x <= y, g), lambda g, z, x, y: unless(x <= y, g))
slopes(
    arithmetic._atan2,
    lambda g, z, y, x: g * (x / (x * x + y * y)),
    lambda g, z, y, x: g * (-y / (x * x + y * y)),
)


@joint(math.squared_difference)
def _squared_difference(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> list[Any]:
    found = 2 * math.cast(math.real(g), g.dtype) * (x - y)
    return [found, lambda: -found]


def _in_exponent(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * (z * math.log(one_if(x == 0 if x.dtype.is_complex else ~(x > 0), x)))


def _whole_power(g: Tensor, z: Tensor, x: Tensor, *, exponent: int) -> Tensor:
    if exponent < 2:
        return g if exponent else g * 0
    return g * (exponent * (x if exponent == 2 else x ** (exponent - 1)))


slopes(arithmetic._pow, lambda g, z, x, y: g * (y * x ** (y - 1)), _in_exponent)
slopes(arithmetic._whole_power, _whole_power)

slopes(math.sin, lambda g, z, x: g * math.cos(x))
slopes(math.cos, lambda g, z, x: -g * math.sin(x))
slopes(math.tan, lambda g, z, x: g * (1 + z * z))
slopes(math.asin, lambda g, z, x: g / math.sqrt(1 - x * x))
slopes(math.acos, lambda g, z, x: -g / math.sqrt(1 - x * x))
slopes(math.atan, lambda g, z, x: g / (1 + x * x))
slopes(math.sinh, lambda g, z, x: g * math.cosh(x))
slopes(math.cosh, lambda g, z, x: g * math.sinh(x))
slopes(math.tanh, lambda g, z, x: g * (1 - z * z))
slopes(math.asinh, lambda g, z, x: g / math.cosh(z))
slopes(math.acosh, lambda g, z, x: g / math.sinh(z))
slopes(math.atanh, lambda g, z, x: g / (1 - x * x))
slopes(math.exp, lambda g, z, x: g * z)
slopes(math.expm1, lambda g, z, x: g * math.exp(x))
slopes(math.log, lambda g, z, x: g / x)
slopes(math.log1p, lambda g, z, x: g / (1 + x))
slopes(math.sqrt, lambda g, z, x: scaled(g, 0.5 / z))
slopes(math.rsqrt, lambda g, z, x: scaled(g, -0.5 * z * z * z))
slopes(math.sigmoid, lambda g, z, x: g * (z * (1 - z)))
slopes(math.log_sigmoid, lambda g, z, x: g * math.sigmoid(-x))
slopes(elementwise._softplus, lambda g, z, x: g * math.sigmoid(x))
slopes(elementwise._softsign, lambda g, z, x: g / math.square(1 + math.abs(x)))


@widened
def _logaddexp(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.logaddexp(x, y)


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    """`log(exp(x) + exp(y))`. No gradient goes to a term that is minus infinity."""
    return apply(_logaddexp, x, y)


def _share(z: Tensor, x: Tensor) -> Tensor:
    return math.exp(x - unless(z == -float("inf"), z))


slopes(_logaddexp, lambda g, z, x, y: g * _share(z, x), lambda g, z, x, y: g * _share(z, y))


def _imaginary(g: Tensor) -> Tensor:
    return math.complex(zeros_like(g), g)


def _sign(g: Tensor, z: Tensor, x: Tensor) -> Tensor | None:
    if not x.dtype.is_complex:
        return None
    return z * _imaginary(math.divide_no_nan(math.imag(g * math.conj(z)), math.abs(x)))


each(math.sign, _sign)
each(math.abs, lambda g, z, x: math.cast(g, x.dtype) * math.sign(x))
each(elementwise._real, lambda g, z, x: math.cast(g, x.dtype))
each(elementwise._imag, lambda g, z, x: _imaginary(g))
each(elementwise._conj, lambda g, z, x: math.conj(g))
each(elementwise._angle, lambda g, z, x: _imaginary(g) / math.conj(x))
each(casts._complex, lambda g, z, *parts: math.real(g), lambda g, z, *parts: math.imag(g))
each(kernels.cast, lambda g, z, x, dtype: math.cast(g, x.dtype))


@restated(casts._saturate)
def _saturate(x: Tensor, *, dtype: DType) -> Tensor:
    if x.dtype.is_complex and dtype.is_complex:
        real, imag = (_saturate(part(x), dtype=dtype.real_dtype) for part in (math.real, math.imag))
        return math.complex(real, imag)
    x = math.real(x)
    low, high = (casts._inner_limit(getattr(dtype.real_dtype, end), x.dtype) for end in ("min", "max"))
    return math.cast(math.maximum(math.minimum(x, like(high, x)), like(low, x)), dtype)
