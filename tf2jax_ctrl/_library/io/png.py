"""PNG files, with the pixels that libpng gives TensorFlow. Pillow only undoes the compression."""

import math
import struct
import zlib
from typing import Any

import numpy as np

from tf2jax_ctrl._library.io.pictures import PNG, damage, opened, pixels_of, refusal, with_channels

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_PALETTE = 3
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # in 15 bits
_ONE, _SRGB_GAMMA = 100_000, 45_455  # a gamma is stored in units of 1e-5
# The published sRGB profiles that libpng recognises, by their length and CRC-32.
_SRGB_PROFILES = {
    (3024, 0x5D5129CE),
    (3048, 0x3B8772B9),
    (3052, 0x427EBB21),
    (3144, 0x182EA552),
    (3144, 0xF29E526D),
    (60960, 0xBBEF7812),
    (60988, 0x306FD8AE),
}


def _framed(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return b"".join([len(content).to_bytes(4, "big"), kind, content, checksum.to_bytes(4, "big")])


def _split(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """The file with only the chunks that hold pixels, and the first of each other kind before the pixels.

    Pillow refuses a file for metadata that is large or damaged, which libpng passes over.
    """
    view, at = memoryview(data), len(PNG)
    kept: list[Any] = [PNG]
    notes: dict[bytes, bytes] = {}
    before_pixels = True
    while at + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk, at = view[at : at + length + 12], at + length + 12
        is_whole = at <= len(data) and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:], "big")
        if kind[:1].isupper():
            if not is_whole:
                raise damage("PNG", data, f"its {kind.decode('latin-1')} chunk is cut short or altered")
            kept.append(chunk)
        before_pixels &= kind != b"IDAT"
        if is_whole and before_pixels:
            notes.setdefault(kind, bytes(chunk[8:-4]))
        if kind == b"IEND":
            break
    return b"".join(kept), notes


def _deep_samples(data: bytes, colour_type: int) -> np.ndarray:
    """Pillow holds colour in 8 bits, so it is asked for the high and the low bytes apart."""

    def read(layout: str) -> np.ndarray:
        with opened(data, "Png") as picture:
            picture.tile = [tile._replace(args=layout) for tile in picture.tile]
            return np.atleast_3d(np.asarray(picture)).astype(np.uint16)

    if colour_type == 0:
        return read("I;16B")
    if colour_type == 4:
        both = read("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    mode = "RGB" if colour_type == 2 else "RGBA"
    return read(f"{mode};16B") << 8 | read(f"{mode};16L")


def _from_palette(indices: np.ndarray, notes: dict[bytes, bytes]) -> np.ndarray:
    colours, alphas = notes.get(b"PLTE", b"")[:768], notes.get(b"tRNS", b"")
    table = np.frombuffer(colours.ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if 0 < len(alphas) <= len(colours) // 3:
        table = np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8)])
    return table[indices[..., 0]]


def _keyed(pixels: np.ndarray, key: bytes, bits: int) -> np.ndarray:
    """Adds an alpha that is 0 where a pixel has the colour `key`."""
    most, full = 2**bits - 1, np.iinfo(pixels.dtype).max
    shown = (pixels != (np.frombuffer(key, ">u2") & most) * (full // most)).any(-1, keepdims=True)
    return np.concatenate([pixels, shown * pixels.dtype.type(full)], -1)


def _is_srgb_profile(chunk: bytes) -> bool:
    try:
        profile = zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], 1 << 16)
    except zlib.error:
        return False
    return (len(profile), zlib.crc32(profile)) in _SRGB_PROFILES


def _gamma(notes: dict[bytes, bytes]) -> int:
    if len(notes.get(b"sRGB", b"")) == 1 or _is_srgb_profile(notes.get(b"iCCP", b"")):
        return _SRGB_GAMMA
    gamma = int.from_bytes(stored := notes.get(b"gAMA", b""), "big")
    return gamma if len(stored) == 4 and 16 <= gamma <= 625_000_000 else _ONE


def _reciprocal(gamma: int) -> int:
    return math.floor(_ONE**2 / gamma + 0.5)


def _matters(gamma: int) -> bool:
    return abs(gamma - _ONE) > _ONE // 20


def _curve(gamma: int, levels: int, full: int) -> np.ndarray:
    """A table from so many levels to the range up to `full`."""
    power = gamma / _ONE if _matters(gamma) else 1
    return np.floor(full * (np.arange(levels) / (levels - 1)) ** power + 0.5).astype(np.uint32)


def _grey(colour: np.ndarray, notes: dict[bytes, bytes], deep: bool) -> np.ndarray:
    """Where the file states its gamma, the colours are mixed in linear light, through tables."""
    gamma, full = _gamma(notes), np.iinfo(colour.dtype).max
    if not (_matters(gamma) or _matters(_reciprocal(gamma))):
        return (colour @ _GREY_WEIGHTS + 2**14 * (full > 255)) >> 15
    shift = 0
    if full > 255:  # the tables leave out the low bits that the file, or a result of 8 bits, has no use for
        used = max(notes.get(b"sBIT", b"")[:3], default=16)
        shift = min(max(16 - used, 0 if deep else 5), 8)
    levels = (full + 1) >> shift
    linear = (_curve(_reciprocal(gamma), levels, full)[colour >> shift] @ _GREY_WEIGHTS + 2**14) >> 15
    mixed = _curve(_reciprocal(_reciprocal(gamma)), levels, full)[linear >> shift]
    # A pixel that is grey already is only rescaled.
    if full > 255 and not deep:
        bounds = ((np.arange(255) * 257 + 128) * (levels - 1) + 2**15) // full + 1
        plain = np.searchsorted(bounds, np.arange(levels), "right") * 257
    else:
        plain = _curve(_ONE, levels, full)
    return np.where((colour == colour[..., :1]).all(-1), plain[colour[..., 0] >> shift], mixed)


def decode(data: bytes, channels: int, deep: bool) -> np.ndarray:
    """With `deep`, a file of 16 bits gives uint16."""
    data, notes = _split(data)
    with opened(data, "Png") as picture:
        bits, colour_type = notes[b"IHDR"][8:10]
        if bits == 16:
            pixels = _deep_samples(data, colour_type)
        else:
            pixels = pixels_of(picture, "L" if picture.mode == "1" else picture.mode)
    if colour_type == _PALETTE:
        pixels = _from_palette(pixels, notes)
    elif channels == 4 and not colour_type & 4 and len(notes.get(b"tRNS", b"")) == 2 * pixels.shape[-1]:
        pixels = _keyed(pixels, notes[b"tRNS"], bits)
    if channels == 1 and pixels.shape[-1] >= 3:
        pixels = _grey(pixels[..., :3], notes, deep).astype(pixels.dtype)[..., None]
    pixels = with_channels(pixels, channels)
    return (pixels >> 8).astype(np.uint8) if bits == 16 and not deep else pixels


def encode(pixels: np.ndarray, level: int) -> bytes:
    """Not by Pillow, which cannot write colour in 16 bits. Each row is stored as its change from the last."""
    height, width, channels = pixels.shape
    if channels not in _COLOUR_TYPES or not -1 <= level <= 9:
        raise refusal(f"encode_png needs 1 to 4 channels and compression -1 to 9, not {channels}, {level}.")
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    rows = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(rows.tobytes(), level), b"IEND": b""}
    return PNG + b"".join(_framed(*chunk) for chunk in chunks.items())
