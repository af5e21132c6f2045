"""Elementary functions of one tensor, element by element."""

import numpy as np

from tf2jax_ctrl._core.convert import convert_to_tensor, zeros_like
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, no_gradient, scipy
from tf2jax_ctrl._ops.math._common import (
    FLOAT,
    FULL_FLOAT,
    INEXACT,
    NUMERIC,
    SIGNED,
    masked_slope,
    one_where,
    operand,
    partials,
    shared,
    unary,
    widened,
    zero_where,
)

sin = unary("sin", shared("sin"), INEXACT, "The sine.", tf="Sin")
cos = unary("cos", shared("cos"), INEXACT, "The cosine.", tf="Cos")
tan = unary("tan", shared("tan"), INEXACT, "The tangent.", tf="Tan")
asin = unary("asin", shared("arcsin"), INEXACT, "The inverse sine.", tf="Asin")
acos = unary("acos", shared("arccos"), INEXACT, "The inverse cosine.", tf="Acos")
atan = unary("atan", shared("arctan"), INEXACT, "The inverse tangent.", tf="Atan")
sinh = unary("sinh", shared("sinh"), INEXACT, "The hyperbolic sine.", tf="Sinh")
cosh = unary("cosh", shared("cosh"), INEXACT, "The hyperbolic cosine.", tf="Cosh")
tanh = unary("tanh", shared("tanh", cost=1), INEXACT, "The hyperbolic tangent.", tf="Tanh")
asinh = unary("asinh", shared("arcsinh"), INEXACT, "The inverse hyperbolic sine.", tf="Asinh")
acosh = unary("acosh", shared("arccosh"), INEXACT, "The inverse hyperbolic cosine.", tf="Acosh")
atanh = unary("atanh", shared("arctanh"), INEXACT, "The inverse hyperbolic tangent.", tf="Atanh")
exp = unary("exp", shared("exp", cost=1), INEXACT, "`e ** x`.", tf="Exp")
_expm1 = partials(lambda xp, t, z, x: t * xp.exp(x))(shared("expm1"))  # JAX's `z + 1` cancels below 0
expm1 = unary("expm1", _expm1, INEXACT, "`exp(x) - 1`, accurate near 0.", tf="Expm1")
log = unary("log", shared("log", cost=1), INEXACT, "The natural logarithm.", tf="Log")
log1p = unary("log1p", shared("log1p"), INEXACT, "`log(1 + x)`, accurate near 0.", tf="Log1p")
root = masked_slope(lambda z: 0.5 / z)(shared("sqrt", cost=1))
sqrt = unary("sqrt", root, INEXACT, "The square root.", tf="Sqrt")
floor = unary("floor", no_gradient(shared("floor")), FLOAT, "`x` rounded down.", tf="Floor")
ceil = unary("ceil", no_gradient(shared("ceil")), FLOAT, "`x` rounded up.", tf="Ceil")
_rint = no_gradient(shared("rint"))
rint = unary("rint", _rint, FULL_FLOAT, "The nearest whole number. Halves go to the even one.", tf="Rint")


