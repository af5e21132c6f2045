"""For each resizing method, which input pixels along one axis make each output pixel, and with what weights.

Positions are worked out in float32, step by step as TensorFlow does, since a position that rounds the other
way picks another pixel.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_f32 = np.float32
_HALF = _f32(0.5)
_CUBIC_STEPS = 1024  # TensorFlow reads bicubic weights from a table of this length


class Axis(NamedTuple):
    """A change of length, and where the two grids meet."""

    old: int
    new: int
    half_pixel: bool = True
    align_corners: bool = False

    @property
    def scale(self) -> np.float32:
        ends = self.align_corners and self.new > 1
        return _f32(self.old - ends) / _f32(self.new - ends)

    def positions(self) -> np.ndarray:
        """Where each output pixel falls among the input's."""
        steps = np.arange(self.new, dtype=_f32)
        return (steps + _HALF) * self.scale - _HALF if self.half_pixel else steps * self.scale

    def clip(self, indices: np.ndarray) -> np.ndarray:
        return np.clip(indices, 0, self.old - 1).astype(np.int32)


class Taps(NamedTuple):
    """Two arrays of shape `[output pixels, taps]`."""

    indices: np.ndarray
    weights: np.ndarray


@functools.lru_cache(maxsize=64)
def nearest(axis: Axis) -> np.ndarray:
    scaled = (np.arange(axis.new, dtype=_f32) + _HALF * axis.half_pixel) * axis.scale
    return axis.clip(np.floor(scaled.astype(np.float64) + 0.5 * axis.align_corners))


@functools.lru_cache(maxsize=64)
def linear(axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels on either side, and the share of the second."""
    at = axis.positions()
    return axis.clip(np.floor(at)), axis.clip(np.ceil(at)), at - np.floor(at)


def _keys(x: np.ndarray, a: float = -0.5) -> np.ndarray:
    inner, outer = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, inner, np.where(x < 2, outer, 0))


def _mitchell(x: np.ndarray) -> np.ndarray:
    inner, outer = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, inner, np.where(x < 2, outer, 0))


def _lanczos(radius: int, x: np.ndarray) -> np.ndarray:
    return np.where(x <= radius, np.sinc(x) * np.sinc(x / radius), 0)


# Each filter's radius, and its weight at a distance.
FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda x: np.maximum(1 - x, 0)),
    "bicubic": (2, _keys),
    "mitchellcubic": (2, _mitchell),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "lanczos3": (3, functools.partial(_lanczos, 3)),
    "lanczos5": (5, functools.partial(_lanczos, 5)),
}


def _normalized(weights: np.ndarray) -> np.ndarray:
    return (weights / weights.sum(-1, keepdims=True)).astype(_f32)


@functools.lru_cache(maxsize=64)
def cubic(axis: Axis) -> Taps:
    at, offsets = axis.positions()[:, None], np.arange(-1, 3)
    indices = np.floor(at) + offsets
    distances = np.abs(np.rint((at - np.floor(at)) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
    if not axis.half_pixel:
        return Taps(axis.clip(indices), _keys(distances, -0.75).astype(_f32))
    return Taps(axis.clip(indices), _normalized(_keys(distances) * (indices == axis.clip(indices))))


def _spans(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows from `first` to `last`, and which entries count. The rest repeat, so that no NaN spreads."""
    indices = first[:, None] + np.arange(int((last - first).max()) + 1, dtype=first.dtype)
    return np.minimum(indices, last[:, None]), indices <= last[:, None]


@functools.lru_cache(maxsize=64)
def area(axis: Axis) -> Taps:
    edges = np.arange(axis.new + 1, dtype=_f32) * axis.scale
    indices, used = _spans(np.floor(edges[:-1]), np.ceil(edges[1:]) - 1)
    covered = np.minimum(indices + 1, edges[1:, None]) - np.maximum(indices, edges[:-1, None])
    return Taps(axis.clip(indices), covered * used / axis.scale)


@functools.lru_cache(maxsize=64)
def filtered(axis: Axis, method: str, antialias: bool) -> Taps:
    """With `antialias`, the filter widens by as much as the image shrinks."""
    radius, weight = FILTERS[method]
    scale = _f32(1) / (_f32(axis.new) / _f32(axis.old))
    width = max(scale, _f32(1)) if antialias else _f32(1)
    centres, reach = (np.arange(axis.new, dtype=_f32) + _HALF) * scale, _f32(radius) * width
    first, last = np.ceil(centres - reach - _HALF), np.floor(centres + reach - _HALF)
    indices, used = _spans(axis.clip(first), axis.clip(last))
    distances = np.abs((indices.astype(_f32) + _HALF - centres[:, None]) * (_f32(1) / width))
    return Taps(indices, _normalized(weight(distances) * used))
