"""WAV files of 16-bit samples. Both ops run on the host."""

import io
import struct
import wave
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io.images import file_contents
from tf2jax_ctrl._library.io.pictures import refusal
from tf2jax_ctrl._ops.image.arguments import require_rank
from tf2jax_ctrl._ops.image.sampling import floats

_FULL_SCALE, _PCM = 2**15, 1


class DecodeWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, start and size. Writers often get the total size wrong, so it is not read."""
    at = 12
    while at < len(data):
        if at + 8 > len(data) or (size := int.from_bytes(data[at + 4 : at + 8], "little")) >= 2**31:
            raise refusal(f"The WAV data has no chunk at offset {at}, where its header claims one.")
        kind = data[at : at + 4]
        yield kind, at + 8, size
        at += 8 + size
        if size % 2 and data[at : at + 1] == b"\0":  # not every writer pads to an even size
            at += 1


def _samples(data: bytes) -> tuple[np.ndarray, int]:
    if data[:4] + data[8:12] != b"RIFFWAVE":
        raise refusal(f"The data is no WAV file: it starts with {data[:12]!r}.")
    samples, channels, rate = None, 0, 0
    for kind, start, size in _chunks(data):
        if kind == b"fmt " and not channels and 16 <= size <= len(data) - start:
            code, channels, rate, bits = struct.unpack_from("<HHI6xH", data, start)
            if code != _PCM or not channels:
                raise refusal(f"decode_wav reads PCM, and this has format {code} and {channels} channels.")
            if bits != 16:
                raise refusal(f"decode_wav reads samples of 16 bits, and these have {bits}.")
        elif kind == b"data" and channels:
            count = size // (2 * channels) * channels
            if start + 2 * count > len(data):
                raise refusal(f"The WAV data has {len(data)} bytes, and its header claims {size} of samples.")
            if samples is not None:
                raise refusal("The WAV data has more than one chunk of samples.")
            samples = np.frombuffer(data, "<i2", count, start).reshape(-1, channels)
    if samples is None:
        raise refusal("The WAV data ends before its format and its samples.")
    return samples, rate


def decode_wav(
    contents: TensorLike, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodeWav:
    """`[samples, channels]` in [-1, 1), and the rate. Missing samples are 0; missing channels, the last."""
    if min(desired_channels, desired_samples) < -1:
        raise invalid_argument("decode_wav: desired_channels and desired_samples must be -1 or more.")
    shape = [None if size == -1 else size for size in (desired_samples, desired_channels)]

    def read(data: np.ndarray) -> list[Any]:
        samples, rate = _samples(data.item())
        count, channels = (found if size is None else size for size, found in zip(shape, samples.shape))
        samples = samples[:count].take(np.arange(channels), 1, mode="clip") / np.float32(_FULL_SCALE)
        return [np.pad(samples, [(0, count - len(samples)), (0, 0)]), rate]

    specs = [TensorSpec(shape, dtypes.float32), TensorSpec([], dtypes.int32)]
    return DecodeWav(*on_host("decode_wav", read, [file_contents("decode_wav", contents)], specs))


def _write(audio: np.ndarray, rate: np.ndarray) -> list[bytes]:
    channels = audio.shape[1]
    if not (0 < channels < 2**15 and 0 < 2 * channels * int(rate) < 2**32):
        raise refusal(f"encode_wav cannot write {channels} channels at a rate of {rate}.")
    scaled = np.nan_to_num(audio).astype(np.float64) * _FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, int(rate), len(audio), "NONE", ""))
        file.writeframes(samples.astype(np.int16).tobytes())
    return [buffer.getvalue()]


def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Tensor:
    """The file for `[samples, channels]`. Values beyond [-1, 1] are clipped."""
    inputs = [floats("encode_wav", audio), convert_to_tensor(sample_rate, dtypes.int32)]
    require_rank("encode_wav", "the audio", inputs[0], 2)
    require_rank("encode_wav", "sample_rate", inputs[1], 0)
    return on_host("encode_wav", _write, inputs, [TensorSpec([], dtypes.string)])[0]
