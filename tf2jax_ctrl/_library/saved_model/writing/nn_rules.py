"""How the ops of neural networks, images and random numbers are written."""

import itertools
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.registry import OpDef
from tf2jax_ctrl._library.raw_ops.nn_rules import RESIZES
from tf2jax_ctrl._library.raw_ops.random_rules import FAMILIES, key_and_counter, keyed_draw, seeded_draw
from tf2jax_ctrl._library.saved_model.writing.array_rules import axis_of, vector
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.math import special
from tf2jax_ctrl._ops.random import draws, state, stateful, stateless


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
    return math.softplus(logits) - logits * labels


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


@writes("image.resample")
def _resample(
    images: Any, size: Any, method: str, antialias: bool, half_pixel: bool, align_corners: bool
) -> Any:
    if method not in RESIZES or (antialias and method not in ("nearest", "area")):
        raise NotImplementedError(f"it has method={method!r} and antialias={antialias}")
    is_one = sizes.rank_of("resize", images) == 3
    attrs = {"align_corners": align_corners} | (
        {} if method == "area" else {"half_pixel_centers": half_pixel}
    )
    resized = raw(RESIZES[method], images[None] if is_one else images, size, **attrs)
    return resized[0] if is_one else resized


@writes("image.crop")
def _crop(image: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
    batch = sizes.rank_of("crop", image) - 3
    return array.slice(image, [*[0] * batch, top, left, 0], [*[-1] * batch, height, width, -1])


@writes("projective.transform")
def _transform(images: Any, transforms: Any, size: Any, fill: Any, options: dict[str, Any]) -> Any:
    attrs = {
        "interpolation": "BILINEAR" if options["bilinear"] else "NEAREST",
        "fill_mode": options["fill_mode"],
    }
    return raw("ImageProjectiveTransformV3", images, transforms, size, fill, **attrs)


writes("image.grayscale_to_rgb")(lambda images: array.concat([images] * 3, -1))


@writes("image.non_max_suppression_with_scores")
def _suppress(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any,
    score_threshold: Any,
    soft_nms_sigma: Any,
) -> Any:
    return raw(
        "NonMaxSuppressionV5", boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    )[:2]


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


# Random numbers

_AUTO_SELECT = stateless.Algorithm.AUTO_SELECT.value


def _op_for(kind: str, place: int, dtype: Any) -> str:
    return FAMILIES[kind][place].split()[-1 if dtype.is_integer else 0]


@writes("raw.keyed_draw")
def _keyed(kind: str, dtype: Any, inputs: list[Any], key: Any, counter: Any) -> Any:
    return raw(
        _op_for(kind, 2, dtype), vector(inputs[0]), key, counter, _AUTO_SELECT, *inputs[1:], dtype=dtype
    )


@writes("raw.seeded_draw")
def _seeded(kind: str, dtype: Any, inputs: list[Any], seeds: tuple[int, int], node: str) -> Any:
    attrs = {"seed": seeds[0], "seed2": seeds[1]}
    if kind == "categorical":
        return raw("Multinomial", *inputs, output_dtype=dtype, **attrs)
    return raw(
        _op_for(kind, 0, dtype),
        vector(inputs[0]),
        *inputs[1:],
        **attrs,
        **({} if dtype.is_integer else {"dtype": dtype}),
    )


def _seeds(seed: int | None) -> tuple[int, int]:
    """An op with no seed of its own draws afresh in each process, also after `set_seed`."""
    modulus, key = 2**31 - 1, state.global_key()[0]
    return (0, 0) if seed is None else (key, seed % modulus or (0 if key else modulus))


def _drawn(kind: str, draw: Any, shape: Any, first: Any, second: Any, dtype: Any) -> Any:
    """`draw` takes a kind and the inputs. The two numbers are the bounds, or the mean and the deviation."""
    if kind != "uniform":
        return draws.shifted(lambda: draw(kind, [vector(shape)]), first, second, dtype)
    if not dtype.is_integer:
        return draws.stretched(lambda: draw(kind, [vector(shape)]), first, second, dtype)
    if first is None:
        return draw("bits", [vector(shape)])
    return draw(kind, [vector(shape), *(convert_to_tensor(x, dtype) for x in (first, second))])


def _draw_of(definition: OpDef, seed: Any, dtype: Any) -> Any:
    if "stateless" in definition.name:
        return lambda kind, inputs: keyed_draw(kind, dtype, inputs, *key_and_counter(convert_to_tensor(seed)))
    return lambda kind, inputs: seeded_draw(kind, dtype, inputs, _seeds(seed), "")


@writes("random.uniform", "random.stateless_uniform")
def _uniform(
    definition: OpDef, shape: Any, seed: Any, minval: Any, maxval: Any, dtype: Any, alg: Any = None
) -> Any:
    dtype = dtypes.as_dtype(dtype)
    return _drawn("uniform", _draw_of(definition, seed, dtype), shape, minval, maxval, dtype)


@writes(*(f"random.{how}{kind}normal" for how in ("", "stateless_") for kind in ("", "truncated_")))
def _normal(
    definition: OpDef, shape: Any, seed: Any, mean: Any, stddev: Any, dtype: Any, alg: Any = None
) -> Any:
    kind, dtype = "truncated_normal" if "truncated" in definition.name else "normal", dtypes.as_dtype(dtype)
    return _drawn(kind, _draw_of(definition, seed, dtype), shape, mean, stddev, dtype)


def _from_generator(variable: Any, shape: Any, dtype: Any) -> Any:
    def draw(kind: str, inputs: list[Any]) -> Any:
        count = math.cast(math.reduce_prod(vector(shape)), dtypes.uint64)
        words = math.bitcast(
            raw("RngReadAndSkip", variable, stateless.Algorithm.PHILOX.value, count), dtypes.uint64
        )
        return _keyed(kind, dtype, inputs, words[2:3], words[:2])

    return draw


writers(
    "random.",
    categorical=lambda logits, num_samples, dtype, seed, result: _seeded(
        "categorical", result, [logits, num_samples], _seeds(seed), ""
    ),
    split=lambda seed, num, alg, result: stateless.stateless_uniform([num, 2], seed, None, None, result),
    fold_in=lambda seed, data, alg, result: array.stack(
        [stateless.stateless_uniform([], seed, None, None, result), data]
    ),
)
writers(
    "random.Generator.",
    normal=lambda state, op, shape, dtype, truncated, result: _from_generator(state, shape, result)(
        "truncated_normal" if truncated else "normal", [shape]
    ),
    uniform=lambda state, op, shape, minval, maxval, dtype, result: _drawn(
        "uniform", _from_generator(state, shape, result), shape, minval, maxval, result
    ),
    uniform_full_int=lambda state, op, shape, dtype, result: _from_generator(state, shape, result)(
        "bits", [shape]
    ),
)


@writes("random.Generator.skip")
def _skip(state: Any, delta: Any) -> None:
    raw("RngReadAndSkip", state, stateless.Algorithm.PHILOX.value, delta)


@writes("nn.dropout", "nn.experimental.stateless_dropout")
def _dropout(definition: OpDef, x: Any, rate: Any, noise_shape: Any, seed: Any, rng_alg: Any = None) -> Any:
    shape = array.shape(x)
    if isinstance(noise_shape, list | tuple):
        noise_shape = [shape[k] if size is None else size for k, size in enumerate(noise_shape)]
    draw: Any = stateful.uniform if definition.name == "nn.dropout" else stateless.stateless_uniform
    noise = draw(shape if noise_shape is None else noise_shape, seed=seed, dtype=x.dtype)
    rate = convert_to_tensor(rate, x.dtype)
    return array.where(noise >= rate, x / (1 - rate), array.zeros([], x.dtype))
