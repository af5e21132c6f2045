"""The rules for neural networks and images."""

from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops import fused, projective
from tf2jax_ctrl._library.raw_ops.array_rules import pulled_back
from tf2jax_ctrl._library.raw_ops.table import RULES, Rule, alias, direct, rule, rules, whole
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.image import colour, geometry, resizing, sampling, suppression
from tf2jax_ctrl._ops.nn import activations, convolution, losses, normalization, pooling, quantization
from tf2jax_ctrl._ops.sparse.decoders import beam_search, ctc_greedy_decoder
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor

# fmt: off
direct(
    activations.relu, activations.relu6, activations.leaky_relu, activations.elu, activations.selu,
    activations.bias_add, math.softmax, math.log_softmax, losses.l2_loss, convolution.conv3d,
    pooling.avg_pool2d,
    pooling.max_pool3d, pooling.avg_pool3d, normalization.local_response_normalization, colour.rgb_to_hsv,
    colour.hsv_to_rgb, colour.adjust_contrast, colour.adjust_hue, colour.adjust_saturation,
    sampling.crop_and_resize, quantization.fake_quant_with_min_max_args,
    quantization.fake_quant_with_min_max_vars, quantization.fake_quant_with_min_max_vars_per_channel,
)
# fmt: on
direct(geometry.extract_patches, ksizes="sizes")
direct(convolution.conv3d_transpose, inputs="output_shape filters input")
direct(suppression.non_max_suppression, suppression.combined_non_max_suppression)
alias("NonMaxSuppressionV3", "NonMaxSuppressionV2")
whole(fused.FusedBatchNormV2)
whole(fused.BlockLSTMV2)
whole(projective.ImageProjectiveTransformV3)
alias("FusedBatchNormV2", "FusedBatchNorm")


def _padding(padding: str, explicit: Sequence[int]) -> Any:
    return [list(pair) for pair in zip(explicit[::2], explicit[1::2])] if padding == "EXPLICIT" else padding


def _sliding(name: str, op: Callable[..., Tensor], *attrs: str) -> None:
    """Adds an op that takes its inputs, `attrs`, and then a padding that may be explicit."""

    def run(*inputs: Tensor, padding: str, explicit_paddings: Sequence[int], **options: Any) -> Tensor:
        return op(*inputs, padding=_padding(padding, explicit_paddings), **options)

    RULES[name] = Rule(
        name, run, frozenset(["strides", "padding", "explicit_paddings", "data_format", *attrs])
    )


def _depthwise(
    x: Tensor, filters: Tensor, *, dilations: Sequence[int], data_format: str, **options: Any
) -> Tensor:
    rates = dilations[1:3] if data_format == "NHWC" else dilations[2:]
    return convolution.depthwise_conv2d(x, filters, dilations=rates, data_format=data_format, **options)


