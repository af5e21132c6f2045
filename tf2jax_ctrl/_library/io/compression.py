"""Files and strings that may be compressed."""

import io
import zlib
from typing import Any, BinaryIO

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire import snappy
from tf2jax_ctrl._base._wire.varints import Corrupt
from tf2jax_ctrl._library.io import filesystem, paths

LARGEST = 2**31 - 1  # the most bytes in one record, inflated string or parsed tensor; protobuf has that limit
GZIP_HEADER = 16  # added to the window's bits, it asks zlib for gzip's framing
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + GZIP_HEADER}
_FLUSHED = b"\0\0\xff\xff"  # how a stream ends whose writer has flushed and is still open
_CHUNK = 1 << 16


@_errors.shown_as_base
class CutShort(_errors.DataLossError):
    """A compressed stream stops early, as it may while it is being written."""


def _name(compression_type: Any) -> str:
    return compression_type.decode() if isinstance(compression_type, bytes) else compression_type or ""


def checked(compression_type: Any) -> str:
    """One of "", "ZLIB" and "GZIP". None and bytes are taken too."""
    name = _name(compression_type)
    if name and name not in _WINDOW_BITS:
        message = f'The compression type must be "", "ZLIB" or "GZIP", not {name!r}.'
        raise _errors.InvalidArgumentError(None, None, message)
    return name


def of_records(compression_type: Any) -> str:
    """Records may also be in "SNAPPY". TensorFlow takes any other name, such as "NONE", for no compression.

    A mistake cannot pass unseen, since a record has checksums.
    """
    name = _name(compression_type)
    return name if name in (*_WINDOW_BITS, "SNAPPY") else ""


class _Decompressed(io.RawIOBase):
    def __init__(self, source: BinaryIO, label: str) -> None:
        self._source, self._label = source, label
        # The collector calls `close`, and a KeyboardInterrupt in a method of our own would be lost there.
        self.close = source.close  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True

    def _damage(self, fault: str, kind: type[_errors.DataLossError] = _errors.DataLossError) -> Exception:
        return kind(None, None, f"{self._label} {fault}, by offset {self._source.tell()}.")


class _FromSnappy(_Decompressed):
    """The contents of Snappy blocks, each of which follows its length in four big-endian bytes."""

    _block = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        while not self._block and (header := self._source.read(4)):
            length = int.from_bytes(header, "big")
            if len(header) < 4 or len(packed := read_up_to(self._source, length)) < length:
                raise self._damage("is cut short, or is not SNAPPY data", CutShort)
            try:
                self._block = memoryview(snappy.decompress(packed))
            except Corrupt as error:
                raise self._damage(f"is damaged, or is not SNAPPY data ({error})") from None
        data, self._block = self._block[: len(buffer)], self._block[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


class SnappyCompressor:
    """Writes what `_FromSnappy` reads, with the methods of zlib's compressor."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def compress(self, data: bytes) -> bytes:
        self._pending += data
        return self.flush() if len(self._pending) >= _CHUNK else b""

    def flush(self, mode: int = zlib.Z_FINISH) -> bytes:
        """Blocks are short, because TensorFlow refuses one that its buffer cannot hold."""
        data, self._pending = self._pending, bytearray()
        blocks = (snappy.compress(bytes(data[at : at + _CHUNK])) for at in range(0, len(data), _CHUNK))
        return b"".join(len(block).to_bytes(4, "big") + block for block in blocks)


class _Inflated(_Decompressed):
    """The contents of compressed streams that lie end to end. It inflates no more than is asked for."""

    def __init__(self, source: BinaryIO, label: str, kind: str) -> None:
        super().__init__(source, label)
        self._kind, self._stream = kind, zlib.decompressobj(_WINDOW_BITS[kind])
        self._tail = _FLUSHED

    def readinto(self, buffer: Any) -> int:
        while True:
            pending = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if not pending:
                pending = self._source.read(_CHUNK)
                self._tail = (self._tail + pending[-4:])[-4:]
            if self._stream.eof:
                if not pending:
                    return 0
                self._stream = zlib.decompressobj(_WINDOW_BITS[self._kind])
            try:
                data = self._stream.decompress(pending, len(buffer))
            except zlib.error as error:
                raise self._damage(f"is damaged, or is not {self._kind} data ({error})") from None
            if not (data or pending or self._stream.eof or self._tail == _FLUSHED):
                raise self._damage("is cut short", CutShort)
            if data or not pending:
                buffer[: len(data)] = data
                return len(data)


def inflating(source: BinaryIO, label: str, kind: str) -> BinaryIO:
    """`source` as it was before compression. Damage raises DataLossError, which names `label`.

    `kind` is from `checked` or `of_records`. Closing the result closes `source`.
    """
    if not kind:
        return source
    raw = _FromSnappy(source, label) if kind == "SNAPPY" else _Inflated(source, label, kind)
    return io.BufferedReader(raw, _CHUNK)


def open_for_reading(path: Any, compression_type: Any = "") -> BinaryIO:
    """A binary file, inflated if need be, for the caller to close."""
    kind = checked(compression_type)
    return inflating(filesystem.open_file(path), paths.as_text(path), kind)


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """`file.read(count)`, which takes memory only for the bytes that are there."""
    most, parts = 1 << 24, []
    if count <= most:
        return file.read(count)
    while count and (part := file.read(min(count, most))):
        parts.append(part)
        count -= len(part)
    return b"".join(parts)
