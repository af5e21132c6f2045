"""Comparisons, tests of floats, and the logical ops on their results."""

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.math._common import (
    ANY,
    BOOL,
    FLOAT,
    REAL,
    STRING,
    binary,
    operand,
    operands,
    shared,
    unary,
)

equal = binary("equal", shared("equal"), ANY | STRING, "`x == y`. Shapes that do not broadcast are an error.")
not_equal = binary("not_equal", shared("not_equal"), ANY | STRING, "`x != y`, likewise.")
less = binary("less", shared("less"), REAL, "`x < y`.")
less_equal = binary("less_equal", shared("less_equal"), REAL, "`x <= y`.")
greater = binary("greater", shared("greater"), REAL, "`x > y`.")
greater_equal = binary("greater_equal", shared("greater_equal"), REAL, "`x >= y`.")

is_finite = unary("is_finite", shared("isfinite"), FLOAT, "Where `x` is neither infinite nor NaN.")
is_inf = unary("is_inf", shared("isinf"), FLOAT, "Where `x` is infinite.")
is_nan = unary("is_nan", shared("isnan"), FLOAT, "Where `x` is NaN.")

logical_and = binary("logical_and", shared("logical_and"), BOOL, "Where both are true.")
logical_or = binary("logical_or", shared("logical_or"), BOOL, "Where either is true.")
logical_not = unary("logical_not", shared("logical_not"), BOOL, "Where `x` is false.")
_logical_xor = shared("logical_xor")


@operation("math.logical_xor")
def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    """Where exactly one is true."""
    return apply(_logical_xor, *operands("logical_xor", x, y, BOOL))


def _increasing(xp: Namespace, x: Array, *, strict: bool) -> Array:
    flat = x.ravel()
    return xp.all(flat[:-1] < flat[1:] if strict else flat[:-1] <= flat[1:])


def _is_increasing(op: str, x: TensorLike, strict: bool) -> Tensor:
    x = convert_to_tensor(x)
    if x.dtype.is_bool:
        raise TypeError(f"{op} needs numbers, not bool. Use tf.cast.")
    return apply(_increasing, operand(op, x, REAL), strict=strict)


@operation("math.is_non_decreasing")
def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    return _is_increasing("is_non_decreasing", x, strict=False)


@operation("math.is_strictly_increasing")
def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is greater than the one before."""
    return _is_increasing("is_strictly_increasing", x, strict=True)
