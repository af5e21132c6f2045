"""Cutting a signal into overlapping frames, and the transforms of such frames."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.array.joining import concat, split
from tf2jax_ctrl._ops.array.rearranging import pad, tile
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.math.reductions import reduce_sum
from tf2jax_ctrl._ops.math.segments import segment_total
from tf2jax_ctrl._ops.signal.fourier import dct, irfft, rfft
from tf2jax_ctrl._ops.signal.windows import hann_window, vorbis_window


def _signal(op: str, value: TensorLike, rank: int) -> Tensor:
    x = convert_to_tensor(value)
    if x.ndim < rank:
        raise ValueError(f"{op} takes a tensor of rank {rank} or more, not shape {x.shape}.")
    return x


def _positive(op: str, what: str, value: TensorLike) -> int:
    if (found := static_int(op, what, value)) < 1:
        raise invalid_argument(f"{op}: {what} must be positive, not {found}.")
    return found


def _extended(x: Tensor, length: int, axis: int = -1, value: TensorLike = 0) -> Tensor:
    widths = np.zeros((x.ndim, 2), int)
    widths[axis, 1] = max(length - x.shape[axis], 0)
    return pad(x, widths, constant_values=value)


def _positions(xp: Namespace, count: int, length: int, step: int) -> Array:
    return xp.arange(count)[:, None] * step + xp.arange(length)


def _frame(xp: Namespace, x: Array, *, length: int, step: int, axis: int) -> Array:
    count = max((x.shape[axis] - length) // step + 1, 0)
    return take(xp, x, _positions(xp, count, length, step), axis=axis)


@operation("signal.frame")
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


@operation("signal.overlap_and_add")
def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> Tensor:
    """Adds up frames of shape `[..., frames, samples]` that start `frame_step` apart."""
    op = "overlap_and_add"
    return apply(_overlap_and_add, _signal(op, signal, 2), step=_positive(op, "frame_step", frame_step))


def _windowed(frames: Tensor, window_fn: Any, otherwise: float = 1.0) -> Tensor:
    return frames * (otherwise if window_fn is None else window_fn(frames.shape[-1], dtype=frames.dtype))


def _fft_length(op: str, fft_length: TensorLike, frame_length: TensorLike) -> int:
    if fft_length is None:
        return 1 << (_positive(op, "frame_length", frame_length) - 1).bit_length()
    return _positive(op, "fft_length", fft_length)


@operation("signal.stft")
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


@operation("signal.inverse_stft")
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
    length = _positive(op, "frame_length", frame_length)
    frames = irfft(_signal(op, stfts, 2), [_fft_length(op, fft_length, length)])
    return overlap_and_add(_windowed(_extended(frames[..., :length], length), window_fn), frame_step)


def inverse_stft_window_fn(
    frame_step: TensorLike, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window function for `inverse_stft` that makes up for `forward_window_fn`."""

    def inverse_window(frame_length: TensorLike, dtype: Any) -> Tensor:
        window = convert_to_tensor(forward_window_fn(frame_length, dtype=dtype))
        step = _positive("inverse_stft_window_fn", "frame_step", frame_step)
        overlaps = -(-len(window) // step)
        power = reduce_sum(reshape(_extended(window * window, overlaps * step), (overlaps, step)), 0)
        return window / tile(power, [overlaps])[: len(window)]

    return inverse_window


@operation("signal.mdct")
def mdct(
    signals: TensorLike,
    frame_length: TensorLike,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified discrete cosine transform of frames that overlap by half."""
    length = _positive("mdct", "frame_length", frame_length)
    if length % 4:
        raise ValueError(f"mdct: frame_length must be a multiple of 4, not {length}.")
    a, b, c, d = split(_windowed(frame(signals, length, length // 2, pad_end), window_fn, 0.5**0.5), 4, -1)
    return dct(concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm)


@operation("signal.inverse_mdct")
def inverse_mdct(
    mdcts: TensorLike, window_fn: Any = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undoes `mdct`, except for half a frame at each end."""
    x = _signal("inverse_mdct", mdcts, 2)
    p, q = split(dct(x, 4, norm=norm) * (1 if norm else 0.5 / x.shape[-1]), 2, -1)
    frames = concat([q, -q[..., ::-1], -p[..., ::-1], -p], -1)
    return overlap_and_add(_windowed(frames, window_fn, 0.5**0.5), x.shape[-1])


@operation("signal.mfccs_from_log_mel_spectrograms")
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: TensorLike, name: str | None = None) -> Tensor:
    """The mel-frequency cepstral coefficients, scaled as in HTK."""
    x = convert_to_tensor(log_mel_spectrograms, dtype_hint=dtypes.float32)
    return dct(x) / math.sqrt(2 * x.shape[-1])
