"""How the ops of neural networks are written."""

import itertools
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.registry import OpDef
from tf2jax_ctrl._library.saved_model.writing.array_rules import axis_of, vector
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.math import special


class _Window:
    """The layout of a sliding op, as TensorFlow's ops for images and volumes want it.

    They get channels last, since on a CPU that is all they take. A signal is an image of one row.
    """

    def __init__(self, x: Any, data_format: str | None, count: int | None = None) -> None:
        self.count = count or sizes.rank_of("A convolution or a pooling", x) - 2
        self._is_first = bool(data_format and data_format.startswith("NC"))
        if x.ndim not in (None, self.count + 2) or not 1 <= self.count <= 3:
            raise NotImplementedError(f"its input has rank {x.ndim}")

    def inward(self, x: Any) -> Any:
        x = array.transpose(x, [0, *range(2, self.count + 2), 1]) if self._is_first else x
        return array.expand_dims(x, 1) if self.count == 1 else x

    def outward(self, y: Any) -> Any:
        y = raw("Squeeze", y, squeeze_dims=[1]) if self.count == 1 else y
        return array.transpose(y, [0, self.count + 1, *range(1, self.count + 1)]) if self._is_first else y

    def filters(self, filters: Any) -> Any:
        return array.expand_dims(filters, 0) if self.count == 1 else filters

    def spatial(self, values: list[Any]) -> list[Any]:
        return values if len(values) == self.count else values[2:] if self._is_first else values[1:-1]

    def sizes(self, value: Any) -> list[int]:
        values = np.ravel(1 if value is None else value).tolist()
        if len(values) == self.count + 2 and (values[0], values[1 if self._is_first else -1]) != (1, 1):
            raise NotImplementedError("it slides along the batch or the channels")
        return [
            1,
            *[1] * (self.count == 1),
            *self.spatial(values * self.count if len(values) == 1 else values),
            1,
        ]

    def padding(self, padding: Any) -> dict[str, Any]:
        if isinstance(padding, str):
            return {"padding": padding.upper()}
        if self.count == 3:
            raise NotImplementedError("it has an explicit padding")
        pairs = [[0, 0], *[[0, 0]] * (self.count == 1), *self.spatial(list(padding)), [0, 0]]
        return {"padding": "EXPLICIT", "explicit_paddings": list(itertools.chain(*pairs))}


def _axes_in(definition: OpDef) -> int | None:
    """The 2 of `conv2d`."""
    return next((int(x) for x in definition.name if x.isdigit()), None)


@writes("nn.convolution", "nn.conv1d", "nn.conv2d", "nn.conv3d")
def _convolution(
    definition: OpDef,
    input: Any,
    filters: Any,
    padding: Any,
    data_format: Any,
    dilations: Any,
    strides: Any = None,
    stride: Any = None,
) -> Any:
    x, filters = convert_alike("convolution", input, filters)
    count = _axes_in(definition) or sizes.rank_of("convolution", filters) - 2
    batch = array.shape(x)[: -count - 1] if (x.ndim or 0) > count + 2 else None
    x = x if batch is None else sizes.merged(x, 0, x.ndim - count - 2)
    window = _Window(x, data_format, count)
    attrs = {
        "strides": window.sizes(stride if strides is None else strides),
        "dilations": window.sizes(dilations),
    }
    if count == 3 and max(attrs["dilations"]) > 1:
        raise NotImplementedError("TensorFlow's Conv3D has no dilations on a CPU")
    op = "Conv3D" if count == 3 else "Conv2D"
    y = window.outward(raw(op, window.inward(x), window.filters(filters), **attrs, **window.padding(padding)))
    return y if batch is None else array.reshape(y, array.concat([batch, array.shape(y)[1:]], 0))


