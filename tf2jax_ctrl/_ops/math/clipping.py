"""Limits on values and on norms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import ELEMENTWISE, composed, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import (
    FLOAT,
    REAL,
    exact_quotient,
    one_where,
    operand,
    reduction_axes,
    stored,
    stored_like,
    widened,
)
from tf2jax_ctrl._ops.math.arithmetic import larger, multiply, smaller
from tf2jax_ctrl._ops.math.casts import cast


def _keeps_shape(op: str, t: Tensor, result: Tensor) -> Tensor:
    if result._value.shape != t._value.shape:
        raise ValueError(f"{op}: the limits would broadcast t from {t.shape} to {result.shape}.")
    return result


def _clip_by_value(xp: Namespace, x: Array, low: Array, high: Array) -> Array:
    return larger(xp, smaller(xp, x, high), low)


@operation("clip_by_value", shape=shape_rules.clip_by_value)
def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Tensor:
    """Limits each element of `t` to the closed range between the two bounds."""
    t = operand("clip_by_value", t, REAL)
    bounded = apply(_clip_by_value, *convert_alike("clip_by_value", t, clip_value_min, clip_value_max))
    return _keeps_shape("clip_by_value", t, bounded)


def _limit(clip_norm: TensorLike, like: Tensor) -> Tensor:
    if isinstance(clip_norm, AnyTensor) or hasattr(clip_norm, "aval"):
        return cast(clip_norm, like.dtype)
    return convert_to_tensor(clip_norm, like.dtype)


@widened
def _clip_by_norm(xp: Namespace, x: Array, limit: Array, *, axis: tuple[int, ...]) -> Array:
    limit = larger(xp, limit, xp.zeros_like(limit))
    unlimited = xp.isinf(limit)
    limit = one_where(xp, unlimited, limit)
    squares = xp.sum(x * x, axis, keepdims=True)
    # The root of 0 has an infinite slope, which must not reach the gradient.
    norm = xp.where(squares > 0, xp.sqrt(one_where(xp, ~(squares > 0), squares)), squares)
    return xp.where(unlimited, x, exact_quotient(xp, x * limit, larger(xp, norm, limit)))


@operation("clip_by_norm", shape=shape_rules.clip_by_norm)
def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: TensorLike = None, name: str | None = None
) -> Tensor:
    """Scales `t` down, where need be, so that its Euclidean norm over `axes` is at most `clip_norm`."""
    t = operand("clip_by_norm", t, FLOAT)
    scaled = apply(_clip_by_norm, t, _limit(clip_norm, t), axis=reduction_axes("clip_by_norm", axes, t.ndim))
    return _keeps_shape("clip_by_norm", t, scaled)


def _tensors(op: str, t_list: Any) -> list[Tensor | None]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"{op}: t_list must be a list of tensors, not a {type(t_list).__name__}.")
    return [None if t is None else operand(op, stored(t), FLOAT) for t in t_list]


@kernel(shape=shape_rules.global_norm)
@widened
def _global_norm(xp: Namespace, *xs: Array) -> Array:
    return xp.sqrt(sum(xp.sum(x * x) for x in xs))


@composed("linalg.global_norm")
def global_norm(t_list: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The Euclidean norm of all the tensors' elements together. None is skipped."""
    tensors = [t for t in _tensors("global_norm", t_list) if t is not None]
    return apply(_global_norm, *convert_alike("global_norm", *tensors)) if tensors else convert_to_tensor(0.0)


@kernel(shape=ELEMENTWISE)
@widened
def _global_scale(xp: Namespace, norm: Array, limit: Array) -> Array:
    unlimited = xp.isinf(limit)
    limit = one_where(xp, unlimited, limit)
    scale = one_where(xp, unlimited, limit * smaller(xp, 1 / norm, 1 / limit))
    return xp.where(xp.isfinite(norm), scale, np.nan)


@composed("clip_by_global_norm")
def clip_by_global_norm(
    t_list: Sequence[TensorLike], clip_norm: TensorLike, use_norm: TensorLike = None, name: str | None = None
) -> tuple[list[Tensor | None], Tensor]:
    """Scales all the tensors alike, so that their `global_norm` is at most `clip_norm`.

    Returns them and the norm that they had. If that is not finite, they are all NaN.
    """
    tensors = _tensors("clip_by_global_norm", t_list)
    norm = global_norm(tensors) if use_norm is None else operand("clip_by_global_norm", use_norm, FLOAT)
    scale = apply(_global_scale, norm, _limit(clip_norm, norm))
    pairs = zip(t_list, tensors)
    return [None if t is None else stored_like(x, multiply(t, cast(scale, t.dtype))) for x, t in pairs], norm
