"""Has each exported class and function answer to its public name, so that a pickle holds no private path.

`pickle` stores a class or function as its `__module__` and `__qualname__`. Both are rewritten as each module
of the public API loads, which also gives a name to the ops that a factory makes. Private modules are then
free to move.
"""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from tf2jax_ctrl._base import _imports

T = TypeVar("T")

_ROOT = "tf2jax_ctrl"
_NAMESPACES = f"{_ROOT}.tf.", f"{_ROOT}.backend."


def _is_public(module: str) -> bool:
    dotted = f"{module}."
    return module == _ROOT or (dotted.startswith(_NAMESPACES) and "._" not in dotted)


def _awkwardness(value: Any, module: str, name: str) -> tuple[bool, bool, int]:
    """Of several public names, the one for which this is least is taken."""
    return ".compat" in module, name != value.__name__, module.count(".")


_SOURCE_FIELDS = ("__module__", "__firstlineno__")
# For each renamed class, by its id, an empty class that still has the first name. `inspect` goes by that.
_first_names: dict[int, tuple[type, type]] = {}


def rename(value: Any, module: str, name: str | None = None) -> None:
    """Gives a class or function another module and name. `inspect` still finds its source."""
    if isinstance(value, type) and id(value) not in _first_names:
        fields = {key: vars(value)[key] for key in _SOURCE_FIELDS if key in vars(value)}
        _first_names[id(value)] = (
            value,
            type(value.__name__, (), {**fields, "__qualname__": value.__qualname__}),
        )
    value.__module__, value.__qualname__ = module, name or value.__qualname__


def _by_first_name(find: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`inspect` looks for a class in the file of its `__module__`, and has no hook to say otherwise."""

    @functools.wraps(find)
    def find_renamed(object: Any) -> Any:
        return find(_first_names[id(object)][1] if id(object) in _first_names else object)

    return find_renamed


def adopt(value: Any, module: str, name: str) -> None:
    """Names `value` after its place in a public module, unless it has a better name or a chosen one."""
    if not isinstance(value, type | types.FunctionType):
        return
    home, known_as = value.__module__, value.__qualname__
    if not home.startswith((f"{_ROOT}._", f"{_ROOT}.backend._")) and not _is_public(home):
        return
    # `functools.wraps` gives a wrapper the name of what it wraps, which then leads elsewhere.
    is_named = _is_public(home) and vars(sys.modules[home]).get(known_as) is value
    if not is_named or _awkwardness(value, module, name) < _awkwardness(value, home, known_as):
        rename(value, module, name)


def known_in(private_module: str) -> Callable[[T], T]:
    """Decorates a class that libraries recognize by a module of `tensorflow.python` in its `__module__`."""

    def mark(cls: T) -> T:
        rename(cls, f"{_ROOT}.tensorflow.python.{private_module}")
        return cls

    return mark


def pickled(value: T) -> T:
    """Marks what a pickle may name though it is not exported. `tf/__internal__/pickled.py` must list it."""
    rename(value, f"{_ROOT}.tf.__internal__.pickled")
    return value


def _adopt_members(module: types.ModuleType) -> None:
    members = vars(module)
    names = members.get("__all__") or [name for name in members if not name.startswith("_")]
    for name in names if _is_public(module.__name__) else ():
        adopt(members.get(name), module.__name__, name)


_imports.AFTER_LOADING.insert(0, _adopt_members)
vars(inspect).update(getfile=_by_first_name(inspect.getfile), findsource=_by_first_name(inspect.findsource))
