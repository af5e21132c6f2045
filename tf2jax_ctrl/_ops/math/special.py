"""Special functions. Their values come from SciPy and `jax.scipy`."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, runtime
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, lax, per_backend, scipy
from tf2jax_ctrl._ops.math import series, shape_rules
from tf2jax_ctrl._ops.math._common import (
    FLOAT,
    FULL_FLOAT,
    Family,
    Unary,
    constant_input,
    named,
    one_where,
    operand,
    operands,
    partials,
    result_dtype,
    unary,
    widened,
    zero_where,
)


def _library(name: str) -> Kernel:
    """The kernel for a function that both libraries have."""
    function = named(lambda xp, *arrays: getattr(scipy(xp, "special"), name)(*arrays), name)
    return kernel(cost=32)(widened(function))


def _on_host(name: str, lowest: float = -np.inf) -> Kernel:
    """The kernel for a function that only SciPy has. Compiled code calls back to it.

    Below `lowest` it has its value there.
    """

    def compute(x: Array) -> Array:
        return np.asarray(getattr(scipy(np, "special"), name)(np.maximum(np.asarray(x), lowest)), x.dtype)

    def kernel(xp: Namespace, x: Array) -> Array:
        if xp is np:
            return compute(x)
        return runtime().callbacks.pure(compute, x, x, vmap_method="expand_dims")

    return widened(named(kernel, name))


def _with_slope(kernel: Kernel, slope: Kernel) -> Kernel:
    """`slope(xp, x, result)` is the derivative."""
    return partials(lambda xp, t, z, x: t * slope(xp, x, z))(kernel)


def _is_pole(xp: Namespace, x: Array) -> Array:
    return (x <= 0) & (x == xp.floor(x))


_erfc, _gammaln = _library("erfc"), _library("gammaln")
_gammainc, _gammaincc = _library("gammainc"), _library("gammaincc")
_ndtri = _with_slope(_library("ndtri"), lambda xp, x, z: math.sqrt(2 * np.pi) * xp.exp(z * z / 2))
_ROOT_HALF = math.sqrt(0.5)


@widened
def _erfcinv(xp: Namespace, x: Array) -> Array:
    return -_ndtri(xp, 0.5 * x) * _ROOT_HALF


@partials(lambda xp, t, z, x: t * _zeta(xp, xp.full_like(x, 2), x))
@widened
def _digamma(xp: Namespace, x: Array) -> Array:
    found = xp.where(_is_pole(xp, x), np.nan, scipy(xp, "special").digamma(x))
    return xp.where(x == 0, -np.inf, found)


erf = unary("erf", _library("erf"), FLOAT, "The error function.", tf="Erf")
erfc = unary("erfc", _erfc, FLOAT, "`1 - erf(x)`, accurate for large `x`.", tf="Erfc")
erfinv = unary("erfinv", _library("erfinv"), FLOAT, "The inverse of `erf`.", tf="Erfinv")
erfcinv = unary("erfcinv", _erfcinv, FLOAT, "The inverse of `erfc`.")
ndtri = unary("ndtri", _ndtri, FLOAT, "The quantile of the standard normal distribution.", tf="Ndtri")
digamma = unary("digamma", _digamma, FLOAT, "The derivative of `lgamma`.", tf="Digamma")


@partials(lambda xp, t, z, x: t * _digamma(xp, x))
def log_gamma(xp: Namespace, x: Array) -> Array:
    """The kernel of `lgamma`."""
    return xp.where(xp.isinf(x), xp.abs(x), _gammaln(xp, x))


lgamma = unary("lgamma", log_gamma, FLOAT, "The logarithm of the gamma function's magnitude.", tf="Lgamma")


@widened
def _lbeta(xp: Namespace, x: Array) -> Array:
    axes = (-1,) if x.ndim else ()
    return xp.sum(log_gamma(xp, x), axes) - log_gamma(xp, xp.sum(x, axes))


@operation("math.lbeta", shape=shape_rules.lbeta)
def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function of the last axis."""
    return apply(_lbeta, operand("lbeta", x, FLOAT))


