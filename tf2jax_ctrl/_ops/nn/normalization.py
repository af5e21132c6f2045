"""Moments, and normalisation by them."""

import functools
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.reshaping import squeeze
from tf2jax_ctrl._ops.math._common import FLOAT, operand, widened
from tf2jax_ctrl._ops.math.arithmetic import divide_no_nan, reciprocal, square, squared_difference
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.elementwise import rsqrt
from tf2jax_ctrl._ops.math.reductions import reduce_mean, reduce_prod, reduce_sum


def _accumulable(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def _finished(like: Tensor, axes: TensorLike, keepdims: bool, *results: Tensor) -> Any:
    return tuple(cast(x if keepdims else squeeze(x, axes), like.dtype) for x in results)


@operation("nn.moments", shape=FROM_PARTS)
def moments(
    x: TensorLike, axes: TensorLike, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` is a hint with no effect, as in TensorFlow."""
    x = convert_to_tensor(x)
    wide = _accumulable(x)
    mean = reduce_mean(wide, axes, keepdims=True)
    variance = reduce_mean(squared_difference(wide, mean), axes, keepdims=True)
    return _finished(x, axes, keepdims, mean, variance)


@operation("nn.weighted_moments", shape=FROM_PARTS)
def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`moments`, where each element counts as often as its weight says."""
    x = convert_to_tensor(x)
    wide = _accumulable(x)
    weights = cast(frequency_weights, wide.dtype)
    weighted = weights * wide
    total = reduce_sum(weights + array.zeros_like(weighted), axes, keepdims=True)
    mean = divide_no_nan(reduce_sum(weighted, axes, keepdims=True), total)
    spread = reduce_sum(weights * squared_difference(wide, mean), axes, keepdims=True)
    return _finished(x, axes, keepdims, mean, divide_no_nan(spread, total))


@operation("nn.sufficient_statistics", shape=FROM_PARTS)
def sufficient_statistics(
    x: TensorLike, axes: TensorLike, shift: TensorLike = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` over `axes`, and `shift`."""
    x = convert_to_tensor(x)
    axes = sorted(set(map(int, axes)))
    count = cast(
        reduce_prod(array.gather(array.shape(x), array.constant(axes, dtypes.int32) % array.rank(x))), x.dtype
    )
    if shift is not None:
        shift = convert_to_tensor(shift)
        x = x - shift
    return count, reduce_sum(x, axes, keepdims), reduce_sum(square(x), axes, keepdims), shift


@operation("nn.normalize_moments", shape=FROM_PARTS)
def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from `sufficient_statistics`."""
    share = reciprocal(counts)
    centre = mean_ss * share
    return centre if shift is None else centre + shift, variance_ss * share - square(centre)


@operation("nn.batch_normalization", shape=FROM_PARTS)
def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. The last two may be None."""
    x, gain = convert_to_tensor(x), rsqrt(convert_to_tensor(variance) + variance_epsilon)
    gain = gain if scale is None else gain * scale
    bias = -(mean * gain) if offset is None else offset - mean * gain
    return x * cast(gain, x.dtype) + cast(bias, x.dtype)


@operation("nn.batch_norm_with_global_normalization", shape=FROM_PARTS)
def batch_norm_with_global_normalization(
    input: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    beta: TensorLike,
    gamma: TensorLike,
    variance_epsilon: TensorLike,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """The old spelling of `batch_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon)


@widened
def _local_response(xp: Namespace, x: Array, *, radius: int, bias: float, alpha: float, beta: float) -> Array:
    squares = xp.pad(x * x, [(0, 0)] * 3 + [(radius, radius)])
    nearby = functools.reduce(xp.add, (squares[..., i : i + x.shape[-1]] for i in range(2 * radius + 1)))
    return x * (bias + alpha * nearby) ** -beta


def _local_operand(input: TensorLike, depth_radius: int) -> Tensor:
    op = "local_response_normalization"
    x = operand(op, input, FLOAT)
    if x.ndim not in (4, None) or depth_radius < 0:
        raise invalid_argument(f"{op} needs rank 4 and depth_radius >= 0, not {x.shape} and {depth_radius}.")
    return x


def _local_response_shape(input: TensorLike, depth_radius: int = 5, *_: Any, **__: Any) -> TensorSpec:
    x = _local_operand(input, depth_radius)
    return TensorSpec(x.shape.with_rank(4), x.dtype)


@operation("nn.local_response_normalization", shape=_local_response_shape, tf="LRN")
def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides each channel by `(bias + alpha * the sum of squares of its neighbours) ** beta`."""
    x = _local_operand(input, depth_radius)
    radius = min(depth_radius, x.shape[-1])
    return apply(_local_response, x, radius=radius, bias=float(bias), alpha=float(alpha), beta=float(beta))
