"""Convolutions: plain, grouped, depthwise and transposed. As in TensorFlow, the filter is not flipped."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.blas import uses_blas
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import ShapeRule, kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, dispatch, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, per_backend
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, static_shape
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.math._common import FLOAT, operands, widened
from tf2jax_ctrl._ops.nn.shape_rules import channels_of, slid
from tf2jax_ctrl._ops.nn.sliding import DataFormat, Slide, plan, space_of
from tf2jax_ctrl._ops.shape_rules import (
    product,
    ranked,
    same_size,
    shape_from,
)

_DTYPES = FLOAT | {"int32"}


def _on_jax() -> Any:
    return importlib.import_module("tf2jax_ctrl._ops.nn._xla")


@per_backend
def _correlate(xp: Namespace, x: Array, filters: Array, slide: Slide) -> Array:
    if filters.shape[-2:] == (1, x.shape[-1]) and x.shape[-1] > 1:  # depthwise, with no copy of the patches
        window = "dhw"[: x.ndim - 2]
        return np.einsum(f"...{window}c,{window}c->...c", slide.windows(x, 0), filters[..., 0, :])
    patches = slide.patches(np, x, 0)
    *places, taps, channels = patches.shape
    if (groups := channels // filters.shape[-2]) == 1:
        rows = patches.reshape(-1, taps * channels)
        return (rows @ filters.reshape(taps * channels, -1)).reshape(*places, -1)
    patches = patches.reshape(-1, taps, groups, channels // groups)
    filters = filters.reshape(taps, channels // groups, groups, -1)
    return np.einsum("nkgc,kcgo->ngo", patches, filters, optimize=groups < channels).reshape(*places, -1)


@_correlate.on_jax
def _(xp: Namespace, x: Array, filters: Array, slide: Slide) -> Array:
    return _on_jax().correlate(x, filters, slide, (1,) * len(slide.window))


@kernel(cost=16)
@widened
@uses_blas
def _convolution(xp: Namespace, x: Array, filters: Array, *, slide: Slide) -> Array:
    rank = len(slide.window)
    batch, image = x.shape[: -rank - 1], x.shape[-rank - 1 :]
    shape = (*batch, *slide.counts(image[:-1]), filters.shape[-1])
    if not (x.size and math.prod(shape)):
        return xp.zeros(shape, x.dtype)
    return _correlate(xp, x.reshape(-1, *image), filters, slide).reshape(shape)


def _slide(
    layout: DataFormat, sizes: Shape, window: Shape, strides: Any, padding: Any, dilations: Any
) -> Slide:
    strides, dilations = layout.spatial("strides", strides), layout.spatial("dilations", dilations)
    return plan(layout.op, sizes, window, strides, dilations, layout.padding(padding))


def _operands(layout: DataFormat, x: TensorLike, filters: TensorLike) -> tuple[Tensor, Tensor]:
    x, filters = operands(layout.op, x, filters, _DTYPES)
    if filters.ndim not in (layout.rank + 2, None):
        raise invalid_argument(
            f"{layout.op}: filters need rank {layout.rank + 2}, not shape {filters.shape}."
        )
    return x, filters


def _require_groups(op: str, channels: int | None, filters: Tensor) -> None:
    inputs, outputs = filters.shape[-2], filters.shape[-1]
    if channels is None or inputs is None:
        return
    if not (inputs and channels) or channels % inputs or (outputs or 0) % (channels // inputs):
        raise invalid_argument(
            f"{op}: filters {filters.shape} do not fit {channels} channels. Their inputs must divide "
            "the channels into groups, and the groups must divide their outputs."
        )


def _convolve(layout: DataFormat, input: TensorLike, filters: TensorLike, *motion: Any) -> Tensor:
    x, filters = _operands(layout, input, filters)
    x = layout.enter(x, one_batch_axis=False)
    _require_groups(layout.op, x.shape[-1], filters)
    slide = _slide(layout, space_of(x, layout.rank), dims_of(filters)[:-2], *motion)
    return layout.leave(apply(_convolution, x, filters, slide=slide))


def _convolved(
    layout: DataFormat, input: TensorLike, filters: TensorLike, strides: Any, padding: Any, dilations: Any
) -> TensorSpec:
    x, filters = _operands(layout, input, filters)
    _require_groups(layout.op, channels_of(layout, x), filters)
    *window, _, outputs = filters.shape.with_rank(layout.rank + 2)
    return slid(layout, x, window, outputs, strides, padding, dilations, one_batch_axis=False)


def _convolution_shape(op: str, rank: int | None = None) -> ShapeRule:
    """With no `rank`, the filters give it."""

    def rule(
        input: TensorLike,
        filters: TensorLike,
        strides: Any = None,
        padding: Any = "VALID",
        data_format: str | None = None,
        dilations: Any = None,
        name: str | None = None,
        stride: Any = None,
    ) -> TensorSpec:
        x, filters = operands(op, input, filters, _DTYPES)
        if rank is None and filters.ndim is None:
            return TensorSpec(x.ndim and [x.shape[0], *[None] * (x.ndim - 1)], x.dtype)
        layout = DataFormat(op, rank or filters.ndim - 2, data_format)
        return _convolved(layout, x, filters, strides if stride is None else stride, padding, dilations)

    return rule


@operation("nn.convolution", shape=_convolution_shape("convolution"))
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
    layout = DataFormat("convolution", convert_to_tensor(filters).ndim - 2, data_format)
    return _convolve(layout, input, filters, strides, padding, dilations)


@operation("nn.conv1d", shape=_convolution_shape("conv1d", 1))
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
    return _convolve(DataFormat("conv1d", 1, data_format), input, filters, stride, padding, dilations)


@operation("nn.conv2d", shape=_convolution_shape("conv2d", 2), tf="Conv2D")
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
    return _convolve(DataFormat("conv2d", 2, data_format), input, filters, strides, padding, dilations)


@operation("nn.conv3d", shape=_convolution_shape("conv3d", 3), tf="Conv3D")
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
    return _convolve(DataFormat("conv3d", 3, data_format), input, filters, strides, padding, dilations)


@operation("nn.atrous_conv2d", shape=FROM_PARTS)
def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """`conv2d` with dilation `rate` and stride 1."""
    return conv2d(value, filters, 1, padding, dilations=rate)


def _depthwise_shape(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> TensorSpec:
    layout = DataFormat("depthwise_conv2d", 2, data_format)
    x, filter = _operands(layout, input, filter)
    *window, channels, multiplier = filter.shape.with_rank(4)
    channels = same_size(layout.op, channels, channels_of(layout, x))
    outputs = product([channels, multiplier])
    return slid(layout, x, window, outputs, strides, padding, dilations, one_batch_axis=False)


@operation("nn.depthwise_conv2d", shape=_depthwise_shape, tf="DepthwiseConv2dNative")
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
    layout = DataFormat("depthwise_conv2d", 2, data_format)
    x, filter = _operands(layout, input, filter)
    x, (height, width, channels, multiplier) = layout.enter(x, one_batch_axis=False), dims_of(filter)
    if channels != x.shape[-1]:
        raise invalid_argument(
            f"{layout.op}: the filter has {channels} channels, and the input {x.shape[-1]}."
        )
    slide = _slide(layout, space_of(x, 2), (height, width), strides, padding, dilations)
    grouped = reshape(filter, (height, width, 1, channels * multiplier))
    return layout.leave(apply(_convolution, x, grouped, slide=slide))


@operation("nn.separable_conv2d", shape=FROM_PARTS)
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
    if not (window := convert_to_tensor(pointwise_filter).shape[:2]).is_compatible_with([1, 1]):
        raise ValueError(f"separable_conv2d: pointwise_filter must be 1 by 1, not {window}.")
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(x, pointwise_filter, 1, "VALID", data_format or "NHWC")


def _assume_one_batch_axis(op: Callable[..., Tensor], rank: int | None) -> None:
    """As in TensorFlow, an input of unknown rank must turn out to have the rank of the filters."""

    @dispatch(op, GraphTensor)
    def form(input: TensorLike, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(input, GraphTensor) or input.ndim is not None:
            return NotImplemented
        count = rank or convert_to_tensor(args[0] if args else kwargs["filters"]).ndim
        return op(ensure_shape(input, [None] * count), *args, **kwargs) if count else NotImplemented


for _op, _rank in ((convolution, None), (conv1d, 3), (conv2d, 4), (conv3d, 5), (depthwise_conv2d, 4)):
    _assume_one_batch_axis(_op, _rank)


@per_backend
def _spread_back(xp: Namespace, x: Array, filters: Array, slide: Slide, shape: Shape) -> Array:
    """Each element of the window multiplies `x`, and adds the product to the pixels that it meets."""
    channels, outputs = filters.shape[-2:]
    matrices, groups = filters.reshape(-1, channels, outputs), shape[-1] // channels
    if groups == 1:
        rows = x.reshape(-1, outputs)
        parts = (rows @ matrix.T for matrix in matrices)
    elif groups == outputs and channels == 1:
        parts = (x * matrix[0] for matrix in matrices)
    else:
        rows = x.reshape(-1, groups, outputs // groups).swapaxes(0, 1)
        parts = ((rows @ m.T.reshape(groups, -1, channels)).swapaxes(0, 1) for m in matrices)
    return slide.overlaid((part.reshape(*x.shape[:-1], -1) for part in parts), shape, x.dtype)


@_spread_back.on_jax
def _(xp: Namespace, x: Array, filters: Array, slide: Slide, shape: Shape) -> Array:
    rank, groups = len(slide.window), shape[-1] // filters.shape[-2]
    filters = xp.flip(filters, tuple(range(rank))).reshape(*filters.shape[:-1], groups, -1)
    filters = xp.swapaxes(filters, -1, -3).reshape(*slide.window, -1, shape[-1])
    axes = zip(slide.spans, slide.pads, shape[1:], x.shape[1:], slide.strides)
    pads = tuple((span - 1 - low, size + low - (n - 1) * step - 1) for span, (low, _), size, n, step in axes)
    back = slide._replace(strides=(1,) * rank, pads=pads)
    return _on_jax().correlate(x, filters, back, slide.strides, skips_zeros=True)


@kernel(cost=16)
@widened
@uses_blas
def _conv_transpose(xp: Namespace, x: Array, filters: Array, *, slide: Slide, shape: Shape) -> Array:
    if not (x.size and math.prod(shape)):
        return xp.zeros(shape, x.dtype)
    return _spread_back(xp, x, filters, slide, shape)


def _transposed(
    layout: DataFormat, input: TensorLike, filters: TensorLike, output_shape: TensorLike, *motion: Any
) -> Tensor:
    x, filters = _operands(layout, input, filters)
    x, (*window, outputs, inputs) = layout.enter(x, one_batch_axis=False), dims_of(filters)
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


def _transposed_shape(op: str, rank: int | None = None) -> ShapeRule:
    def rule(
        input: TensorLike, filters: TensorLike, output_shape: TensorLike, *_: Any, **__: Any
    ) -> TensorSpec:
        (x, filters), asked = (
            operands(op, input, filters, _DTYPES),
            shape_from(op, output_shape, "output_shape"),
        )
        count = rank + 2 if rank else filters.ndim or x.ndim or asked.rank
        if not count:
            return TensorSpec(None, x.dtype)
        ranked(op, filters.shape, count)
        batch, *image = ranked(op, asked, count)
        return TensorSpec([same_size(op, batch, ranked(op, x.shape, count)[0]), *image], x.dtype)

    return rule


@operation("nn.conv_transpose", shape=_transposed_shape("conv_transpose"))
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
    layout = DataFormat("conv_transpose", convert_to_tensor(filters).ndim - 2, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv1d_transpose", shape=_transposed_shape("conv1d_transpose", 1))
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
    layout = DataFormat("conv1d_transpose", 1, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv2d_transpose", shape=_transposed_shape("conv2d_transpose", 2), tf="Conv2DBackpropInput")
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
    layout = DataFormat("conv2d_transpose", 2, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.conv3d_transpose", shape=_transposed_shape("conv3d_transpose", 3), tf="Conv3DBackpropInputV2")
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
    layout = DataFormat("conv3d_transpose", 3, data_format)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations)


@operation("nn.atrous_conv2d_transpose", shape=FROM_PARTS)
def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` with dilation `rate` and stride 1."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)
