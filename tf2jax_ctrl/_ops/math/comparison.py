"""Comparisons, tests of floats, and the logical ops on their results."""

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.math import shape_rules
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

equal = binary(
    "equal",
    shared("equal", cost=1),
    ANY | STRING,
    "`x == y`. Shapes that do not broadcast are an error.",
    tf="Equal",
)
not_equal = binary(
    "not_equal", shared("not_equal", cost=1), ANY | STRING, "`x != y`, likewise.", tf="NotEqual"
)
less = binary("less", shared("less", cost=1), REAL, "`x < y`.", tf="Less")
less_equal = binary("less_equal", shared("less_equal", cost=1), REAL, "`x <= y`.", tf="LessEqual")
greater = binary("greater", shared("greater", cost=1), REAL, "`x > y`.", tf="Greater")
greater_equal = binary("greater_equal", shared("greater_equal", cost=1), REAL, "`x >= y`.", tf="GreaterEqual")

is_finite = unary(
    "is_finite", shared("isfinite", cost=1), FLOAT, "Where `x` is neither infinite nor NaN.", tf="IsFinite"
)
is_inf = unary("is_inf", shared("isinf"), FLOAT, "Where `x` is infinite.", tf="IsInf")
is_nan = unary("is_nan", shared("isnan", cost=1), FLOAT, "Where `x` is NaN.", tf="IsNan")

logical_and = binary(
    "logical_and", shared("logical_and", cost=1), BOOL, "Where both are true.", tf="LogicalAnd"
)
logical_or = binary("logical_or", shared("logical_or", cost=1), BOOL, "Where either is true.", tf="LogicalOr")
logical_not = unary(
    "logical_not", shared("logical_not", cost=1), BOOL, "Where `x` is false.", tf="LogicalNot"
)
_logical_xor = shared("logical_xor")


@operation("math.logical_xor", shape=ELEMENTWISE)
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


@operation("math.is_non_decreasing", shape=shape_rules.is_increasing)
def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    return _is_increasing("is_non_decreasing", x, strict=False)


@operation("math.is_strictly_increasing", shape=shape_rules.is_increasing)
def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is greater than the one before."""
    return _is_increasing("is_strictly_increasing", x, strict=True)
