"""Sums, products, quotients, remainders and powers, element by element."""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import ELEMENTWISE, FROM_PARTS, composed, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, lax, no_gradient
from tf2jax_ctrl._ops.array.creation import zeros_like
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import (
    ANY,
    FLOAT,
    FULL_FLOAT,
    INDEX,
    INEXACT,
    NUMERIC,
    REAL,
    SIGNED,
    STRING,
    Binary,
    Family,
    binary,
    exact_quotient,
    is_exact,
    masked_slope,
    named,
    one_where,
    operand,
    operands,
    partials,
    shared,
    unary,
    widened,
    zero_where,
)

add = binary("add", kernels.add, NUMERIC | STRING, "`x + y`. Strings are joined.", tf="AddV2")
subtract = binary("subtract", kernels.subtract, NUMERIC, "`x - y`.", tf="Sub")
multiply = binary("multiply", kernels.multiply, NUMERIC, "`x * y`.", tf="Mul")
negative = unary("negative", kernels.negative, SIGNED, "`-x`.", tf="Neg")


@kernel(cost=1)
def _square(xp: Namespace, x: Array) -> Array:
    return xp.square(x)


@kernel(cost=1)
def _squared_difference(xp: Namespace, x: Array, y: Array) -> Array:
    difference = x - y
    return xp.conj(difference) * difference if x.dtype.kind == "c" else xp.square(difference)


square = unary("square", _square, NUMERIC, "`x * x`.", tf="Square")
squared_difference = binary(
    "squared_difference", _squared_difference, INEXACT | INDEX, "`|x - y|` squared.", tf="SquaredDifference"
)


# JAX's own slope for `y` squares it, which overflows long before the quotient does.
@kernel(cost=1)
@partials(
    lambda xp, t, z, x, y: exact_quotient(xp, t, y, z), lambda xp, t, z, x, y: t * exact_quotient(xp, -z, y)
)
def _divide(xp: Namespace, x: Array, y: Array) -> Array:
    return exact_quotient(xp, x, y)


def _as_floats(*integers: Array) -> list[Array]:
    return [x.astype(np.float64 if x.dtype.itemsize > 2 and dtypes.X64 else np.float32) for x in integers]


def _divide_integers(xp: Namespace, x: Array, y: Array) -> Array:
    return exact_quotient(xp, *_as_floats(x, y))