@partials(
    lambda xp, t, z, a, x: t * lax().igamma_grad_a(*xp.broadcast_arrays(a, x)),
    lambda xp, t, z, a, x: t * _gamma_density(xp, a, x),
)
def _igamma(xp: Namespace, a: Array, x: Array) -> Array:
    return xp.where(x == 0, 0, xp.where((a <= 0) | (x < 0), np.nan, _gammainc(xp, a, x))).astype(a.dtype)


@partials(
    lambda xp, t, z, a, x: t * -lax().igamma_grad_a(*xp.broadcast_arrays(a, x)),
    lambda xp, t, z, a, x: t * -_gamma_density(xp, a, x),
)
def _igammac(xp: Namespace, a: Array, x: Array) -> Array:
    return xp.where((a <= 0) | (x < 0), np.nan, _gammaincc(xp, a, x)).astype(a.dtype)


def _gamma_density(xp: Namespace, a: Array, x: Array) -> Array:
    return xp.exp(scipy(xp, "special").xlogy(a - 1, x) - x - _gammaln(xp, a))


@operation("math.igamma", shape=ELEMENTWISE, tf="Igamma")
def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The lower regularised incomplete gamma function."""
    return apply(_igamma, *operands("igamma", a, x, FLOAT))


@operation("math.igammac", shape=ELEMENTWISE, tf="Igammac")
def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """`1 - igamma(a, x)`, accurate for large `x`."""
    return apply(_igammac, *operands("igammac", a, x, FLOAT))


@per_backend
def _hurwitz(xp: Namespace, x: Array, q: Array) -> Array:
    return scipy(xp, "special").zeta(x, q)


@_hurwitz.on_jax
def _(xp: Namespace, x: Array, q: Array) -> Array:
    # XLA's series is wrong for `q` far below 0, so the terms with a negative base are summed apart.
    x, q = xp.broadcast_arrays(x, q)
    part = q - xp.floor(q)
    starts = xp.stack([xp.where(q < 0, part, q), 1 - part, 1 - q])
    rest, near, far = lax().zeta(xp.broadcast_to(x, starts.shape), starts)
    return xp.where(q < 0, rest + xp.power(-1, x) * (near - far), rest)


def _zeta_in_q(xp: Namespace, t: Array, z: Array, x: Array, q: Array, *, order: int) -> Array:
    lower = _zeta(xp, x + 1, q) if order == 1 else _zeta_in_x(xp, x + 1, q, order=order - 1)
    return t * (-x * _zeta_in_x(xp, x + 1, q, order=order) - order * lower)


@partials(lambda xp, t, z, x, q, order: t * _zeta_in_x(xp, x, q, order=order + 1), _zeta_in_q)
def _zeta_in_x(xp: Namespace, x: Array, q: Array, *, order: int) -> Array:
    """A derivative of `_zeta`. It is NaN for `q` below 0, where `x` must be whole."""
    return series.zeta_derivative(xp, x, q, order).astype(x.dtype)


@partials(
    lambda xp, t, z, x, q: t * _zeta_in_x(xp, x, q, order=1),
    lambda xp, t, z, x, q: t * (-x * _zeta(xp, x + 1, q)),
)
@widened
def _zeta(xp: Namespace, x: Array, q: Array) -> Array:
    found = xp.where(_is_pole(xp, q), xp.where(x % 2 == 0, np.inf, np.nan), _hurwitz(xp, x, q))
    return xp.where(x > 1, xp.where(q == np.inf, 0, found), xp.where(x == 1, np.inf, np.nan))


@operation("math.zeta", shape=ELEMENTWISE, tf="Zeta")
def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function. Unlike TensorFlow's, it has a gradient for `x` too."""
    return apply(_zeta, *operands("zeta", x, q, FULL_FLOAT))


