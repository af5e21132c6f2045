"""The public names of functions and classes, by which Keras 2 writes an op into a model's file."""

import functools
import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from tf2jax_ctrl._compat.private.inspection import unwrap

T = TypeVar("T")

_ATTRIBUTES = {"tensorflow": "_tf_api_names", "keras": "_keras_api_names"}
_exported: dict[str, Any] = {}  # what libraries have declared


def op_names() -> list[str]:
    """The ops that take a symbolic tensor, by their canonical names. Those of TensorFlow 2 come first."""
    names = Path(__file__).with_name("dispatching_ops.txt").read_text("utf-8").split()
    names += [f"__operators__.{name}" for name in ("add", "eq", "getitem", "ne", "ragged_getitem")]
    return sorted(names, key=lambda name: name.startswith("compat."))


def public(name: str) -> Any:
    """What `tf` has at this path, or None."""
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module("tf2jax_ctrl.tf"))
    except AttributeError:
        return None


class _Export:
    """A decorator that declares the public names of a library's function or class."""

    def __init__(self, api_name: str, *names: str, v1: Sequence[str] | None = None, **hints: Any) -> None:
        self._attribute, self._names, self._v1 = _ATTRIBUTES[api_name], names, names if v1 is None else v1

    def __call__(self, value: T) -> T:
        target = unwrap(value)[1]
        setattr(target, self._attribute, self._names)
        setattr(target, f"{self._attribute}_v1", self._v1)
        _exported.update(dict.fromkeys([*self._names, *(f"compat.v1.{name}" for name in self._v1)], value))
        return value

    def export_constant(self, module_name: str, name: str) -> None:
        """Only TensorFlow's build reads these."""


tf_export, keras_export = functools.partial(_Export, "tensorflow"), functools.partial(_Export, "keras")


@functools.cache
def _own_symbols() -> dict[str, Any]:
    return {name: symbol for name in [*op_names(), "RaggedTensor"] if (symbol := public(name)) is not None}


def forget_symbols() -> None:
    """To be called once a public name is bound to another object."""
    _own_symbols.cache_clear()


def get_canonical_name_for_symbol(
    symbol: Any, api_name: str = "tensorflow", add_prefix_to_v1_names: bool = False
) -> str | None:
    own = _own_symbols() if api_name == "tensorflow" else {}
    name = next((name for name, value in own.items() if value is symbol), None)
    if name is None:
        declared, attribute = getattr(unwrap(symbol)[1], "__dict__", {}), _ATTRIBUTES[api_name]
        names = [
            *declared.get(attribute, ()),
            *(f"compat.v1.{x}" for x in declared.get(f"{attribute}_v1", ())),
        ]
        name = names[0] if names else None
    return name if name is None or add_prefix_to_v1_names else name.removeprefix("compat.v1.")


def get_symbol_from_name(name: str) -> Any:
    """A model's file chooses `name`, so this gives only listed ops, and what libraries have declared."""
    return _exported.get(name) or _own_symbols().get(name)