def _true_operands(op: str, x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    if isinstance(x, Operand) and isinstance(y, Operand) and x.dtype is not y.dtype:
        raise TypeError(f"{op}: cannot mix {x.dtype.name} and {y.dtype.name}. Use tf.cast on one of them.")
    x, y = operands(op, x, y, ANY)
    if x.dtype.is_bool:
        raise TypeError(f"{op} cannot take bool. Use tf.cast.")
    return x, y


@operation("math.truediv", shape=ELEMENTWISE)
def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`. Integers of up to 16 bits give float32, and wider ones float64."""
    x, y = _true_operands("truediv", x, y)
    return apply(_divide_integers if x.dtype.is_integer else _divide, x, y)


@operation("math.divide", shape=ELEMENTWISE)
def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, as `truediv` computes it."""
    return truediv(x, y)


realdiv = binary("realdiv", _divide, INEXACT, "`x / y`, for floats and complex numbers.", tf="RealDiv")


def _unless_zero(xp: Namespace, x: Array, y: Array, like: Array | None = None) -> Array:
    return zero_where(xp, y == 0, exact_quotient(xp, x, one_where(xp, y == 0, y), like))


@partials(
    lambda xp, t, z, x, y: _unless_zero(xp, t, y, z), lambda xp, t, z, x, y: t * _unless_zero(xp, -z, y)
)
def _divide_no_nan(xp: Namespace, x: Array, y: Array) -> Array:
    return _unless_zero(xp, *(_as_floats(x, y) if is_exact(x) else (x, y)))


@operation("math.divide_no_nan", shape=ELEMENTWISE, tf="DivNoNan")
def divide_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, and 0 where `y` is 0."""
    return apply(_divide_no_nan, *_true_operands("divide_no_nan", x, y))


@masked_slope(lambda z: -(z * z))
def _reciprocal(xp: Namespace, x: Array) -> Array:
    return xp.ones((), x.dtype) / x


reciprocal = unary("reciprocal", _reciprocal, INEXACT, "`1 / x`.", tf="Reciprocal")


@operation("math.reciprocal_no_nan", shape=ELEMENTWISE)
def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x`, and 0 where `x` is 0."""
    return divide_no_nan(1, operand("reciprocal_no_nan", x, INEXACT))


def _no_nan_slope(xp: Namespace, t: Array, z: Array, x: Array, y: Array) -> Array:
    # A selection would lose the second derivative where `y` is 0.
    return importlib.import_module("tf2jax_ctrl._ops.math._scaling").scale_tangent(*xp.broadcast_arrays(y, t))


@partials(_no_nan_slope, lambda xp, t, z, x, y: t * x)
def _multiply_no_nan(xp: Namespace, x: Array, y: Array) -> Array:
    return zero_where(xp, y == 0, x * y)


@partials(
    lambda xp, t, z, x, y: _xdivy(xp, (x != 0).astype(x.dtype), y) * t,
    lambda xp, t, z, x, y: _xdivy(xp, -x, y * y) * t,
)
def _xdivy(xp: Namespace, x: Array, y: Array) -> Array:
    return zero_where(xp, x == 0, exact_quotient(xp, x, y))


def _x_times_log(name: str, log: str, shift: int) -> Kernel:
    def kernel(xp: Namespace, x: Array, y: Array) -> Array:
        return zero_where(xp, x == 0, x * getattr(xp, log)(y))

    return partials(
        lambda xp, t, z, x, y: getattr(xp, log)(y) * t, lambda xp, t, z, x, y: _xdivy(xp, x, y + shift) * t
    )(named(kernel, name))


multiply_no_nan = binary(
    "multiply_no_nan", _multiply_no_nan, INEXACT, "`x * y`, and 0 where `y` is 0.", tf="MulNoNan"
)
xdivy = binary("xdivy", _xdivy, INEXACT, "`x / y`, and 0 where `x` is 0.", tf="Xdivy")
xlogy = binary(
    "xlogy", _x_times_log("xlogy", "log", 0), INEXACT, "`x * log(y)`, and 0 where `x` is 0.", tf="Xlogy"
)
xlog1py = binary(
    "xlog1py",
    _x_times_log("xlog1py", "log1p", 1),
    INEXACT,
    "`x * log1p(y)`, and 0 where `x` is 0.",
    tf="Xlog1py",
)


@no_gradient
def _floordiv(xp: Namespace, x: Array, y: Array) -> Array:
    # NumPy's `floor_divide` goes by the remainder, so that 1 // 0.1 is 9. TensorFlow's is 10.
    return xp.floor_divide(x, y) if is_exact(x) else xp.floor(exact_quotient(xp, x, y))


@no_gradient
def _truncatediv(xp: Namespace, x: Array, y: Array) -> Array:
    return (x - xp.fmod(x, y)) // y if is_exact(x) else xp.trunc(exact_quotient(xp, x, y))


@partials(lambda xp, t, z, x, y: t, lambda xp, t, z, x, y: t * -_floordiv(xp, x, y))
def _floormod(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.remainder(x, y)


def _nonzero(xp: Namespace, y: Array) -> Array:
    return y != 0


def _nonnegative(xp: Namespace, y: Array) -> Array:
    return y >= 0


def _check_integers(test: Kernel, x: Tensor, y: Tensor, message: str) -> None:
    """Checks the second operand of an op on integers, unless the result is empty."""
    if y.dtype.is_integer and x._value.size:
        known = static_value(y)
        if known is None or not test(np, known).all():
            check(apply(test, y), message)


def _division(op: str, kernel: Kernel, family: Family, doc: str, tf: str) -> Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        x, y = operands(op, x, y, family)
        _check_integers(_nonzero, x, y, f"{op}: Integer division by zero.")
        return apply(kernel, x, y)

    return operation(f"math.{op}", shape=ELEMENTWISE, tf=tf)(named(function, op, doc))


floordiv = _division("floordiv", _floordiv, REAL, "`x / y`, rounded down.", tf="FloorDiv")
floormod = _division(
    "floormod", _floormod, REAL, "The remainder of `floordiv`, with the sign of `y`.", tf="FloorMod"
)
mod = floormod
truncatediv = _division("truncatediv", _truncatediv, REAL, "`x / y`, rounded toward zero.", tf="TruncateDiv")
_truncatemod = shared("fmod")
truncatemod = _division(
    "truncatemod",
    _truncatemod,
    INDEX | FULL_FLOAT,
    "The remainder of `truncatediv`, with the sign of `x`.",
    tf="TruncateMod",
)


def _slope_in_exponent(xp: Namespace, t: Array, z: Array, x: Array, y: Array) -> Array:
    no_logarithm = x == 0 if x.dtype.kind == "c" else ~(x > 0)
    return t * (z * xp.log(one_where(xp, no_logarithm, x)))


@partials(lambda xp, t, z, x, y: t * (y * _pow(xp, x, y - 1)), _slope_in_exponent)
def _pow(xp: Namespace, x: Array, y: Array) -> Array:
    if not is_exact(x):
        return xp.power(x, y)
    if xp is np:
        return np.power(x, np.maximum(y, 0))  # a negative exponent has failed its check
    # `jax.numpy.power` reads only six bits of an integer exponent.
    result = xp.ones(np.broadcast_shapes(x.shape, y.shape), x.dtype)
    for _ in range(8 * y.dtype.itemsize - 1):
        result, x, y = xp.where(y & 1, result * x, result), x * x, y >> 1
    return result


@widened
def _whole_power(xp: Namespace, x: Array, *, exponent: int) -> Array:
    return x**exponent if xp is np else lax().integer_pow(x, exponent)


# Repeated multiplication rounds at each step, so higher powers go the general way.
_MOST_FACTORS = 16


@operation("math.pow", shape=ELEMENTWISE, tf="Pow")
def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x ** y`. An integer to a negative power is an error."""
    base, exponent = operands("pow", x, y, SIGNED)
    if isinstance(y, int | float | np.integer | np.floating) and 0 <= y <= _MOST_FACTORS and y == int(y):
        return apply(_whole_power, base, exponent=int(y))
    _check_integers(_nonnegative, base, exponent, "pow: Integers to negative integer powers are not allowed.")
    return apply(_pow, base, exponent)


# At a tie TensorFlow gives `x` the whole gradient, where JAX gives each half.
@kernel(cost=1)
@partials(
    lambda xp, t, z, x, y: zero_where(xp, ~(x >= y), t), lambda xp, t, z, x, y: zero_where(xp, x >= y, t)
)
def larger(xp: Namespace, x: Array, y: Array) -> Array:
    """The kernel of `maximum`."""
    return xp.maximum(x, y)


@kernel(cost=1)
@partials(
    lambda xp, t, z, x, y: zero_where(xp, ~(x <= y), t), lambda xp, t, z, x, y: zero_where(xp, x <= y, t)
)
def smaller(xp: Namespace, x: Array, y: Array) -> Array:
    """The kernel of `minimum`."""
    return xp.minimum(x, y)


maximum = binary("maximum", larger, REAL, "The larger of `x` and `y`, or NaN if either is.", tf="Maximum")
minimum = binary("minimum", smaller, REAL, "The smaller of `x` and `y`, or NaN if either is.", tf="Minimum")


@partials(lambda xp, t, z, x1, x2: t, lambda xp, t, z, x1, x2: t * 0)
def _nextafter(xp: Namespace, x1: Array, x2: Array) -> Array:
    return xp.nextafter(x1, x2)


@operation("math.nextafter", shape=ELEMENTWISE, tf="NextAfter")
def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    return apply(_nextafter, *operands("nextafter", x1, x2, FULL_FLOAT))


def _atan2(xp: Namespace, y: Array, x: Array) -> Array:
    return xp.arctan2(y, x)


@operation("math.atan2", shape=ELEMENTWISE, tf="Atan2")
def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`, in `[-pi, pi]`."""
    return apply(_atan2, *operands("atan2", y, x, FLOAT))


def _terms(op: str, inputs: Any) -> list[Tensor]:
    terms = [convert_to_tensor(x) for x in inputs] if isinstance(inputs, Iterable) else []
    if not terms:
        raise ValueError(f"{op}: inputs must be a list of at least one tensor, not {inputs!r}.")
    return terms


@operation("math.summed", shape=shape_rules.add_n, tf="AddN", kernel=kernels.add_n)
def _summed(terms: list[Tensor]) -> Tensor:
    if len(shapes := {term._value.shape for term in terms}) > 1:
        raise invalid_argument(f"add_n: the inputs must have one shape, not {sorted(shapes)}.")
    return apply(kernels.add_n, *terms)


@composed("math.add_n")
def add_n(inputs: Iterable[TensorLike], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape and dtype. They do not broadcast."""
    terms = convert_alike("add_n", *_terms("add_n", inputs))
    if len(terms) == 1:
        return terms[0]
    operand("add_n", terms[0], NUMERIC)
    return _summed(terms)


@composed("math.accumulate_n")
def accumulate_n(
    inputs: Iterable[TensorLike], shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, with a check of the inputs' shape and dtype."""
    terms = _terms("accumulate_n", inputs)
    merged = TensorShape(shape)
    for term in terms:
        merged = merged.merge_with(term.shape)
        if term.dtype is not terms[0].dtype:
            raise ValueError(f"accumulate_n: cannot mix {terms[0].dtype.name} and {term.dtype.name}.")
    if tensor_dtype is not None and terms[0].dtype != tensor_dtype:
        raise TypeError(f"accumulate_n: tensor_dtype is {tensor_dtype}, but the inputs are {terms[0].dtype}.")
    return add_n(terms)


@composed("math.scalar_mul")
def scalar_mul(scalar: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """`scalar * x`, where `scalar` must have rank 0."""
    x = convert_to_tensor(x)
    scalar = convert_to_tensor(scalar, x.dtype)
    if scalar.ndim:
        raise ValueError(f"scalar_mul: scalar must have rank 0, not shape {scalar.shape}. Use tf.multiply.")
    return multiply(scalar, x)


@operation("math.polyval", shape=FROM_PARTS)
def polyval(coeffs: list[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, highest power first, at `x`."""
    if not isinstance(coeffs, list):
        raise ValueError(f"polyval: coeffs must be a list, not a {type(coeffs).__name__}.")
    x = convert_to_tensor(x)
    if not coeffs:
        return zeros_like(x)
    total, *rest = map(convert_to_tensor, coeffs)
    for coefficient in rest:
        total = add(coefficient, multiply(total, x))
    return total if rest else add(total, multiply(x, 0))
