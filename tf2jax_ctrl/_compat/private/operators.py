"""`tf.__operators__`: the operators that are not just a public op, as functions that a file can name."""

from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.structure.composites import is_composite


def _operand(value: Any, other: Any = None) -> Any:
    """A model's file holds a constant as a list, which Python would add or compare by itself."""
    if isinstance(value, Operand) or is_composite(value):
        return value
    return convert_to_tensor(value, dtype_hint=getattr(other, "dtype", None))


def add(x: Any, y: Any, name: str | None = None) -> Any:
    return _operand(x, y) + y


def eq(self: Any, other: Any) -> Any:
    return _operand(self, other) == other


def ne(self: Any, other: Any) -> Any:
    return _operand(self, other) != other


def getitem(tensor: Any, slice_spec: Any, var: Any = None) -> Any:
    return _operand(tensor)[slice_spec]


def ragged_getitem(rt_input: Any, key: Any) -> Any:
    return rt_input[key]
