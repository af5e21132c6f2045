"""`decode_proto` and `encode_proto`: the fields of any protocol buffer, as tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.protos import message_class, protobuf
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io.examples.messages import EXAMPLES
from tf2jax_ctrl._library.io.filesystem import read_whole
from tf2jax_ctrl._library.io.summaries.events import EVENTS
from tf2jax_ctrl._library.io.tensor_protos import TENSORS
from tf2jax_ctrl._ops.strings.common import bad_value, computed, items, shaped, strings

# By protobuf's `cpp_type`, the dtypes that can hold a field.
_DTYPES = {
    1: ("int32", "int64"),
    2: ("int64",),
    3: ("uint32", "uint64", "int32", "int64"),
    4: ("uint64", "int64"),
    5: ("float64",),
    6: ("float32", "float64"),
    7: ("bool",),
    8: ("int32",),
    9: ("string",),
    10: ("string",),
}


class DecodeProtoV2(NamedTuple):
    sizes: Tensor
    values: list[Tensor]


@functools.lru_cache(maxsize=64)
def _message(name: str, source: str | bytes) -> Any:
    """The class of this name, from the program's own messages or from a FileDescriptorSet."""
    source = source.encode() if isinstance(source, str) else source
    pool = protobuf("descriptor_pool").Default()
    if source in (b"local://", b""):
        for schema in (EXAMPLES, EVENTS, TENSORS):
            if name.startswith("tensorflow.") and (own := name.removeprefix("tensorflow.")) in schema:
                return schema[own]
    else:
        data = source[8:] if source.startswith(b"bytes://") else read_whole(source)
        pool = protobuf("descriptor_pool").DescriptorPool()
        for file in protobuf("descriptor_pb2").FileDescriptorSet.FromString(data).file:
            pool.Add(file)
    try:
        return message_class(pool, name)
    except KeyError:
        raise bad_value(
            f"No message is named {name!r}. Import its module, or pass descriptor_source."
        ) from None


def _fields(cls: Any, names: Sequence[str], kinds: Sequence[DType]) -> list[Any]:
    known = cls.DESCRIPTOR.fields_by_name
    if len(names) != len(kinds) or not all(name in known for name in names):
        raise bad_value(f"{cls.__name__} has the fields {[*known]}. Give each of {names} one dtype.")
    for name, dtype in zip(names, kinds):
        field = known[name]
        if field.message_type and field.message_type.GetOptions().map_entry:
            raise NotImplementedError(f"The field {name} is a map. Use its class in a tf.py_function.")
        if dtype.name not in _DTYPES[field.cpp_type]:
            raise bad_value(
                f"The field {name} must be {' or '.join(_DTYPES[field.cpp_type])}, not {dtype.name}."
            )
    return [known[name] for name in names]


def _is_repeated(field: Any) -> bool:
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode()
    return value.SerializeToString() if hasattr(value, "SerializeToString") else value


def _column(field: Any, rows: list[list[Any]], dtype: DType) -> np.ndarray:
    """The rows, filled up with the field's default."""
    zero = b"" if dtype is dtypes.string else 0
    default = zero if _is_repeated(field) or field.message_type else _plain(field.default_value)
    width = max([1, *map(len, rows)])
    found = [value for row in rows for value in [*map(_plain, row), *[default] * (width - len(row))]]
    held = dtypes.uint64 if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) else dtype
    return shaped(found, (len(rows), width), held).astype(dtype._numpy)


def decode_proto(
    bytes: TensorLike,
    message_type: str,
    field_names: Sequence[str],
    output_types: Sequence[Any],
    descriptor_source: str = "local://",
    message_format: str = "binary",
    sanitize: bool = False,
    name: str | None = None,
) -> DecodeProtoV2:
    """How many values each message has of each field, and for each field those values, padded.

    A nested message stays serialized. `sanitize` is a hint with no effect.
    """
    x, cls = strings("decode_proto", bytes), _message(message_type, descriptor_source)
    kinds = [*map(dtypes.as_dtype, output_types)]
    fields = _fields(cls, field_names, kinds)
    if message_format not in ("binary", "text"):
        raise bad_value(f'decode_proto: message_format must be "binary" or "text", not {message_format!r}.')

    def present(item: Any) -> dict[str, Any]:
        text_format = protobuf("text_format")
        try:
            found = cls.FromString(item) if message_format == "binary" else text_format.Parse(item, cls())
        except (protobuf("message").DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
            raise _errors.DataLossError(None, None, f"A string is not a {message_type}: {error}") from None
        return {f.name: [*value] if _is_repeated(f) else [value] for f, value in found.ListFields()}

    def decode(array: np.ndarray) -> list[np.ndarray]:
        messages = [*map(present, items(array))]
        sizes = [len(message.get(field.name, ())) for message in messages for field in fields]
        columns = [
            _column(f, [m.get(f.name, []) for m in messages], dtype) for f, dtype in zip(fields, kinds)
        ]
        values = [column.reshape(*array.shape, column.shape[1]) for column in columns]
        return [shaped(sizes, (*array.shape, len(fields)), dtypes.int32), *values]

    specs = [TensorSpec(x.shape.concatenate([len(fields)]), dtypes.int32)]
    specs += [TensorSpec(x.shape.concatenate([None]), dtype) for dtype in kinds]
    sizes, *values = on_host("decode_proto", decode, [x], specs)
    return DecodeProtoV2(sizes, values)


def _fill(message: Any, field: Any, values: np.ndarray) -> None:
    if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64):
        values = values.astype(np.uint32 if field.cpp_type == field.CPPTYPE_UINT32 else np.uint64)
    held, repeated = getattr(message, field.name), _is_repeated(field)
    for value in values.tolist():
        if field.message_type:
            (held.add() if repeated else held).MergeFromString(value)
        elif repeated:
            held.append(value)
        else:
            setattr(message, field.name, value)


def encode_proto(
    sizes: TensorLike,
    values: Sequence[TensorLike],
    field_names: Sequence[str],
    message_type: str,
    descriptor_source: str = "local://",
    name: str | None = None,
) -> Tensor:
    """The messages of which `decode_proto` gives these sizes and values."""
    counts, columns = convert_to_tensor(sizes, dtypes.int32), [convert_to_tensor(x) for x in values]
    cls = _message(message_type, descriptor_source)
    fields = _fields(cls, field_names, [column.dtype for column in columns])

    def encode(counts: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        batch = counts.shape[:-1]
        if counts.shape[-1:] != (len(fields),) or any(not x.ndim or x.shape[:-1] != batch for x in columns):
            raise bad_value(
                f"encode_proto: sizes {counts.shape} and values must differ in the last axis only."
            )
        messages = [cls() for _ in range(math.prod(batch))]
        for message, index in zip(messages, np.ndindex(batch)):
            for field, count, column in zip(fields, counts[index], columns):
                if not 0 <= count <= column.shape[-1]:
                    raise bad_value(f"encode_proto: {field.name} has {column.shape[-1]} values, not {count}.")
                _fill(message, field, column[index][:count])
        return shaped([message.SerializeToString() for message in messages], batch)

    return computed("encode_proto", encode, counts, *columns, shape=counts.shape[:-1])
