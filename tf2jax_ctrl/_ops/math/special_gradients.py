"""Rules for special functions, and for the random draws that are differentiable in their parameters."""

import functools
import math as pymath
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace, lax, per_backend, scipy
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import Shape
from tf2jax_ctrl._ops.gradient_rules.table import each, joint, slopes
from tf2jax_ctrl._ops.gradient_rules.tools import moves, one_if, only
from tf2jax_ctrl._ops.math import series, special
from tf2jax_ctrl._ops.random import philox, samplers

_ROOT_PI = pymath.sqrt(pymath.pi)


def _slope(op: Any, slope: Callable[[Tensor, Tensor], Tensor]) -> None:
    """`slope(x, z)` is the derivative of a function of one tensor."""
    slopes(op, lambda g, z, x: g * slope(x, z))


def _over_x(value: Tensor, x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """`value / x`, which has this series near 0."""
    near = abs(x) < series.NEAR
    if not np.any(near):
        return value / x
    return array.where(near, series.power_series(coefficients, only(near, x)), value / one_if(near, x))


def _i1e(x: Tensor, z: Tensor) -> Tensor:
    return special.bessel_i0e(x) - math.sign(x) * z - array.where(x == 0, 0.5, z / one_if(x == 0, x))


_slope(special.erf, lambda x, z: 2 / _ROOT_PI * math.exp(-x * x))
_slope(special.erfc, lambda x, z: -2 / _ROOT_PI * math.exp(-x * x))
_slope(special.erfinv, lambda x, z: _ROOT_PI / 2 * math.exp(z * z))
_slope(special.erfcinv, lambda x, z: -_ROOT_PI / 2 * math.exp(z * z))
_slope(special.ndtri, lambda x, z: pymath.sqrt(2) * _ROOT_PI * math.exp(z * z / 2))
_slope(special.lgamma, lambda x, z: special.digamma(x))
_slope(special.digamma, lambda x, z: apply(special._zeta, 2 * array.ones_like(x), x))
_slope(special.bessel_i0, lambda x, z: special.bessel_i1(x))
_slope(special.bessel_i1, lambda x, z: special.bessel_i0(x) - _over_x(z, x, series.I1_OVER_X))
_slope(special.bessel_i0e, lambda x, z: special.bessel_i1e(x) - math.sign(x) * z)
_slope(special.bessel_i1e, _i1e)
_slope(special.bessel_j0, lambda x, z: -special.bessel_j1(x))
_slope(special.bessel_j1, lambda x, z: special.bessel_j0(x) - _over_x(z, x, series.J1_OVER_X))
_slope(special.bessel_k0, lambda x, z: -special.bessel_k1(x))
_slope(special.bessel_k1, lambda x, z: -special.bessel_k0(x) - z / x)
_slope(special.bessel_k0e, lambda x, z: z - special.bessel_k1e(x))
_slope(special.bessel_k1e, lambda x, z: z * (1 - 1 / x) - special.bessel_k0e(x))
_slope(special.bessel_y0, lambda x, z: -special.bessel_y1(x))
_slope(special.bessel_y1, lambda x, z: special.bessel_y0(x) - z / x)
_slope(special.dawsn, lambda x, z: 1 - 2 * x * z)
_slope(special.expint, lambda x, z: math.exp(x) / x)
_slope(special.spence, lambda x, z: _over_x(math.log(x), 1 - x, series.LOG_OVER_X))
_slope(special.fresnel_sin, lambda x, z: math.sin(np.pi / 2 * x * x))
_slope(special.fresnel_cos, lambda x, z: math.cos(np.pi / 2 * x * x))
slopes(special._polygamma, None, lambda g, z, a, x: g * apply(special._polygamma, a + 1, x))


def _zeta(x: Tensor, q: Tensor, order: int) -> Tensor:
    return apply(special._zeta_in_x, x, q, order=order) if order else apply(special._zeta, x, q)


def _zeta_in_q(g: Tensor, z: Tensor, x: Tensor, q: Tensor, order: int = 0) -> Tensor:
    slope = -x * _zeta(x + 1, q, order)
    return g * (slope - order * _zeta(x + 1, q, order - 1) if order else slope)


for _kernel in (special._zeta, special._zeta_in_x):
    slopes(_kernel, lambda g, z, x, q, order=0: g * _zeta(x, q, order + 1), _zeta_in_q)


def _lbeta(g: Tensor, z: Tensor, x: Tensor) -> Tensor | None:
    if not x.ndim:
        return None
    return g[..., None] * (special.digamma(x) - special.digamma(math.reduce_sum(x, -1, True)))


def _betainc(g: Tensor, z: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    log_beta = special.lgamma(a) + special.lgamma(b) - special.lgamma(a + b)
    return g * math.exp(math.xlog1py(b - 1, -x) + math.xlogy(a - 1, x) - log_beta)


def _betainc_in_parameter(g: Tensor, z: Tensor, a: Tensor, b: Tensor, x: Tensor, *, in_b: bool) -> Tensor:
    upper, shifts, weights = apply_many(series.beta_stencil, a, b, x, in_b=in_b)
    a, b, x = (math.cast(given, shifts.dtype)[..., None] for given in (a, b, x))
    a, b = (a, b + shifts) if in_b else (a + shifts, b)
    tails = apply(
        special._betainc, array.where(upper, b, a), array.where(upper, a, b), array.where(upper, 1 - x, x)
    )
    return g * math.cast(math.reduce_sum(tails * weights, -1), g.dtype)


each(special._lbeta, _lbeta)
slopes(
    special._betainc,
    *(functools.partial(_betainc_in_parameter, in_b=in_b) for in_b in (False, True)),
    _betainc,
)


@per_backend
def _igamma_in_a(xp: Namespace, a: Array, x: Array, *, of_draw: bool) -> Array:
    """The slope of `igamma` in `a`, or with `of_draw` that of the `x` at which `igamma` stays the same.

    SciPy lacks it. The logarithm of the smaller tail is smooth, and its differences give eleven digits.
    """
    functions, dtype = scipy(np, "special"), a.dtype
    a, x = a.astype(float), x.astype(float)
    step = 0.02 * np.minimum(a, np.sqrt(a))

    def log_tail(a_near: Array) -> Array:
        return np.log(np.where(x < a, functions.gammainc(a_near, x), functions.gammaincc(a_near, x)))

    slope = (
        sum(w * (log_tail(a + k * step) - log_tail(a - k * step)) for k, w in series.CENTRAL.items()) / step
    )
    size = log_tail(a) - (functions.xlogy(a - 1, x) - x - functions.gammaln(a) if of_draw else 0)
    found = np.where((x < a) == of_draw, -slope, slope) * np.exp(size)
    return np.where(np.isinf(slope) | (log_tail(a) == -np.inf), 0, found).astype(dtype)


@_igamma_in_a.on_jax
def _(xp: Namespace, a: Array, x: Array, *, of_draw: bool) -> Array:
    return (lax().random_gamma_grad if of_draw else lax().igamma_grad_a)(*xp.broadcast_arrays(a, x))


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return math.exp(math.xlogy(a - 1, x) - x - special.lgamma(a))


slopes(
    special._igamma,
    lambda g, z, a, x: g * apply(_igamma_in_a, a, x, of_draw=False),
    lambda g, z, a, x: g * _gamma_density(a, x),
)
slopes(
    special._igammac,
    lambda g, z, a, x: -g * apply(_igamma_in_a, a, x, of_draw=False),
    lambda g, z, a, x: -g * _gamma_density(a, x),
)
slopes(
    samplers.gamma,
    None,
    lambda g, z, stream, alpha, beta, **_: g * (apply(_igamma_in_a, alpha, z * beta, of_draw=True) / beta),
    lambda g, z, stream, alpha, beta, **_: g * (-z / beta),
)
moves(samplers.shuffled, 1)


@joint(samplers.bounded_normal)
def _bounded_normal(g: Tensor, z: Tensor, stream: Tensor, *given: Tensor, shape: Shape, dtype: DType) -> Any:
    # The draw keeps its share of the mass between the bounds as they move.
    mean, stddev, low, high = given
    y, a, b = ((x - mean) / stddev for x in (z, low, high))
    share = math.cast(apply(philox.uniform, stream, shape=shape, dtype=samplers._WIDE), dtype)
    share = array.where(a + b > 0, 1 - share, share)
    in_low, in_high = (1 - share) * math.exp((y - a) * (y + a) / 2), share * math.exp((y - b) * (y + b) / 2)
    stretch = y - in_low * only(math.is_finite(a), a) - in_high * only(math.is_finite(b), b)
    return [None, g * (1 - in_low - in_high), g * stretch, g * in_low, g * in_high]
