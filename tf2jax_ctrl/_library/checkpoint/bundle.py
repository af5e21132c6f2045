"""A tensor bundle: named arrays in the files `prefix.index` and `prefix.data-00000-of-00001`.

The index maps each name to a dtype, a shape, a place in a data file and a checksum. The empty name has a
header, which says how many data files there are. An array that was saved in slices has an entry for each too.
"""

import contextlib
import glob
import math
import os
import struct
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._base._wire.protos import Schema, protobuf
from tf2jax_ctrl._base._wire.tensors import DATA_TYPES, SHAPES, shape_proto
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._library.checkpoint import files, sstable

_PROTOS = Schema(
    __name__,
    {
        "BundleHeader": "int32 num_shards = 1; int32 endianness = 2; BundleHeader.Version version = 3",
        "BundleHeader.Version": "int32 producer = 1; int32 min_consumer = 2",
        "BundleEntry": """int32 dtype = 1; TensorShapeProto shape = 2; int32 shard_id = 3; int64 offset = 4;
            int64 size = 5; fixed32 crc32c = 6; repeated BundleEntry.Slice slices = 7""",
        "BundleEntry.Slice": "repeated BundleEntry.Extent extent = 1",
        "BundleEntry.Extent": "int64 start = 1; oneof has_length: int64 length = 2",
    },
    uses=[SHAPES],
)
_DTYPE_NAMES = {number: name for name, number in DATA_TYPES.items()}
_STRING, _VARIANT = DATA_TYPES["string"], DATA_TYPES["variant"]


def _data_file(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{shards:05}"


def _data_files(prefix: str) -> list[str]:
    return glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????")


def exists(prefix: str) -> bool:
    return os.path.isfile(f"{prefix}.index")


def remove(prefix: str) -> None:
    for path in [f"{prefix}.index", *_data_files(prefix)]:
        files.remove(path)


def _lengths_as_checked(lengths: list[int]) -> bytes:
    return b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)


def _encoded(array: np.ndarray) -> tuple[int, bytes, int]:
    """The array's DataType, its bytes and their checksum."""
    if array.dtype != object:
        content = array.tobytes()
        return DATA_TYPES[array.dtype.name], content, masked_crc32c(content)
    lengths = [len(text) for text in array.flat]
    checked = _lengths_as_checked(lengths)
    rest = struct.pack("<I", masked_crc32c(checked)) + b"".join(array.flat)
    return _STRING, sstable.varints(*lengths) + rest, masked_crc32c(checked, rest)


def write(prefix: str, arrays: Mapping[str, Any]) -> None:
    """Writes a bundle. At whatever point this stops, the files hold all of the old bundle or all of the new.

    Arrays are fetched from their device one at a time. Those of dtype object hold bytes.
    """
    entries: dict[bytes, bytes] = {}

    def chunks() -> Iterator[bytes]:
        offset = 0
        for name, array in arrays.items():
            dtype, content, crc = _encoded(np.asarray(array))
            entry = _PROTOS["BundleEntry"](dtype=dtype, offset=offset, size=len(content), crc32c=crc)
            entry.shape.CopyFrom(shape_proto(array.shape))
            entries[name.encode()] = entry.SerializeToString()
            offset += len(content)
            yield content

    def switch_to(shards: int) -> None:
        header = _PROTOS["BundleHeader"](num_shards=shards, version={"producer": 1})
        files.write_whole(f"{prefix}.index", sstable.encode({b"": header.SerializeToString(), **entries}))

    single, first, second = _data_file(prefix, 0, 1), _data_file(prefix, 0, 2), _data_file(prefix, 1, 2)
    with files.translated_errors(f"Cannot write the checkpoint {prefix}"):
        os.makedirs(os.path.dirname(prefix) or ".", exist_ok=True)
        for kind in ("index", "data-?????-of-?????"):  # what a killed process left
            for path in glob.glob(f"{glob.escape(prefix)}.{kind}{files.UNFINISHED}*"):
                files.remove(path)
        with files.staged(single, chunks()) as data:
            # Only the index can be swapped at a stroke. So where the old one names the data file that the new
            # one will, the new data is first published under another name, as a bundle of two shards.
            if _shards_at(prefix) == 1:
                os.replace(data, first)
                files.write_whole(second, b"")
                switch_to(2)
                try:
                    os.link(first, data)
                except OSError:  # this file system has no hard links, so it stays that way
                    return files.remove(single)
            os.replace(data, single)
            switch_to(1)
        for path in _data_files(prefix):
            if not path.endswith(_data_file("", 0, 1)):  # `glob` may spell the folder in another way
                files.remove(path)


def is_same(prefix: str, other: str) -> bool:
    """Whether two prefixes lead to one checkpoint, however they are spelt."""
    return exists(prefix) and exists(other) and os.path.samefile(f"{prefix}.index", f"{other}.index")


def _shards_at(prefix: str) -> int:
    try:
        return CheckpointReader(prefix)._shards
    except (_errors.NotFoundError, _errors.DataLossError):
        return 0


