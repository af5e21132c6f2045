"""The short way from a call to its compiled code, for arguments like some that have gone the long way."""

from collections.abc import Hashable
from typing import Any

from tf2jax_ctrl._core.tensor import Tensor

_SIMPLE = frozenset([bool, int, str, bytes, type(None)])
_MOST_DEPTH = 8


class Unguarded(Exception):
    """An argument is more than plain tensors, numbers and strings in plain containers."""


def guard_of(items: Any, tensors: list[Tensor], depth: int = 0) -> Hashable:
    """All that picks the code for some arguments as they were passed. Adds their tensors to `tensors`."""
    guard: list[Any] = []
    for item in items:
        cls = type(item)
        if cls is Tensor:
            tensors.append(item)
            guard += item._value.shape, item.dtype.name
        elif cls in _SIMPLE:
            guard += cls, item
        elif depth < _MOST_DEPTH and (cls is tuple or cls is list):
            guard += cls, guard_of(item, tensors, depth + 1)
        elif depth < _MOST_DEPTH and cls is dict and all(type(key) is str for key in item):
            guard += (dict, *item), guard_of(map(item.get, sorted(item)), tensors, depth + 1)
        else:
            raise Unguarded
    return tuple(guard)


def are_simple(defaults: Any) -> bool:
    """Whether default values can be left out of a guard, since they never change."""
    return all(type(value) in _SIMPLE or type(value) is float for value in defaults)
