"""Resizing, one axis at a time, as weighted sums of gathered pixels."""

import functools
import math
import operator
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.image import taps
from tf2jax_ctrl._ops.image.arguments import (
    known_size,
    positive_size,
    ranked_images,
    require,
    resized_shape,
)
from tf2jax_ctrl._ops.image.geometry import pad_to_bounding_box
from tf2jax_ctrl._ops.math import cast, reduce_sum
from tf2jax_ctrl._ops.math._common import REAL, operand

_f32 = np.float32
_MOST_TERMS = 8  # of a sum that is written out


class ResizeMethod:
    """The names of the methods."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_METHODS = ("nearest", "area", *taps.FILTERS)


def _pick(images: Tensor, indices: np.ndarray, along: int) -> Tensor:
    return apply(take, images, convert_to_tensor(indices), axis=images.ndim + along)


def spread_weights(weights: np.ndarray, images: Any, along: int) -> np.ndarray:
    """Weights that broadcast over the axes after `along`. NumPy is slow to do that over a few channels."""
    return weights[..., None, None] if along == -3 else weights[..., None].repeat(images.shape[-1], -1)


@kernel(linear=Linearity.JOINT)
def interpolate(xp: Namespace, images: Array, *, axis: taps.Axis, along: int) -> Array:
    """Linear interpolation along one axis, in float32."""
    *sides, share = taps.linear(axis)
    low, high = (take(xp, images, side, axis=images.ndim + along).astype(_f32, copy=False) for side in sides)
    result = high - low
    # NumPy does these in place, which saves two arrays.
    result *= spread_weights(share, images, along)
    result += low
    return result


def _resize_axis(images: Tensor, along: int, axis: taps.Axis, method: str, antialias: bool) -> Tensor:
    if method == "nearest":
        return _pick(images, taps.nearest(axis), along)
    if method == "bilinear" and not antialias:
        return apply(interpolate, images, axis=axis, along=along)
    if method == "area":
        found = taps.area(axis)
    elif method == "bicubic" and not antialias:
        found = taps.cubic(axis)
    else:
        found = taps.filtered(axis, method, antialias)
    if found.indices.shape[1] <= _MOST_TERMS:  # XLA is slow to sum over an axis that it gathers
        terms = (
            cast(_pick(images, indices, along), dtypes.float32) * spread_weights(weights, images, along)
            for indices, weights in zip(found.indices.T, found.weights.T)
        )
        return functools.reduce(operator.add, terms)
    picked = cast(_pick(images, found.indices.T, along), dtypes.float32)
    return reduce_sum(picked * spread_weights(found.weights.T, images, along), along - 1)


def _fitted(old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[int, int]:
    scale = min(_f32(new[0]) / _f32(old[0]), _f32(new[1]) / _f32(old[1]))
    return round(scale * _f32(old[0])), round(scale * _f32(old[1]))


def resized_dtype(images: Tensor, method: str) -> DType:
    return images.dtype if method == "nearest" else dtypes.float32


def _resampled_shape(
    images: Tensor, size: Tensor, method: str, preserve_aspect_ratio: bool = False, *_: bool, **__: bool
) -> TensorSpec:
    old, new = (images.shape[-3], images.shape[-2]), known_size("resize", "the size", size)
    if None not in new:
        positive_size("resize", "the size", new)
    if preserve_aspect_ratio:
        new = list(_fitted(old, tuple(new))) if all((*old, *new)) else [None, None]
    return TensorSpec(resized_shape(images, *new), resized_dtype(images, method))


@operation("image.resample", shape=_resampled_shape)
def resample(
    images: Tensor,
    size: Tensor,
    method: str,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    half_pixel: bool = True,
    align_corners: bool = False,
) -> Tensor:
    """What every form of `resize` comes to."""
    old, new = dims_of(images)[-3:-1], positive_size("resize", "the size", size)
    if images.ndim not in (3, 4) or 0 in dims_of(images)[-3:]:
        raise invalid_argument(f"resize takes one image or a batch, with pixels, not shape {images.shape}.")
    if preserve_aspect_ratio:
        new = positive_size("resize", "the size that keeps the aspect ratio", _fitted(old, new))
    # Bilinear goes across first, as TensorFlow's does, for the same bits. Going down first is quicker.
    for along in (-2, -3) if method == "bilinear" and not antialias else (-3, -2):
        axis = taps.Axis(old[along + 3], new[along + 3], half_pixel, align_corners)
        images = _resize_axis(images, along, axis, method, antialias)
    return images


def resize_arguments(images: TensorLike, size: TensorLike) -> tuple[Tensor, Tensor]:
    images = operand("resize", images, REAL)
    if images.shape.rank not in (3, 4):
        raise ValueError(
            f"resize takes images of rank 3 or 4, not shape {images.shape}. Add a missing axis with "
            "tf.newaxis. After decode_image, pass it expand_animations=False, or use set_shape."
        )
    try:
        size = convert_to_tensor(size, dtypes.int32)
    except (TypeError, ValueError):
        raise ValueError(f"resize: the size must be two int32 values, not {size!r}. Use tf.cast.") from None
    if not size.shape.is_compatible_with([2]):
        raise ValueError(f"resize: the size must be a height and a width, not of shape {size.shape}.")
    return images, size


def _require_method(method: str) -> None:
    if method not in _METHODS:
        raise ValueError(f"resize: the method must be one of {', '.join(_METHODS)}, not {method!r}.")


@composed("image.resize")
def resize(
    images: TensorLike,
    size: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Images of another height and width. They are float32, except that "nearest" keeps the dtype."""
    _require_method(method)
    return resample(*resize_arguments(images, size), method, bool(preserve_aspect_ratio), bool(antialias))


def _fitted_shape(
    image: Tensor, height: TensorLike, width: TensorLike, method: str, *_: bool, **__: bool
) -> TensorSpec:
    return TensorSpec(resized_shape(image, height, width), resized_dtype(image, method))


@operation("image.fit_and_pad", shape=_fitted_shape)
def _fit_and_pad(
    image: Tensor,
    height: TensorLike,
    width: TensorLike,
    method: str,
    keep_if_same: bool = False,
    **options: bool,
) -> Tensor:
    new = [static_int("resize_with_pad", "the target size", size) for size in (height, width)]
    old = np.array(dims_of(image)[-3:-1], _f32)
    inner = old / (old / np.array(new, _f32)).max()
    margins = [max(math.floor(margin), 0) for margin in (np.array(new, _f32) - inner) / 2]
    size = [math.floor(each) for each in inner]
    if not (keep_if_same and size == old.tolist()):
        image = resample(image, convert_to_tensor(size, dtypes.int32), method, **options)
    return pad_to_bounding_box(image, *margins, *new)


def resized_with_pad(
    image: TensorLike, height: TensorLike, width: TensorLike, method: str, **options: bool
) -> Tensor:
    """`options` are those of `resample`, and `keep_if_same`, which spares an image of the right size."""
    image = ranked_images("resize_with_pad", operand("resize_with_pad", image, REAL))
    _require_method(method)
    require((height > 0) & (width > 0), "resize_with_pad: the target height and width must be positive.")
    return _fit_and_pad(image, height, width, method, **options)


def resize_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resizes without distortion to fit the target, and fills the rest with zeros."""
    return resized_with_pad(image, target_height, target_width, method, antialias=bool(antialias))
