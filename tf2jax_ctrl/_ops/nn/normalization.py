"""Moments, and normalisation by them."""

import functools
import math
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.reshaping import broadcast_to, squeeze
from tf2jax_ctrl._ops.math._common import FLOAT, operand, reduction_axes, widened
from tf2jax_ctrl._ops.math.arithmetic import divide_no_nan, reciprocal, square, squared_difference
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.elementwise import rsqrt
from tf2jax_ctrl._ops.math.reductions import reduce_mean, reduce_sum


def _accumulable(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def _finished(like: Tensor, axes: tuple[int, ...], keepdims: bool, *results: Tensor) -> Any:
    return tuple(cast(x if keepdims else squeeze(x, axes), like.dtype) for x in results)


@operation("nn.moments")
def moments(
    x: TensorLike, axes: TensorLike, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` is a hint with no effect, as in TensorFlow."""
    x = convert_to_tensor(x)
    wide, axes = _accumulable(x), reduction_axes("moments", axes, x.ndim)
    mean = reduce_mean(wide, axes, keepdims=True)
    variance = reduce_mean(squared_difference(wide, mean), axes, keepdims=True)
    return _finished(x, axes, keepdims, mean, variance)


@operation("nn.weighted_moments")
def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`moments`, where each element counts as often as its weight says."""
    x = convert_to_tensor(x)
    wide, axes = _accumulable(x), reduction_axes("weighted_moments", axes, x.ndim)
    weights = cast(frequency_weights, wide.dtype)
    weighted = weights * wide
    total = reduce_sum(broadcast_to(weights, weighted.shape), axes, keepdims=True)
    mean = divide_no_nan(reduce_sum(weighted, axes, keepdims=True), total)
    spread = reduce_sum(weights * squared_difference(wide, mean), axes, keepdims=True)
    return _finished(x, axes, keepdims, mean, divide_no_nan(spread, total))


@operation("nn.sufficient_statistics")
def sufficient_statistics(
    x: TensorLike, axes: TensorLike, shift: TensorLike = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` over `axes`, and `shift`."""
    x = convert_to_tensor(x)
    axes = reduction_axes("sufficient_statistics", sorted(set(axes)), x.ndim)
    count = convert_to_tensor(math.prod(x.shape[axis] for axis in axes), x.dtype)
    if shift is not None:
        shift = convert_to_tensor(shift)
        x = x - shift
    return count, reduce_sum(x, axes, keepdims), reduce_sum(square(x), axes, keepdims), shift


@operation("nn.normalize_moments")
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


@operation("nn.batch_normalization")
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


@operation("nn.batch_norm_with_global_normalization")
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


@operation("nn.local_response_normalization")
def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides each channel by `(bias + alpha * the sum of squares of its neighbours) ** beta`."""
    op = "local_response_normalization"
    x = operand(op, input, FLOAT)
    if x.ndim != 4 or depth_radius < 0:
        raise invalid_argument(f"{op} needs rank 4 and depth_radius >= 0, not {x.shape} and {depth_radius}.")
    radius = min(depth_radius, x.shape[-1])
    return apply(_local_response, x, radius=radius, bias=float(bias), alpha=float(alpha), beta=float(beta))