def _ordered(number: int) -> bytes:
    """A signed number in OrderedCode: as many leading ones as it has bytes, flipped if it is negative."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def _slice_key(name: str, extents: list[tuple[int, int]]) -> bytes:
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + name.encode() + b"\0\1" + rank + b"".join(_ordered(n) for pair in extents for n in pair)


class CheckpointReader:
    """The arrays of a checkpoint, by name. A data file that has been read once stays open."""

    def __init__(self, filepattern: Any) -> None:
        self._prefix = prefix = files.local_path(filepattern)
        if not exists(prefix):
            raise _errors.NotFoundError(
                None,
                None,
                f"There is no checkpoint at {prefix}, since there is no file {prefix}.index. Pass the prefix "
                "that save() returned, or tf.train.latest_checkpoint(directory).",
            )
        with self._reading("its index"), open(f"{prefix}.index", "rb") as file:
            table = sstable.decode(file.read())
            header = _PROTOS["BundleHeader"].FromString(table.pop(b"", b""))
            self._entries = {key: _PROTOS["BundleEntry"].FromString(value) for key, value in table.items()}
        if header.endianness or header.version.min_consumer > 1:
            raise _errors.UnimplementedError(None, None, f"{prefix} is big-endian, or in a newer format.")
        self._shards: int = header.num_shards
        self._files: dict[int, BinaryIO] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            with files.translated_errors(f"Cannot read the checkpoint {self._prefix}"):
                yield
        except (sstable.Corrupt, protobuf("message").DecodeError) as error:
            message = f"The checkpoint {self._prefix} is damaged in {what}: {error}. Restore an earlier one."
            raise _errors.DataLossError(None, None, message) from None

    def _named(self) -> dict[str, Any]:
        return {key.decode(): entry for key, entry in self._entries.items() if not key.startswith(b"\0")}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return os.fsencode(tensor_str) in self._entries

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: _shape(entry) for name, entry in self._named().items()}

    def get_variable_to_dtype_map(self) -> dict[str, dtypes.DType]:
        return {name: dtypes.as_dtype(_DTYPE_NAMES[entry.dtype]) for name, entry in self._named().items()}

    def debug_string(self) -> bytes:
        spelled = {"float32": "float", "float64": "double", "float16": "half"}
        kinds = {name: dtype.name for name, dtype in self.get_variable_to_dtype_map().items()}
        return "".join(
            f"{name} (DT_{spelled.get(kinds[name], kinds[name]).upper()}) [{','.join(map(str, shape))}]\n"
            for name, shape in self.get_variable_to_shape_map().items()
        ).encode()

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """An array, or for a scalar a NumPy number or bytes."""
        return self._array(os.fsdecode(tensor_str))[()]

    def _array(self, name: str) -> np.ndarray:
        entry = self._entries.get(name.encode()) if name else None
        if entry is None:
            raise _errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {self._prefix}.")
        if entry.dtype == _VARIANT or entry.dtype not in _DTYPE_NAMES:
            message = f"{name} in {self._prefix} has a dtype that only TensorFlow can read. Leave it out."
            raise _errors.UnimplementedError(None, None, message)
        with self._reading(name):
            if not entry.slices:
                return self._decoded(entry).copy()
            whole = np.empty(_shape(entry), _numpy_dtype(entry))
            for piece in entry.slices:
                extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
                place = tuple(slice(start, None if n < 0 else start + n) for start, n in extents)
                whole[place] = self._decoded(self._entries[_slice_key(name, extents)])
            return whole

    def _check(self, skipping: set[str]) -> None:
        """Raises DataLossError if any array is damaged, but for those named."""
        for key, entry in self._entries.items():
            name = key.decode(errors="replace")
            if name not in skipping and not entry.slices:
                with self._reading(name):
                    known = entry.dtype != _VARIANT and entry.dtype in _DTYPE_NAMES
                    (self._decoded if known else self._content)(entry)

    def _content(self, entry: Any) -> bytes:
        with self._lock:
            if entry.shard_id not in self._files:
                file = open(_data_file(self._prefix, entry.shard_id, self._shards), "rb")  # noqa: SIM115
                weakref.finalize(self, file.close)
                self._files[entry.shard_id] = file
            self._files[entry.shard_id].seek(entry.offset)
            content = self._files[entry.shard_id].read(entry.size)
        if len(content) < entry.size:
            raise sstable.Corrupt("the data file is cut short")
        return content

    def _decoded(self, entry: Any) -> np.ndarray:
        content, shape, checked = self._content(entry), _shape(entry), b""
        if entry.dtype == _STRING:
            lengths, at = sstable.read_varints(content, 0, math.prod(shape))
            content, checked = content[at:], _lengths_as_checked([n % 2**64 for n in lengths])
        if masked_crc32c(checked, content) != entry.crc32c:
            raise sstable.Corrupt("the value does not match its checksum")
        if entry.dtype != _STRING:
            return np.frombuffer(content, _numpy_dtype(entry)).reshape(shape)
        ends = np.cumsum([4, *lengths]).tolist()
        return np.array([content[start:end] for start, end in zip(ends, ends[1:])], object).reshape(shape)


def _shape(entry: Any) -> list[int]:
    return [dim.size for dim in entry.shape.dim]


def _numpy_dtype(entry: Any) -> np.dtype:
    return np.dtype(object if entry.dtype == _STRING else _DTYPE_NAMES[entry.dtype])
