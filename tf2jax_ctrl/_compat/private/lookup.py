"""Reads the table of private names. A module's path here is as programs spell it: "tf.python.ops"."""

import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tf2jax_ctrl._compat.private.table import TABLE

RAISES, UNKNOWN, RAW = "raises", "unknown", "raw"


def _recorded(file: str) -> dict[str, str]:
    lines = Path(__file__).with_name(file).read_text("utf-8").splitlines()
    return {module: text for module, _, text in (line.partition(" ") for line in lines)}


@functools.cache
def _texts() -> dict[str, str]:
    """Each module's entry. The packages above it have empty ones."""
    # Libraries probe the table's modules with `hasattr`, and would take a placeholder for the real thing.
    others = [(key, f"{UNKNOWN}: {x}") for key, x in _recorded("other_names.txt").items() if key not in TABLE]
    texts: dict[str, str] = {}
    for module, text in [*TABLE.items(), *_recorded("public_homes.txt").items(), *others]:
        texts[f"tf.{module}"] = f"{texts.get(f'tf.{module}', '')};{text}"
        while module := module.rpartition(".")[0]:
            texts.setdefault(f"tf.{module}", "")
    return texts


def modules() -> list[str]:
    return list(_texts())


def is_module(path: str) -> bool:
    return path in _texts()


@functools.cache
def entries(path: str) -> list[tuple[str, str, str]]:
    """Each name of a module, with its source and its name there."""
    groups = [group.partition(":") for group in _texts().get(path, "").split(";")]
    return [
        (word.partition("=")[0], source.strip(), word.rpartition("=")[2])
        for source, _, words in groups
        for word in words.split()
    ]


def _module(source: str) -> Any:
    if source.partition(".")[0] == "tf":
        return functools.reduce(getattr, source.split("."), importlib.import_module("tf2jax_ctrl"))
    return importlib.import_module(f"tf2jax_ctrl.{source}" if source[0] == "_" else source, __package__)


def names(path: str) -> list[str]:
    """What `import *` may give."""
    found = [name for name, _, _ in entries(path) if name != "*"]
    for name, source, _ in entries(path):
        found += _module(source).__all__ if name == "*" and source not in (RAISES, RAW) else []
    return found


def sources(path: str, name: str) -> Iterator[tuple[str, str]]:
    """The places where a name may be, the best first."""
    yield from ((source, target) for listed, source, target in entries(path) if listed == name)
    for listed, source, _ in entries(path):
        if listed == "*" and name[0] != "_" and (source in (RAISES, RAW) or name in _module(source).__all__):
            yield source, name


def fetch(source: str, name: str) -> Any:
    """The object, or None if it is a public name of TensorFlow that this package lacks."""
    if source == RAW:
        return _module(".generated").positional(name)
    try:
        return getattr(_module(source), name)
    except AttributeError:
        if source.partition(".")[0] != "tf":
            raise
        return None
