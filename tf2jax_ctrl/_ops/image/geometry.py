"""Ops that move whole pixels: flips, quarter turns, crops, pads and patches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_int, static_value, window_ints
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.image.arguments import (
    as_images,
    ranked_images,
    require,
    require_rank,
    resized_shape,
)
from tf2jax_ctrl._ops.nn.shape_rules import places
from tf2jax_ctrl._ops.nn.sliding import plan
from tf2jax_ctrl._ops.shape_rules import (
    integer,
    like,
    product,
)


def flip_left_right(image: TensorLike) -> Tensor:
    """Reverses each row."""
    return array.reverse(as_images("flip_left_right", image), [-2])


def flip_up_down(image: TensorLike) -> Tensor:
    """Reverses each column."""
    return array.reverse(as_images("flip_up_down", image), [-3])


def _transposed_shape(image: TensorLike, name: str | None = None) -> TensorSpec:
    image = as_images("image.transpose", image)
    return TensorSpec(image.shape[:-3] + [image.shape[i] for i in (-2, -3, -1)], image.dtype)


@operation("image.transpose", shape=_transposed_shape)
def transpose(image: TensorLike, name: str | None = None) -> Tensor:
    """Swaps height and width."""
    image = as_images("image.transpose", image)
    return array.transpose(image, [1, 0, 2] if image.ndim == 3 else [0, 2, 1, 3])


def _turned(image: Tensor, turns: int) -> Tensor:
    if turns % 2:
        return transpose(array.reverse(image, [-2 if turns == 1 else -3]))
    return array.reverse(image, [-3, -2]) if turns else image


def _turn_arguments(image: TensorLike, k: TensorLike) -> tuple[Tensor, Tensor]:
    image, k = as_images("rot90", image), convert_to_tensor(k, dtypes.int32)
    if k.ndim:
        raise ValueError(f"rot90: k must be a scalar, not of shape {k.shape}.")
    return image, k


def _turned_shape(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> TensorSpec:
    image, k = _turn_arguments(image, k)
    turns, odd = integer("rot90", "k", k), _transposed_shape(image)
    if turns is None:
        return TensorSpec(image.shape.most_specific_compatible_shape(odd.shape), image.dtype)
    return odd if turns % 2 else like(image)


@operation("image.rot90", shape=_turned_shape)
def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Tensor:
    """Turns counter-clockwise `k` times. For a square image, `k` may be traced."""
    image, k = _turn_arguments(image, k)
    if static_value(k) is not None or image.shape[-3] != image.shape[-2]:
        return _turned(image, static_int("rot90", "k", k) % 4)
    image = array.where(k % 4 >= 2, _turned(image, 2), image)
    return array.where(k % 2 > 0, _turned(image, 1), image)


def _window(image: Tensor, top: Any, left: Any, height: int, width: int) -> Tensor:
    *batch, _, _, channels = dims_of(image)
    return array.slice(image, [*(0 for _ in batch), top, left, 0], [*batch, height, width, channels])


def _require_crop_fits(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> None:
    op, rows, columns = "crop_to_bounding_box", image.shape[-3], image.shape[-2]
    require((top >= 0) & (left >= 0), f"{op}: the offsets must not be negative.")
    require((height > 0) & (width > 0), f"{op}: the target height and width must be positive.")
    fits = (rows is None or top + height <= rows) & (columns is None or left + width <= columns)
    require(fits, f"{op}: the offset plus the target size passes the image's size, {rows} by {columns}.")


def _boxed(require_fit: Callable[..., None]) -> ShapeRule:
    def rule(image: Tensor, *box: Any) -> TensorSpec:
        if not any(isinstance(entry, AnyTensor) for entry in box):  # tensors are checked when the op runs
            require_fit(image, *box)
        return TensorSpec(resized_shape(image, *box[-2:]), image.dtype)

    return rule


@operation("image.crop", shape=_boxed(_require_crop_fits))
def _crop(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    op = "crop_to_bounding_box"
    sizes = static_int(op, "the height", height), static_int(op, "the width", width)
    _require_crop_fits(image, top, left, height, width)
    return _window(image, top, left, *sizes)


def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """The rectangle of the target size whose top left corner is at the offsets, which may be traced."""
    image = ranked_images("crop_to_bounding_box", image)
    return _crop(image, offset_height, offset_width, target_height, target_width)


def _padded(image: Tensor, vertical: Sequence[int], horizontal: Sequence[int]) -> Tensor:
    return array.pad(image, [*[[0, 0]] * (image.ndim - 3), list(vertical), list(horizontal), [0, 0]])


def _require_pad_fits(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> None:
    op, rows, columns = "pad_to_bounding_box", image.shape[-3], image.shape[-2]
    require((top >= 0) & (left >= 0), f"{op}: the offsets must not be negative.")
    fits = (rows is None or top + rows <= height) & (columns is None or left + columns <= width)
    require(fits, f"{op}: the offset plus the image's size, {rows} by {columns}, passes the target size.")


@operation("image.pad", shape=_boxed(_require_pad_fits))
def _pad(image: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    op, (rows, columns) = "pad_to_bounding_box", dims_of(image)[-3:-1]
    _require_pad_fits(image, top, left, height, width)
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
    image = ranked_images("pad_to_bounding_box", image)
    return _pad(image, offset_height, offset_width, target_height, target_width)


@operation(
    "image.crop_or_pad", shape=lambda image, *size: TensorSpec(resized_shape(image, *size), image.dtype)
)
def _crop_or_pad(image: Tensor, height: Any, width: Any) -> Tensor:
    op, old = "resize_with_crop_or_pad", np.array(dims_of(image)[-3:-1])
    new = np.array([static_int(op, "the target size", size) for size in (height, width)])
    kept = np.minimum(old, new)
    image = _window(image, *((old - kept) // 2).tolist(), *kept.tolist())
    return _padded(image, *([spare // 2, spare - spare // 2] for spare in (new - kept).tolist()))


def resize_with_crop_or_pad(image: TensorLike, target_height: TensorLike, target_width: TensorLike) -> Tensor:
    """Crops or pads with zeros, evenly on both sides."""
    op = "resize_with_crop_or_pad"
    image = ranked_images(op, image)
    require((target_height > 0) & (target_width > 0), f"{op}: the target size must be positive.")
    return _crop_or_pad(image, target_height, target_width)


def _margins(fraction: TensorLike, *sizes: int | None) -> list[Any]:
    """What a central crop takes off each end of axes of these sizes."""
    if not isinstance(fraction, int | float | np.floating):
        fraction = require_static("central_crop", "the fraction", fraction)[()]
    if not 0 < fraction <= 1:
        raise ValueError(f"central_crop: the fraction must be in (0, 1], not {fraction}.")
    return [size and int((size - size * fraction) / 2) for size in sizes]


def _central_shape(image: TensorLike, central_fraction: TensorLike) -> TensorSpec:
    image = as_images("central_crop", image)
    sizes: list[Any] = [None, None]
    if static_value(central_fraction) is not None:
        sizes = [image.shape[-3], image.shape[-2]]
        sizes = [
            size and size - 2 * margin for size, margin in zip(sizes, _margins(central_fraction, *sizes))
        ]
    return TensorSpec(image.shape[:-3] + [*sizes, image.shape[-1]], image.dtype)


@operation("image.central_crop", shape=_central_shape, no_gradient=("central_fraction",))
def central_crop(image: TensorLike, central_fraction: TensorLike) -> Tensor:
    """The middle of the image, with about this fraction of its height and of its width."""
    image = as_images("central_crop", image)
    rows, columns = dims_of(image)[-3:-1]
    top, left = _margins(central_fraction, rows, columns)
    return _window(image, top, left, rows - 2 * top, columns - 2 * left)


def _spatial(what: str, value: Any) -> tuple[int, ...]:
    found = window_ints("extract_patches", what, value)
    if len(found) != 4 or (found[0], found[3]) != (1, 1) or min(found) < 1:
        raise invalid_argument(f"extract_patches: {what} must be [1, rows, columns, 1], not {list(found)}.")
    return found[1:3]


def _patch_operand(images: TensorLike, padding: str) -> Tensor:
    require_rank("extract_patches", "images", images := convert_to_tensor(images), 4)
    if padding not in ("SAME", "VALID"):
        raise invalid_argument(f'extract_patches: padding must be "SAME" or "VALID", not {padding!r}.')
    return images


def _patches_shape(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> TensorSpec:
    images = _patch_operand(images, padding)
    batch, *space, channels = images.shape.with_rank(4)
    try:
        window = _spatial("sizes", sizes), _spatial("strides", strides), _spatial("rates", rates)
    except DynamicShapeError:
        return TensorSpec([batch, None, None, None], images.dtype)
    counts = places("extract_patches", space, *window, padding)
    return TensorSpec([batch, *counts, product([*window[0], channels])], images.dtype)


@operation("image.extract_patches", shape=_patches_shape, tf="ExtractImagePatches")
def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """For each place of a sliding window, its pixels in a row along the last axis."""
    op, images = "extract_patches", _patch_operand(images, padding)
    batch, rows, columns, channels = dims_of(images)
    window = _spatial("sizes", sizes), _spatial("strides", strides), _spatial("rates", rates)
    slide = plan(op, (rows, columns), *window, padding)
    counts, images = slide.counts((rows, columns)), _padded(images, *slide.pads)
    down, across = (
        np.arange(count)[:, None] * stride + np.arange(size) * gap
        for count, size, stride, gap in zip(counts, *window)
    )
    _, rows, columns, _ = dims_of(images)
    positions = (down[:, None, :, None] * columns + across[None, :, None, :]).astype(np.int32)
    flat = array.reshape(images, [batch, rows * columns, channels])
    patches = apply(take, flat, convert_to_tensor(positions), axis=1)
    return array.reshape(patches, [batch, *counts, slide.window[0] * slide.window[1] * channels])
