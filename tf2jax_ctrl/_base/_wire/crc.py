"""The checksum in TensorFlow's checkpoints and records."""

import functools
from collections.abc import Callable

from tf2jax_ctrl._base import _extras


@functools.cache
def _extend() -> Callable[[int, bytes], int]:
    return _extras.require("google_crc32c", "io", "Reading or writing TensorFlow's files").extend


def masked_crc32c(*parts: bytes) -> int:
    """The CRC32C of the parts end to end, rotated and offset so that it can itself be checksummed."""
    extend, crc = _extend(), 0
    for part in parts:
        crc = extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
