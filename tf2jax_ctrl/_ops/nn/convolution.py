"""Convolutions: plain, grouped, depthwise and transposed. As in TensorFlow, the filter is not flipped."""

import importlib
import math
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, per_backend
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, static_shape
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.math._common import FLOAT, operands, widened
from tf2jax_ctrl._ops.nn.sliding import Layout, Slide, plan, space_of


@per_backend
def _correlate(xp: Namespace, x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """`spread` moves the elements of `x` so far apart first. Negative padding crops."""
    if max(spread) > 1:
        sizes = [(n - 1) * step + 1 for n, step in zip(x.shape[1:], spread)]
        x, given = np.zeros((len(x), *sizes, x.shape[-1]), x.dtype), x
        x[:, *(slice(None, None, step) for step in spread)] = given
    x = slide._replace(pads=tuple((max(low, 0), max(high, 0)) for low, high in slide.pads)).padded(np, x, 0)
    x = x[:, *(slice(max(-low, 0), min(high, 0) or None) for low, high in slide.pads)]
    patches = slide._replace(pads=((0, 0),) * len(spread)).patches(np, x, 0)
    *places, taps, channels = patches.shape
    if (groups := channels // filters.shape[-2]) == 1:
        return (patches.reshape(-1, taps * channels) @ filters.reshape(taps * channels, -1)).reshape(
            *places, -1
        )
    patches = patches.reshape(-1, taps, groups, channels // groups)
    filters = filters.reshape(taps, channels // groups, groups, -1)
    return np.einsum("nkgc,kcgo->ngo", patches, filters, optimize=groups < channels).reshape(*places, -1)


@_correlate.on_jax
def _(xp: Namespace, x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    return importlib.import_module("tf2jax_ctrl._ops.nn._xla").correlate(x, filters, slide, spread)


@widened
def _convolution(xp: Namespace, x: Array, filters: Array, *, slide: Slide) -> Array:
    rank = len(slide.window)
    batch, image = x.shape[: -rank - 1], x.shape[-rank - 1 :]
    shape = (*batch, *slide.counts(image[:-1]), filters.shape[-1])
    if not (x.size and math.prod(shape)):
        return xp.zeros(shape, x.dtype)
    return _correlate(xp, x.reshape(-1, *image), filters, slide, (1,) * rank).reshape(shape)


def _slide(layout: Layout, sizes: Shape, window: Shape, strides: Any, padding: Any, dilations: Any) -> Slide:
    strides, dilations = layout.spatial("strides", strides), layout.spatial("dilations", dilations)
    return plan(layout.op, sizes, window, strides, dilations, layout.padding(padding))


def _operands(layout: Layout, x: TensorLike, filters: TensorLike) -> tuple[Tensor, Tensor]:
    x, filters = operands(layout.op, x, filters, FLOAT | {"int32"})
    if filters.ndim != layout.rank + 2:
        raise invalid_argument(
            f"{layout.op}: filters need rank {layout.rank + 2}, not shape {filters.shape}."
        )
    return layout.enter(x, one_batch_axis=False), filters


def _convolve(layout: Layout, input: TensorLike, filters: TensorLike, *motion: Any) -> Tensor:
    x, filters = _operands(layout, input, filters)
    *window, inputs, outputs = dims_of(filters)
    channels = x.shape[-1]
    if not (inputs and channels) or channels % inputs or outputs % (channels // inputs):
        raise invalid_argument(
            f"{layout.op}: filters {filters.shape} do not fit {channels} channels. Their inputs must divide "
            "the channels into groups, and the groups must divide their outputs."
        )
    slide = _slide(layout, space_of(x, layout.rank), tuple(window), *motion)
    return layout.leave(apply(_convolution, x, filters, slide=slide))


@operation("nn.convolution")
def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slides filters of shape `[*window, inputs, outputs]` over 1, 2 or 3 spatial axes."""
    layout = Layout("convolution", convert_to_tensor(filters).ndim - 2, data_format)
    return _convolve(layout, input, filters, strides, padding, dilations)


@operation("nn.conv1d")
def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: Any,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` over one spatial axis."""
    return _convolve(Layout("conv1d", 1, data_format), input, filters, stride, padding, dilations)


@operation("nn.conv2d")
def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` over two spatial axes."""
    return _convolve(Layout("conv2d", 2, data_format), input, filters, strides, padding, dilations)


@operation("nn.conv3d")
def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` over three spatial axes."""
    return _convolve(Layout("conv3d", 3, data_format), input, filters, strides, padding, dilations)


@operation("nn.atrous_conv2d")
def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """`conv2d` with dilation `rate` and stride 1."""
    return _convolve(Layout("atrous_conv2d", 2, None), value, filters, 1, padding, rate)


@operation("nn.depthwise_conv2d")
def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolves each channel on its own, with a filter of shape `[height, width, channels, multiplier]`."""
    layout = Layout("depthwise_conv2d", 2, data_format)
    x, filter = _operands(layout, input, filter)
    height, width, channels, multiplier = dims_of(filter)
    if channels != x.shape[-1]:
        raise invalid_argument(
            f"{layout.op}: the filter has {channels} channels, and the input {x.shape[-1]}."
        )
    slide = _slide(layout, space_of(x, 2), (height, width), strides, padding, dilations)
    grouped = reshape(filter, (height, width, 1, channels * multiplier))
    return layout.leave(apply(_convolution, x, grouped, slide=slide))


@operation("nn.separable_conv2d")
def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, and then a 1 by 1 convolution that mixes the channels."""
    if (window := convert_to_tensor(pointwise_filter).shape[:2]) != (1, 1):
        raise ValueError(f"separable_conv2d: pointwise_filter must be 1 by 1, not {window}.")
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return _convolve(Layout("separable_conv2d", 2, data_format), x, pointwise_filter, 1, "VALID", 1)


@widened
def _conv_transpose(xp: Namespace, x: Array, filters: Array, *, slide: Slide, shape: Shape) -> Array:
    if not (x.size and math.prod(shape)):
        return xp.zeros(shape, x.dtype)
    rank, groups = len(slide.window), shape[-1] // filters.shape[-2]
    filters = xp.flip(filters, tuple(range(rank))).reshape(*filters.shape[:-1], groups, -1)
    filters = xp.swapaxes(filters, -1, -3).reshape(*slide.window, -1, shape[-1])
    axes = zip(slide.spans, slide.pads, shape[1:], x.shape[1:], slide.strides)
    pads = tuple((span - 1 - low, size + low - (n - 1) * step - 1) for span, (low, _), size, n, step in axes)
    return _correlate(xp, x, filters, slide._replace(strides=(1,) * rank, pads=pads), slide.strides)


def _transposed(
    layout: Layout, input: TensorLike, filters: TensorLike, output_shape: TensorLike, *motion: Any
) -> Tensor:
    x, filters = _operands(layout, input, filters)
    *window, outputs, inputs = dims_of(filters)
    asked = static_shape(layout.op, output_shape, "output_shape")
    if len(asked) != layout.rank + 2:
        raise ValueError(f"{layout.op}: output_shape needs {layout.rank + 2} entries, not {asked}.")
    shape = layout.channels_last(asked)
    slide = _slide(layout, shape[1:-1], tuple(window), *motion)
    if dims_of(x) != (shape[0], *slide.counts(shape[1:-1]), inputs) or not outputs or shape[-1] % outputs:
        raise invalid_argument(
            f"{layout.op}: convolving output_shape {list(asked)} with filters {filters.shape} would not give "
            "the shape of the input. Check the strides and the padding."
        )
    return layout.leave(apply(_conv_transpose, x, filters, slide=slide, shape=shape))


@operation("nn.conv_transpose")
def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `convolution` for an input of `output_shape`, when `input` is that of its result."""
    layout = Layout("conv_transpose", convert_to_tensor(filters).ndim - 2, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv1d_transpose")
def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv_transpose` over one spatial axis."""
    layout = Layout("conv1d_transpose", 1, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv2d_transpose")
def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv_transpose` over two spatial axes."""
    layout = Layout("conv2d_transpose", 2, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv3d_transpose")
def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv_transpose` over three spatial axes."""
    layout = Layout("conv3d_transpose", 3, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.atrous_conv2d_transpose")
def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` with dilation `rate` and stride 1."""
    return _transposed(
        Layout("atrous_conv2d_transpose", 2, None), value, filters, output_shape, 1, padding, rate
    )
