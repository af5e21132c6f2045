"""TFRecord files. A record is its length, that length's checksum, its bytes, and their checksum."""

import enum
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, Self

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._library.io import compression
from tf2jax_ctrl._library.io.paths import local, translated

_LENGTH, _CRC, _HEADER = struct.Struct("<Q"), struct.Struct("<I"), struct.Struct("<QI")


def read_records(path: Any, compression_type: Any = "") -> Iterator[bytes]:
    """Each record of a file. Damage raises DataLossError, with the record's offset before compression."""
    name, offset = local(path), 0

    def damage(fault: str) -> Exception:
        advice = "" if offset else " Is it a TFRecord file, and is the compression type right?"
        return _errors.DataLossError(None, None, f"{name}: {fault} at offset {offset}.{advice}")

    with compression.open_for_reading(name, compression_type) as file, translated(name):
        while header := file.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise damage("truncated record")
            length, crc = _HEADER.unpack(header)
            if crc != masked_crc32c(header[: _LENGTH.size]):
                raise damage("corrupted record")
            if length > compression.LARGEST:
                raise damage(f"a length of {length} bytes, past the limit of {compression.LARGEST},")
            record, footer = compression.read_up_to(file, length), file.read(_CRC.size)
            if len(footer) < _CRC.size:
                raise damage("truncated record")
            if footer != _CRC.pack(masked_crc32c(record)):
                raise damage("corrupted record")
            yield record
            offset += _HEADER.size + length + _CRC.size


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


class TFRecordWriter:
    """Writes records to a new file. `options` is a TFRecordOptions or a compression type."""

    _file: BinaryIO | None = None

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path, self._compressor = local(path), options._compressor()
        masked_crc32c(b"")  # without the extra, fail before an old file is emptied
        with translated(self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115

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
            file.write(self._compressor.compress(framed) if self._compressor else framed)

    def flush(self) -> None:
        file = self._open_file()
        with translated(self._path):
            if self._compressor:
                file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with translated(self._path), file:
                if self._compressor:
                    file.write(self._compressor.flush())

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Each record of a file."""
    return read_records(path, TFRecordOptions.get_compression_type_string(options))