@partials(None, lambda xp, t, z, a, x: t * _polygamma(xp, a + 1, x))
@widened
def _polygamma(xp: Namespace, a: Array, x: Array) -> Array:
    derivative = (2 * (a % 2) - 1) * xp.exp(_gammaln(xp, a + 1)) * _zeta(xp, a + 1, x)
    return xp.where((a < 0) | (a != xp.floor(a)), np.nan, xp.where(a == 0, _digamma(xp, x), derivative))


@operation("math.polygamma", shape=ELEMENTWISE, tf="Polygamma")
def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Derivative number `a` of `digamma`. It has no gradient for `a`, which must be whole."""
    a, x = operands("polygamma", a, x, FULL_FLOAT)
    return apply(_polygamma, constant_input(a), x)


def _beta_density(xp: Namespace, a: Array, b: Array, x: Array) -> Array:
    special = scipy(xp, "special")
    log_beta = _gammaln(xp, a) + _gammaln(xp, b) - _gammaln(xp, a + b)
    return xp.exp(special.xlog1py(b - 1, -x) + special.xlogy(a - 1, x) - log_beta)


def _betainc_in_parameter(xp: Namespace, a: Array, b: Array, x: Array, in_b: bool) -> Array:
    """By differences in double precision, which give ten digits and have derivatives themselves."""
    upper, shifts, weights = series.beta_stencil(xp, a, b, x, in_b=in_b)
    a, b, x = (series.widest(each)[..., None] for each in (a, b, x))
    a, b = (a, b + shifts) if in_b else (a + shifts, b)
    tails = _betainc(xp, xp.where(upper, b, a), xp.where(upper, a, b), xp.where(upper, 1 - x, x))
    return xp.sum(tails * weights, -1)


@partials(
    lambda xp, t, z, a, b, x: t * _betainc_in_parameter(xp, a, b, x, in_b=False).astype(z.dtype),
    lambda xp, t, z, a, b, x: t * _betainc_in_parameter(xp, a, b, x, in_b=True).astype(z.dtype),
    lambda xp, t, z, a, b, x: t * _beta_density(xp, a, b, x),
)
@widened
def _betainc(xp: Namespace, a: Array, b: Array, x: Array) -> Array:
    return scipy(xp, "special").betainc(a, b, x)


@operation("math.betainc", shape=ELEMENTWISE, tf="Betainc")
def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function. It has gradients for `a` and `b`, which TensorFlow lacks."""
    a, b, x = convert_alike("betainc", a, b, x)
    if len({t.shape for t in (a, b, x) if t.ndim}) > 1:
        raise invalid_argument(
            f"betainc: {a.shape}, {b.shape} and {x.shape} must be one shape or scalars. Use tf.broadcast_to."
        )
    return apply(_betainc, a, b, operand("betainc", x, FULL_FLOAT))


def _over_x(xp: Namespace, value: Array, x: Array, coefficients: Sequence[float]) -> Array:
    """`value / x`, which has this series near 0."""
    near = xp.abs(x) < series.NEAR
    return xp.where(
        near, series.power_series(coefficients, zero_where(xp, ~near, x)), value / one_where(xp, near, x)
    )


def _fresnel(wave: str) -> Kernel:
    value = named(lambda xp, x: scipy(xp, "special").fresnel(x)[wave == "cos"], f"fresnel_{wave}")
    return _with_slope(widened(value), lambda xp, x, z: getattr(xp, wave)(np.pi / 2 * x * x))


