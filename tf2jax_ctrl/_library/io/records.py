"""TFRecord files. A record is its length, that length's checksum, its bytes, and their checksum."""

import enum
import struct
import weakref
import zlib
from typing import Any, BinaryIO, Self

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._library.io import compression, filesystem
from tf2jax_ctrl._library.io.paths import as_text, translated

_LENGTH, _CRC, _HEADER = struct.Struct("<Q"), struct.Struct("<I"), struct.Struct("<QI")


class RecordReader:
    """Each record of a file from `offset` on. An offset counts bytes before compression.

    Damage raises DataLossError, and there are no records after it. The file is closed as soon as they end.
    """

    def __init__(self, path: Any, compression_type: Any = "", offset: int = 0) -> None:
        self._path, self._kind, self.offset = as_text(path), compression.of_records(compression_type), offset
        self._file: BinaryIO | None = None
        self._ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if self._ended:
            raise StopIteration
        try:
            return self._read(self._file or self._open())
        except BaseException as error:
            self._ended = isinstance(error, Exception)  # after Ctrl-C it opens the file again, at `offset`
            self.close()
            with translated(self._path):
                raise

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _open(self) -> BinaryIO:
        self._file = file = compression.inflating(filesystem.open_file(self._path), self._path, self._kind)
        self._closer = filesystem.close_with(self, file)
        if self._kind:
            left = self.offset
            while left and (skipped := file.read(min(left, 1 << 20))):
                left -= len(skipped)
        elif self.offset:  # a pipe cannot seek, even to its start
            file.seek(self.offset)
        return file

    def _damage(self, fault: str) -> Exception:
        advice = "" if self.offset else " Is it a TFRecord file, and is the compression type right?"
        return _errors.DataLossError(None, None, f"{self._path}: {fault} at offset {self.offset}.{advice}")

    def _header(self, file: BinaryIO) -> bytes:
        """The next record's header, or nothing at the end."""
        header = file.read(_HEADER.size)
        if 0 < len(header) < _HEADER.size:
            raise self._damage("truncated record")
        return header

    def _read(self, file: BinaryIO) -> bytes:
        if not (header := self._header(file)):
            raise StopIteration
        length, crc = _HEADER.unpack(header)
        if crc != masked_crc32c(header[: _LENGTH.size]):
            raise self._damage("corrupted record")
        if length > compression.LARGEST:
            raise self._damage(f"a length of {length} bytes, past the limit of {compression.LARGEST},")
        record, footer = compression.read_up_to(file, length), file.read(_CRC.size)
        if len(footer) < _CRC.size:
            raise self._damage("truncated record")
        if footer != _CRC.pack(masked_crc32c(record)):
            raise self._damage("corrupted record")
        self.offset += _HEADER.size + length + _CRC.size
        return record


class RecordIterator(RecordReader):
    """Follows a file that may still be growing: after the end or an error, `next` tries that offset again.

    As in TensorFlow, a part of a header counts as the end.
    """

    def __init__(self, path: Any, compression_type: Any = "") -> None:
        super().__init__(path, compression_type)
        self._open()

    def __next__(self) -> bytes:
        self._ended = self._file is None and not filesystem.exists(self._path)
        return super().__next__()

    def _header(self, file: BinaryIO) -> bytes:
        try:
            header = file.read(_HEADER.size)
        except compression.CutShort:
            return b""
        return header if len(header) == _HEADER.size else b""

    def reopen(self) -> None:
        """Goes on from the same offset in the file that now has the path."""
        self.close()
        with translated(self._path):
            self._open()


class TFRecordCompressionType(enum.IntEnum):
    NONE = 0
    ZLIB = 1
    GZIP = 2


class TFRecordOptions:
    """How records are compressed. `flush_mode` and the buffers' sizes are hints with no effect."""

    compression_type_map = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type, self.flush_mode = compression_type, flush_mode
        self.input_buffer_size, self.output_buffer_size = input_buffer_size, output_buffer_size
        self.window_bits, self.mem_level = window_bits, mem_level
        self.compression_level, self.compression_method = compression_level, compression_method
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """One of "", "ZLIB" and "GZIP", for options, a TFRecordCompressionType, a name or None."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        name = cls.compression_type_map.get(options, options or "")
        if name not in cls.compression_type_map.values():
            raise ValueError(f'The compression type must be "", "ZLIB" or "GZIP", not {options!r}.')
        return name

    def _compressor(self) -> Any:
        if not (kind := self.get_compression_type_string(self)):
            return None
        given = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self.window_bits or zlib.MAX_WBITS + compression.GZIP_HEADER * (kind == "GZIP"),
            "memLevel": self.mem_level,
            "strategy": self.compression_strategy,
        }
        chosen: Any = {name: value for name, value in given.items() if value is not None}
        return zlib.compressobj(**chosen)


def _finish(file: BinaryIO, compressor: Any) -> None:
    with file:
        if compressor:
            file.write(compressor.flush())


class TFRecordWriter:
    """Writes records to a new file. `options` is a TFRecordOptions or a compression type."""

    def __init__(self, path: Any, options: Any = None) -> None:
        if options == "SNAPPY":  # datasets write it, though TFRecordOptions has no name for it
            self._compressor = compression.SnappyCompressor()
        else:
            options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
            self._compressor = options._compressor()
        masked_crc32c(b"")  # without the extra, fail before an old file is emptied
        self._path, file = as_text(path), filesystem.open_file(path, "wb")
        self._file: BinaryIO | None = file
        # A writer that is dropped still ends its file.
        self._closer = (
            weakref.finalize(self, _finish, file, self._compressor)
            if self._compressor
            else filesystem.close_with(self, file)
        )

    def _open_file(self) -> BinaryIO:
        if self._file is None:
            raise _errors.FailedPreconditionError(None, None, f"The writer of {self._path} is closed.")
        return self._file

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes | bytearray | str):
            raise TypeError(
                f"A record must be bytes, not {type(record).__name__}. For a tensor, use .numpy()."
            )
        data = record.encode() if isinstance(record, str) else bytes(record)
        if len(data) > compression.LARGEST:
            raise ValueError(f"A record may have {compression.LARGEST} bytes, not {len(data)}. Split it.")
        file, length = self._open_file(), _LENGTH.pack(len(data))
        framed = b"".join([length, _CRC.pack(masked_crc32c(length)), data, _CRC.pack(masked_crc32c(data))])
        with translated(self._path):
            # Through `map`, no Python runs between the two steps, so Ctrl-C cannot drop compressed bytes.
            file.writelines(map(self._compressor.compress, [framed]) if self._compressor else [framed])

    def flush(self) -> None:
        file = self._open_file()
        with translated(self._path):
            if self._compressor:
                file.writelines(map(self._compressor.flush, [zlib.Z_SYNC_FLUSH]))
            file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if isinstance(self._closer, weakref.finalize):
            self._closer.detach()
        if file is not None:
            with translated(self._path):
                _finish(file, self._compressor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> RecordIterator:
    """Each record of a file. After the end, it gives those that have been added since."""
    return RecordIterator(path, TFRecordOptions.get_compression_type_string(options))
