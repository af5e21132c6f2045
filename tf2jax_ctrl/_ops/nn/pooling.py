"""The maximum or the mean of each window, and grey-scale morphology."""

import functools
import importlib
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax
from tf2jax_ctrl._ops.array.arguments import dims_of, index_dtype
from tf2jax_ctrl._ops.array.rearranging import reverse
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.math._common import (
    FLOAT,
    REAL,
    exact_quotient,
    is_exact,
    named,
    operand,
    operands,
    partials,
    widened,
)
from tf2jax_ctrl._ops.nn.shape_rules import channels_of, slid, window_of
from tf2jax_ctrl._ops.nn.sliding import DataFormat, Slide, plan, space_of
from tf2jax_ctrl._ops.shape_rules import (
    like,
    product,
    same_size,
)

_MOST_TAPS = 32  # elements of a window, each of which adds to the compiled code


def _lowest(x: Array) -> Array:
    return np.asarray(np.iinfo(x.dtype).min if is_exact(x) else -np.inf, x.dtype)


def _first_largest(xp: Namespace, patches: Array) -> tuple[Array, Array]:
    """The maximum of each patch and its place. The first of equal elements gets the whole gradient."""
    place = xp.argmax(patches, -2, keepdims=True)
    return xp.take_along_axis(patches, place, -2)[..., 0, :], place


def _reduce_window(x: Array, start: Array, combine: Any, slide: Slide) -> Array:
    window, strides, dilations = ((1, *sizes, 1) for sizes in slide[:3])
    return lax().reduce_window(
        x, start, combine, window, strides, ((0, 0), *slide.pads, (0, 0)), None, dilations
    )


def _is_unrolled(x: Array, slide: Slide) -> bool:
    """Whether JAX takes the window's elements in turn. On a CPU that beats XLA's own for a small window."""
    is_small = x.size > 0 and math.prod(slide.window) <= _MOST_TAPS
    return is_small and importlib.import_module("tf2jax_ctrl._ops.nn._xla").are_unsharded_on_cpu(x)


def _over_taps(xp: Namespace, combine: Any, x: Array, fill: Array, slide: Slide) -> Array:
    image = slide.padded(xp, x, fill)
    return functools.reduce(combine, (image[tap] for tap in slide.taps(slide.counts(x.shape[1:-1]))))


@kernel(cost=4)
def winners(xp: Namespace, x: Array, largest: Array, *, slide: Slide) -> Array:
    """The row-major place in `x` of the first largest element of each window, or -1 if it is all padding."""
    dtype, image_size = np.int32 if x.size < 2**31 else np.int64, math.prod(x.shape[1:])
    image = slide.padded(xp, x, _lowest(x))
    pixels = slide.padded(
        xp, xp.arange(math.prod(x.shape[1:-1]), dtype=dtype).reshape(1, *x.shape[1:-1], 1), -1
    )
    pixel = xp.full(largest.shape, -1, dtype)
    for tap in reversed(slide.taps(largest.shape[1:-1])):
        wins = ((image[tap] == largest) | xp.isnan(image[tap])) & (pixels[tap] >= 0)
        # A product, since NumPy's `where` is slow on a mask with no pattern.
        pixel = pixel + (pixels[tap] - pixel) * wins if xp is np else xp.where(wins, pixels[tap], pixel)
    firsts = xp.arange(len(x), dtype=dtype).reshape(-1, *[1] * (x.ndim - 1)) * image_size
    return xp.where(pixel < 0, -1, firsts + pixel * x.shape[-1] + xp.arange(x.shape[-1], dtype=dtype))


def _tangent_of_winners(xp: Namespace, tangent: Array, largest: Array, x: Array, *, slide: Slide) -> Array:
    """Its transpose is a scatter, which takes a fifth of the time of XLA's select-and-scatter."""
    places = winners(xp, x, largest, slide=slide)
    return tangent.ravel().at[places].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@partials(_tangent_of_winners)
def _max_of_taps(xp: Namespace, x: Array, *, slide: Slide) -> Array:
    return _over_taps(xp, xp.maximum, x, _lowest(x), slide)


@kernel(cost=4)
@widened
def _max_pool(xp: Namespace, x: Array, *, slide: Slide) -> Array:
    if xp is np or _is_unrolled(x, slide):
        return _max_of_taps(xp, x, slide=slide)
    # JAX cannot differentiate a maximum over a dilated window.
    if max(slide.dilations) > 1:
        return _first_largest(xp, slide.patches(xp, x, _lowest(x)))[0]
    return _reduce_window(x, _lowest(x), lax().max, slide)


