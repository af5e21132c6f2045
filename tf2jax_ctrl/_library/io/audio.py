"""WAV files of 16-bit samples. Both ops run on the host."""

import io
import struct
import wave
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

_FULL_SCALE = 2**15


class DecodeWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def _samples(data: bytes) -> tuple[np.ndarray, int]:
    try:
        with wave.open(io.BytesIO(data)) as file:
            channels, width, rate, count, *_ = file.getparams()
            if width != 2:
                raise refusal(f"decode_wav reads samples of 16 bits, and these have {8 * width}.")
            size = 2 * count * channels
            if size > len(data) or len(stored := file.readframes(count)) < size:
                raise refusal(f"The WAV data has {len(data)} bytes, and its header claims {size} of samples.")
    except (wave.Error, EOFError, RuntimeError, struct.error) as error:
        raise refusal(f"The data is no WAV file of 16-bit PCM: {str(error) or 'it ends too soon'}.") from None
    return np.frombuffer(stored, np.int16).reshape(count, channels), rate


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