@operation("math.round", shape=ELEMENTWISE, tf="Round")
def round(x: TensorLike, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one."""
    x = convert_to_tensor(x)
    if x.dtype.is_complex:
        raise TypeError(f"round cannot take {x.dtype.name}. Round the real and imaginary parts separately.")
    return x if x.dtype.is_integer else apply(_rint, operand("round", x, FLOAT))


@masked_slope(lambda z: -0.5 * z * z * z)
@widened
def inverse_root(xp: Namespace, x: Array) -> Array:
    """The kernel of `rsqrt`."""
    return 1 / np.sqrt(x) if xp is np else lax().rsqrt(x)


@kernel(cost=1)
def _sign(xp: Namespace, x: Array) -> Array:
    if x.dtype.kind != "c":
        return xp.sign(x)
    nonzero = one_where(xp, x == 0, x)
    return zero_where(xp, x == 0, nonzero / xp.abs(nonzero))


# JAX's slope at 0 is 1, and TensorFlow's is 0.
@kernel(cost=1)
@partials(lambda xp, t, z, x: xp.real(t * xp.conj(_sign(xp, x))))
def _abs(xp: Namespace, x: Array) -> Array:
    return xp.abs(x)


rsqrt = unary("rsqrt", inverse_root, INEXACT, "`1 / sqrt(x)`.", tf="Rsqrt")
sign = unary("sign", _sign, SIGNED, "`x / |x|`, and 0 at 0.", tf="Sign")
abs = unary("abs", _abs, SIGNED, "The magnitude, which is real for complex `x`.", tf="Abs")


@widened
def _sigmoid(xp: Namespace, x: Array) -> Array:
    return 1 / (1 + xp.exp(-x)) if x.dtype.kind == "c" else scipy(xp, "special").expit(x)


@partials(lambda xp, t, z, x: t * _sigmoid(xp, x))
@widened
def _softplus(xp: Namespace, x: Array) -> Array:
    return xp.logaddexp(x, 0)


def _log_sigmoid(xp: Namespace, x: Array) -> Array:
    return -_softplus(xp, -x)


@partials(lambda xp, t, z, x: t / xp.square(1 + _abs(xp, x)))
@widened
def _softsign(xp: Namespace, x: Array) -> Array:
    return x / (1 + xp.abs(x))


sigmoid = unary("sigmoid", _sigmoid, INEXACT, "`1 / (1 + exp(-x))`.", tf="Sigmoid")
log_sigmoid = unary("log_sigmoid", _log_sigmoid, FLOAT, "`log(sigmoid(x))`, without underflow.")


@operation("math.softplus", shape=ELEMENTWISE, tf="Softplus")
def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """`log(1 + exp(features))`, without overflow."""
    return apply(_softplus, operand("softplus", features, FLOAT))


@operation("math.softsign", shape=ELEMENTWISE, tf="Softsign")
def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """`features / (1 + |features|)`."""
    return apply(_softsign, operand("softsign", features, FLOAT))


_real, _imag, _conj = shared("real"), shared("imag"), shared("conj")


def _number(op: str, x: TensorLike) -> Tensor:
    x = convert_to_tensor(x)
    if x.dtype.name not in NUMERIC:
        raise TypeError(f"{op} needs numbers, not {x.dtype.name}. Use tf.cast.")
    return x


@operation("math.real", shape=ELEMENTWISE, tf="Real")
def real(input: TensorLike, name: str | None = None) -> Tensor:
    """The real part."""
    x = _number("real", input)
    return apply(_real, x) if x.dtype.is_complex else x


@operation("math.imag", shape=ELEMENTWISE, tf="Imag")
def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """The imaginary part: zeros for real input."""
    x = convert_to_tensor(input)
    return apply(_imag, x) if x.dtype.is_complex else zeros_like(x)


@operation("math.conj", shape=ELEMENTWISE, tf="Conj")
def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """The complex conjugate."""
    x = _number("conj", x)
    return apply(_conj, x) if x.dtype.is_complex else x


def _angle(xp: Namespace, x: Array) -> Array:
    return xp.arctan2(x.imag, x.real)


@no_gradient
def _angle_of_real(xp: Namespace, x: Array) -> Array:
    return zero_where(xp, ~(x < 0), xp.asarray(np.pi, x.dtype))


@operation("math.angle", shape=ELEMENTWISE, tf="Angle")
def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """The argument of a complex number, in `[-pi, pi]`."""
    x = convert_to_tensor(input)
    if x.dtype.name not in INEXACT:
        raise TypeError(f"angle needs floats or complex numbers, not {x.dtype.name}. Use tf.cast.")
    return apply(_angle if x.dtype.is_complex else _angle_of_real, x)
