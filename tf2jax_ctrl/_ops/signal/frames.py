"""Cutting a signal into overlapping frames, and the transforms of such frames."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import FROM_PARTS, composed, operation
from tf2jax_ctrl._core.static import static_axis, static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.array.joining import concat, split
from tf2jax_ctrl._ops.array.rearranging import pad, tile
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.array.shapes import shape
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.elementwise import sqrt
from tf2jax_ctrl._ops.math.reductions import reduce_sum
from tf2jax_ctrl._ops.math.segments import segment_total
from tf2jax_ctrl._ops.shape_rules import integer, like
from tf2jax_ctrl._ops.signal.fourier import dct, irfft, rfft
from tf2jax_ctrl._ops.signal.windows import hann_window, vorbis_window


def _signal(op: str, value: TensorLike, rank: int) -> Tensor:
    x = convert_to_tensor(value)
    if x.ndim is not None and x.ndim < rank:
        raise ValueError(f"{op} takes a tensor of rank {rank} or more, not shape {x.shape}.")
    return x


def _positive(op: str, what: str, value: TensorLike) -> int:
    if (found := static_int(op, what, value)) < 1:
        raise invalid_argument(f"{op}: {what} must be positive, not {found}.")
    return found


def _if_known(op: str, what: str, value: TensorLike) -> int | None:
    return None if integer(op, what, value) is None else _positive(op, what, value)


def _last_size(x: Tensor) -> Any:
    """An int where it is known, and otherwise a scalar."""
    return shape(x)[-1] if x.shape[-1] is None else x.shape[-1]


def _extended(x: Tensor, length: int, axis: int = -1, value: TensorLike = 0) -> Tensor:
    widths = np.zeros((x.ndim, 2), int)
    widths[axis, 1] = max(length - x.shape[axis], 0)
    return pad(x, widths, constant_values=value)


def _positions(xp: Namespace, count: int, length: int, step: int) -> Array:
    return xp.arange(count)[:, None] * step + xp.arange(length)


def _frame(xp: Namespace, x: Array, *, length: int, step: int, axis: int) -> Array:
    count = max((x.shape[axis] - length) // step + 1, 0)
    return take(xp, x, _positions(xp, count, length, step), axis=axis)


def _frames_shape(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: str | None = None,
) -> TensorSpec:
    x = _signal("frame", signal, 1)
    length, step = (
        _if_known("frame", "frame_length", frame_length),
        _if_known("frame", "frame_step", frame_step),
    )
    if x.ndim is None or integer("frame", "the axis", axis) is None:
        return TensorSpec(x.ndim and [None] * (x.ndim + 1), x.dtype)
    axis = static_axis("frame", axis, x.ndim)
    size, count = x.shape[axis], None
    if size is not None and step and pad_end:
        count = -(-size // step)
    elif size is not None and step and length:
        count = max((size - length) // step + 1, 0)
    return TensorSpec(x.shape[:axis] + [count, length] + x.shape[axis + 1 :], x.dtype)


@operation("signal.frame", shape=_frames_shape)
def frame(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replaces `axis` by two: the frames, and the samples of each. `pad_end` keeps incomplete frames."""
    x = _signal("frame", signal, 1)
    length, step = (
        _positive("frame", "frame_length", frame_length),
        _positive("frame", "frame_step", frame_step),
    )
    axis = static_axis("frame", axis, x.ndim)
    if pad_end:
        x = _extended(x, (x.shape[axis] - 1) // step * step + length, axis, pad_value)
    return apply(_frame, x, length=length, step=step, axis=axis)


def _overlap_and_add(xp: Namespace, x: Array, *, step: int) -> Array:
    count, length = x.shape[-2:]
    frames, total = xp.moveaxis(x, (-2, -1), (0, 1)), max((count - 1) * step + length, 0)
    return xp.moveaxis(segment_total(xp, frames, _positions(xp, count, length, step), count=total), 0, -1)


def _added_shape(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> TensorSpec:
    x, step = _signal("overlap_and_add", signal, 2), _if_known("overlap_and_add", "frame_step", frame_step)
    count, length = x.shape[-2], x.shape[-1]
    total = None if None in (count, length, step) else max((count - 1) * step + length, 0)
    return TensorSpec(x.shape[:-2] + [total], x.dtype)


@operation("signal.overlap_and_add", shape=_added_shape)
def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> Tensor:
    """Adds up frames of shape `[..., frames, samples]` that start `frame_step` apart."""
    op = "overlap_and_add"
    return apply(_overlap_and_add, _signal(op, signal, 2), step=_positive(op, "frame_step", frame_step))


def _windowed(frames: Tensor, window_fn: Any, otherwise: float = 1.0) -> Tensor:
    return frames * (otherwise if window_fn is None else window_fn(_last_size(frames), dtype=frames.dtype))


@operation("signal.enclosing_power_of_two", shape=lambda length: TensorSpec([], dtypes.int32))
def _enclosing_power_of_two(length: TensorLike) -> Tensor:
    return convert_to_tensor(1 << (_positive("stft", "frame_length", length) - 1).bit_length(), dtypes.int32)


def _fft_length(op: str, fft_length: TensorLike, frame_length: TensorLike) -> Any:
    if fft_length is not None:
        return _if_known(op, "fft_length", fft_length) or fft_length
    length = _if_known(op, "frame_length", frame_length)
    return _enclosing_power_of_two(frame_length) if length is None else 1 << (length - 1).bit_length()


@composed("signal.stft")
def stft(
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The Fourier transform of each windowed frame, by default padded to a power of 2."""
    frames = _windowed(frame(signals, frame_length, frame_step, pad_end), window_fn)
    return rfft(frames, [_fft_length("stft", fft_length, frame_length)])


def _fitted_shape(frames: Tensor, length: TensorLike) -> TensorSpec:
    return TensorSpec(frames.shape[:-1] + [_if_known("inverse_stft", "frame_length", length)], frames.dtype)


@operation("signal.cut_or_pad", shape=_fitted_shape)
def _cut_or_pad(frames: Tensor, length: TensorLike) -> Tensor:
    length = _positive("inverse_stft", "frame_length", length)
    return _extended(frames[..., :length], length)


@composed("signal.inverse_stft")
def inverse_stft(
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    """Undoes `stft`, when `window_fn` comes from `inverse_stft_window_fn`."""
    op = "inverse_stft"
    frames = irfft(_signal(op, stfts, 2), [_fft_length(op, fft_length, frame_length)])
    return overlap_and_add(_windowed(_cut_or_pad(frames, frame_length), window_fn), frame_step)


@operation("signal.inverse_window", shape=lambda window, frame_step: like(window))
def _inverse_window(window: Tensor, frame_step: TensorLike) -> Tensor:
    step = _positive("inverse_stft_window_fn", "frame_step", frame_step)
    overlaps = -(-len(window) // step)
    power = reduce_sum(reshape(_extended(window * window, overlaps * step), (overlaps, step)), 0)
    return window / tile(power, [overlaps])[: len(window)]


def inverse_stft_window_fn(
    frame_step: TensorLike, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window function for `inverse_stft` that makes up for `forward_window_fn`."""

    def inverse_window(frame_length: TensorLike, dtype: Any) -> Tensor:
        return _inverse_window(convert_to_tensor(forward_window_fn(frame_length, dtype=dtype)), frame_step)

    return inverse_window


@composed("signal.mdct")
def mdct(
    signals: TensorLike,
    frame_length: TensorLike,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified discrete cosine transform of frames that overlap by half."""
    length = _if_known("mdct", "frame_length", frame_length) or frame_length
    if isinstance(length, int) and length % 4:
        raise ValueError(f"mdct: frame_length must be a multiple of 4, not {length}.")
    a, b, c, d = split(_windowed(frame(signals, length, length // 2, pad_end), window_fn, 0.5**0.5), 4, -1)
    return dct(concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm)


@composed("signal.inverse_mdct")
def inverse_mdct(
    mdcts: TensorLike, window_fn: Any = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undoes `mdct`, except for half a frame at each end."""
    x = _signal("inverse_mdct", mdcts, 2)
    size = _last_size(x)
    p, q = split(dct(x, 4, norm=norm) * (1 if norm else 0.5 / cast(size, x.dtype)), 2, -1)
    frames = concat([q, -q[..., ::-1], -p[..., ::-1], -p], -1)
    return overlap_and_add(_windowed(frames, window_fn, 0.5**0.5), size)


@operation("signal.mfccs_from_log_mel_spectrograms", shape=FROM_PARTS)
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: TensorLike, name: str | None = None) -> Tensor:
    """The mel-frequency cepstral coefficients, scaled as in HTK."""
    x = convert_to_tensor(log_mel_spectrograms, dtype_hint=dtypes.float32)
    return dct(x) / sqrt(2 * cast(_last_size(x), x.dtype))