def _input_gradient(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda shape, filters, dy, **options: pulled_back(
        lambda x: op(x, filters, **options), array.zeros(shape, dy.dtype), dy
    )


def _filter_gradient(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, shape, dy, **options: pulled_back(
        lambda filters: op(x, filters, **options), array.zeros(shape, dy.dtype), dy
    )


def _transposed(shape: Tensor, filters: Tensor, x: Tensor, **options: Any) -> Tensor:
    return convolution.conv2d_transpose(x, filters, shape, **options)


def _max_pool_gradient(x: Tensor, _: Tensor, dy: Tensor, **options: Any) -> Tensor:
    return pulled_back(lambda x: pooling.max_pool2d(x, **options), x, dy)


_sliding("Conv2D", convolution.conv2d, "dilations")
_sliding("Conv2DBackpropInput", _transposed, "dilations")
_sliding("Conv2DBackpropFilter", _filter_gradient(convolution.conv2d), "dilations")
_sliding("DepthwiseConv2dNative", _depthwise, "dilations")
_sliding("DepthwiseConv2dNativeBackpropInput", _input_gradient(_depthwise), "dilations")
_sliding("DepthwiseConv2dNativeBackpropFilter", _filter_gradient(_depthwise), "dilations")
_sliding("MaxPool", pooling.max_pool2d, "ksize")
_sliding("MaxPoolGrad", _max_pool_gradient, "ksize")


@rule("AvgPoolGrad")
def _avg_pool_gradient(
    shape: Tensor, dy: Tensor, *, ksize: Any, strides: Any, padding: str, data_format: str
) -> Tensor:
    return pulled_back(
        lambda x: pooling.avg_pool2d(x, ksize, strides, padding, data_format),
        array.zeros(shape, dy.dtype),
        dy,
    )


def _kept(where: Tensor, dy: Tensor) -> Tensor:
    return array.where(where, dy, array.zeros_like(dy))


rules(
    ReluGrad=lambda dy, x: _kept(x > 0, dy),
    Relu6Grad=lambda dy, x: _kept((x > 0) & (x < 6), dy),
    LeakyReluGrad=lambda dy, x, *, alpha: array.where(x > 0, dy, dy * alpha),
    EluGrad=lambda dy, y: array.where(y < 0, dy * (y + 1), dy),
    SoftplusGrad=lambda dy, x: dy * math.sigmoid(x),
)


@rule("BiasAddGrad")
def _bias_gradient(dy: Tensor, *, data_format: str) -> Tensor:
    axes = list(range(sizes.rank_of("BiasAddGrad", dy)))
    del axes[1 if data_format == "NCHW" else -1]
    return math.reduce_sum(dy, axes)


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return losses.softmax_cross_entropy_with_logits(labels, logits), math.softmax(logits) - labels


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    chosen = array.one_hot(labels, array.shape(logits)[1], dtype=logits.dtype)
    return losses.sparse_softmax_cross_entropy_with_logits(labels, logits), math.softmax(logits) - chosen


rule("FusedBatchNormV3")(fused.batch_norm_v3)


def _resize(name: str, method: str) -> None:
    @rule(name)
    def resize(
        images: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool = False
    ) -> Tensor:
        if align_corners and half_pixel_centers:
            raise invalid_argument(f"{name} takes align_corners or half_pixel_centers, not both.")
        images = images if images.ndim == 4 else array.ensure_shape(images, [None] * 4)
        images, size = resizing.resize_arguments(images, size)
        return resizing.resample(
            images, size, method, half_pixel=half_pixel_centers, align_corners=align_corners
        )


RESIZES = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
    "area": "ResizeArea",
}
for _method, _name in RESIZES.items():
    _resize(_name, _method)


def _padded_to(x: Tensor, size: Tensor, pads: bool) -> Tensor:
    return array.pad(x, [[0, size - array.size(x)]]) if pads else x


@rule("NonMaxSuppressionV4")
def _suppress_and_count(*inputs: Any, pad_to_max_output_size: bool) -> tuple[Tensor, Tensor]:
    indices = suppression.non_max_suppression(*inputs)
    return _padded_to(indices, inputs[2], pad_to_max_output_size), array.size(indices)


@rule("NonMaxSuppressionV5")
def _suppress_softly(*inputs: Any, pad_to_max_output_size: bool) -> Any:
    results = suppression.non_max_suppression_with_scores(*inputs)
    return *(_padded_to(x, inputs[2], pad_to_max_output_size) for x in results), array.size(results[0])


def parts_of(sparse: SparseTensor) -> tuple[Tensor, Tensor, Tensor]:
    return sparse.indices, sparse.values, sparse.dense_shape


@rule("CTCBeamSearchDecoder")
def _beam_search(
    logits: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> Any:
    paths, scores = beam_search(logits, lengths, beam_width, top_paths, merge_repeated)
    return *map(list, zip(*map(parts_of, paths))), scores


@rule("CTCGreedyDecoder")
def _greedy_search(logits: Tensor, lengths: Tensor, *, merge_repeated: bool, blank_index: int) -> Any:
    (path,), scores = ctc_greedy_decoder(logits, lengths, merge_repeated, blank_index)
    return *parts_of(path), scores
