"""Reading files and strings that may be compressed."""

import io
import zlib
from typing import Any, BinaryIO

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.io.paths import local, translated

LARGEST = 2**31 - 1  # the most bytes in one record, inflated string or parsed tensor; protobuf has that limit
GZIP_HEADER = 16  # added to the window's bits, it asks zlib for gzip's framing
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + GZIP_HEADER}
_FLUSHED = b"\0\0\xff\xff"  # how a stream ends whose writer has flushed and is still open
_CHUNK = 1 << 16


def checked(compression_type: Any) -> str:
    """One of "", "ZLIB" and "GZIP". None and bytes are taken too."""
    name = compression_type.decode() if isinstance(compression_type, bytes) else compression_type or ""
    if name and name not in _WINDOW_BITS:
        message = f'The compression type must be "", "ZLIB" or "GZIP", not {name!r}.'
        raise _errors.InvalidArgumentError(None, None, message)
    return name


class _Inflated(io.RawIOBase):
    """The contents of compressed streams that lie end to end. It inflates no more than is asked for."""

    def __init__(self, source: BinaryIO, label: str, kind: str) -> None:
        self._source, self._label, self._kind = source, label, kind
        self._stream = zlib.decompressobj(_WINDOW_BITS[kind])
        self._tail = _FLUSHED

    def readable(self) -> bool:
        return True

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
                raise self._damage("is cut short")
            if data or not pending:
                buffer[: len(data)] = data
                return len(data)

    def _damage(self, fault: str) -> Exception:
        return _errors.DataLossError(None, None, f"{self._label} {fault}, by offset {self._source.tell()}.")

    def close(self) -> None:
        self._source.close()
        super().close()


def inflating(source: BinaryIO, label: str, compression_type: Any) -> BinaryIO:
    """`source` as it was before compression. Damage raises DataLossError, which names `label`."""
    kind = checked(compression_type)
    return io.BufferedReader(_Inflated(source, label, kind), _CHUNK) if kind else source


def open_for_reading(path: Any, compression_type: Any = "") -> BinaryIO:
    """A binary file, inflated if need be, for the caller to close."""
    name, kind = local(path), checked(compression_type)
    with translated(name):
        return inflating(open(name, "rb"), name, kind)


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """`file.read(count)`, which takes memory only for the bytes that are there."""
    most, parts = 1 << 24, []
    if count <= most:
        return file.read(count)
    while count and (part := file.read(min(count, most))):
        parts.append(part)
        count -= len(part)
    return b"".join(parts)
