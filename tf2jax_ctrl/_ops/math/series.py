"""The series and stencils behind the derivatives of special functions that no library has."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient, scipy

# Within `NEAR` of 0, a quotient such as `sin(x) / x` is taken from its series, which has every derivative.
NEAR = 0.05
_TERMS = range(16)
I1_OVER_X = [
    0 if k % 2 else 0.5 ** (k + 1) / math.factorial(k // 2) / math.factorial(k // 2 + 1) for k in _TERMS
]
J1_OVER_X = [c * (-1) ** (k // 2) for k, c in enumerate(I1_OVER_X)]
LOG_OVER_X = [-1 / (k + 1) for k in _TERMS]  # of `log(1 - x) / x`
SIN_OVER_X = [0 if k % 2 else (-1) ** (k // 2) / math.factorial(k + 1) for k in _TERMS]

CENTRAL = {1: 4 / 5, 2: -1 / 5, 3: 4 / 105, 4: -1 / 280}  # weights of differences, to the eighth order
_OFFSETS = np.array([*CENTRAL, *(-k for k in CENTRAL)], float)
_WEIGHTS = np.array([*CENTRAL.values(), *(-weight for weight in CENTRAL.values())])
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # the even ones, from the second
_SUMMED = 12  # terms of the zeta function's sum, before its tail is approximated


def power_series(coefficients: Sequence[float], x: Any) -> Any:
    """For a tensor or an array. The constant term comes first."""
    total = x * 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient if coefficient else total * x
    return total


def widest(x: Array) -> Array:
    return x.astype(np.float64 if dtypes.X64 else np.float32)


def zeta_derivative(xp: Namespace, x: Array, q: Array, order: int) -> Array:
    """The sum of `(-log(q + n)) ** order / (q + n) ** x`, by the Euler-Maclaurin formula."""
    x, q = widest(x), widest(q)
    logs, rest = xp.log(q[..., None] + np.arange(_SUMMED)), q + _SUMMED
    total = xp.sum((-logs) ** order * xp.exp(-x[..., None] * logs), -1)
    # The tail is `rest ** -x` times a factor, and Leibniz's rule differentiates that product.
    for k in range(order + 1):
        factor = rest * (-1) ** k * math.factorial(k) / (x - 1) ** (k + 1) + (k == 0) / 2
        for j, bernoulli in enumerate(_BERNOULLI, 1):
            rising = Polynomial.fromroots(-np.arange(2 * j - 1)).deriv(k).coef.astype(float).tolist()
            factor += bernoulli / math.factorial(2 * j) * power_series(rising, x) * rest ** (1.0 - 2 * j)
        total += math.comb(order, k) * (-xp.log(rest)) ** (order - k) * rest**-x * factor
    return xp.where(x > 1, total, np.nan)


@no_gradient
def beta_stencil(xp: Namespace, a: Array, b: Array, x: Array, *, in_b: bool) -> tuple[Array, Array, Array]:
    """How to take the slope of `betainc` in a parameter by differences, along a new last axis.

    Gives where to use the upper tail, which is then the smaller, the shifts of the parameter, and weights.
    """
    a, b, x = (widest(each)[..., None] for each in (a, b, x))
    upper, digamma = x > a / (a + b), scipy(xp, "special").digamma
    moved, share = (b, 1 - x) if in_b else (a, x)
    # The step is short beside the distance over which the density changes with the parameter.
    rate = xp.log(xp.maximum(share, np.finfo(x.dtype).tiny)) - digamma(moved) + digamma(a + b)
    step = 0.03 / xp.maximum(xp.abs(rate), xp.maximum(1 / moved, moved**-0.5))
    return upper, step * _OFFSETS, xp.where(upper, -_WEIGHTS, _WEIGHTS) / step
