"""The ops of `tf.compat.v1.nn`."""

from typing import Any

from tf2jax_ctrl._compat.v1.respelling import respelled
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._library.raw_ops import fused
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.linalg.products import matmul
from tf2jax_ctrl._ops.nn import activations, embeddings, losses, normalization, pooling
from tf2jax_ctrl._ops.nn import convolution as convolutions
from tf2jax_ctrl._ops.nn.dropout import dropout as _dropout

_POOL = "value>input ksize strides padding data_format name input"
_TRANSPOSE = (
    "value>input filter>filters output_shape strides padding data_format name input filters dilations"
)

avg_pool = respelled(pooling.avg_pool2d, _POOL)
conv1d = respelled(
    convolutions.conv1d,
    "value>input filters stride padding use_cudnn_on_gpu> data_format name input dilations",
)
conv2d = respelled(
    convolutions.conv2d,
    "input filter>filters strides padding use_cudnn_on_gpu> data_format dilations name filters",
)
conv2d_transpose = respelled(convolutions.conv2d_transpose, _TRANSPOSE)
conv3d = respelled(
    convolutions.conv3d, "input filter>filters strides padding data_format dilations name filters"
)
conv3d_transpose = respelled(convolutions.conv3d_transpose, _TRANSPOSE)
convolution = respelled(
    convolutions.convolution,
    "input filter>filters padding strides dilation_rate>dilations name data_format filters dilations",
)
crelu = respelled(activations.crelu, "features name axis")
depthwise_conv2d = respelled(
    convolutions.depthwise_conv2d, "input filter strides padding rate>dilations name data_format dilations"
)
max_pool = respelled(pooling.max_pool2d, _POOL)
moments = respelled(normalization.moments, "x axes shift name keep_dims>keepdims keepdims")
pool = respelled(
    pooling.pool,
    "input window_shape pooling_type padding dilation_rate>dilations strides name data_format dilations",
)
separable_conv2d = respelled(
    convolutions.separable_conv2d,
    "input depthwise_filter pointwise_filter strides padding rate>dilations name data_format dilations",
)
softmax_cross_entropy_with_logits_v2 = respelled(
    losses.softmax_cross_entropy_with_logits, "labels logits axis name dim>axis"
)
sufficient_statistics = respelled(
    normalization.sufficient_statistics, "x axes shift keep_dims>keepdims name keepdims"
)
weighted_cross_entropy_with_logits = respelled(
    losses.weighted_cross_entropy_with_logits, "labels logits pos_weight name targets>labels"
)
weighted_moments = respelled(
    normalization.weighted_moments, "x axes frequency_weights name keep_dims>keepdims keepdims"
)


def softmax_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """No gradient reaches `labels`."""
    labels = array.stop_gradient(labels)
    return losses.softmax_cross_entropy_with_logits(labels, logits, dim if axis is None else axis)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: TensorLike = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """The second argument is the share to keep."""
    if (keep_prob is None) == (rate is None):
        raise ValueError("dropout takes either keep_prob or rate.")
    return _dropout(x, 1.0 - keep_prob if rate is None else rate, noise_shape, seed)


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """A table in several shards must be split by "div", as in TensorFlow 2."""
    if isinstance(params, list | tuple) and len(params) > 1 and partition_strategy != "div":
        raise NotImplementedError('embedding_lookup: shards need partition_strategy="div". Or join them.')
    return embeddings.embedding_lookup(params, ids, max_norm)


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, ...]:
    """The normalized `x`, and the running mean and variance."""
    if (mean is None or variance is None) and not (is_training and exponential_avg_factor == 1):
        raise ValueError("fused_batch_norm needs a mean and a variance, unless it trains with a factor of 1.")
    return fused.batch_norm_v3(  # type: ignore[no-any-return]
        convert_to_tensor(x), scale, offset, mean, variance, epsilon=max(epsilon, 1.001e-5),
        exponential_avg_factor=exponential_avg_factor, data_format=data_format, is_training=is_training,
    )[:3]  # fmt: skip


def xw_plus_b(x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None) -> Tensor:
    """`x @ weights + biases`."""
    return activations.bias_add(matmul(x, weights), biases)
