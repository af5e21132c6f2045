"""Differences between neighbouring pixels, and between two images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.image.arguments import as_images
from tf2jax_ctrl._ops.image.colour import convert_image_dtype
from tf2jax_ctrl._ops.math import add_n, cast, log, reduce_mean, reduce_prod, reduce_sum, softmax, square
from tf2jax_ctrl._ops.math._common import FLOAT, operand
from tf2jax_ctrl._ops.nn.activations import relu
from tf2jax_ctrl._ops.shape_rules import (
    integer,
)

_PIXELS = [-3, -2, -1]
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik, 2003


def _steps(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    down, across = _steps(as_images("total_variation", images))
    return reduce_sum(abs(down), _PIXELS) + reduce_sum(abs(across), _PIXELS)


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """For a batch, the step from each pixel to the one below, and to the one on its right."""
    down, across = _steps(as_images("image_gradients", image, (4,)))
    none, one = [0, 0], [0, 1]
    return array.pad(down, [none, one, none, none]), array.pad(across, [none, none, one, none])


def sobel_edges(image: TensorLike) -> Tensor:
    """For a batch, the vertical and the horizontal Sobel filter of each channel, on a new last axis."""
    x = array.pad(operand("sobel_edges", image, FLOAT), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return array.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


def _common_shape(op: str, a: TensorLike, b: TensorLike) -> TensorShape:
    """The shape of two batches of images, once they are broadcast."""
    one, other = as_images(op, a, None).shape, as_images(op, b, None).shape
    try:
        return broadcast_shapes(op, one[:-3], other[:-3]) + one[-3:].merge_with(other[-3:])
    except ValueError:
        raise invalid_argument(f"{op} cannot compare images of shapes {one} and {other}.") from None


def _comparable(op: str, a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    """Both images and their range, as float32."""
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    _common_shape(op, a, b)
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def _psnr_shape(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> TensorSpec:
    batch = _common_shape("psnr", a, b)[:-3]
    return TensorSpec(broadcast_shapes("psnr", batch, convert_to_tensor(max_val).shape), dtypes.float32)


@operation("image.psnr", shape=_psnr_shape)
def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b, peak = _comparable("psnr", a, b, max_val)
    return (2 * log(peak) - log(reduce_mean(square(a - b), _PIXELS))) * (10 / math.log(10))


def _blur(x: Tensor, weights: list[Tensor]) -> Tensor:
    """The weighted mean over each square window that fits."""
    rows, columns = (size - len(weights) + 1 for size in dims_of(x)[-3:-1])
    x = add_n([weight * x[..., i : i + rows, :, :] for i, weight in enumerate(weights)])
    return add_n([weight * x[..., i : i + columns, :] for i, weight in enumerate(weights)])


def _similarity(
    op: str, a: Tensor, b: Tensor, peak: Tensor, size: TensorLike, sigma: TensorLike, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each window and channel, the likeness in brightness, and that in contrast and structure."""
    size = static_int(op, "filter_size", size)
    if not 0 < size <= min(dims_of(a)[-3:-1]):
        raise invalid_argument(
            f"{op}: a filter of size {size} does not fit in images of shape {a.shape}. Pass a smaller "
            "filter_size, or larger images."
        )
    offsets = np.arange(size, dtype=np.float32) - (size - 1) / 2
    weights = array.unstack(softmax(-0.5 / square(cast(sigma, dtypes.float32)) * offsets**2))
    a, b = a + array.zeros_like(b), b + array.zeros_like(a)
    mean_a, mean_b, cross, squares = array.unstack(_blur(array.stack([a, b, a * b, a * a + b * b]), weights))
    product, power = 2 * mean_a * mean_b, square(mean_a) + square(mean_b)
    c1, c2 = square(k1 * peak), square(k2 * peak)
    return (product + c1) / (power + c1), (2 * cross - product + c2) / (squares - power + c2)


def _ssim_shape(
    a: Tensor, b: Tensor, max_val: TensorLike, options: tuple[TensorLike, ...], each: bool
) -> TensorSpec:
    shape, size = _common_shape("ssim", a, b), integer("ssim", "filter_size", options[0])
    space = [None if None in (size, shape[i]) else max(shape[i] - size + 1, 1) for i in (-3, -2)]
    levels = (convert_to_tensor(level).shape for level in (max_val, *options[2:]))
    windows = broadcast_shapes("ssim", shape[:-3] + [*space, shape[-1]], *levels)
    return TensorSpec(windows[: -1 if each else -3], dtypes.float32)


@operation("image.ssim", shape=_ssim_shape)
def _ssim(a: Tensor, b: Tensor, max_val: TensorLike, options: tuple[TensorLike, ...], each: bool) -> Tensor:
    a, b, peak = _comparable("ssim", a, b, max_val)
    brightness, structure = _similarity("ssim", a, b, peak, *options)
    return reduce_mean(brightness * structure, -1 if each else _PIXELS)


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity (Wang et al., 2004) of each pair of images, or of each window in them."""
    a, b = as_images("ssim", img1, None), as_images("ssim", img2, None)
    a.shape[-3:].assert_is_compatible_with(b.shape[-3:])
    return _ssim(a, b, max_val, (filter_size, filter_sigma, k1, k2), bool(return_index_map))


def _halved(x: Tensor) -> Tensor:
    *batch, rows, columns, channels = dims_of(x)
    x = array.pad(x, [*[[0, 0]] * len(batch), [0, rows % 2], [0, columns % 2], [0, 0]], "SYMMETRIC")
    return reduce_mean(array.reshape(x, [*batch, -(-rows // 2), 2, -(-columns // 2), 2, channels]), [-4, -2])


def _multiscale_shape(
    img1: TensorLike, img2: TensorLike, max_val: TensorLike, *_: Any, **__: Any
) -> TensorSpec:
    op = "ssim_multiscale"
    batch = broadcast_shapes(
        op, _common_shape(op, img1, img2)[:-3] + [1] * 3, convert_to_tensor(max_val).shape
    )
    return TensorSpec(batch[:-3], dtypes.float32)


@operation("image.ssim_multiscale", shape=_multiscale_shape)
def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    power_factors: Sequence[float] = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """`ssim` over one scale for each of `power_factors`, each half the size of the last."""
    op, scores = "ssim_multiscale", []
    a, b, peak = _comparable(op, img1, img2, max_val)
    for left in reversed(range(len(power_factors))):
        brightness, structure = _similarity(op, a, b, peak, filter_size, filter_sigma, k1, k2)
        scores.append(relu(reduce_mean(structure if left else brightness * structure, [-3, -2])))
        a, b = _halved(a), _halved(b)
    return reduce_mean(reduce_prod(array.stack(scores, -1) ** power_factors, -1), -1)
