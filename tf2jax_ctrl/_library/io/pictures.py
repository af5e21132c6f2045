"""Image files to arrays and back. Pillow decodes, after the header's size has been checked."""

import contextlib
import io
import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._base._errors import InvalidArgumentError

MAX_PIXELS = 2**27  # over all frames
_PNG = b"\x89PNG\r\n\x1a\n"
_MAGIC = {b"\xff\xd8\xff": "Jpeg", _PNG: "Png", b"GIF8": "Gif", b"BM": "Bmp"}
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # libpng's, in 15 bits


def refusal(message: str) -> InvalidArgumentError:
    return InvalidArgumentError(None, None, message)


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


def _check_size(*sizes: int) -> None:
    if not 0 < math.prod(sizes) <= MAX_PIXELS:
        claimed = " x ".join(map(str, sizes))
        raise refusal(f"The image's header claims {claimed} pixels. It may have from 1 to {MAX_PIXELS}.")


@contextlib.contextmanager
def _opened(data: bytes, kind: str) -> Iterator[Any]:
    """The file, of which only the header has been read."""
    plugin = _extras.require(f"PIL.{kind}ImagePlugin", "io", "Decoding an image")
    too_large = _extras.require("PIL.Image", "io", "Decoding an image").DecompressionBombError
    try:
        with getattr(plugin, f"{kind}ImageFile")(io.BytesIO(data)) as picture:
            _check_size(*picture.size)
            yield picture
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error, too_large) as error:
        raise refusal(f"The {kind.upper()} data, of {len(data)} bytes, is damaged: {error}") from None


