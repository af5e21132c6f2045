"""Rules for the kernels on images."""

from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.gradient_rules.table import each, restated, slopes
from tf2jax_ctrl._ops.gradient_rules.tools import one_if, only, rows_added
from tf2jax_ctrl._ops.image import colour, resizing, sampling, taps


def _ratio(x: Tensor, positive: Tensor) -> Tensor:
    return only(positive > 0, x / one_if(positive <= 0, positive))


def _hue_and_range(rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    r, g, b = array.unstack(rgb, axis=-1)
    low, high = math.minimum(math.minimum(r, g), b), math.maximum(math.maximum(r, g), b)
    rise = _ratio(array.where(r == high, g - b, array.where(g == high, b - r, r - g)), high - low)
    return array.where(r == high, rise, array.where(g == high, rise + 2, rise + 4)) % 6, low, high


def _shade(hue: Tensor, low: Tensor, high: Tensor) -> Tensor:
    shares = (abs(hue - 3) - 1, 2 - abs(hue - 2), 2 - abs(hue - 4))
    return array.stack([low + (high - low) * math.clip_by_value(share, 0, 1) for share in shares], -1)


@restated(colour._rgb_to_hsv)
def _rgb_to_hsv(rgb: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(rgb)
    return array.stack([hue / 6, _ratio(high - low, high), high], -1)


@restated(colour._turn_hue)
def _turn_hue(rgb: Tensor, delta: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(rgb)
    return _shade((hue + delta * 6) % 6, low, high)


@restated(colour._scale_saturation)
def _scale_saturation(rgb: Tensor, factor: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(rgb)
    return _shade(hue, high * (1 - math.clip_by_value(_ratio(high - low, high) * factor, 0, 1)), high)


def _interpolate(g: Tensor, z: Tensor, images: Tensor, *, axis: taps.Axis, along: int) -> Tensor:
    low, high, share = taps.linear(axis)
    order = list(range(g.ndim))
    order[0], order[along] = order[along], order[0]
    rows = array.transpose(g, order)
    upper = rows * share.reshape(-1, *[1] * (g.ndim - 1))
    summed = rows_added(rows - upper, Tensor(low), axis.old) + rows_added(upper, Tensor(high), axis.old)
    return math.cast(array.transpose(summed, order), images.dtype)


each(resizing.interpolate, _interpolate)
slopes(sampling.with_slope_of, lambda g, *_: g, lambda g, *_: g)
