"""LevelDB's table of sorted keys, which is a checkpoint's index file.

The file is blocks of entries, an empty block of metadata, a block that gives the place of each block of
entries, and a footer that gives the places of those two. Each block ends in its compression and its checksum.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping

from tf2jax_ctrl._base._wire import snappy
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._base._wire.varints import Corrupt, read_varints, varints

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_PLACES_SIZE = 40
_UNCOMPRESSED, _SNAPPY = b"\0", b"\1"


def _append_block(out: bytearray, entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Returns the block's place. No key is shortened, so a search can restart at any of them."""
    block, restarts = bytearray(), []
    for key, value in entries:
        restarts.append(len(block))
        block += varints(0, len(key), len(value)) + key + value
    restarts = restarts or [0]
    block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    place = varints(len(out), len(block))
    out += block + _UNCOMPRESSED + struct.pack("<I", masked_crc32c(bytes(block), _UNCOMPRESSED))
    return place


def encode(entries: Mapping[bytes, bytes]) -> bytes:
    out = bytearray()
    data = _append_block(out, sorted(entries.items()))
    places = _append_block(out, []) + _append_block(out, [(max(entries), data)])
    return bytes(out) + places.ljust(_PLACES_SIZE, b"\0") + _MAGIC


def _block(data: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block, trailer = data[offset : offset + size], data[offset + size : offset + size + 5]
    if len(trailer) < 5 or masked_crc32c(block, trailer[:1]) != int.from_bytes(trailer[1:], "little"):
        raise Corrupt("a block does not match its checksum")
    if trailer[:1] == _SNAPPY:
        block = snappy.decompress(block)
    elif trailer[:1] != _UNCOMPRESSED:
        raise Corrupt("a block has an unknown kind of compression")
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    at, key = 0, b""
    while at < end:
        (shared, own, length), at = read_varints(block, at, 3)
        key = key[:shared] + block[at : at + own]
        at += own + length
        yield key, block[at - length : at]


def decode(data: bytes) -> dict[bytes, bytes]:
    """The entries. Raises Corrupt if any byte has changed."""
    footer = data[-_PLACES_SIZE - len(_MAGIC) :]
    if footer[_PLACES_SIZE:] != _MAGIC:
        raise Corrupt("it does not end as an index does")
    places, end = read_varints(footer, 0, 4)
    if any(footer[end:_PLACES_SIZE]) or list(_block(data, *places[:2])):
        raise Corrupt("its footer has changed")
    blocks = [read_varints(place, 0, 2)[0] for _, place in _block(data, *places[2:])]
    return dict(entry for place in blocks for entry in _block(data, *place))