def _pixels(picture: Any, mode: str) -> np.ndarray:
    return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Adds or drops colour and alpha."""
    count = pixels.shape[-1]
    if channels in (0, count):
        return pixels
    colour = pixels[..., : 1 if count < 3 else 3]
    if count >= 3 > channels:
        rounding = 2**14 * (pixels.dtype == np.uint16)
        colour = (colour @ _GREY_WEIGHTS + rounding >> 15).astype(pixels.dtype)[..., None]
    elif channels >= 3 > count:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return colour
    opaque = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, opaque if count % 2 else pixels[..., -1:]], -1)


def _deep_png(data: bytes, colour_type: int) -> np.ndarray:
    """Pillow holds colour in 8 bits, so it is asked for the high and the low bytes apart."""

    def read(layout: str) -> np.ndarray:
        with _opened(data, "Png") as picture:
            picture.tile = [tile._replace(args=layout) for tile in picture.tile]
            return np.atleast_3d(np.asarray(picture)).astype(np.uint16)

    if colour_type == 0:
        return read("I;16B")
    if colour_type == 4:
        both = read("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    mode = "RGB" if colour_type == 2 else "RGBA"
    return read(f"{mode};16B") << 8 | read(f"{mode};16L")


def decode_png(data: bytes, channels: int, deep: bool) -> np.ndarray:
    """With `deep`, a file of 16 bits gives uint16."""
    with _opened(data, "Png") as picture:
        bits, colour_type = data[24:26]
        if bits == 16:
            pixels = _with_channels(_deep_png(data, colour_type), channels)
            return pixels if deep else (pixels >> 8).astype(np.uint8)
        keyed = "transparency" in picture.info and (colour_type == 3 or channels in (2, 4))
        mode = ("RGB" if colour_type & 2 else "L") + "A" * bool(colour_type & 4 or keyed)
        return _with_channels(_pixels(picture, mode), channels)


class JpegOptions(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    fast: bool = True


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    with _opened(data, "Jpeg") as picture:
        return picture.height, picture.width, picture.layers


def decode_jpeg(data: bytes, channels: int, options: JpegOptions) -> np.ndarray:
    if channels not in (0, 1, 3):
        raise refusal(f"A JPEG image decodes to 1 or 3 channels, not {channels}.")
    with _opened(data, "Jpeg") as picture:
        mode = "L" if (channels or picture.layers) == 1 else "RGB"
        picture.draft(mode, [size / options.ratio for size in picture.size])
        # Pillow has one switch for the fast transform and for plain upscaling of the colour.
        upscales = mode == "RGB" and len({layer[1:3] for layer in picture.layer}) > 1
        picture.decoderconfig = options.ratio, not options.fancy_upscaling if upscales else options.fast
        return _pixels(picture, mode)


def decode_frames(data: bytes, kind: str, channels: int, every: bool) -> np.ndarray:
    """A GIF or WebP file, with a first axis for its frames: all of them, or the first."""
    with _opened(data, kind) as picture:
        own = 4 if kind == "WebP" and picture.mode == "RGBA" else 3
        if channels not in ((0, 3) if kind == "Gif" else (0, 3, 4)):
            raise refusal(f"A {kind.upper()} image cannot decode to {channels} channels.")
        count, size = picture.n_frames if every else 1, picture.size
        _check_size(count, *size)
        frames = np.zeros((count, picture.height, picture.width, channels or own), np.uint8)
        for i, frame in enumerate(frames):
            picture.seek(i)
            if picture.size != size:
                raise ValueError(f"frame {i} lies outside the image")
            pixels = _pixels(picture, "RGBA")
            frame[...] = (pixels * (pixels[..., 3:] > 0) if kind == "Gif" else pixels)[..., : frame.shape[-1]]
        return frames


def decode_bmp(data: bytes, channels: int) -> np.ndarray:
    """The stored bytes, as TensorFlow gives them: with a fourth as alpha, and with no palette applied."""
    if len(data) < 34:
        raise refusal(f"The BMP data, of {len(data)} bytes, ends inside its header.")
    start, width, height, bits, compression = struct.unpack_from("<10xI4xii2xHI", data)
    if bits not in (8, 24, 32) or compression not in (0, 3):
        raise refusal(f"A BMP image must be uncompressed, with 8, 24 or 32 bits a pixel. It has {bits}.")
    _check_size(width, abs(height))
    count, row = bits // 8, (bits * width + 31) // 32 * 4
    if (needed := start + row * (abs(height) - 1) + width * count) > len(data):
        raise refusal(f"The BMP data has {len(data)} bytes, and its header claims {needed}.")
    pixels = np.ndarray((abs(height), width, count), np.uint8, data, start, (row, count, 1))
    pixels = pixels[:: -1 if height > 0 else 1, :, [2, 1, 0, 3][:count] if count > 1 else [0]]
    if channels == 1 < count:
        raise refusal("A BMP image in colour cannot decode to 1 channel. Use tf.image.rgb_to_grayscale.")
    return _with_channels(pixels, channels)


def encode_png(pixels: np.ndarray, level: int) -> bytes:
    """Not by Pillow, which cannot write colour in 16 bits. Each row is stored as its change from the last."""
    height, width, channels = pixels.shape
    if channels not in _PNG_COLOUR_TYPES or not -1 <= level <= 9:
        raise refusal(f"encode_png needs 1 to 4 channels and compression -1 to 9, not {channels}, {level}.")
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    rows = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _PNG_COLOUR_TYPES[channels])
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes(), level), b"IEND")
    return _PNG + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)


def encode_jpeg(pixels: np.ndarray, quality: int, per_cm: bool = False, **options: Any) -> bytes:
    """`options` are Pillow's."""
    if pixels.shape[-1] not in (1, 3) or not pixels.size or not 0 <= quality <= 100:
        raise refusal(
            f"A JPEG image needs pixels of 1 or 3 channels and a quality from 0 to 100, not shape "
            f"{pixels.shape} and {quality}."
        )
    pillow, file = _extras.require("PIL.Image", "io", "Encoding an image"), io.BytesIO()
    picture = pillow.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    if picture.mode == "L":
        options.pop("subsampling", None)
    picture.save(file, "JPEG", quality=max(int(quality), 1), **options)
    if per_cm:
        file.getbuffer()[13] = 2  # the unit of density in the JFIF header
    return file.getvalue()
