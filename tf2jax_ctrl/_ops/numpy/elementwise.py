"""Functions of one element at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import ELEMENTWISE
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import no_gradient
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.math import series
from tf2jax_ctrl._ops.math._common import named, shared
from tf2jax_ctrl._ops.nn.activations import relu
from tf2jax_ctrl._ops.numpy.promotion import asarray, inexact, promoted, refuse

Convert = Callable[[TensorLike], Tensor]
Unary = Callable[[TensorLike], Tensor]
Binary = Callable[[TensorLike, TensorLike], Tensor]


def _unary(name: str, op: Callable[[Tensor], Tensor], convert: Convert = inexact) -> Unary:
    return named(lambda x: op(convert(x)), name)


def _binary(name: str, op: Callable[..., Tensor], on_bools: Callable[..., Tensor] | None = None) -> Binary:
    def function(x1: TensorLike, x2: TensorLike) -> Tensor:
        x1, x2 = promoted(x1, x2)
        return (on_bools if on_bools and x1.dtype.is_bool else op)(x1, x2)

    return named(function, name)


def _after(convert: Convert, op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *xs: op(*map(convert, xs))


def _bools(x: TensorLike) -> Tensor:
    return asarray(x, bool)


def _numbers(x: Tensor) -> Tensor:
    return math.cast(x, dtypes.int8) if x.dtype.is_bool else x


def _on_integers(name: str) -> Binary:
    kernel = shared(name, shape=ELEMENTWISE)

    def op(x1: Tensor, x2: Tensor) -> Tensor:
        if not x1.dtype.is_integer:
            raise ValueError(f"{name} takes integers, not {x1.dtype.name}.")
        return apply(kernel, x1, x2)

    return _binary(name, op)


def _by_parts(test: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: test(math.real(x)) | test(math.imag(x)) if x.dtype.is_complex else test(x)


def _sinc(x: Tensor) -> Tensor:
    angle = np.pi * x
    near = math.abs(angle) < series.NEAR
    small, large = ops.where(near, angle, 0), ops.where(near, 1, angle)
    return ops.where(near, series.power_series(series.SIN_OVER_X, small), math.sin(large) / large)


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    # The scale keeps the squares in range, and cancels, so no gradient need pass through it.
    scale = ops.stop_gradient(math.maximum(math.abs(x), math.abs(y)))
    parts = ops.stack([math.divide_no_nan(x, scale), math.divide_no_nan(y, scale)])
    length = scale * math.reduce_euclidean_norm(parts, 0)
    return ops.where(math.is_inf(x) | math.is_inf(y), asarray(np.inf, x.dtype), length)


def _log_sum(x: Tensor, y: Tensor, unit: float = 1) -> Tensor:
    """Where both are the same infinity, their difference is NaN and their sum is the answer."""
    # At a tie, `maximum` and `abs` would send the whole gradient to `x`.
    large, small = ops.where(x >= y, x, y), ops.where(x >= y, y, x)
    return ops.where(math.is_nan(x - y), x + y, large + math.log1p(math.exp((small - large) * unit)) / unit)


def _heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return ops.where(x < 0, ops.zeros_like(x), ops.where(x > 0, ops.ones_like(x), at_zero))


_SIGNBIT = no_gradient(shared("signbit", shape=ELEMENTWISE))
_LOG2, _LOG10 = float(np.log(2)), float(np.log(10))

absolute = abs = _unary("absolute", math.abs, asarray)
conjugate = conj = _unary("conjugate", math.conj, asarray)
negative = _unary("negative", math.negative, asarray)
positive = _unary("positive", ops.identity, asarray)
reciprocal = _unary("reciprocal", math.reciprocal, asarray)
square = _unary("square", math.square, asarray)
arccos = _unary("arccos", math.acos)
arccosh = _unary("arccosh", math.acosh)
arcsin = _unary("arcsin", math.asin)
arcsinh = _unary("arcsinh", math.asinh)
arctan = _unary("arctan", math.atan)
arctanh = _unary("arctanh", math.atanh)
cbrt = _unary("cbrt", lambda x: math.sign(x) * math.abs(x) ** (1 / 3))
ceil = _unary("ceil", math.ceil)
cos = _unary("cos", math.cos)
cosh = _unary("cosh", math.cosh)
deg2rad = _unary("deg2rad", lambda x: x * (np.pi / 180))
exp = _unary("exp", math.exp)
exp2 = _unary("exp2", lambda x: 2**x)
expm1 = _unary("expm1", math.expm1)
fabs = _unary("fabs", math.abs)
fix = _unary("fix", lambda x: ops.where(x < 0, math.ceil(x), math.floor(x)))
floor = _unary("floor", math.floor)
log = _unary("log", math.log)
log10 = _unary("log10", lambda x: math.log(x) / _LOG10)
log1p = _unary("log1p", math.log1p)
log2 = _unary("log2", lambda x: math.log(x) / _LOG2)
rad2deg = _unary("rad2deg", lambda x: x * (180 / np.pi))
sin = _unary("sin", math.sin)
sinc = _unary("sinc", _sinc)
sinh = _unary("sinh", math.sinh)
sqrt = _unary("sqrt", math.sqrt)
tan = _unary("tan", math.tan)
tanh = _unary("tanh", math.tanh)

iscomplex = _unary("iscomplex", lambda x: math.imag(x) != 0)
isreal = _unary("isreal", lambda x: math.imag(x) == 0)
isinf = _unary("isinf", _by_parts(math.is_inf))
isnan = _unary("isnan", _by_parts(math.is_nan))
isfinite = _unary("isfinite", lambda x: ~(isnan(x) | isinf(x)))
isneginf = _unary("isneginf", lambda x: math.is_inf(x) & (x < 0))
isposinf = _unary("isposinf", lambda x: math.is_inf(x) & (x > 0))
signbit = _unary("signbit", lambda x: apply(_SIGNBIT, x))
logical_not = _unary("logical_not", math.logical_not, _bools)
bitwise_not = _unary("bitwise_not", lambda x: ~x, asarray)

add = _binary("add", math.add, math.logical_or)
subtract = _binary("subtract", math.subtract)
multiply = _binary("multiply", math.multiply, math.logical_and)
true_divide = divide = _binary("true_divide", math.truediv, _after(inexact, math.truediv))
floor_divide = _binary("floor_divide", _after(_numbers, math.floordiv))
remainder = mod = _binary("remainder", _after(_numbers, math.floormod))
power = float_power = _binary("power", math.pow)
minimum = _binary("minimum", math.minimum, math.logical_and)
_maximum = _binary("maximum", math.maximum, math.logical_or)
arctan2 = _binary("arctan2", _after(inexact, math.atan2))
nextafter = _binary("nextafter", _after(inexact, math.nextafter))
heaviside = _binary("heaviside", _after(inexact, _heaviside))
hypot = _binary("hypot", _after(inexact, _hypot))
logaddexp = _binary("logaddexp", _after(inexact, _log_sum))
logaddexp2 = _binary("logaddexp2", _after(inexact, lambda x, y: _log_sum(x, y, _LOG2)))
gcd = _on_integers("gcd")
lcm = _on_integers("lcm")
bitwise_and = _binary("bitwise_and", math.bitwise_and, math.logical_and)
bitwise_or = _binary("bitwise_or", math.bitwise_or, math.logical_or)
bitwise_xor = _binary("bitwise_xor", math.bitwise_xor, math.logical_xor)
logical_and = _binary("logical_and", _after(_bools, math.logical_and))
logical_or = _binary("logical_or", _after(_bools, math.logical_or))
logical_xor = _binary("logical_xor", _after(_bools, math.logical_xor))
equal = _binary("equal", math.equal)
not_equal = _binary("not_equal", math.not_equal)
greater = _binary("greater", _after(_numbers, math.greater))
greater_equal = _binary("greater_equal", _after(_numbers, math.greater_equal))
less = _binary("less", _after(_numbers, math.less))
less_equal = _binary("less_equal", _after(_numbers, math.less_equal))


def maximum(x1: TensorLike, x2: TensorLike) -> Tensor:
    """With a Python zero it is `relu`, as in TensorFlow: the dtype stays, and the gradient at 0 is 0."""
    rectifies = type(x2) in (int, float) and not x2 and isinstance(x1, Tensor) and not x1.dtype.is_bool
    return relu(x1) if rectifies else _maximum(x1, x2)


def divmod(x1: TensorLike, x2: TensorLike) -> tuple[Tensor, Tensor]:
    return floor_divide(x1, x2), remainder(x1, x2)


def clip(a: TensorLike, a_min: TensorLike, a_max: TensorLike) -> Tensor:
    if a_min is None and a_max is None:
        raise ValueError("clip needs at least one bound.")
    a = a if a_max is None else minimum(a, a_max)
    return a if a_min is None else maximum(a, a_min) if a_max is None else _maximum(a, a_min)


def sign(x: TensorLike, out: None = None, where: None = None, **kwargs: Any) -> Tensor:
    refuse("sign", out=out, where=where, **kwargs)
    return math.sign(asarray(x))


def real(val: TensorLike) -> Tensor:
    return math.real(asarray(val))


def imag(val: TensorLike) -> Tensor:
    return math.imag(asarray(val))


def angle(z: TensorLike, deg: bool = False) -> Tensor:
    radians = math.angle(inexact(z))
    return rad2deg(radians) if deg else radians


def iscomplexobj(x: TensorLike) -> bool:
    return asarray(x).dtype.is_complex


def isrealobj(x: TensorLike) -> bool:
    return not iscomplexobj(x)


def around(a: TensorLike, decimals: int = 0) -> Tensor:
    a, scale = asarray(a), 10.0**decimals
    return math.cast(math.round(inexact(a) * scale) / scale, a.dtype)


def isclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    a, b = map(inexact, promoted(a, b))
    close = ((math.abs(a - b) <= atol + rtol * math.abs(b)) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    p, x = promoted(p, x)
    return math.polyval(ops.unstack(p) if p.ndim else [p], x) + ops.zeros_like(x)
