"""Assertions on values.

A failure raises InvalidArgumentError: at once with the values in its message, or, in compiled code,
when the call returns.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _moved, _nest
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import context, invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor, filled
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import Effects, F, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops.debugging.messages import excerpt, prefixed, show, value_now
from tf2jax_ctrl._ops.shape_rules import (
    no_result,
)

_RELATIONS: dict[str, Any] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _verdict(xp: Namespace, ok: Array) -> tuple[Array, Array]:
    """Whether all hold, and the flat index of the first that does not."""
    first = xp.argmin(ok.ravel()) if ok.size else xp.zeros((), np.int32)
    return xp.all(ok), first.astype(np.int32)


def _require(ok: Tensor, claim: str, message: Any, summarize: int | None, **operands: Tensor) -> None:
    """Checks every element of `ok`, which the `operands` broadcast to."""
    holds = value_now(ok)
    if holds is not None and holds.all():
        return
    lines = [f"Condition {claim} did not hold{' element-wise' * bool(ok.ndim)}."]
    if holds is not None and holds.ndim:
        lines.append(
            f"{np.sum(~holds)} of {holds.size} fail, the first at {np.argwhere(~holds)[0].tolist()}."
        )
    elif ok.ndim:
        lines.append("The first to fail has flat index {detail}.")
    for label, tensor in operands.items():
        value = None if holds is None else value_now(tensor)
        if holds is not None and value is not None:
            failing = np.broadcast_to(value, holds.shape)[~holds] if holds.ndim else value
            lines.append(f"Failing {label}: {excerpt(failing, summarize)}")
    text = prefixed(message, "\n".join(lines))
    if holds is not None and context.trace is None:
        raise _errors.InvalidArgumentError(None, None, text)
    ok, first = apply_many(_verdict, ok)
    check(ok, text, first)


def _check_broadcast(op: str, *tensors: Tensor) -> None:
    shapes = [t.shape for t in tensors]
    try:
        broadcast_shapes(op, *shapes)
    except ValueError:
        raise invalid_argument(f"{op}: incompatible shapes {' and '.join(map(str, shapes))}.") from None


def _relate(xp: Namespace, x: Array, y: Array, *, relation: str) -> Array:
    return _RELATIONS[relation](x, y)


def _check_operands(op: str, relation: str, x: Tensor, *others: Tensor) -> None:
    if relation not in ("==", "!=") and not (x.dtype.is_floating or x.dtype.is_integer):
        raise invalid_dtype(f"{op}: values of dtype {x.dtype.name} have no order. Pass real numbers.")
    _check_broadcast(op, x, *others)


def _related(op: str, relation: str, x: Tensor, y: Tensor) -> Tensor:
    _check_operands(op, relation, x, y)
    return apply(_relate, x, y, relation=relation)


def _are_labels(relation: str, x: Any, y: Any) -> bool:
    return relation in ("==", "!=") and all(isinstance(each, str | bytes | DType) for each in (x, y))


def _compare(op: str, relation: str, x: Any, y: Any, message: Any, summarize: int | None) -> None:
    if _are_labels(relation, x, y):
        ok = convert_to_tensor(_RELATIONS[relation](x, y))
        _require(ok, f"{x!r} {relation} {y!r}", message, summarize)
        return
    x, y = convert_alike(op, x, y)
    _require(_related(op, relation, x, y), f"x {relation} y", message, summarize, x=x, y=y)


def _compare_to_zero(op: str, relation: str, x: TensorLike, message: Any, summarize: int | None) -> None:
    x = convert_to_tensor(x)
    _require(_related(op, relation, x, filled((), 0, x.dtype)), f"x {relation} 0", message, summarize, x=x)


def _comparison(op: str, relation: str) -> Callable[[F], F]:
    """Defines an assertion on `x` and `y`. Its rule refuses what their dtypes and shapes rule out."""

    def rule(x: Any, y: Any, *_: Any, **__: Any) -> None:
        if not _are_labels(relation, x, y):
            _check_operands(op, relation, *convert_alike(op, x, y))

    return operation(f"debugging.{op}", shape=rule, effects=Effects.CHECKS)


def _sign_check(op: str) -> Callable[[F], F]:
    """Likewise, for `x` and zero."""

    def rule(x: TensorLike, *_: Any, **__: Any) -> None:
        _check_operands(op, "<", convert_to_tensor(x))

    return operation(f"debugging.{op}", shape=rule, effects=Effects.CHECKS)


def _check_condition(condition: TensorLike, *_: Any, **__: Any) -> None:
    if context.in_function and not (dtype := convert_to_tensor(condition).dtype).is_bool:
        raise TypeError(f"Assert: the condition must be a bool, not {dtype.name}. Compare it with zero.")


@operation("debugging.Assert", shape=_check_condition, effects=Effects.CHECKS, tf="Assert")
def Assert(
    condition: TensorLike, data: Sequence[Any], summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts a scalar condition. The message shows `data`, up to `summarize` elements of each tensor."""
    _check_condition(ok := convert_to_tensor(condition))
    if not ok.dtype.is_bool:
        ok = apply(kernels.cast, ok, dtype=dtypes.bool)
    holds = value_now(ok)
    if holds is not None and holds.all():
        return
    text = "assertion failed: " + " ".join(show(item, summarize) for item in _nest.leaves(data))
    if holds is not None and context.trace is None:
        raise _errors.InvalidArgumentError(None, None, text)
    check(ok, text)


