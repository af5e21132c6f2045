"""A tensor bundle: named arrays in the files `prefix.index` and `prefix.data-00000-of-00001`.

The index maps each name to a dtype, a shape, a place in a data file and a checksum. The empty name has a
header, which says how many data files there are. An array that was saved in slices has an entry for each too.
Numbers lie in C order. Strings lie as their lengths, a checksum of those, and then their bytes.
"""

import contextlib
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire import crc
from tf2jax_ctrl._base._wire.protos import Schema, protobuf
from tf2jax_ctrl._base._wire.tensors import DATA_TYPES, SHAPES, shape_proto
from tf2jax_ctrl._base._wire.varints import Corrupt, varints
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._library.checkpoint import sstable
from tf2jax_ctrl._library.io import filesystem, paths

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
CHUNK = 1 << 18  # how many bytes of an array are read or written at a time
_DATA = r"\.data-\d{5}-of-\d{5}"
_UNFINISHED = rf"(?:\.index|{_DATA}){re.escape(filesystem.UNFINISHED)}\w+"
# Two saves to one prefix would mix their files, and its spelling does not tell whether it is one.
_SAVING = threading.RLock()


def data_file(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{shards:05}"


def _endings(prefix: str, pattern: str) -> set[str]:
    """The endings of this form among the names in the prefix's directory.

    Callers add them to the prefix and leave it to the disk to find the file. A name that the disk lists may
    differ from the prefix in case or in Unicode form, and be the same file or not.
    """
    directory, ending = paths.split(prefix)[0] or ".", re.compile(rf"{pattern}$")
    names = filesystem.listdir(directory) if filesystem.isdir(directory) else []
    return {match[0] for name in names if (match := ending.search(name))}


def exists(prefix: str) -> bool:
    return filesystem.exists(f"{prefix}.index")


def is_same(prefix: str, other: str) -> bool:
    """Whether two prefixes lead to one checkpoint, however they are spelt."""
    return filesystem.is_same(f"{prefix}.index", f"{other}.index")


def remove(prefix: str) -> None:
    for ending in [".index", *_endings(prefix, _DATA)]:
        filesystem.discard(prefix + ending)


@contextlib.contextmanager
def reading(prefix: str, what: str) -> Iterator[None]:
    """Raises the damage that the block finds as DataLossError."""
    try:
        with paths.translated(prefix):
            yield
    except (Corrupt, protobuf("message").DecodeError) as error:
        message = f"The checkpoint {prefix} is damaged in {what}: {error}. Restore an earlier one."
        raise _errors.DataLossError(None, None, message) from None


def read_index(prefix: str) -> tuple[Any, dict[bytes, Any]]:
    """The header, and the entries by their keys."""
    with reading(prefix, "its index"):
        table = sstable.decode(filesystem.read_whole(f"{prefix}.index"))
        header = _PROTOS["BundleHeader"].FromString(table.pop(b"", b""))
        return header, {key: _PROTOS["BundleEntry"].FromString(value) for key, value in table.items()}


def flat(array: np.ndarray) -> Any:
    """The elements in C order, to be read or written in slices. Unlike `ravel` it never copies them."""
    return array.reshape(-1) if array.flags.c_contiguous else array.flat


def crc_of_lengths(lengths: list[int]) -> int:
    """The checksum of strings counts their lengths as numbers of fixed width, not as they are stored."""
    return crc.extend(0, b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths))


def _encoded(array: np.ndarray, entry: Any) -> Iterator[bytes]:
    """The array's bytes, a chunk at a time. By the end, `entry` has their dtype, size and checksum."""
    if array.dtype == object:
        lengths = [len(text) for text in array.flat]
        running, head = crc_of_lengths(lengths), varints(*lengths)
        entry.dtype, size = DATA_TYPES["string"], len(head)
        chunks: Any = [crc.masked(running).to_bytes(4, "little"), *array.flat]
        yield head
    else:
        elements, count = flat(array), CHUNK // array.itemsize
        entry.dtype, size, running = DATA_TYPES[array.dtype.name], 0, 0
        chunks = (elements[at : at + count].tobytes() for at in range(0, array.size, count))
    for chunk in chunks:
        running, size = crc.extend(running, chunk), size + len(chunk)
        yield chunk
    entry.size, entry.crc32c = size, crc.masked(running)


def write(prefix: str, arrays: Mapping[str, Any]) -> None:
    """Writes a bundle. At whatever point this stops, the files hold all of the old bundle or all of the new.

    `arrays` are tensors or NumPy arrays. Those of dtype object hold bytes.
    """
    entries: dict[bytes, bytes] = {}

    def chunks() -> Iterator[bytes]:
        offset = 0
        for name, value in arrays.items():
            array = value if isinstance(value, np.ndarray) else require_static("a save", name, value)
            entry = _PROTOS["BundleEntry"](offset=offset, shape=shape_proto(array.shape))
            yield from _encoded(array, entry)
            entries[name.encode()] = entry.SerializeToString()
            offset += entry.size

    def switch_to(shards: int) -> None:
        header = _PROTOS["BundleHeader"](num_shards=shards, version={"producer": 1})
        index = sstable.encode({b"": header.SerializeToString(), **entries})
        filesystem.write_whole(f"{prefix}.index", index)

    single, first, second = data_file(prefix, 0, 1), data_file(prefix, 0, 2), data_file(prefix, 1, 2)
    with _SAVING:
        filesystem.makedirs(paths.split(prefix)[0])
        for ending in _endings(prefix, _UNFINISHED):  # what a killed process left
            filesystem.discard(prefix + ending)
        with filesystem.staged(single, chunks()) as data:
            # Only the index can be swapped at a stroke. So where the old one names the data file that the new
            # one will, the new data is first published under another name, as a bundle of two shards.
            if _shards_at(prefix) == 1:
                filesystem.replace(data, first)
                filesystem.write_whole(second, b"")
                switch_to(2)
                filesystem.duplicate(first, data)
            filesystem.replace(data, single)
            switch_to(1)
        for ending in _endings(prefix, _DATA) - {data_file("", 0, 1)}:
            filesystem.discard(prefix + ending)


def _shards_at(prefix: str) -> int:
    try:
        return read_index(prefix)[0].num_shards
    except (_errors.NotFoundError, _errors.DataLossError):
        return 0
