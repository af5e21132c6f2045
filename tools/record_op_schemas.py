"""Writes the schemas of the ops that tf2jax_ctrl reads or writes. Run it with real TensorFlow.

An op is taken if its type is a word in the code for raw ops and SavedModels, or the `tf=` of a definition.
"""

import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

PACKAGE = Path(__file__).parent.parent / "tf2jax_ctrl"
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape"}


def mentioned() -> list[str]:
    words: set[str] = set()
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text("utf-8")
        if {"raw_ops", "saved_model"} & set(path.parts):
            words.update(re.findall(r"\b[A-Z]\w+", text), map(str.upper, re.findall(r"\w*fft\w*", text)))
        elif "_ops" in path.parts:
            words.update(re.findall(r'"([A-Z]\w+)"', text))
        else:
            words.update(re.findall(r'tf="(\w+)"', text))
    return sorted(word for word in words if op_def_registry.get(word))


def plain(kind: str, value: Any) -> Any:
    if kind == "shape":
        return None if value.unknown_rank else tf.TensorShape(value).as_list()
    return tf.as_dtype(value).name if kind == "type" else value.decode() if kind == "string" else value


def attribute(attr: Any) -> str:
    text = f"{attr.name}:{attr.type}"
    if allowed := sum({1 << number for number in attr.allowed_values.list.type}):
        text += f":{allowed:x}"
    if not attr.HasField("default_value"):
        return text
    kind = attr.type.removeprefix("list(").removesuffix(")")
    if kind == attr.type:
        return f"{text}={plain(kind, getattr(attr.default_value, _FIELDS[kind]))!r}"
    return f"{text}={[plain(kind, x) for x in getattr(attr.default_value.list, _FIELDS[kind])]!r}"


def argument(arg: Any) -> str:
    kind = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    return ":".join(filter(None, [arg.name, kind, arg.number_attr]))


def line(name: str) -> str:
    op = op_def_registry.get(name)
    sides = [" ".join(map(argument, side)) for side in (op.input_arg, op.output_arg)]
    return (
        "\t".join([name, *sides, "stateful" if op.is_stateful else "pure", *map(attribute, op.attr)]) + "\n"
    )


if __name__ == "__main__":
    (PACKAGE / "_library/raw_ops/schemas.txt").write_text("".join(map(line, mentioned())), "utf-8")
