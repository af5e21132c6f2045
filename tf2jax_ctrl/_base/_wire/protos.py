"""Protocol buffer classes, built at first use from a short description.

Generated code is tied to a range of protobuf's releases, and descriptors are not. They go into a pool of
their own, so that they cannot clash with the messages of the same names that TensorBoard registers.
"""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from tf2jax_ctrl._base import _extras

_FIELD = re.compile(
    r"(?:oneof (?P<oneof>\w+): |(?P<repeated>repeated )|map<(?P<key>\w+), )?"
    r"(?P<type>[\w.]+)>? (?P<name>\w+) = (?P<number>\d+)"
)
_LOCK = threading.RLock()
_pools: list[Any] = []


def protobuf(module: str) -> ModuleType:
    """A module of `google.protobuf`, such as "message" for DecodeError."""
    return _extras.require(f"google.protobuf.{module}", "io", "Reading or writing TensorFlow's files")


def message_class(pool: Any, name: str) -> Any:
    factory = protobuf("message_factory")
    make = getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype
    return make(pool.FindMessageTypeByName(name))


class Schema:
    """The proto3 messages of one file in the package `tensorflow`. `schema["Name"]` is a message's class.

    A message is given as its fields, separated by semicolons, in these forms:

        int64 size = 1; repeated Shape.Dim dim = 2; map<string, Feature> feature = 3; oneof kind: bytes b = 4

    "A.B" is nested in "A", and comes after it. Types have their full names, and may be those of a schema in
    `uses`. An enum is given as "enum RED = 0; GREEN = 1". The classes pickle as attributes of `module`.
    """

    def __init__(self, module: str, messages: Mapping[str, str], uses: Sequence["Schema"] = ()) -> None:
        self._module, self._uses = module, uses
        self._enums = {name: text[5:] for name, text in messages.items() if text.startswith("enum ")}
        self._messages = {name: text for name, text in messages.items() if name not in self._enums}
        self._file = f"{module}/{next(iter(messages))}.proto"
        self._classes: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def __getitem__(self, name: str) -> Any:
        return self._built()[name]

    def attribute(self, name: str) -> Any:
        """To be the `__getattr__` of `module`, where pickle looks for the classes."""
        if name not in self:
            raise AttributeError(f"module {self._module!r} has no attribute {name!r}")
        return self[name]

    def _built(self) -> dict[str, Any]:
        with _LOCK:
            if not self._classes:
                for schema in self._uses:
                    schema._built()
                if not _pools:
                    _pools.append(protobuf("descriptor_pool").DescriptorPool())
                _pools[0].AddSerializedFile(self._described().SerializeToString())
                self._classes = self._made_in(_pools[0])
        return self._classes

    def _described(self) -> Any:
        file = protobuf("descriptor_pb2").FileDescriptorProto(
            name=self._file, package="tensorflow", syntax="proto3", dependency=[s._file for s in self._uses]
        )
        scopes, enum_scopes = {"": file.message_type}, {"": file.enum_type}
        for name, fields in self._messages.items():
            outer, _, own = name.rpartition(".")
            message = scopes[outer].add(name=own)
            scopes[name], enum_scopes[name] = message.nested_type, message.enum_type
            for text in filter(None, map(str.strip, fields.split(";"))):
                _add_field(message, name, text)
        for name, values in self._enums.items():
            outer, _, own = name.rpartition(".")
            enum = enum_scopes[outer].add(name=own)
            for label, number in re.findall(r"(\w+) = (\d+)", values):
                enum.value.add(name=label, number=int(number))
        return file

    def _made_in(self, pool: Any) -> dict[str, Any]:
        classes = {}
        for name in self._messages:
            classes[name] = cls = message_class(pool, f"tensorflow.{name}")
            cls.__module__, cls.__qualname__ = self._module, name
            outer, _, own = name.rpartition(".")
            if outer:
                setattr(classes[outer], own, cls)
        return classes


def _add_field(message: Any, scope: str, text: str) -> None:
    parts = _FIELD.fullmatch(text)
    assert parts, text
    name, kind = parts["name"], parts["type"]
    if parts["key"]:  # a map is a repeated message of a key and a value
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, scope, f"{parts['key']} key = 1")
        _add_field(entry, scope, f"{kind} value = 2")
        kind = f"{scope}.{entry.name}"
    field = message.field.add(name=name, number=int(parts["number"]))
    field.label = field.LABEL_REPEATED if parts["repeated"] or parts["key"] else field.LABEL_OPTIONAL
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:  # the pool finds out whether it is a message or an enum
        field.type_name = f".tensorflow.{kind}"
    if oneof := parts["oneof"]:
        if oneof not in [each.name for each in message.oneof_decl]:
            message.oneof_decl.add(name=oneof)
        field.oneof_index = [each.name for each in message.oneof_decl].index(oneof)
