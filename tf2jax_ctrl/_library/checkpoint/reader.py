"""Reading a tensor bundle. An array goes from its file straight to the memory that it will stay in."""

import io
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, Self

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._base._wire import crc, varints
from tf2jax_ctrl._base._wire.tensors import DATA_TYPES, ENUM_NAMES
from tf2jax_ctrl._base._wire.varints import Corrupt
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._library.checkpoint import bundle
from tf2jax_ctrl._library.io import filesystem, paths

# There are no quantized dtypes here, so such an array is read as the integers that it holds.
_DTYPE_NAMES = {number: name.removeprefix("q") for name, number in DATA_TYPES.items()}
_KEPT = 1 << 22  # how many bytes of the values that wait for their objects stay in memory
_ALIGNMENT = 64  # XLA uses an array that starts at a multiple of this, and copies any other

Place = tuple[Any, ...]  # a slice for each axis


def _shape(entry: Any) -> list[int]:
    return [dim.size for dim in entry.shape.dim]


def _dtype(entry: Any) -> dtypes.DType:
    """`variant` also stands for the dtypes that this package lacks."""
    return dtypes.as_dtype(_DTYPE_NAMES.get(entry.dtype, "variant"))


def _is_readable(entry: Any) -> bool:
    return _dtype(entry) not in (dtypes.variant, dtypes.resource)


def _ordered(number: int) -> bytes:
    """A signed number in OrderedCode: as many leading ones as it has bytes, flipped if it is negative."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def _slice_key(name: str, extents: list[tuple[int, int]]) -> bytes:
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + name.encode() + b"\0\1" + rank + b"".join(_ordered(n) for pair in extents for n in pair)


def _empty(shape: list[int], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or size < bundle.CHUNK or not _config.on_jax():
        return np.empty(shape, dtype)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.__array_interface__["data"][0] % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


class CheckpointReader:
    """The arrays of a checkpoint, by name. No file stays open between calls."""

    def __init__(self, filepattern: Any) -> None:
        self._prefix = prefix = paths.as_text(filepattern)
        if not bundle.exists(prefix):
            # By this class Keras 2 tells that the path is a SavedModel or an HDF5 file.
            raise (_errors.DataLossError if filesystem.exists(prefix) else _errors.NotFoundError)(
                None,
                None,
                f"There is no checkpoint at {prefix}, since there is no file {prefix}.index. Pass the prefix "
                "that save() returned, or tf.train.latest_checkpoint(directory).",
            )
        header, self._entries = bundle.read_index(prefix)
        if header.endianness or header.version.min_consumer > 1:
            raise _errors.UnimplementedError(None, None, f"{prefix} is big-endian, or in a newer format.")
        self._shards: int = header.num_shards
        self._kept: dict[tuple[int, int, int], bytes] = {}  # by shard, offset and size

    def _named(self) -> dict[str, Any]:
        return {key.decode(): entry for key, entry in self._entries.items() if not key.startswith(b"\0")}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return os.fsencode(tensor_str) in self._entries

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: _shape(entry) for name, entry in self._named().items()}

    def get_variable_to_dtype_map(self) -> dict[str, dtypes.DType]:
        return {name: _dtype(entry) for name, entry in self._named().items()}

    def debug_string(self) -> bytes:
        return "".join(
            f"{name} ({ENUM_NAMES.get(entry.dtype, entry.dtype)}) [{','.join(map(str, _shape(entry)))}]\n"
            for name, entry in self._named().items()
        ).encode()

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """An array, or for a scalar a NumPy number or bytes."""
        with DataFiles(self) as files:
            return files.array(os.fsdecode(tensor_str))[()]

    def _spec(self, name: str) -> tuple[dtypes.DType, list[int]]:
        entry = self._entries.get(name.encode())
        if entry is None:
            raise _errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {self._prefix}.")
        if not _is_readable(entry):
            message = f"{name} in {self._prefix} has a dtype that only TensorFlow can read. Leave it out."
            raise _errors.UnimplementedError(None, None, message)
        return _dtype(entry), _shape(entry)

    def _pieces(self, name: str) -> list[tuple[Place, Any]]:
        """The entries that hold an array's bytes, each with its place in the array."""
        entry = self._entries[name.encode()]
        if not entry.slices:
            return [((), entry)]
        pieces, shape = [], _shape(entry)
        for piece in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            place = tuple(slice(start, None if n < 0 else start + n) for start, n in extents)
            part = self._entries.get(_slice_key(name, extents))
            sizes = [len(range(size)[where]) for size, where in zip(shape, place)]
            if part is None or (part.dtype, _shape(part), len(place)) != (entry.dtype, sizes, len(shape)):
                raise Corrupt("a slice is missing, or does not fit")
            pieces.append((place, part))
        if sum(math.prod(_shape(part)) for _, part in pieces) != math.prod(shape):
            raise Corrupt("its slices do not fill it")
        return pieces