@kernel(cost=4)
@widened
def _avg_pool(xp: Namespace, x: Array, *, slide: Slide) -> Array:
    zero = np.zeros((), x.dtype)
    total = _over_taps(np, np.add, x, zero, slide) if xp is np else _reduce_window(x, zero, lax().add, slide)
    # Padding does not count, and the number of real elements is a product over the axes.
    count = np.ones((), x.dtype)
    for i, size in enumerate(x.shape[1:-1]):
        along = Slide._make(field[i : i + 1] for field in slide)
        count = count[..., None] * along.patches(np, np.ones((1, size, 1), x.dtype), 0).sum(-2).ravel()
    return exact_quotient(xp, total, count[..., None])


def _pool(
    layout: DataFormat,
    input: TensorLike,
    largest: bool,
    size: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
) -> Tensor:
    x = layout.enter(operand(layout.op, input, REAL if largest else FLOAT))
    window, steps = layout.every_axis("ksize", size), layout.every_axis("strides", strides)
    if largest and window[-1] > 1:
        return layout.leave(_across_channels(layout.op, x, window, steps))
    slide = plan(
        layout.op,
        space_of(x, layout.rank),
        layout.spatial("ksize", size),
        layout.spatial("strides", strides),
        layout.spatial("dilations", dilations),
        layout.padding(padding),
    )
    return layout.leave(apply(_max_pool if largest else _avg_pool, x, slide=slide))