@_comparison("assert_equal", "==")
def assert_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x == y` for every element."""
    _compare("assert_equal", "==", x, y, message, summarize)


@_comparison("assert_none_equal", "!=")
def assert_none_equal(
    x: TensorLike, y: TensorLike, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Asserts `x != y` for every element."""
    _compare("assert_none_equal", "!=", x, y, message, summarize)


@_comparison("assert_less", "<")
def assert_less(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x < y` for every element."""
    _compare("assert_less", "<", x, y, message, summarize)


@_comparison("assert_less_equal", "<=")
def assert_less_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x <= y` for every element."""
    _compare("assert_less_equal", "<=", x, y, message, summarize)


@_comparison("assert_greater", ">")
def assert_greater(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x > y` for every element."""
    _compare("assert_greater", ">", x, y, message, summarize)


@_comparison("assert_greater_equal", ">=")
def assert_greater_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x >= y` for every element."""
    _compare("assert_greater_equal", ">=", x, y, message, summarize)


@_sign_check("assert_positive")
def assert_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x > 0` for every element."""
    _compare_to_zero("assert_positive", ">", x, message, summarize)


@_sign_check("assert_negative")
def assert_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x < 0` for every element."""
    _compare_to_zero("assert_negative", "<", x, message, summarize)


@_sign_check("assert_non_negative")
def assert_non_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x >= 0` for every element."""
    _compare_to_zero("assert_non_negative", ">=", x, message, summarize)


@_sign_check("assert_non_positive")
def assert_non_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x <= 0` for every element."""
    _compare_to_zero("assert_non_positive", "<=", x, message, summarize)


def _near(xp: Namespace, x: Array, y: Array, rtol: Array, atol: Array) -> Array:
    return xp.abs(x - y) < atol + rtol * xp.abs(y)


def _near_operands(x: TensorLike, y: TensorLike, rtol: TensorLike, atol: TensorLike) -> list[Tensor]:
    x, y = convert_alike("assert_near", x, y)
    if not x.dtype._differentiable:
        raise ValueError(f"assert_near: x must be floating or complex, not {x.dtype.name}. Use assert_equal.")
    real = x.dtype.real_dtype
    default = 10 * float(real._range().eps)
    rtol, atol = (convert_to_tensor(default if tol is None else tol, real) for tol in (rtol, atol))
    _check_broadcast("assert_near", x, y, rtol, atol)
    return [x, y, rtol, atol]


def _check_near(x: TensorLike, y: TensorLike, rtol: Any = None, atol: Any = None, *_: Any, **__: Any) -> None:
    _near_operands(x, y, rtol, atol)


@operation("debugging.assert_near", shape=_check_near, effects=Effects.CHECKS)
def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Asserts `|x - y| < atol + rtol * |y|` for every element. Both tolerances default to 10 epsilon."""
    x, y, rtol, atol = _near_operands(x, y, rtol, atol)
    claim = f"|x - y| < atol + rtol * |y|, with rtol = {show(rtol, None)} and atol = {show(atol, None)},"
    _require(apply(_near, x, y, rtol, atol), claim, message, summarize, x=x, y=y)


def _finiteness(xp: Namespace, x: Array) -> tuple[Array, Array]:
    return ~xp.any(xp.isnan(x)), ~xp.any(xp.isinf(x))


@operation("debugging.require_finite", shape=no_result, effects=Effects.CHECKS)
def require_finite(tensor: Tensor, message: Any) -> None:
    no_nan, no_inf = apply_many(_finiteness, tensor)
    head = f"{show(message, None)} : Tensor had"
    if no_nan._known and no_inf._known and not (static_value(no_nan) or static_value(no_inf)):
        check(no_nan, f"{head} Inf and NaN values")
    check(no_nan, f"{head} NaN values")
    check(no_inf, f"{head} Inf values")


__getattr__ = _moved.forwarding(
    __name__, "tf2jax_ctrl._compat.numerics", "assert_all_finite", "check_numerics"
)