class DataFiles:
    """A reader's data files, which stay open for one block. So what it verifies is what it then reads."""

    def __init__(self, reader: CheckpointReader) -> None:
        self._reader = reader
        self._files: dict[int, BinaryIO] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for file in self._files.values():
            file.close()

    def verify(self, names: Iterable[str] | None) -> None:
        """Raises DataLossError if one of these arrays is damaged, or with None if any is."""
        reader = self._reader
        for name in reader._named() if names is None else names:
            if name.encode() in reader._entries:
                with bundle.reading(reader._prefix, name):
                    for _, entry in reader._pieces(name):
                        file = self._file_at(entry)
                        for _ in _contents(file, entry) if _is_readable(entry) else ():
                            pass

    def keep_small_values(self, skipping: set[str]) -> None:
        """Copies the smallest values into the reader, which can then give them after the files are gone."""
        reader, left = self._reader, _KEPT
        entries = [e for name, e in reader._named().items() if name not in skipping and not e.slices]
        for entry in sorted(entries, key=lambda entry: entry.size):
            if (left := left - entry.size) < 0:
                break
            with bundle.reading(reader._prefix, "its data"):
                reader._kept[entry.shard_id, entry.offset, entry.size] = self._file_at(entry).read(entry.size)

    def array(self, name: str) -> np.ndarray:
        dtype, shape = self._reader._spec(name)
        with bundle.reading(self._reader._prefix, name):
            pieces = self._reader._pieces(name)
            for _, entry in pieces:  # before their sizes are trusted with memory
                self._file_at(entry)
            whole = _empty(shape, dtype._numpy)
            for place, entry in pieces:
                elements, at = bundle.flat(whole[(*place, ...)]), 0
                for content in _contents(self._file_at(entry), entry):
                    if dtype is dtypes.string:
                        elements[at], at = content, at + 1
                    else:
                        numbers = np.frombuffer(content, whole.dtype)
                        elements[at : at + numbers.size], at = numbers, at + numbers.size
            return whole

    def _file_at(self, entry: Any) -> BinaryIO:
        """A file that stands at the entry's first byte, and is known to have them all."""
        reader, dtype, shape = self._reader, _dtype(entry), _shape(entry)
        count = math.prod(shape)
        fits = count <= entry.size if dtype._numpy.hasobject else count * dtype._numpy.itemsize == entry.size
        if min(entry.offset, entry.size, *shape) < 0 or (_is_readable(entry) and not fits):
            raise Corrupt("its size does not fit its shape")
        if (kept := reader._kept.get((entry.shard_id, entry.offset, entry.size))) is not None:
            return io.BytesIO(kept)
        if entry.shard_id not in self._files:
            path = bundle.data_file(reader._prefix, entry.shard_id, reader._shards)
            if not filesystem.exists(path):
                raise _errors.NotFoundError(
                    None,
                    None,
                    f"The checkpoint's file {path} is missing. Keep it beside the index until every object "
                    "that waits for a value has been built.",
                )
            self._files[entry.shard_id] = filesystem.open_file(path)
        file = self._files[entry.shard_id]
        if file.seek(0, io.SEEK_END) < entry.offset + entry.size:
            raise Corrupt("the data file is cut short, or has been replaced")
        file.seek(entry.offset)
        return file


def _contents(file: BinaryIO, entry: Any) -> Iterator[bytes]:
    """Each string of an entry, or its numbers a chunk at a time. At the end it checks the checksum."""
    if entry.dtype == DATA_TYPES["string"]:
        start, count = file.tell(), math.prod(_shape(entry))
        sizes, used = varints.read_varints(file.read(min(count * varints.LONGEST, entry.size)), 0, count)
        if used + 4 + sum(sizes) != entry.size:
            raise Corrupt("the lengths of its strings do not add up")
        file.seek(start + used)
        running = crc.extend(bundle.crc_of_lengths(sizes), file.read(4))
    else:
        sizes, running = [min(bundle.CHUNK, entry.size - at) for at in range(0, entry.size, bundle.CHUNK)], 0
    for size in sizes:
        if len(content := file.read(size)) < size:
            raise Corrupt("the data file is cut short")
        running = crc.extend(running, content)
        yield content
    if crc.masked(running) != entry.crc32c:
        raise Corrupt("the value does not match its checksum, or its file has been replaced")
