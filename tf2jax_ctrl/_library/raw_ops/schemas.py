"""What TensorFlow declares of each op: its inputs, its outputs, and its attributes with their defaults.

A graph's file need not say any of this. `tools/record_op_schemas.py` writes `schemas.txt` from TensorFlow.
"""

import ast
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape

REQUIRED: Any = object()  # the default of an attribute that has none


class Argument(NamedTuple):
    """An input or an output, which may be a list of tensors."""

    name: str
    type: str  # a dtype's name, or the attribute that holds its dtype, or one for each tensor
    count_attr: str  # for a list of one dtype, the attribute that holds its length


class Attribute(NamedTuple):
    kind: str  # such as "int", "type" or "list(shape)"
    default: Any
    allowed: int  # for a dtype, a bit for the number of each that the op takes; 0 for all

    def allows(self, dtype: DType) -> bool:
        return not self.allowed or bool(self.allowed >> dtype.as_datatype_enum & 1)


class Schema(NamedTuple):
    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attrs: Mapping[str, Attribute]
    is_stateful: bool

    def is_list(self, argument: Argument) -> bool:
        return bool(argument.count_attr) or self.has_type_list(argument)

    def has_type_list(self, argument: Argument) -> bool:
        return argument.type in self.attrs and self.attrs[argument.type].kind == "list(type)"

    def length(self, argument: Argument, attrs: Mapping[str, Any]) -> int:
        if argument.count_attr:
            return int(attrs[argument.count_attr])
        return len(attrs[argument.type]) if self.has_type_list(argument) else 1

    def dtypes_of(self, argument: Argument, attrs: Mapping[str, Any]) -> list[DType]:
        if self.has_type_list(argument):
            return list(attrs[argument.type])
        dtype = attrs[argument.type] if argument.type in self.attrs else dtypes.as_dtype(argument.type)
        return [dtype] * self.length(argument, attrs)

    def grouped(
        self, arguments: Sequence[Argument], flat: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Any]:
        """A node's flat inputs or outputs, as a value or a list for each argument."""
        groups, start = [], 0
        lengths = [self.length(argument, attrs) for argument in arguments]
        if sum(lengths) != len(flat) or min(lengths, default=0) < 0:
            raise ValueError(f"{self.name} needs {sum(lengths)} tensors here, but has {len(flat)}.")
        for argument, length in zip(arguments, lengths):
            groups.append(list(flat[start : start + length]) if self.is_list(argument) else flat[start])
            start += length
        return groups

    @property
    def inferred(self) -> set[str]:
        """The attributes that follow from the inputs."""
        return {key for x in self.inputs for key in (x.type, x.count_attr) if key in self.attrs}

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: attr.default for key, attr in self.attrs.items() if attr.default is not REQUIRED}


def normalized(kind: str, value: Any) -> Any:
    """An attribute's value, in the one form that rules see."""
    if kind.startswith("list("):
        return [normalized(kind[5:-1], item) for item in value]
    if kind == "string" and isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    convert: Any = {"type": dtypes.as_dtype, "shape": TensorShape, "int": int, "float": float}.get(kind)
    return value if convert is None else convert(value)


@functools.cache
def _lines() -> dict[str, str]:
    lines = Path(__file__).with_name("schemas.txt").read_text("utf-8").splitlines()
    return {line.partition("\t")[0]: line for line in lines}


def has_schema(name: str) -> bool:
    return name in _lines()


def _arguments(text: str) -> tuple[Argument, ...]:
    return tuple(Argument(*f"{word}:".split(":")[:3]) for word in text.split())


@functools.cache
def schema_of(name: str) -> Schema:
    _, inputs, outputs, state, *fields = _lines()[name].split("\t")
    attrs = {}
    for field in fields:
        declaration, _, default = field.partition("=")
        key, kind, allowed = f"{declaration}:0".split(":")[:3]
        value = normalized(kind, ast.literal_eval(default)) if default else REQUIRED
        attrs[key] = Attribute(kind, value, int(allowed, 16))
    return Schema(name, _arguments(inputs), _arguments(outputs), attrs, state == "stateful")
