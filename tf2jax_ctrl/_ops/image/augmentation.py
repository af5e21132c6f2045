"""Random changes to images. They take the same draws as TensorFlow's, so a seed gives the same image."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.image import colour
from tf2jax_ctrl._ops.image.arguments import as_images, require
from tf2jax_ctrl._ops.random.stateful import uniform
from tf2jax_ctrl._ops.random.stateless import stateless_uniform
from tf2jax_ctrl._ops.shape_rules import (
    like,
    ranked,
    shape_from,
)

Draw = Callable[..., Tensor]  # takes a shape, and the keywords that both kinds of `uniform` have


def stateful(seed: int | None) -> Draw:
    return functools.partial(uniform, seed=seed)


def stateless(seed: TensorLike) -> Draw:
    return functools.partial(stateless_uniform, seed=seed)


@operation("image.flip_where", shape=lambda image, draws, axis: like(image), no_gradient=("draws",))
def _flip_where(image: Tensor, draws: Tensor, axis: int) -> Tensor:
    # TensorFlow flips a lone image on a low draw, and one in a batch on a high draw.
    flipped = draws < 0.5 if image.ndim == 3 else draws[:, None, None, None] > 0.5
    return array.where(flipped, array.reverse(image, [axis]), image)


def _flip(op: str, image: TensorLike, axis: int, draw: Draw) -> Tensor:
    image = as_images(op, image)
    return _flip_where(image, draw([] if image.shape.rank == 3 else array.shape(image)[:-3]), axis)


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Reverses the rows of each image, or not, with even odds."""
    return _flip("random_flip_left_right", image, -2, stateful(seed))


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Reverses the columns of each image, or not, with even odds."""
    return _flip("random_flip_up_down", image, -3, stateful(seed))


def stateless_random_flip_left_right(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_left_right`, decided by two integers."""
    return _flip("stateless_random_flip_left_right", image, -2, stateless(seed))


def stateless_random_flip_up_down(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_up_down`, decided by two integers."""
    return _flip("stateless_random_flip_up_down", image, -3, stateless(seed))


def _delta(op: str, max_delta: Any, draw: Draw, limit: float = np.inf) -> Tensor:
    require((max_delta >= 0) & (max_delta <= limit), f"{op}: max_delta must be in [0, {limit}].")
    return draw([], minval=-max_delta, maxval=max_delta)


def _factor(op: str, lower: Any, upper: Any, draw: Draw) -> Tensor:
    require((lower >= 0) & (lower < upper), f"{op} needs 0 <= lower < upper.")
    return draw([], minval=lower, maxval=upper)


@composed("image.random_brightness")
def random_brightness(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by one number in `[-max_delta, max_delta)`."""
    return colour.adjust_brightness(image, _delta("random_brightness", max_delta, stateful(seed)))


@composed("image.stateless_random_brightness")
def stateless_random_brightness(image: TensorLike, max_delta: float, seed: TensorLike) -> Tensor:
    """`random_brightness`, decided by two integers."""
    return colour.adjust_brightness(image, _delta("stateless_random_brightness", max_delta, stateless(seed)))


def random_hue(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_hue` by one number in `[-max_delta, max_delta)`."""
    return colour.adjust_hue(image, _delta("random_hue", max_delta, stateful(seed), 0.5))


def stateless_random_hue(image: TensorLike, max_delta: float, seed: TensorLike) -> Tensor:
    """`random_hue`, decided by two integers."""
    return colour.adjust_hue(image, _delta("stateless_random_hue", max_delta, stateless(seed), 0.5))


def random_contrast(image: TensorLike, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by one factor in `[lower, upper)`."""
    return colour.adjust_contrast(image, _factor("random_contrast", lower, upper, stateful(seed)))


def stateless_random_contrast(image: TensorLike, lower: float, upper: float, seed: TensorLike) -> Tensor:
    """`random_contrast`, decided by two integers."""
    return colour.adjust_contrast(image, _factor("stateless_random_contrast", lower, upper, stateless(seed)))


def random_saturation(image: TensorLike, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by one factor in `[lower, upper)`."""
    return colour.adjust_saturation(image, _factor("random_saturation", lower, upper, stateful(seed)))


def stateless_random_saturation(
    image: TensorLike, lower: float, upper: float, seed: TensorLike = None
) -> Tensor:
    """`random_saturation`, decided by two integers."""
    factor = _factor("stateless_random_saturation", lower, upper, stateless(seed))
    return colour.adjust_saturation(image, factor)


def _crop_shape(op: str, value: Tensor, size: Tensor, draws: Tensor) -> TensorSpec:
    return TensorSpec(ranked(op, shape_from(op, size, "the size"), value.ndim), value.dtype)


@operation("image.crop_at", shape=_crop_shape)
def _crop_at(op: str, value: Tensor, size: Tensor, draws: Tensor) -> Tensor:
    sizes, dims = static_ints(op, "the size", size), dims_of(value)
    if len(sizes) != len(dims) or not all(0 <= wanted <= dim for wanted, dim in zip(sizes, dims)):
        raise InvalidArgumentError(None, None, f"{op}: shape {dims} has no part of size {list(sizes)}.")
    return array.slice(value, draws % [dim - wanted + 1 for wanted, dim in zip(sizes, dims)], sizes)


def _crop(op: str, value: TensorLike, size: TensorLike, draw: Draw) -> Tensor:
    value, sizes = convert_to_tensor(value), convert_to_tensor(size, dtypes.int32)
    draws = draw(array.shape(sizes), maxval=dtypes.int32.max, dtype=dtypes.int32)
    return _crop_at(op, value, sizes, draws)


def random_crop(
    value: TensorLike, size: TensorLike, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A part of `value` at a random place. `size` has an entry for every axis."""
    return _crop("random_crop", value, size, stateful(seed))


def stateless_random_crop(
    value: TensorLike, size: TensorLike, seed: TensorLike, name: str | None = None
) -> Tensor:
    """`random_crop`, decided by two integers."""
    return _crop("stateless_random_crop", value, size, stateless(seed))
