"""Snappy's raw blocks, in which TensorFlow may keep records and a checkpoint's index."""

from types import ModuleType

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._base._wire.varints import Corrupt, read_varints

_MOST_GROWTH = 22  # at best, three bytes stand for 64


def _library() -> ModuleType:
    return _extras.require("cramjam", "io", "Snappy compression")


def compress(data: bytes) -> bytes:
    return bytes(_library().snappy.compress_raw(data))


def decompress(block: bytes) -> bytes:
    """Raises Corrupt for a damaged block. A length that it cannot have is never allocated."""
    library = _library()
    if read_varints(block, 0, 1)[0][0] > _MOST_GROWTH * len(block):
        raise Corrupt("a Snappy block claims more than it can hold")
    try:
        return bytes(library.snappy.decompress_raw(block))
    except library.DecompressionError as error:
        raise Corrupt(str(error)) from None
