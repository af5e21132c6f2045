"""Running sums and products along an axis."""

from typing import Protocol

import numpy as np

from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, lax
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import FLOAT, NUMERIC, Family, named, operand, widened

# For each `jax.lax` function, the NumPy ufunc that it accumulates and that one's neutral element.
_STEPS = {"cumsum": (np.add, 0), "cumprod": (np.multiply, 1), "cumlogsumexp": (np.logaddexp, -np.inf)}


def _running(xp: Namespace, kind: str, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    step, neutral = _STEPS[kind]
    if not x.size:
        return x
    if exclusive:
        before = (slice(None),) * axis
        edge = xp.full_like(x[(*before, slice(1))], neutral)
        parts = [x[(*before, slice(1, None))], edge] if reverse else [edge, x[(*before, slice(-1))]]
        x = xp.concatenate(parts, axis)
    if xp is not np:
        return getattr(lax(), kind)(x, axis, reverse)
    flipped = (axis,) if reverse else ()
    return np.flip(step.accumulate(np.flip(x, flipped), axis, x.dtype), flipped)


@widened
def _cumsum(xp: Namespace, x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    return _running(xp, "cumsum", x, axis, exclusive, reverse)


@widened
def _cumprod(xp: Namespace, x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    return _running(xp, "cumprod", x, axis, exclusive, reverse)


@widened
def _cumulative_logsumexp(xp: Namespace, x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    return _running(xp, "cumlogsumexp", x, axis, exclusive, reverse)


class Cumulative(Protocol):
    def __call__(
        self,
        x: TensorLike,
        axis: TensorLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor: ...


def _cumulative(op: str, kernel: Kernel, family: Family, what: str, tf: str) -> Cumulative:
    def function(
        x: TensorLike,
        axis: TensorLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        x = operand(op, x, family)
        axis = static_axis(op, axis, x.ndim)
        return apply(kernel, x, axis=axis, exclusive=bool(exclusive), reverse=bool(reverse))

    return operation(f"math.{op}", shape=shape_rules.cumulative(op, family), tf=tf)(
        named(function, op, f"The running {what}. With `exclusive`, each element is left out of its own.")
    )


cumsum = _cumulative("cumsum", _cumsum, NUMERIC, "sum", tf="Cumsum")
cumprod = _cumulative("cumprod", _cumprod, NUMERIC, "product", tf="Cumprod")
cumulative_logsumexp = _cumulative(
    "cumulative_logsumexp", _cumulative_logsumexp, FLOAT, "`log(sum(exp(x)))`", tf="CumulativeLogsumexp"
)