@writes("nn.depthwise_conv2d")
def _depthwise(input: Any, filter: Any, strides: Any, padding: Any, data_format: Any, dilations: Any) -> Any:
    x, filters = convert_alike("depthwise_conv2d", input, filter)
    window = _Window(x, data_format, 2)
    # TensorFlow's kernel for a CPU ignores dilations, so the filters get zeros between their taps.
    for axis, rate in enumerate(window.sizes(dilations)[1:3]):
        if rate > 1:
            places = array.range((array.shape(filters)[axis] - 1) * rate + 1)
            is_tap = array.reshape(math.equal(places % rate, 0), [-1] + [1] * (3 - axis))
            filters = array.gather(filters, places // rate, axis=axis) * math.cast(is_tap, x.dtype)
    attrs = {"strides": window.sizes(strides), **window.padding(padding)}
    return window.outward(raw("DepthwiseConv2dNative", window.inward(x), filters, **attrs))


@writes("nn.conv_transpose", "nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def _transposed(
    definition: OpDef,
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any,
    data_format: Any,
    dilations: Any,
) -> Any:
    x, filters = convert_alike("conv_transpose", input, filters)
    window, given = (
        _Window(x, data_format, _axes_in(definition)),
        math.cast(vector(output_shape), dtypes.int32),
    )
    spatial = window.spatial([given[k] for k in range(window.count + 2)])
    shape = [array.shape(x)[0], *[1] * (window.count == 1), *spatial, array.shape(filters)[-2]]
    attrs = {
        "strides": window.sizes(strides),
        "dilations": window.sizes(dilations),
        **window.padding(padding),
    }
    op = "Conv3DBackpropInputV2" if window.count == 3 else "Conv2DBackpropInput"
    return window.outward(raw(op, array.stack(shape), window.filters(filters), window.inward(x), **attrs))


def _pooled(
    kind: str, count: int | None, x: Any, ksize: Any, strides: Any, padding: Any, data_format: Any
) -> Any:
    window = _Window(x := convert_to_tensor(x), data_format, count)
    op = {"max": "MaxPool", "avg": "AvgPool"}[kind] + ("3D" if window.count == 3 else "")
    attrs = {"ksize": window.sizes(ksize), "strides": window.sizes(strides), **window.padding(padding)}
    return window.outward(raw(op, window.inward(x), **attrs))


@writes(*(f"nn.{kind}_pool{axes}" for kind in ("max", "avg") for axes in ("", "1d", "2d", "3d")))
def _pool(definition: OpDef, input: Any, ksize: Any, strides: Any, padding: Any, data_format: Any) -> Any:
    return _pooled(definition.name[3:6], _axes_in(definition), input, ksize, strides, padding, data_format)


@writes("nn.pool")
def _any_pool(
    input: Any, window_shape: Any, pooling_type: str, strides: Any, padding: Any, data_format: Any
) -> Any:
    return _pooled(
        pooling_type.lower(), len(window_shape), input, window_shape, strides, padding, data_format
    )


@writes("nn.bias_add")
def _bias_add(value: Any, bias: Any, data_format: Any) -> Any:
    value, bias = convert_alike("bias_add", value, bias)
    if value.ndim == 1:
        return value + bias
    return raw(
        "BiasAdd", value, bias, data_format="NCHW" if data_format and data_format.startswith("NC") else "NHWC"
    )


@writes("nn.gelu")
def _gelu(features: Any, approximate: bool) -> Any:
    if approximate:
        return (
            0.5
            * features
            * (
                1
                + math.tanh(
                    0.7978845608028654 * (features + math.cast(0.044715, features.dtype) * features**3)
                )
            )
        )
    return 0.5 * features * special.erfc(-features * math.cast(0.7071067811865476, features.dtype))


@writes("nn.sigmoid_cross_entropy_with_logits")
def _sigmoid_entropy(labels: Any, logits: Any) -> Any:
    return (1 - labels) * math.softplus(logits) + labels * math.softplus(-logits)


@writes("nn.softmax_cross_entropy_with_logits")
def _softmax_entropy(labels: Any, logits: Any, axis: int) -> Any:
    logits = convert_to_tensor(logits)
    labels = array.broadcast_to(math.cast(labels, logits.dtype), array.shape(logits))
    if axis != -1:
        along = axis_of("softmax_cross_entropy_with_logits", axis, sizes.rank_of("The loss", logits))
        order = [*(k for k in range(logits.ndim) if k != along), along]
        labels, logits = array.transpose(labels, order), array.transpose(logits, order)
    rows = [array.reshape(x, [-1, array.shape(logits)[-1]]) for x in (logits, labels)]
    return array.reshape(raw("SoftmaxCrossEntropyWithLogits", *rows)[0], array.shape(logits)[:-1])


@writes("nn.weighted_cross_entropy_with_logits")
def _weighted_entropy(labels: Any, logits: Any, pos_weight: Any) -> Any:
    return (1 - labels) * logits + (1 + (pos_weight - 1) * labels) * math.softplus(-logits)


@writes("nn.sparse_softmax_cross_entropy_with_logits")
def _sparse_entropy(labels: Any, logits: Any) -> Any:
    rows = array.reshape(logits, [-1, array.shape(logits)[-1]])
    losses = raw("SparseSoftmaxCrossEntropyWithLogits", rows, array.reshape(labels, [-1]))[0]
    return array.reshape(losses, array.shape(labels))


writers(
    "nn.", silu=lambda features, beta: features * math.sigmoid(features * math.cast(beta, features.dtype))
)


@writes("nn.beam_search")
def _beam_search(
    inputs: Any, sequence_length: Any, beam_width: int, top_paths: int, merge_repeated: bool
) -> Any:
    attrs = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": merge_repeated}
    *parts, scores = raw("CTCBeamSearchDecoder", inputs, sequence_length, **attrs)
    return [parts[k::top_paths] for k in range(top_paths)], scores


@writes("nn.ctc_greedy_decoder")
def _greedy_search(inputs: Any, sequence_length: Any, merge_repeated: bool, blank_index: Any) -> Any:
    return raw(
        "CTCGreedyDecoder", inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
