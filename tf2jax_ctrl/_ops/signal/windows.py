"""Window functions, and the mel filter bank."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_int, static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array.creation import ones
from tf2jax_ctrl._ops.array.joining import concat
from tf2jax_ctrl._ops.math.special import bessel_i0e
from tf2jax_ctrl._ops.shape_rules import (
    integer,
    shape_from,
)


def _require_floats(op: str, dtype: Any) -> None:
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"{op}: dtype must be a floating type, not {dtype!r}.")


def _length(op: str, window_length: TensorLike, dtype: Any) -> int:
    _require_floats(op, dtype)
    length = static_int(op, "window_length", window_length)
    if length < 0:
        raise ValueError(f"{op}: window_length must not be negative, but is {length}.")
    return length


def _window(op: str, window_length: TensorLike, dtype: Any) -> TensorSpec:
    _require_floats(op, dtype)
    length = (
        None if integer(op, "window_length", window_length) is None else _length(op, window_length, dtype)
    )
    return TensorSpec([length], convert_to_tensor(0, dtype).dtype)


def _cosine_shape(op: str) -> ShapeRule:
    return lambda window_length, periodic=True, dtype=dtypes.float32, name=None: _window(
        op, window_length, dtype
    )


def _vorbis_shape(
    window_length: TensorLike, dtype: Any = dtypes.float32, name: str | None = None
) -> TensorSpec:
    return _window("vorbis_window", window_length, dtype)


def _kaiser_shape(op: str, multiple: int) -> ShapeRule:
    def rule(
        window_length: TensorLike,
        beta: TensorLike = 12.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> TensorSpec:
        spec = _window(op, window_length, dtype)
        length = spec.shape[0] and spec.shape[0] // multiple * multiple
        return TensorSpec([length] if convert_to_tensor(beta).ndim == 0 else None, spec.dtype)

    return rule


def _raised_cosine(op: str, window_length: TensorLike, periodic: Any, dtype: Any, level: float) -> Tensor:
    length = _length(op, window_length, dtype)
    if length == 1:
        return ones([1], dtype)
    # TensorFlow's window of an odd length is symmetric, whatever `periodic` says.
    period = length - 1 + (bool(require_static(op, "periodic", periodic)) and length % 2 == 0)
    return convert_to_tensor(level - (1 - level) * np.cos(2 * np.pi * np.arange(length) / period), dtype)


@operation("signal.hann_window", shape=_cosine_shape("hann_window"))
def hann_window(
    window_length: TensorLike, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Hann window."""
    return _raised_cosine("hann_window", window_length, periodic, dtype, 0.5)


@operation("signal.hamming_window", shape=_cosine_shape("hamming_window"))
def hamming_window(
    window_length: TensorLike, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Hamming window."""
    return _raised_cosine("hamming_window", window_length, periodic, dtype, 0.54)


@operation("signal.vorbis_window", shape=_vorbis_shape)
def vorbis_window(window_length: TensorLike, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """The power-complementary window of the Vorbis codec."""
    length = _length("vorbis_window", window_length, dtype)
    return convert_to_tensor(
        np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2), dtype
    )


@operation("signal.kaiser_window", shape=_kaiser_shape("kaiser_window", 1))
def kaiser_window(
    window_length: TensorLike, beta: TensorLike = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Kaiser window. A larger `beta` makes it narrower."""
    length = _length("kaiser_window", window_length, dtype)
    if length == 1:
        return ones([1], dtype)
    beta = math.cast(beta, dtype)
    height = beta * np.sqrt(1 - np.linspace(-1, 1, length) ** 2)
    return math.exp(height - beta) * bessel_i0e(height) / bessel_i0e(beta)


@operation("signal.kaiser_bessel_derived_window", shape=_kaiser_shape("kaiser_bessel_derived_window", 2))
def kaiser_bessel_derived_window(
    window_length: TensorLike, beta: TensorLike = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Kaiser-Bessel-derived window, of an even length."""
    half = _length("kaiser_bessel_derived_window", window_length, dtype) // 2
    sums = math.cumsum(kaiser_window(half + 1, beta, dtype))
    rising = math.sqrt(sums[:-1] / sums[-1])
    return concat([rising, rising[::-1]], 0)


def _mel_shape(
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> TensorSpec:
    _require_floats(op := "linear_to_mel_weight_matrix", dtype)
    return TensorSpec(shape_from(op, [num_spectrogram_bins, num_mel_bins]), convert_to_tensor(0, dtype).dtype)


@operation("signal.linear_to_mel_weight_matrix", shape=_mel_shape)
def linear_to_mel_weight_matrix(
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The matrix of triangular filters that takes a spectrogram to the mel scale."""
    op = "linear_to_mel_weight_matrix"
    _require_floats(op, dtype)
    bands, bins = (static_int(op, "the number of bins", n) for n in (num_mel_bins, num_spectrogram_bins))
    given = (
        convert_to_tensor(x, None, dtypes.float64) for x in (lower_edge_hertz, upper_edge_hertz, sample_rate)
    )
    lower, upper, rate = (math.cast(x, dtypes.float64) for x in given)
    in_order = (lower >= 0) & (lower < upper) & (upper <= rate / 2)
    message = f"{op} needs num_mel_bins > 0 and 0 <= lower_edge_hertz < upper_edge_hertz <= sample_rate / 2."
    if bands < 1 or static_value(in_order) == np.False_:
        raise ValueError(message)
    check(in_order, message)
    # The mel scale's factor cancels, so it is left out.
    pitches = math.log1p(np.linspace(0, 0.5, bins)[:, None] * rate / 700)
    low, high = math.log1p(lower / 700), math.log1p(upper / 700)
    distances = abs((pitches - low) / (high - low) * (bands + 1) - np.arange(1.0, bands + 1))
    return math.cast(math.maximum(1 - distances, 0), dtype)
