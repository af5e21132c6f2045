"""Datasets on disk, in TensorFlow's format.

A folder has `dataset_spec.pb`, and `snapshot.metadata`, which names the subfolder of the last complete
save. That has a folder for each shard, with a TFRecord file of one tensor for each component.
"""

import collections
import contextlib
import secrets
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.protos import Schema, protobuf
from tf2jax_ctrl._base._wire.tensors import SHAPES
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import caching
from tf2jax_ctrl._library.data.applying import Applying
from tf2jax_ctrl._library.data.base import DatasetBase, DatasetSpec, build
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.flattening import flattened
from tf2jax_ctrl._library.data.functions import ElementFunction
from tf2jax_ctrl._library.data.pipeline import Listed, Pipeline, Stream
from tf2jax_ctrl._library.data.reading import StoredElements
from tf2jax_ctrl._library.data.sequencing import assert_cardinality
from tf2jax_ctrl._library.io import gfile, records
from tf2jax_ctrl._library.io.filesystem import write_whole
from tf2jax_ctrl._library.io.paths import as_text, join, translated

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

# These have the wire format of the messages without "Element" in their names, which SavedModel defines.
_PROTOS = Schema(
    __name__,
    {
        "SnapshotMetadataRecord": """
            string run_id = 2; int64 creation_timestamp = 3; int64 version = 4; repeated int32 dtype = 5;
            int64 num_elements = 6; bool finalized = 1000""",
        "ElementStructuredValue": """
            oneof kind: ElementStructuredValue.Spec spec = 33;
            oneof kind: ElementStructuredValue.Tuple tuple = 52;
            oneof kind: ElementStructuredValue.Dict dict = 53;
            oneof kind: ElementStructuredValue.Named named = 54""",
        "ElementStructuredValue.Spec": "string name = 1; TensorShapeProto shape = 2; int32 dtype = 3",
        "ElementStructuredValue.Tuple": "repeated ElementStructuredValue values = 1",
        "ElementStructuredValue.Dict": "map<string, ElementStructuredValue> fields = 1",
        "ElementStructuredValue.Named": "string name = 1; repeated ElementStructuredValue.Pair values = 2",
        "ElementStructuredValue.Pair": "string key = 1; ElementStructuredValue value = 2",
    },
    uses=[SHAPES],
)
_SPEC, _METADATA = "dataset_spec.pb", "snapshot.metadata"
_ONLY_DENSE = "A saved dataset holds dense tensors, in tuples and in dicts with string keys"


def _encoded(spec: Any) -> Any:
    message = _PROTOS["ElementStructuredValue"]
    if isinstance(spec, TensorSpec):
        sizes = [{"size": -1 if size is None else size} for size in spec.shape or ()]
        shape = {"dim": sizes, "unknown_rank": spec.shape.rank is None}
        return message(spec={"name": spec.name, "shape": shape, "dtype": spec.dtype.as_datatype_enum})
    if isinstance(spec, Mapping) and all(isinstance(key, str) for key in spec):
        return message(dict={"fields": {key: _encoded(item) for key, item in spec.items()}})
    if not isinstance(spec, tuple):
        raise TypeError(f"{_ONLY_DENSE}, not {spec}. Map the elements to those first.")
    if not hasattr(spec, "_fields"):
        return message(tuple={"values": list(map(_encoded, spec))})
    pairs = [{"key": key, "value": _encoded(item)} for key, item in zip(spec._fields, spec)]
    return message(named={"name": type(spec).__name__, "values": pairs})


def _decoded(message: Any) -> Any:
    match message.WhichOneof("kind"):
        case "spec":
            spec = message.spec
            sizes = [None if dim.size < 0 else dim.size for dim in spec.shape.dim]
            return TensorSpec(None if spec.shape.unknown_rank else sizes, spec.dtype, spec.name or None)
        case "dict":
            return {key: _decoded(item) for key, item in sorted(message.dict.fields.items())}
        case "tuple":
            return tuple(map(_decoded, message.tuple.values))
        case "named":
            fields = {pair.key: _decoded(pair.value) for pair in message.named.values}
            return collections.namedtuple(message.named.name, fields)(**fields)
    raise NotImplementedError(f"{_ONLY_DENSE} here, and this one has something else.")


def _kind(compression: str | None) -> str:
    if compression not in (None, "", "NONE", "GZIP", "SNAPPY"):
        raise ValueError(
            f'A saved dataset has the compression None, "GZIP" or "SNAPPY", not {compression!r}.'
        )
    return compression if compression in ("GZIP", "SNAPPY") else ""


