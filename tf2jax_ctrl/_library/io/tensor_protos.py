"""Tensors to and from TensorProto messages."""

import math
from typing import Any

import numpy as np

from tf2jax_ctrl._base._wire.protos import Schema, protobuf
from tf2jax_ctrl._base._wire.tensors import SHAPES, shape_proto
from tf2jax_ctrl._base._wire.varints import read_varints
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._library.io.compression import LARGEST
from tf2jax_ctrl._ops.strings.common import bad_value, computed, items, one_string

TENSORS = Schema(
    __name__,
    {
        "TensorProto": """
            DataType dtype = 1; TensorShapeProto tensor_shape = 2; int32 version_number = 3;
            bytes tensor_content = 4; repeated float float_val = 5; repeated double double_val = 6;
            repeated int32 int_val = 7; repeated bytes string_val = 8; repeated float scomplex_val = 9;
            repeated int64 int64_val = 10; repeated bool bool_val = 11; repeated double dcomplex_val = 12;
            repeated int32 half_val = 13; repeated uint32 uint32_val = 16; repeated uint64 uint64_val = 17;
            bytes float8_val = 18"""
    },
    uses=[SHAPES],
)
# The field that lists a dtype's elements, and the dtype that they are viewed as there.
_FIELDS = {
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "string": ("string_val", "object"),
    **dict.fromkeys(["float8_e4m3fn", "float8_e5m2"], ("float8_val", "uint8")),
    **{name: ("int_val", name) for name in ("int8", "int16", "int32", "uint8", "uint16")},
    **{name: (f"{name}_val", name) for name in ("int64", "uint32", "uint64", "bool")},
}


def _listed(field: str, elements: np.ndarray) -> Any:
    return elements.tobytes() if field == "float8_val" else items(elements)


def to_proto(array: np.ndarray, packed: bool = True) -> Any:
    """Numbers go into `tensor_content` if they are to be `packed`, and else into their dtype's list."""
    dtype = dtypes.as_dtype(array.dtype)
    if array.nbytes > LARGEST:
        raise ValueError(f"A TensorProto holds up to {LARGEST} bytes, not {array.nbytes}. Split the tensor.")
    proto = TENSORS["TensorProto"](dtype=dtype.as_datatype_enum, tensor_shape=shape_proto(array.shape))
    if packed and dtype is not dtypes.string:
        proto.tensor_content = array.tobytes()
    else:
        field, view = _FIELDS[dtype.name]
        proto.MergeFrom(type(proto)(**{field: _listed(field, array.ravel().view(view))}))
    return proto


def make_tensor_proto(
    values: TensorLike,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto of `values`. Where `shape` has room for more, the last value repeats."""
    if allow_broadcast and verify_shape:
        raise ValueError("make_tensor_proto takes allow_broadcast or verify_shape, not both.")
    if isinstance(values, TENSORS["TensorProto"]):
        return values
    with outside_traces():
        array = np.asarray(
            convert_to_tensor(np.asarray(values) if isinstance(values, Operand) else values, dtype)
        )
    dims = array.shape if shape is None else tuple(TensorShape(shape))
    size = math.prod(dims)
    if (verify_shape and dims != array.shape) or (allow_broadcast and array.size not in (1, size)):
        raise TypeError(f"make_tensor_proto: expected shape {dims}, but the values have shape {array.shape}.")
    if array.size > size:
        raise ValueError(f"make_tensor_proto: {array.size} values are too many for the shape {dims}.")
    proto = to_proto(array, packed=1 < array.size == size and array.dtype.kind not in "bc")
    proto.tensor_shape.CopyFrom(shape_proto(dims))
    return proto


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array in a TensorProto."""
    dtype, shape = dtypes.as_dtype(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    size = math.prod(shape)
    if dtype.name not in _FIELDS:
        raise TypeError(f"make_ndarray: no array has dtype {dtype.name}.")
    if min(shape, default=0) < 0 or size * dtype._numpy.itemsize > LARGEST:
        raise ValueError(f"a TensorProto's shape {shape} is negative, or past the limit of {LARGEST} bytes.")
    if content := tensor.tensor_content:
        found = (
            _unpacked_strings(content, size)
            if dtype is dtypes.string
            else np.frombuffer(content, dtype._numpy)
        )
        return found.reshape(shape).copy()
    field, view = _FIELDS[dtype.name]
    listed = list(getattr(tensor, field))
    if dtype is dtypes.string:
        return text.from_items((listed + (listed[-1:] or [b""]) * (size - len(listed)))[:size], shape)
    found = np.array(listed, np.int32 if field in ("int_val", "half_val") else view).astype(view)
    found = found.view(dtype._numpy)[:size]
    return (np.pad(found, (0, size - len(found)), "edge") if listed else np.zeros(size, found.dtype)).reshape(
        shape
    )


def _unpacked_strings(content: bytes, count: int) -> np.ndarray:
    """Packed strings are their lengths, as varints, and then their bytes."""
    lengths, start = read_varints(content, 0, count)
    if start + sum(lengths) != len(content):
        raise ValueError(f"a TensorProto's content is not {count} strings.")
    ends = start + np.cumsum(lengths, dtype=int)
    return text.from_items([content[end - n : end] for n, end in zip(lengths, ends)], [count])


def serialized(array: np.ndarray) -> bytes:
    return to_proto(array).SerializeToString()


def parsed(data: bytes, dtype: DType) -> np.ndarray:
    try:
        array = make_ndarray(TENSORS["TensorProto"].FromString(data))
    except (protobuf("message").DecodeError, TypeError, ValueError) as error:
        raise bad_value(f"parse_tensor: the string is not a serialized tensor: {error}") from None
    if array.dtype != dtype._numpy and (dtypes.X64 or array.dtype != dtypes.narrowed(dtype)._numpy):
        found = dtypes.as_dtype(array.dtype).name
        raise bad_value(f"parse_tensor: the tensor is of {found}, but out_type is {dtype.name}.")
    return array


def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """A tensor as one string, which holds a TensorProto."""
    return computed("serialize_tensor", serialized, convert_to_tensor(tensor), shape=[])


def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    """The tensor that `serialize_tensor` made a string of. In a graph its shape is unknown."""
    data, dtype = one_string("parse_tensor", "serialized", serialized), dtypes.as_dtype(out_type)
    return computed("parse_tensor", lambda x: parsed(x.item(), dtype), data, shape=None, dtype=dtype)


__getattr__ = TENSORS.attribute
