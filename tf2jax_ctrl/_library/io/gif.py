"""GIF files, with frames laid over one another as TensorFlow does it. Pillow only undoes the compression."""

import logging
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tf2jax_ctrl._library.io.pictures import check_size, damage, opened, refusal

_IMAGE, _EXTENSION, _CONTROL = b",", b"!", b"\xf9\x04"
_HAS_PALETTE, _INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    flags: int
    palette: bytes
    transparent: int  # the index that shows the last frame, or -1
    compressed: bytes


def _palette(data: bytes, at: int, flags: int) -> bytes:
    return data[at : at + (6 << (flags & 7))] if flags & _HAS_PALETTE else b""


def _after_blocks(data: bytes, at: int) -> int:
    """Each block starts with its length, and an empty one ends them. Raises IndexError if the data does."""
    while data[at]:
        at += data[at] + 1
    return at + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    check_size(*(size or 1 for size in struct.unpack_from("<2H", data, 6)))
    shared = _palette(data, 13, data[10])
    at, transparent = 13 + len(shared), -1
    while (kind := data[at : at + 1]) in (_IMAGE, _EXTENSION):
        if kind == _EXTENSION:
            if data.startswith(_CONTROL, at + 1):
                transparent = data[at + 6] if data[at + 3] & 1 else -1
            at = _after_blocks(data, at + 2)
            continue
        left, top, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
        check_size(width, height)
        own = _palette(data, at + 10, flags)
        start = at + 10 + len(own)
        at = _after_blocks(data, start + 1)
        yield _Frame(left, top, width, height, flags, own or shared, transparent, data[start:at])
        transparent = -1
    if kind not in (b";", b""):
        raise IndexError(at)


def _indices(frame: _Frame) -> np.ndarray:
    """Pillow is given the frame as a file with no palette, which it leaves as indices."""
    size = frame.width, frame.height
    header = struct.pack("<6s2H3xc4x2HB", b"GIF89a", *size, _IMAGE, *size, frame.flags & _INTERLACED)
    with opened(header + frame.compressed + b";", "Gif") as picture:
        return np.asarray(picture)


def decode(data: bytes, channels: int, every: bool) -> np.ndarray:
    """All the frames or the first, along a first axis.

    As in TensorFlow, the size is that of the largest frame, and no frame is ever cleared away.
    """
    if channels not in (0, 3):
        raise refusal(f"A GIF image cannot decode to {channels} channels.")
    frames: list[_Frame] = []
    try:
        for frame in _frames(data):
            frames.append(frame)
    except (IndexError, struct.error):
        if frames:
            message = "A GIF file is cut short or damaged. Only its first %d frames are decoded."
            logging.getLogger("tensorflow").warning(message, len(frames))
    if not frames:
        raise damage("GIF", data, "it has no whole frame")
    shape = len(frames) if every else 1, max(f.height for f in frames), max(f.width for f in frames)
    check_size(*shape)
    pixels = np.zeros((*shape, 3), np.uint8)
    for k, frame in enumerate(frames[: len(pixels)]):
        pixels[k] = pixels[max(k - 1, 0)]
        area = pixels[k, frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
        indices = _indices(frame)[: area.shape[0], : area.shape[1]]
        colours = np.frombuffer(frame.palette.ljust(768, b"\0"), np.uint8).reshape(256, 3)
        np.copyto(area, colours[indices], where=(indices != frame.transparent)[..., None])
    return pixels
