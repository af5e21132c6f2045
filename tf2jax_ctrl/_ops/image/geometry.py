"""Ops that move whole pixels: flips, quarter turns, crops, pads and patches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_int, static_value, window_ints
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.probing import shape_rule
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.image.arguments import as_images, require, require_rank, resized_shape
from tf2jax_ctrl._ops.nn.sliding import plan


def flip_left_right(image: TensorLike) -> Tensor:
    """Reverses each row."""
    return array.reverse(as_images("flip_left_right", image), [-2])


def flip_up_down(image: TensorLike) -> Tensor:
    """Reverses each column."""
    return array.reverse(as_images("flip_up_down", image), [-3])


@operation("image.transpose")
def transpose(image: TensorLike, name: str | None = None) -> Tensor:
    """Swaps height and width."""
    image = as_images("image.transpose", image)
    return array.transpose(image, [1, 0, 2] if image.ndim == 3 else [0, 2, 1, 3])


def _turned(image: Tensor, turns: int) -> Tensor:
    if turns % 2:
        return transpose(array.reverse(image, [-2 if turns == 1 else -3]))
    return array.reverse(image, [-3, -2]) if turns else image


@operation("image.rot90")
def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Tensor:
    """Turns counter-clockwise `k` times. For a square image, `k` may be traced."""
    image, k = as_images("rot90", image), convert_to_tensor(k, dtypes.int32)
    if k.ndim:
        raise ValueError(f"rot90: k must be a scalar, not of shape {k.shape}.")
    if static_value(k) is not None or image.shape[-3] != image.shape[-2]:
        return _turned(image, static_int("rot90", "k", k) % 4)
    image = array.where(k % 4 >= 2, _turned(image, 2), image)
    return array.where(k % 2 > 0, _turned(image, 1), image)


def _window(image: Tensor, top: Any, left: Any, height: int, width: int) -> Tensor:
    *batch, _, _, channels = dims_of(image)
    return array.slice(image, [*(0 for _ in batch), top, left, 0], [*batch, height, width, channels])


@operation("image.crop")
def _crop(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    op, (rows, columns) = "crop_to_bounding_box", dims_of(image)[-3:-1]
    require((top >= 0) & (left >= 0), f"{op}: the offsets must not be negative.")
    require((height > 0) & (width > 0), f"{op}: the target height and width must be positive.")
    fits = (top + height <= rows) & (left + width <= columns)
    require(fits, f"{op}: the offset plus the target size passes the image's size, {rows} by {columns}.")
    return _window(image, top, left, static_int(op, "the height", height), static_int(op, "the width", width))


def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """The rectangle of the target size whose top left corner is at the offsets, which may be traced."""
    image = as_images("crop_to_bounding_box", image)
    return _crop(image, offset_height, offset_width, target_height, target_width)


def _padded(image: Tensor, vertical: Sequence[int], horizontal: Sequence[int]) -> Tensor:
    return array.pad(image, [*[[0, 0]] * (image.ndim - 3), list(vertical), list(horizontal), [0, 0]])


@operation("image.pad")
def _pad(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    op, (rows, columns) = "pad_to_bounding_box", dims_of(image)[-3:-1]
    require((top >= 0) & (left >= 0), f"{op}: the offsets must not be negative.")
    fits = (top + rows <= height) & (left + columns <= width)
    require(fits, f"{op}: the offset plus the image's size, {rows} by {columns}, passes the target size.")
    height, width = static_int(op, "the height", height), static_int(op, "the width", width)
    # Cropping a wider margin lets the offsets be traced.
    down, across = height - rows, width - columns
    return _window(_padded(image, [down] * 2, [across] * 2), down - top, across - left, height, width)


def pad_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """Zeros of the target size, with the image's top left corner at the offsets, which may be traced."""
    image = as_images("pad_to_bounding_box", image)
    return _pad(image, offset_height, offset_width, target_height, target_width)


@operation("image.crop_or_pad")
def _crop_or_pad(image: Tensor, height: Any, width: Any) -> Tensor:
    op, old = "resize_with_crop_or_pad", np.array(dims_of(image)[-3:-1])
    new = np.array([static_int(op, "the target size", size) for size in (height, width)])
    kept = np.minimum(old, new)
    image = _window(image, *((old - kept) // 2).tolist(), *kept.tolist())
    return _padded(image, *([spare // 2, spare - spare // 2] for spare in (new - kept).tolist()))


def resize_with_crop_or_pad(image: TensorLike, target_height: TensorLike, target_width: TensorLike) -> Tensor:
    """Crops or pads with zeros, evenly on both sides."""
    op = "resize_with_crop_or_pad"
    image = as_images(op, image)
    require((target_height > 0) & (target_width > 0), f"{op}: the target size must be positive.")
    return _crop_or_pad(image, target_height, target_width)


@operation("image.central_crop")
def central_crop(image: TensorLike, central_fraction: TensorLike) -> Tensor:
    """The middle of the image, with about this fraction of its height and of its width."""
    image, fraction = as_images("central_crop", image), central_fraction
    if not isinstance(fraction, int | float | np.floating):
        fraction = require_static("central_crop", "the fraction", fraction)[()]
    if not 0 < fraction <= 1:
        raise ValueError(f"central_crop: the fraction must be in (0, 1], not {fraction}.")
    rows, columns = dims_of(image)[-3:-1]
    top, left = (int((size - size * fraction) / 2) for size in (rows, columns))
    return _window(image, top, left, rows - 2 * top, columns - 2 * left)


@shape_rule(_crop, _pad, _crop_or_pad)
def _at_target_size(image: Tensor, *sizes: Any) -> TensorSpec:
    return TensorSpec(resized_shape(image, *sizes[-2:]), image.dtype)


def _spatial(what: str, value: Any) -> tuple[int, ...]:
    found = window_ints("extract_patches", what, value)
    if len(found) != 4 or (found[0], found[3]) != (1, 1) or min(found) < 1:
        raise invalid_argument(f"extract_patches: {what} must be [1, rows, columns, 1], not {list(found)}.")
    return found[1:3]


@operation("image.extract_patches")
def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """For each place of a sliding window, its pixels in a row along the last axis."""
    op, images = "extract_patches", convert_to_tensor(images)
    require_rank(op, "images", images, 4)
    if padding not in ("SAME", "VALID"):
        raise invalid_argument(f'{op}: padding must be "SAME" or "VALID", not {padding!r}.')
    batch, rows, columns, channels = dims_of(images)
    window = _spatial("sizes", sizes), _spatial("strides", strides), _spatial("rates", rates)
    slide = plan(op, (rows, columns), *window, padding)
    counts, images = slide.counts((rows, columns)), _padded(images, *slide.pads)
    down, across = (
        np.arange(count)[:, None] * stride + np.arange(size) * gap
        for count, size, stride, gap in zip(counts, *window)
    )
    _, rows, columns, _ = dims_of(images)
    places = (down[:, None, :, None] * columns + across[None, :, None, :]).astype(np.int32)
    flat = array.reshape(images, [batch, rows * columns, channels])
    patches = apply(take, flat, convert_to_tensor(places), axis=1)
    return array.reshape(patches, [batch, *counts, slide.window[0] * slide.window[1] * channels])
