"""How TensorFlow's files spell a dtype and a shape."""

from collections.abc import Iterable
from typing import Any

from tf2jax_ctrl._base._wire.protos import Schema

# The numbers of the enum DataType, by the name of the dtype.
DATA_TYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "qint8": 11,
    "quint8": 12,
    "qint32": 13,
    "bfloat16": 14,
    "qint16": 15,
    "quint16": 16,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "resource": 20,
    "variant": 21,
    "uint32": 22,
    "uint64": 23,
    "float8_e5m2": 24,
    "float8_e4m3fn": 25,
}
_IN_THE_ENUM = {"float32": "float", "float64": "double", "float16": "half"}
ENUM_NAMES = {number: f"DT_{_IN_THE_ENUM.get(name, name).upper()}" for name, number in DATA_TYPES.items()}
REFERENCE = 100  # added to a dtype's number for a reference to one of TensorFlow 1's Variables
_ENUM = [f"{name} = {n}; {name}_REF = {n + REFERENCE}" for n, name in ENUM_NAMES.items()]

SHAPES = Schema(
    __name__,
    {
        "TensorShapeProto": "repeated TensorShapeProto.Dim dim = 2; bool unknown_rank = 3",
        "TensorShapeProto.Dim": "int64 size = 1; string name = 2",
        "DataType": "enum DT_INVALID = 0; " + "; ".join(_ENUM),
    },
)


def shape_proto(sizes: Iterable[int]) -> Any:
    return SHAPES["TensorShapeProto"](dim=[{"size": size} for size in sizes])
