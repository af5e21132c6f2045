"""The checksum in TensorFlow's checkpoints and records."""

import functools
from collections.abc import Callable

from tf2jax_ctrl._base import _extras


@functools.cache
def _extend() -> Callable[[int, bytes], int]:
    return _extras.require("google_crc32c", "io", "Reading or writing TensorFlow's files").extend


def extend(crc: int, data: bytes) -> int:
    """The CRC32C of some bytes that have the checksum `crc`, followed by `data`. That of no bytes is 0."""
    return _extend()(crc, data)


def masked(crc: int) -> int:
    """A checksum as files hold it: rotated and offset, so that it can itself be checksummed."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc32c(*parts: bytes) -> int:
    """Of the parts end to end."""
    return masked(functools.reduce(_extend(), parts, 0))
