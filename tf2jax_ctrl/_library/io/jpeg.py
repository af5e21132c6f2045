"""JPEG files. Like TensorFlow this decodes with libjpeg-turbo, whose switches simplejpeg gives access to."""

import contextlib
import io
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._library.io.pictures import check_size, damage, opened, pixels_of, refusal

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # a marker, and its segment's length
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_START, _END = b"\xff\xd8", b"\xff\xd9"
_BLOCK = 8


class Options(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    fast: bool = True
    recover: bool = False


class _Header(NamedTuple):
    height: int
    width: int
    components: int
    by_adobe: bool  # whose programs store CMYK inverted
    tidied: bytes  # the segments that decide the pixels, without what libjpeg would warn of
    end: int


def _header(data: bytes) -> _Header:
    frame, by_adobe, kept, at = None, False, [_START], 2
    while data.startswith(_START) and (match := _SEGMENT.search(data, at)):
        marker, start = match[1][0], match.end()
        at = start + max(int.from_bytes(match[2], "big") - 2, 0)
        if marker in _FRAMES and start + 6 <= len(data):
            frame = struct.unpack_from(">xHHB", data, start)
        by_adobe |= marker == _ADOBE and data.startswith(b"Adobe", start)
        if marker == _JFIF and data.startswith(b"JFIF\0", start) and at - start >= 14:
            kept.append(data[match.start() : start + 5] + b"\1" + data[start + 6 : at])  # the only version
        elif marker < _JFIF or marker == _ADOBE:
            kept.append(data[match.start() : at])
        if marker == _SCAN and frame:
            height, width, components = frame
            check_size(width, height)
            return _Header(height, width, components, by_adobe, b"".join(kept), at)
    raise damage("JPEG", data, "it has no whole header")


def shape(data: bytes) -> tuple[int, int, int]:
    return _header(data)[:3]


def _by_simplejpeg(data: bytes, header: _Header, mode: str, options: Options, strict: bool) -> np.ndarray:
    library = _extras.require("simplejpeg", "io", "Decoding a JPEG image")
    height, width = (-(-size // options.ratio) for size in header[:2])
    return library.decode_jpeg(
        data,
        "GRAY" if mode == "L" else mode,
        fastdct=options.fast,
        fastupsample=not options.fancy_upscaling,
        min_height=height,
        min_width=width,
        strict=strict,
    )


def _by_pillow(data: bytes, mode: str, options: Options) -> np.ndarray:
    """Pillow has one switch for the fast transform and for plain upscaling, so its rounding may differ."""
    with opened(data, "Jpeg") as picture:
        picture.draft(mode, [size / options.ratio for size in picture.size])
        upscales = mode != "L" and len({layer[1:3] for layer in picture.layer}) > 1
        picture.decoderconfig = options.ratio, not options.fancy_upscaling if upscales else options.fast
        return 255 - pixels_of(picture, mode) if mode == "CMYK" else pixels_of(picture, mode)


def _samples(data: bytes, header: _Header, mode: str, options: Options) -> np.ndarray:
    # simplejpeg infers the ratio from the result's size, which is ambiguous for less than one block.
    if options.ratio > 1 and max(header[:2]) < _BLOCK:
        return _by_pillow(data, mode, options)
    with contextlib.suppress(ValueError):
        return _by_simplejpeg(data, header, mode, options, strict=True)
    # TensorFlow passes over libjpeg's warnings, but not its errors. Pillow tells the two apart.
    pixels = _by_pillow(data, mode, options)
    with contextlib.suppress(ValueError):  # simplejpeg knows only the usual resolutions of the colour
        pixels = _by_simplejpeg(data, header, mode, options, strict=False)
    return pixels


def decode(data: bytes, channels: int, options: Options) -> np.ndarray:
    header = _header(data)
    if channels not in ((0, 3) if header.components == 4 else (0, 1, 3)):
        raise refusal(f"A JPEG image decodes to 1 or 3 channels, and one in CMYK to 3, not {channels}.")
    is_whole = data.find(_END, header.end) >= 0
    if not (is_whole or options.recover):
        raise damage("JPEG", data, "it is cut short. decode_jpeg has try_recover_truncated for that")
    data = b"".join([header.tidied, memoryview(data)[header.end :], b"" if is_whole else _END])
    if header.components != 4:
        return _samples(data, header, "L" if (channels or header.components) == 1 else "RGB", options)
    stored = _samples(data, header, "CMYK", options).astype(np.uint16)
    light = stored if header.by_adobe else 255 - stored
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def encode(pixels: np.ndarray, quality: int, per_cm: bool = False, **options: Any) -> bytes:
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