_i0: Kernel = _with_slope(_library("i0"), lambda xp, x, z: _i1(xp, x))
_i1: Kernel = _with_slope(_library("i1"), lambda xp, x, z: _i0(xp, x) - _over_x(xp, z, x, series.I1_OVER_X))
_j0: Kernel = _with_slope(_on_host("j0"), lambda xp, x, z: -_j1(xp, x))
_j1: Kernel = _with_slope(_on_host("j1"), lambda xp, x, z: _j0(xp, x) - _over_x(xp, z, x, series.J1_OVER_X))
_k0: Kernel = _with_slope(_on_host("k0", 0), lambda xp, x, z: -_k1(xp, x))
_k1: Kernel = _with_slope(_on_host("k1", 0), lambda xp, x, z: -_k0(xp, x) - z / x)
_k0e: Kernel = _with_slope(_on_host("k0e", 0), lambda xp, x, z: z - _k1e(xp, x))
_k1e: Kernel = _with_slope(_on_host("k1e", 0), lambda xp, x, z: z * (1 - 1 / x) - _k0e(xp, x))
_y0: Kernel = _with_slope(_on_host("y0", 0), lambda xp, x, z: -_y1(xp, x))
_y1: Kernel = _with_slope(_on_host("y1", 0), lambda xp, x, z: _y0(xp, x) - z / x)
_dawsn = _with_slope(_library("dawsn"), lambda xp, x, z: 1 - 2 * x * z)
# `jax.scipy` has these two, but they take seconds to compile.
_expi = _on_host("expi")
_spence = _with_slope(_on_host("spence"), lambda xp, x, z: _over_x(xp, xp.log(x), 1 - x, series.LOG_OVER_X))


@partials(lambda xp, t, z, x: t * (xp.exp(x) / x))
def _expint(xp: Namespace, x: Array) -> Array:
    return xp.where(x < 0, np.nan, _expi(xp, x))


def _bessel(order: str, kernel: Kernel, family: Family = FLOAT) -> Unary:
    scaled = {"i": ", times `exp(-|x|)`", "k": ", times `exp(x)`"}[order[0]] if order.endswith("e") else ""
    return unary(
        f"bessel_{order}",
        kernel,
        family,
        f"The Bessel function {order[:2].upper()}{scaled}.",
        tf=f"Bessel{order.capitalize()}",
    )


bessel_i0, bessel_i0e = _bessel("i0", _i0), _bessel("i0e", _library("i0e"))
bessel_i1, bessel_i1e = _bessel("i1", _i1), _bessel("i1e", _library("i1e"))
bessel_j0, bessel_j1 = _bessel("j0", _j0), _bessel("j1", _j1)
bessel_k0, bessel_k0e = _bessel("k0", _k0), _bessel("k0e", _k0e)
bessel_k1, bessel_k1e = _bessel("k1", _k1), _bessel("k1e", _k1e)
bessel_y0, bessel_y1 = _bessel("y0", _y0), _bessel("y1", _y1)
dawsn = unary("dawsn", _dawsn, FULL_FLOAT, "Dawson's integral.", tf="Dawsn")
expint = unary("expint", _expint, FULL_FLOAT, "The exponential integral Ei. It is NaN below 0.", tf="Expint")
spence = unary("spence", _spence, FULL_FLOAT, "Spence's integral, the dilogarithm of `1 - x`.", tf="Spence")
fresnel_sin = unary("fresnel_sin", _fresnel("sin"), FULL_FLOAT, "Fresnel's sine integral.", tf="FresnelSin")
fresnel_cos = unary("fresnel_cos", _fresnel("cos"), FULL_FLOAT, "Fresnel's cosine integral.", tf="FresnelCos")


@operation("math.sobol_sample", shape=shape_rules.sobol_sample, tf="SobolSample")
def sobol_sample(
    dim: TensorLike,
    num_results: TensorLike,
    skip: TensorLike = 0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Points of the Sobol sequence, after the origin and `skip` more. SciPy makes them on the host."""
    op, qmc = "sobol_sample", importlib.import_module("scipy.stats.qmc")
    dim, count, skip = (static_int(op, "each size", size) for size in (dim, num_results, skip))
    if not 0 < dim < qmc.Sobol.MAXDIM or count < 1 or not 0 <= skip < 2**31 - 1 - count:
        raise invalid_argument(
            f"{op} needs 0 < dim < {qmc.Sobol.MAXDIM}, num_results > 0 and 0 <= skip < 2**31 - num_results, "
            f"not {dim}, {count} and {skip}."
        )
    points = qmc.Sobol(dim, scramble=False, bits=31).fast_forward(skip + 1).random(count)
    return convert_to_tensor(points, result_dtype(op, dtype, FULL_FLOAT))