def _pooled(
    layout: DataFormat,
    input: TensorLike,
    largest: bool,
    size: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
) -> TensorSpec:
    x = operand(layout.op, input, REAL if largest else FLOAT)
    batch, space, channels = layout.split(x)
    try:
        depth = layout.every_axis("ksize", size)[-1]
    except DynamicShapeError:
        return TensorSpec(layout.joined(batch, [None] * layout.rank, None), x.dtype)
    if largest and depth > 1:
        return TensorSpec(layout.joined(batch, space, channels and channels // depth), x.dtype)
    return slid(layout, x, layout.spatial("ksize", size), channels, strides, padding, dilations)


def _across_channels(op: str, x: Tensor, window: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    *space, size = window
    if strides != window or max(space) > 1 or x.shape[-1] % size:
        raise invalid_argument(
            f"{op}: a window over the channels must divide them, equal the strides, and be 1 on other axes."
        )
    slide = Slide((size,), (1,), (1,), ((0, 0),))
    pooled = apply(_max_pool, reshape(x, (-1, size, 1)), slide=slide)
    return reshape(pooled, (*dims_of(x)[:-1], x.shape[-1] // size))


def _is_max(pooling_type: str) -> bool:
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f'pool: pooling_type must be "MAX" or "AVG", not {pooling_type!r}.')
    return pooling_type == "MAX"


def _pool_shape(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> TensorSpec:
    layout = DataFormat("pool", len(window_shape), data_format)
    return _pooled(layout, input, _is_max(pooling_type), window_shape, strides, padding, dilations)


@operation("nn.pool", shape=_pool_shape)
def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The "MAX" or the "AVG" of each window, which may be dilated."""
    layout = DataFormat("pool", len(window_shape), data_format)
    return _pool(layout, input, _is_max(pooling_type), window_shape, strides, padding, dilations)


class Pooling(Protocol):
    def __call__(
        self,
        input: TensorLike,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = ...,
        name: str | None = None,
    ) -> Tensor: ...


def _pooling(op: str, default: str | None, tf: str | None = None) -> Pooling:
    largest = op.startswith("max")

    def shape(
        input: TensorLike,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = default,
        name: str | None = None,
    ) -> TensorSpec:
        x = operand(op, input, REAL if largest else FLOAT)
        if x.ndim is None and not (default or data_format):
            return like(x)
        rank = len(default) if default else len(data_format or "") if x.ndim is None else x.ndim
        return _pooled(DataFormat(op, rank - 2, data_format), x, largest, ksize, strides, padding, 1)

    def function(
        input: TensorLike,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = default,
        name: str | None = None,
    ) -> Tensor:
        x = convert_to_tensor(input)
        layout = DataFormat(op, (len(default) if default else x.ndim) - 2, data_format)
        return _pool(layout, x, largest, ksize, strides, padding, 1)

    return operation(f"nn.{op}", shape=shape, tf=tf)(
        named(function, op, f"The {'maximum' if largest else 'mean'} of each window. Padding is left out.")
    )


max_pool, avg_pool = _pooling("max_pool", None), _pooling("avg_pool", None)
max_pool1d, avg_pool1d = _pooling("max_pool1d", "NWC"), _pooling("avg_pool1d", "NWC")
max_pool2d, avg_pool2d = _pooling("max_pool2d", "NHWC", "MaxPool"), _pooling("avg_pool2d", "NHWC", "AvgPool")
max_pool3d = _pooling("max_pool3d", "NDHWC", "MaxPool3D")
avg_pool3d = _pooling("avg_pool3d", "NDHWC", "AvgPool3D")


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


@kernel(cost=32)
def _max_and_place(xp: Namespace, x: Array, *, slide: Slide, across_batch: bool, dtype: DType) -> Any:
    largest, place = _first_largest(xp, slide.patches(xp, x, _lowest(x)))
    shape = x.shape if across_batch else (1, *x.shape[1:])
    numbers = slide.patches(xp, xp.arange(math.prod(shape), dtype=dtype._numpy).reshape(shape), 0)
    return largest, xp.take_along_axis(numbers, place, -2)[..., 0, :]


def _channels_last_only(op: str, data_format: str) -> DataFormat:
    if data_format != "NHWC":
        raise ValueError(f'{op}: data_format must be "NHWC", not {data_format!r}.')
    return DataFormat(op, 2, data_format)


def _with_argmax_shape(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    *_: Any,
    **__: Any,
) -> MaxPoolWithArgmax:
    layout = _channels_last_only("max_pool_with_argmax", data_format)
    largest = _pooled(layout, input, True, ksize, strides, padding, 1)
    specs: Any = largest, TensorSpec(largest.shape, index_dtype(layout.op, output_dtype))
    return MaxPoolWithArgmax(*specs)


@operation("nn.max_pool_with_argmax", shape=_with_argmax_shape, tf="MaxPoolWithArgmax")
def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """`max_pool2d`, and the row-major position of each maximum in its image, or in the whole batch."""
    op = "max_pool_with_argmax"
    layout = _channels_last_only(op, data_format)
    x = layout.enter(operand(op, input, REAL))
    window, strides = layout.spatial("ksize", ksize), layout.spatial("strides", strides)
    slide = plan(op, space_of(x, 2), window, strides, (1, 1), layout.padding(padding))
    options = {"across_batch": bool(include_batch_in_index), "dtype": index_dtype(op, output_dtype)}
    return MaxPoolWithArgmax(*apply_many(_max_and_place, x, slide=slide, **options))


@kernel(cost=32)
def _dilation(xp: Namespace, x: Array, filters: Array, *, slide: Slide) -> Array:
    inside = slide.patches(xp, xp.ones((1, *x.shape[1:-1], 1), bool), False)
    sums = slide.patches(xp, x, 0) + filters.reshape(-1, filters.shape[-1])
    return _first_largest(xp, xp.where(inside, sums, _lowest(x)))[0]


def _dilation_shape(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> TensorSpec:
    layout = _channels_last_only("dilation2d", data_format)
    x, filters = operands(layout.op, input, filters, REAL)
    *window, channels = filters.shape.with_rank(3)
    channels = same_size(layout.op, channels, channels_of(layout, x))
    return slid(layout, x, window, channels, strides, padding, dilations)


@operation("nn.dilation2d", shape=_dilation_shape, tf="Dilation2D")
def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The maximum of each window plus `filters`, which have the shape `[height, width, channels]`."""
    layout = _channels_last_only("dilation2d", data_format)
    x, filters = operands(layout.op, input, filters, REAL)
    if filters.ndim != 3 or filters.shape[-1] != layout.enter(x).shape[-1]:
        raise invalid_argument(
            f"{layout.op}: filters {filters.shape} do not fit an input of shape {x.shape}."
        )
    motion = (
        layout.spatial("strides", strides),
        layout.spatial("dilations", dilations),
        layout.padding(padding),
    )
    return apply(_dilation, x, filters, slide=plan(layout.op, space_of(x, 2), dims_of(filters)[:2], *motion))


@operation("nn.erosion2d", shape=FROM_PARTS)
def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The minimum of each window less the flipped `filters`."""
    value, filters = operands("erosion2d", value, filters, REAL)
    return -dilation2d(-value, reverse(filters, [0, 1]), strides, padding, data_format, dilations)


def _volume_patches(xp: Namespace, x: Array, *, slide: Slide) -> Array:
    patches = slide.patches(xp, x, 0)
    return patches.reshape(*patches.shape[:-2], math.prod(patches.shape[-2:]))


def _volume_patches_shape(
    input: TensorLike, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> TensorSpec:
    layout = DataFormat("extract_volume_patches", 3, None)
    x, window = operand(layout.op, input, REAL), window_of(layout, "ksizes", ksizes)
    return slid(layout, x, window, product([*window, channels_of(layout, x)]), strides, padding)


@operation("extract_volume_patches", shape=_volume_patches_shape, tf="ExtractVolumePatches")
def extract_volume_patches(
    input: TensorLike, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    """Each window over three spatial axes, flattened into the channels."""
    layout = DataFormat("extract_volume_patches", 3, None)
    x = layout.enter(operand(layout.op, input, REAL))
    window, strides = layout.spatial("ksizes", ksizes), layout.spatial("strides", strides)
    slide = plan(layout.op, space_of(x, 3), window, strides, (1, 1, 1), layout.padding(padding))
    return apply(_volume_patches, x, slide=slide)
