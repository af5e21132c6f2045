"""Ops on the values of pixels: dtypes, colour spaces and adjustments."""

import math
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops.array import concat, reshape, tile
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.image.arguments import as_images, require, require_rank
from tf2jax_ctrl._ops.linalg.products import matmul
from tf2jax_ctrl._ops.math import cast, maximum, reduce_mean, reduce_std, saturate_cast
from tf2jax_ctrl._ops.math._common import FLOAT, operand
from tf2jax_ctrl._ops.shape_rules import (
    like,
)

# A row for each channel of the input. The coefficients are those of NTSC and BT.601, to TensorFlow's digits.
_TO_GREY = [[0.2989], [0.587], [0.114]]
_TO_YIQ = [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]]
_FROM_YIQ = [[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]]
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_FROM_YUV = [[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]]


@composed("image.convert_image_dtype")
def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """The image in another dtype, scaled: floats run from 0 to 1, and integers from 0 to their largest."""
    image, dtype = convert_to_tensor(image), dtypes.as_dtype(dtype)
    source, convert = image.dtype, saturate_cast if saturate else cast
    if not all(each.is_floating or each.is_integer for each in (source, dtype)):
        raise AttributeError(f"convert_image_dtype takes floats and integers, not {source!r} to {dtype!r}.")
    if source is dtype or (source.is_floating and dtype.is_floating):
        return cast(image, dtype)
    if source.is_floating:
        return convert(image * (dtype.max + 0.5), dtype)
    if dtype.is_floating:
        return cast(image, dtype) * (1 / source.max)
    if source.max > dtype.max:
        return convert(image // ((source.max + 1) // (dtype.max + 1)), dtype)
    return convert(image, dtype) * ((dtype.max + 1) // (source.max + 1))


def _require_rgb(op: str, images: Tensor) -> None:
    if not images.shape[-1:].is_compatible_with([3]):
        raise invalid_argument(f"{op} needs 3 channels on the last axis, and the shape is {images.shape}.")


def _with_channels(images: Tensor, count: int) -> TensorSpec:
    return TensorSpec(images.shape[:-1] + [count], images.dtype)


def _mixed_shape(op: str, images: Tensor, matrix: list[list[float]]) -> TensorSpec:
    _require_rgb(op, images)
    return _with_channels(images, len(matrix[0]))


@operation("image.mix_channels", shape=_mixed_shape)
def _mix_channels(op: str, images: Tensor, matrix: list[list[float]]) -> Tensor:
    _require_rgb(op, images)
    mixed = matmul(reshape(images, [-1, 3]), convert_to_tensor(matrix, images.dtype))
    return reshape(mixed, [*dims_of(images)[:-1], len(matrix[0])])


def _mixed(op: str, images: TensorLike, matrix: Any) -> Tensor:
    images = convert_to_tensor(images)
    if images.shape.rank == 0:
        raise ValueError(f"{op} needs an axis of channels, and was given a scalar.")
    if not images.dtype.is_floating:
        raise TypeError(f"{op} cannot take {images.dtype.name}. Use tf.image.convert_image_dtype.")
    return _mix_channels(op, images, matrix)


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    """The brightness of each pixel, as one channel."""
    images = convert_to_tensor(images)
    grey = _mixed("rgb_to_grayscale", convert_image_dtype(images, dtypes.float32), _TO_GREY)
    return convert_image_dtype(grey, images.dtype)


def _grey(images: TensorLike) -> Tensor:
    images = convert_to_tensor(images)
    if images.ndim in (0, 1) or images.shape[-1] not in (1, None):
        raise ValueError(f"grayscale_to_rgb needs a last axis of size 1, and the shape is {images.shape}.")
    return images


@operation("image.grayscale_to_rgb", shape=lambda images, name=None: _with_channels(_grey(images), 3))
def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The one channel, three times."""
    return concat([_grey(images)] * 3, -1)


def rgb_to_yiq(images: TensorLike) -> Tensor:
    """For values in [0, 1]."""
    return _mixed("rgb_to_yiq", images, _TO_YIQ)


def yiq_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    return _mixed("yiq_to_rgb", images, _FROM_YIQ)


def rgb_to_yuv(images: TensorLike) -> Tensor:
    """For values in [0, 1]."""
    return _mixed("rgb_to_yuv", images, _TO_YUV)


def yuv_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return _mixed("yuv_to_rgb", images, _FROM_YUV)


def _ratio(xp: Namespace, x: Array, positive: Array) -> Array:
    return xp.where(positive > 0, x / xp.where(positive > 0, positive, 1), 0)


def _hue_and_range(xp: Namespace, rgb: Array) -> tuple[Array, Array, Array]:
    """The hue in sixths of a turn, and the least and the greatest channel."""
    r, g, b = (rgb[..., i] for i in range(3))
    low, high = xp.minimum(xp.minimum(r, g), b), xp.maximum(xp.maximum(r, g), b)
    rise = _ratio(xp, xp.where(r == high, g - b, xp.where(g == high, b - r, r - g)), high - low)
    hue = xp.where(r == high, rise, xp.where(g == high, rise + 2, rise + 4))
    return xp.where(hue < 0, hue + 6, hue), low, high


def _shade(xp: Namespace, hue: Array, low: Array, high: Array) -> Array:
    """The inverse of `_hue_and_range`."""
    shares = (xp.abs(hue - 3) - 1, 2 - xp.abs(hue - 2), 2 - xp.abs(hue - 4))
    return xp.stack([low + (high - low) * xp.clip(share, 0, 1) for share in shares], -1).astype(hue.dtype)


def _rgb_to_hsv(xp: Namespace, rgb: Array) -> Array:
    hue, low, high = _hue_and_range(xp, rgb)
    return xp.stack([hue / 6, _ratio(xp, high - low, high), high], -1).astype(rgb.dtype)


@no_gradient
def _hsv_to_rgb(xp: Namespace, hsv: Array) -> Array:
    return _shade(xp, hsv[..., 0] * 6, (1 - hsv[..., 1]) * hsv[..., 2], hsv[..., 2]).astype(hsv.dtype)


def _three_channels(op: str, images: TensorLike) -> Tensor:
    images = operand(op, images, FLOAT)
    _require_rgb(op, images)
    return images


def _converted(op: str) -> ShapeRule:
    return lambda images, name=None: _with_channels(_three_channels(op, images), 3)


@operation("image.rgb_to_hsv", shape=_converted("rgb_to_hsv"), tf="RGBToHSV")
def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each in [0, 1] if the input is."""
    return apply(_rgb_to_hsv, _three_channels("rgb_to_hsv", images))


@operation("image.hsv_to_rgb", shape=_converted("hsv_to_rgb"), tf="HSVToRGB", no_gradient=True)
def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`. As in TensorFlow, it has no gradient."""
    return apply(_hsv_to_rgb, _three_channels("hsv_to_rgb", images))


def _in_floats(image: TensorLike, adjust: Callable[[Tensor], Tensor], saturate: bool = True) -> Tensor:
    image = convert_to_tensor(image)
    floats = image if image.dtype is dtypes.float16 else convert_image_dtype(image, dtypes.float32)
    return convert_image_dtype(adjust(floats), image.dtype, saturate and floats.dtype is not image.dtype)


def _factor(op: str, value: TensorLike, image: Tensor) -> Tensor:
    """The scalar of an adjustment that takes whole images."""
    if image.ndim in (0, 1, 2):
        raise invalid_argument(f"{op} takes images of rank 3 or more, not shape {image.shape}.")
    factor = operand(op, convert_to_tensor(value, dtype_hint=dtypes.float32), frozenset({"float32"}))
    require_rank(op, "the amount", factor, 0)
    return factor


@composed("image.adjust_brightness")
def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Adds `delta`, on the scale on which integer images run from 0 to 1."""
    return _in_floats(image, lambda x: x + cast(delta, x.dtype))


def _contrast_shape(images: TensorLike, contrast_factor: TensorLike) -> TensorSpec:
    _factor("adjust_contrast", contrast_factor, images := convert_to_tensor(images))
    return like(images)


@operation("image.adjust_contrast", shape=_contrast_shape, tf="AdjustContrastv2")
def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Scales each pixel's distance from the mean of its image and channel."""

    def adjust(x: Tensor) -> Tensor:
        factor = cast(_factor("adjust_contrast", contrast_factor, x), x.dtype)
        mean = reduce_mean(x, [-3, -2], keepdims=True)
        # NumPy is slow to broadcast over a few channels, and quick over whole rows.
        mean = tile(mean, [*[1] * (x.ndim - 2), dims_of(x)[-2], 1])
        return (x - mean) * factor + mean

    return _in_floats(images, adjust)


@composed("image.adjust_gamma")
def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale on which integer images run from 0 to 1."""
    require(gamma >= 0, "adjust_gamma: gamma must not be negative.")
    return _in_floats(image, lambda x: gain * x**gamma)


def _turn_hue(xp: Namespace, rgb: Array, delta: Array) -> Array:
    hue, low, high = _hue_and_range(xp, rgb)
    return _shade(xp, (hue + delta * 6) % 6, low, high)


def _scale_saturation(xp: Namespace, rgb: Array, factor: Array) -> Array:
    hue, low, high = _hue_and_range(xp, rgb)
    return _shade(xp, hue, high * (1 - xp.clip(_ratio(xp, high - low, high) * factor, 0, 1)), high)


def _recoloured(op: str, kernel: Callable[..., Array], image: TensorLike, amount: TensorLike) -> Tensor:
    def adjust(x: Tensor) -> Tensor:
        _require_rgb(op, x)
        return apply(kernel, x, cast(_factor(op, amount, x), x.dtype))

    return _in_floats(image, adjust, saturate=False)


def _recoloured_shape(op: str, image: TensorLike, amount: TensorLike) -> TensorSpec:
    _require_rgb(op, image := convert_to_tensor(image))
    _factor(op, amount, image)
    return _with_channels(image, 3)


@operation(
    "image.adjust_hue",
    shape=lambda image, delta, name=None: _recoloured_shape("adjust_hue", image, delta),
    tf="AdjustHue",
)
def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Tensor:
    """Moves the hue by `delta` of a whole turn."""
    if not context.in_function and (found := static_value(delta)) is not None and abs(found) > 1:
        raise ValueError(f"adjust_hue: delta must be in [-1, 1], not {found}.")
    return _recoloured("adjust_hue", _turn_hue, image, delta)


def _saturation_shape(
    image: TensorLike, saturation_factor: TensorLike, name: str | None = None
) -> TensorSpec:
    return _recoloured_shape("adjust_saturation", image, saturation_factor)


@operation("image.adjust_saturation", shape=_saturation_shape, tf="AdjustSaturation")
def adjust_saturation(image: TensorLike, saturation_factor: TensorLike, name: str | None = None) -> Tensor:
    """Multiplies the saturation, up to 1."""
    return _recoloured("adjust_saturation", _scale_saturation, image, saturation_factor)


def _standardized_shape(image: TensorLike) -> TensorSpec:
    return TensorSpec(as_images("per_image_standardization", image, None).shape, dtypes.float32)


@operation("image.per_image_standardization", shape=_standardized_shape)
def per_image_standardization(image: TensorLike) -> Tensor:
    """Gives each image mean 0 and variance 1, in float32. A nearly flat image is scaled less."""
    image = cast(as_images("per_image_standardization", image, None), dtypes.float32)
    axes, least = [-3, -2, -1], math.prod(dims_of(image)[-3:]) ** -0.5
    spread = maximum(reduce_std(image, axes, keepdims=True), least)
    return (image - reduce_mean(image, axes, keepdims=True)) / spread
