"""A summary for each of TensorBoard's dashboards, in the form that its plugin reads."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core import text as texts
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._library.io.audio import encode_wav
from tf2jax_ctrl._library.io.images import encode_png
from tf2jax_ctrl._library.io.summaries.writing import emit, summary_of
from tf2jax_ctrl._ops.image.colour import convert_image_dtype
from tf2jax_ctrl._ops.strings.common import bad_value

_WAV = b"\x10\x0b"  # an AudioPluginData that names the encoding
_BUCKETS = 30


def _write(
    plugin: str,
    name: str | None,
    step: Any,
    description: str | None,
    make: Callable[..., np.ndarray],
    inputs: Sequence[TensorLike],
    rank: int | None = None,
) -> Tensor:
    """Writes what `make` gives for the inputs' arrays, of which the first must have this rank."""
    kind = plugin.removesuffix("s")
    tag = context.name_scope + (name or f"{kind}_summary")
    plugin_data = {"plugin_name": plugin, "content": _WAV if plugin == "audio" else b""}
    metadata = {"plugin_data": plugin_data, "summary_description": description}

    def check(shape: Any, error: Callable[[str], Exception]) -> None:
        if rank is not None and len(shape) != rank:
            raise error(f"summary.{kind}: the data of {tag!r} must have {rank} axes, not the shape {shape}.")

    def tensors() -> list[Tensor]:
        found = [convert_to_tensor(x) for x in inputs]
        if (found[0].dtype is dtypes.string) != (plugin == "text"):
            raise TypeError(f"summary.{kind} cannot take {found[0].dtype.name}, which {tag!r} is.")
        if found[0].shape.rank is not None:
            check(found[0].shape, ValueError)
        return found

    def summaries(*arrays: np.ndarray) -> list[Any]:
        check(arrays[0].shape, bad_value)
        return summary_of(tag, make(*arrays), metadata)

    return emit(tensors, summaries, step)


def scalar(name: str, data: TensorLike, step: Any = None, description: str | None = None) -> Tensor:
    """Writes a number, as float32. Returns whether it did."""
    return _write("scalars", name, step, description, lambda x: x.astype(np.float32), [data], rank=0)


def text(name: str, data: TensorLike, step: Any = None, description: str | None = None) -> Tensor:
    """Writes strings, which TensorBoard shows as Markdown."""
    return _write("text", name, step, description, lambda x: x, [data])


def _histogram(data: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """For each bucket its two edges and its count."""
    values, count = data.astype(np.float64).ravel(), max(int(buckets), 0)
    if not (values.size and count):
        return np.zeros((count, 3))
    low, high = values.min(), values.max()
    with np.errstate(all="ignore"):
        edges = np.array([low, *np.linspace(low, high, count + 1)[1:]])
        places = np.full(values.size, count) if low == high else (values - low) / ((high - low) / count)
    counts = np.bincount(np.minimum(places[np.isfinite(places)], count - 1).astype(int), minlength=count)
    return np.stack([edges[:-1], edges[1:], counts], 1)


def histogram(
    name: str, data: TensorLike, step: Any = None, buckets: TensorLike = None, description: str | None = None
) -> Tensor:
    """Writes how many elements fall in each of 30, or `buckets`, equal parts of their range."""
    return _write(
        "histograms", name, step, description, _histogram, [data, _BUCKETS if buckets is None else buckets]
    )


def _first(data: np.ndarray, most: np.ndarray) -> np.ndarray:
    if most < 0:
        raise bad_value(f"A summary's max_outputs must not be negative, but is {most}.")
    return data[: int(most)]


def _images(data: np.ndarray, most: np.ndarray) -> np.ndarray:
    pictures = convert_image_dtype(_first(data, most), dtypes.uint8, saturate=True)
    return texts.array(
        [b"%d" % data.shape[2], b"%d" % data.shape[1], *(encode_png(x).numpy() for x in pictures)]
    )


def image(
    name: str, data: TensorLike, step: Any = None, max_outputs: TensorLike = 3, description: str | None = None
) -> Tensor:
    """Writes the first images of a batch `[k, height, width, channels]`. Floats are clipped to [0, 1]."""
    return _write("images", name, step, description, _images, [data, max_outputs], rank=4)


def _clips(data: np.ndarray, rate: np.ndarray, most: np.ndarray) -> np.ndarray:
    clips = [encode_wav(clip, int(rate)).numpy() for clip in _first(data, most).astype(np.float32)]
    return texts.array([[clip, b""] for clip in clips]).reshape(-1, 2)


def audio(
    name: str,
    data: TensorLike,
    sample_rate: TensorLike,
    step: Any = None,
    max_outputs: TensorLike = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Writes the first clips of a batch `[k, samples, channels]` of floats in [-1, 1]."""
    if encoding not in (None, "wav"):
        raise ValueError(f'summary.audio: encoding must be "wav", not {encoding!r}.')
    return _write("audio", name, step, description, _clips, [data, sample_rate, max_outputs], rank=3)
