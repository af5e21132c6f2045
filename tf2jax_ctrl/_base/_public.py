"""Has each exported class and function answer to its public name, so that a pickle holds no private path.

`pickle` stores a class or function as its `__module__` and `__qualname__`. Both are rewritten as each module
of the public API loads, which also gives a name to the ops that a factory makes. Private modules are then
free to move.
"""

import importlib.machinery
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_ROOT = "tf2jax_ctrl"
_NAMESPACES = f"{_ROOT}.tf.", f"{_ROOT}.backend."
_PRIVATE = f"{_ROOT}.tf.python."


def _is_public(module: str) -> bool:
    dotted = f"{module}."
    return module == _ROOT or (
        dotted.startswith(_NAMESPACES) and "._" not in dotted and _PRIVATE not in dotted
    )


def _awkwardness(value: Any, module: str, name: str) -> tuple[bool, bool, int]:
    """Of several public names, the one for which this is least is taken."""
    return ".compat" in module, name != value.__name__, module.count(".")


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
        value.__module__, value.__qualname__ = module, name


def pickled(value: T) -> T:
    """Marks what a pickle may name though it is not exported. `tf/__internal__/pickled.py` must list it."""
    value.__module__ = f"{_ROOT}.tf.__internal__.pickled"
    return value


AFTER_LOADING: list[Callable[[types.ModuleType], None]] = []


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        members = vars(module)
        names = members.get("__all__") or [name for name in members if not name.startswith("_")]
        for name in names if _is_public(module.__name__) else ():
            adopt(members.get(name), module.__name__, name)
        for hook in AFTER_LOADING:
            hook(module)


class _Finder:
    """Sees each module of the namespaces load, whether by an attribute, by `import` or for a pickle."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        is_ours = _is_public(name) or name.startswith(f"{_ROOT}.tf.")
        spec = importlib.machinery.PathFinder.find_spec(name, path) if is_ours else None
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


sys.meta_path.insert(0, _Finder)
