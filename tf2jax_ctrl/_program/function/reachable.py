"""What a Python function can come to by itself: Variables that it is not passed, and the names in its code.

A function gets the very Variables that are passed to it, so its graph cannot tell a use of the parameter from
a use by name, nor see `w is bias` or `id(w) in frozen`. Another Variable may therefore take the place of a
passed one only if the function has no other way to either of them.
"""

import gc
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.variable import Variable

_MOST_OBJECTS = 20_000  # a function that can reach more is taken to reach everything
# These hold none of the user's Variables.
_OPAQUE = frozenset(["tf2jax_ctrl", "jax", "jaxlib", "numpy", "scipy", *sys.stdlib_module_names])


def _within_reach(roots: Iterable[Any]) -> list[Any] | None:
    """All that `roots` lead to, or None if that is too much."""
    seen: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value
            pending += () if issubclass(type(value), Operand) else _referents(value)
            if len(seen) + len(pending) > _MOST_OBJECTS:
                return None
    return list(seen.values())


def ids_within_reach(roots: Iterable[Any]) -> set[int] | None:
    """The ids of the Variables and their cells, and the integers, which may be ids."""
    if (values := _within_reach(roots)) is None:
        return None
    variables = [x for x in values if issubclass(type(x), Variable)]
    return {*(x for x in values if type(x) is int), *map(id, variables), *(id(x._cell) for x in variables)}


def may_use(names: Collection[str], root: Any) -> bool:
    """Whether code within reach has one of these names.

    If too much is, only the function's own code counts.
    """
    functions = [x for x in _within_reach([root]) or [root] if type(x) is types.FunctionType]
    return any(
        name in names
        for x in functions
        if not _is_opaque(x.__globals__.get("__name__"))
        for name in _names(x.__code__)
    )


def _is_opaque(module: Any) -> bool:
    return str(module).partition(".")[0] in _OPAQUE


def _referents(value: Any) -> list[Any]:
    cls = type(value)
    if cls is types.FunctionType:
        own = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        if _is_opaque(value.__globals__.get("__name__")):
            return own
        names = set(_names(value.__code__))
        if not names.isdisjoint(["globals", "eval", "exec"]):
            return [*own, value.__globals__]
        return [*own, *map(value.__globals__.get, names)]
    if issubclass(cls, types.ModuleType):
        return [] if _is_opaque(value.__name__) else list(vars(value).values())
    if issubclass(cls, type):
        return [] if _is_opaque(value.__module__) else [*vars(value).values(), *value.__bases__]
    if issubclass(cls, dict):
        return [*gc.get_referents(value), *dict.keys(value)]
    if issubclass(cls, weakref.ref):
        return [value()]
    # A tf.function leads to its Python, and not to the Variables that its earlier calls were passed.
    return [value._fn] if hasattr(cls, "python_function") else gc.get_referents(value)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