class _WithShards(Applying):
    def __next__(self) -> Element:
        element = next(self.source)
        return [int(self.call(element)[0]), *element]


def _write_shards(run: str, source: Pipeline, shard_of: Any, kind: str) -> int:
    writers: dict[int, records.TFRecordWriter] = {}
    cursor = Cursor(source.then("save", lambda: _WithShards(shard_of)))
    with contextlib.ExitStack() as files:
        for shard, *element in cursor:
            if shard not in writers:
                gfile.makedirs(folder := join(run, f"{shard:08}.shard"))
                writer = records.TFRecordWriter(join(folder, "00000000.snapshot"), kind)
                writers[shard] = files.enter_context(writer)
            caching.write_element(writers[shard], element)
    return cursor.position


def save(
    self: DatasetBase,
    path: Any,
    compression: str | None = None,
    shard_func: Callable[..., Any] | None = None,
    checkpoint_args: Any = None,
) -> None:
    """Writes the elements into a folder, for `load`. A save that fails leaves the last one whole."""
    if checkpoint_args is not None:
        raise NotImplementedError("Dataset.save cannot resume from a checkpoint. Leave out checkpoint_args.")
    folder, kind, spec = as_text(path), _kind(compression), _encoded(self.element_spec)
    caching.check_storable("Dataset.save", self._layout.specs)
    types = [part.dtype.as_datatype_enum for part in self._layout.specs]
    shard_of = ElementFunction("Dataset.save", shard_func or (lambda *_: np.int64(0)), self._layout)

    def write(source: Pipeline, shard_of: Any) -> list[Any]:
        run = str(secrets.randbits(63))
        gfile.makedirs(join(folder, run))
        try:
            count = _write_shards(join(folder, run), source, shard_of, kind)
            metadata = _PROTOS["SnapshotMetadataRecord"](
                run_id=run, creation_timestamp=time.time_ns() // 1000, version=2, dtype=types
            )
            metadata.num_elements, metadata.finalized = count, True
            with translated(folder):
                write_whole(join(folder, _SPEC), spec.SerializeToString())
                write_whole(join(folder, _METADATA), metadata.SerializeToString())
        except BaseException:
            with contextlib.suppress(_errors.OpError):
                gfile.rmtree(join(folder, run))
            raise
        return []

    on_host("Dataset.save", write, [self._handle, shard_of.returning_scalar(dtypes.int64)], [], True)


def _message(name: str, path: str) -> Any:
    with gfile.GFile(path, "rb") as file:
        try:
            return _PROTOS[name].FromString(file.read())
        except protobuf("message").DecodeError:
            raise _errors.DataLossError(None, None, f"{path} is damaged.") from None


class _Unchanged(Stream):
    def __next__(self) -> Element:
        return next(self.source)


def load(
    path: Any,
    element_spec: Any = None,
    compression: str | None = None,
    reader_func: Callable[..., Any] | None = None,
    wait: bool = False,
) -> "DatasetV2":
    """What `save` wrote, here or in TensorFlow. `reader_func` makes one dataset from that of the shards."""
    if wait:
        raise NotImplementedError("Dataset.load cannot wait for a save that is under way. Pass wait=False.")
    folder, kind = as_text(path), _kind(compression)
    metadata = _message("SnapshotMetadataRecord", join(folder, _METADATA))
    if element_spec is None:
        element_spec = _decoded(_message("ElementStructuredValue", join(folder, _SPEC)))
    _encoded(element_spec)
    specs = ElementLayout(element_spec).specs

    def paths(parent: str) -> list[str]:
        return [join(parent, name) for name in sorted(gfile.listdir(parent))]

    def of_file(file: str) -> Pipeline:
        return Pipeline("stored elements", lambda: StoredElements(file, kind, specs))

    def of_shard(shard: str) -> Pipeline:
        return flattened(Listed([[of_file(file)] for file in paths(shard)]))

    found = paths(join(folder, metadata.run_id)) if metadata.num_elements else []
    pipeline = Listed([[of_shard(shard)] for shard in found])
    shards = build("Load", ElementLayout(DatasetSpec(element_spec)), lambda: pipeline)
    if reader_func is None:
        merged = shards.interleave(lambda shard: shard, max(len(found), 1))
        return assert_cardinality(merged, metadata.num_elements)
    merged = reader_func(shards)
    return build(
        "Load", merged._layout, lambda source: source.then("load", _Unchanged, metadata.num_elements), merged
    )
