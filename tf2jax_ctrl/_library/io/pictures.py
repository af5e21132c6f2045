"""What the image formats share, and the decoders of WebP and BMP. A header's size is checked first."""

import contextlib
import io
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._base._errors import InvalidArgumentError

MAX_PIXELS = 2**27  # over all frames
PNG = b"\x89PNG\r\n\x1a\n"
_MAGIC = {b"\xff\xd8\xff": "Jpeg", PNG: "Png", b"GIF8": "Gif", b"BM": "Bmp"}


def refusal(message: str) -> InvalidArgumentError:
    return InvalidArgumentError(None, None, message)


def damage(kind: str, data: bytes, fault: object) -> InvalidArgumentError:
    return refusal(f"The {kind} data, of {len(data)} bytes, is damaged: {fault}.")


def kind_of(data: bytes) -> str:
    """The format, as Pillow spells it in the name of its plugin."""
    if data[:4] + data[8:12] == b"RIFFWEBP":
        return "WebP"
    for magic, kind in _MAGIC.items():
        if data.startswith(magic):
            return kind
    found = f"starts with {data[:16]!r}" if data else "is empty"
    raise refusal(
        f"Unknown image file format: the data {found}. One of JPEG, PNG, GIF, BMP and WebP is required. "
        "For a path, call tf.io.read_file first."
    )


def check_size(*sizes: int) -> None:
    if not 0 < math.prod(sizes) <= MAX_PIXELS:
        claimed = " x ".join(map(str, sizes))
        raise refusal(f"The image's header claims {claimed} pixels. It may have from 1 to {MAX_PIXELS}.")


@contextlib.contextmanager
def opened(data: bytes, kind: str) -> Iterator[Any]:
    """The file, of which only the header has been read."""
    plugin = _extras.require(f"PIL.{kind}ImagePlugin", "io", "Decoding an image")
    too_large = _extras.require("PIL.Image", "io", "Decoding an image").DecompressionBombError
    try:
        with getattr(plugin, f"{kind}ImageFile")(io.BytesIO(data)) as picture:
            check_size(*picture.size)
            yield picture
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error, too_large) as error:
        raise damage(kind.upper(), data, error) from None


def pixels_of(picture: Any, mode: str) -> np.ndarray:
    return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Adds colour, and adds or drops alpha."""
    count = pixels.shape[-1]
    if channels in (0, count):
        return pixels
    colour = pixels[..., : 1 if count < 3 else 3]
    if channels >= 3 > count:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return colour
    opaque = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, opaque if count % 2 else pixels[..., -1:]], -1)


def decode_webp(data: bytes, channels: int, every: bool) -> np.ndarray:
    """All the frames or the first, along a first axis. As in TensorFlow, an animation always has alpha."""
    if channels not in (0, 3, 4):
        raise refusal(f"A WEBP image cannot decode to {channels} channels.")
    with opened(data, "WebP") as picture:
        count = picture.n_frames if every else 1
        channels = channels or (4 if picture.mode == "RGBA" or picture.n_frames > 1 else 3)
        check_size(count, *picture.size)
        frames = np.zeros((count, picture.height, picture.width, channels), np.uint8)
        for i, frame in enumerate(frames):
            picture.seek(i)
            frame[...] = pixels_of(picture, "RGBA")[..., :channels]
        return frames


def decode_bmp(data: bytes, channels: int) -> np.ndarray:
    """The stored bytes, as TensorFlow gives them: with a fourth as alpha, and with no palette applied."""
    if len(data) < 34:
        raise refusal(f"The BMP data, of {len(data)} bytes, ends inside its header.")
    start, width, height, bits, compression = struct.unpack_from("<10xI4xii2xHI", data)
    if bits not in (8, 24, 32) or compression not in (0, 3):
        raise refusal(f"A BMP image must be uncompressed, with 8, 24 or 32 bits a pixel. It has {bits}.")
    check_size(width, abs(height))
    count, row = bits // 8, (bits * width + 31) // 32 * 4
    if (needed := start + row * (abs(height) - 1) + width * count) > len(data):
        raise refusal(f"The BMP data has {len(data)} bytes, and its header claims {needed}.")
    pixels = np.ndarray((abs(height), width, count), np.uint8, data, start, (row, count, 1))
    pixels = pixels[:: -1 if height > 0 else 1, :, [2, 1, 0, 3][:count] if count > 1 else [0]]
    if channels == 1 < count:
        raise refusal("A BMP image in colour cannot decode to 1 channel. Use tf.image.rgb_to_grayscale.")
    return with_channels(pixels, channels)
