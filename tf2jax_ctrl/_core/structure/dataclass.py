"""Frozen dataclasses that are nests and JAX pytrees: array fields are carried, the others static."""

import collections
import dataclasses
import functools
import re
import sys
import threading
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core.structure import annotations as _annotations


class _Static:
    """A static field's value. `1`, `1.0` and `True` trace differently, so they differ here."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and _same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return repr(self.value)


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return a is b or bool(a == b)


class _Layout:
    """How one class comes apart and goes together."""

    def __init__(self, cls: type, local_names: Mapping[str, Any]) -> None:
        self.cls, self.local_names = cls, local_names

    @functools.cached_property
    def carried(self) -> tuple[str, ...]:
        # Worked out on first use, when the names in quoted annotations exist.
        return tuple(f.name for f in dataclasses.fields(self.cls) if self._carries(f))

    @functools.cached_property
    def static(self) -> tuple[str, ...]:
        return tuple(f.name for f in dataclasses.fields(self.cls) if f.name not in self.carried)

    def _carries(self, field: dataclasses.Field) -> bool:
        if field.metadata.get("static") is not None:
            return not field.metadata["static"]
        bases = reversed(self.cls.__mro__)
        owner = next(b for b in bases if vars(b).get("__dataclass_fields__", {}).get(field.name) is field)
        module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
        scope = collections.ChainMap(dict(_layouts.get(owner, self).local_names), module)
        return _annotations.Reader(scope, list(_layouts)).holds_arrays(field.type)

    def flatten(self, instance: Any) -> tuple[list[Any], tuple[tuple[str, _Static], ...]]:
        static = tuple((name, _Static(getattr(instance, name))) for name in self.static)
        for name, held in static:
            try:
                hash(held)
            except TypeError:
                raise TypeError(
                    f"{self.cls.__name__}.{name} is a static field, so it must be hashable, but it holds a "
                    f"{type(held.value).__name__} that is not. Use a hashable value such as a tuple, or "
                    "carry the field: annotate it as an array, or use pytree_dataclass.field(static=False)."
                ) from None
        return [getattr(instance, name) for name in self.carried], static

    def unflatten(self, static: Iterable[tuple[str, _Static]], children: Iterable[Any]) -> Any:
        # Not through `__init__`: `__post_init__` must not run again, least of all on placeholders.
        instance: Any = object.__new__(self.cls)
        for name, value in [*zip(self.carried, children), *((name, held.value) for name, held in static)]:
            object.__setattr__(instance, name, value)
        return instance

    def split(self, instance: Any) -> _nest.Level:
        children, static = self.flatten(instance)
        return _nest.Level(children, self.carried, functools.partial(self.unflatten, static), static)

    def register_with_jax(self) -> None:
        from jax import tree_util

        def with_keys(instance: Any) -> tuple[list[Any], Any]:
            children, static = self.flatten(instance)
            return list(zip(map(tree_util.GetAttrKey, self.carried), children)), static

        tree_util.register_pytree_with_keys(self.cls, with_keys, self.unflatten, self.flatten)


_layouts: dict[type, _Layout] = {}
_unknown_to_jax: list[_Layout] = []
_lock = threading.Lock()


def _tell_jax() -> None:
    with _lock:
        while _unknown_to_jax:
            _unknown_to_jax.pop().register_with_jax()


def _tell_jax_once_loaded(cls: Any) -> None:
    """In NumPy mode the user may import jax later on, so each new instance looks for it."""
    init = cls.__init__

    @functools.wraps(init)
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        if _unknown_to_jax and "jax" in sys.modules:
            _tell_jax()
        init(self, *args, **kwargs)

    cls.__init__ = __init__


_config.before_jax_runs(_tell_jax)


def field(*, static: bool | None = None, metadata: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """`dataclasses.field`, where `static` overrules what the annotation implies."""
    marks = {} if static is None else {"static": static}
    return dataclasses.field(metadata={**(metadata or {}), **marks}, **options)


def _replace(self: Any, /, **changes: Any) -> Any:
    """A copy with these fields changed."""
    return dataclasses.replace(self, **changes)


def _layout_of(cls: type) -> _Layout:
    return next(_layouts[base] for base in cls.__mro__ if base in _layouts)


def _carried_fields(cls: type) -> tuple[str, ...]:
    """The names of the fields that travel as arrays."""
    return _layout_of(cls).carried


def _static_fields(cls: type) -> tuple[str, ...]:
    """The names of the fields that are part of the structure."""
    return _layout_of(cls).static


_METHODS = {
    "replace": _replace,
    "carried_fields": classmethod(_carried_fields),
    "static_fields": classmethod(_static_fields),
}


def _make(cls: Any, options: dict[str, Any], caller_names: Mapping[str, Any]) -> Any:
    if not isinstance(cls, type):
        raise TypeError(f"pytree_dataclass decorates a class, not {cls!r}.")
    if cls in _layouts:
        return cls
    params = vars(cls).get("__dataclass_params__")
    if not options.get("frozen", True) or (params and not params.frozen):
        raise TypeError(
            f"pytree_dataclass: {cls.__name__} must be frozen, since a traced body cannot change it in "
            "place. Use @pytree_dataclass alone, and `replace` for a changed copy."
        )
    made: Any = cls if params else dataclasses.dataclass(cls, **{**options, "frozen": True})
    fields = dataclasses.fields(made)
    for name, method in _METHODS.items():
        if not hasattr(made, name) and all(f.name != name for f in fields):
            setattr(made, name, method)
    mentioned = set(re.findall(r"\w+", " ".join(str(f.type) for f in fields)))
    layout = _layouts[made] = _Layout(made, {k: caller_names[k] for k in mentioned if k in caller_names})
    _nest.register(made, layout.split)
    _unknown_to_jax.append(layout)
    if _config.on_jax() or "jax" in sys.modules:
        _tell_jax()
    else:
        _tell_jax_once_loaded(made)
    return made


_T = typing.TypeVar("_T")


@typing.overload
def pytree_dataclass(cls: type[_T], /, **options: Any) -> type[_T]: ...
@typing.overload
def pytree_dataclass(**options: Any) -> Callable[[type[_T]], type[_T]]: ...
@typing.dataclass_transform(field_specifiers=(field, dataclasses.field))
def pytree_dataclass(cls: Any = None, /, **options: Any) -> Any:
    """Makes a frozen dataclass that works as loop state, `elems`, a `tf.function` argument and a pytree.

    Fields annotated as arrays or Tensors are carried, as are containers and optionals of them and other
    pytrees. The rest are static: hashable, fixed during a loop, and a reason to compile again when they
    change. `pytree_dataclass.field(static=...)` overrules the annotation.

    The class gains `replace(**changes)`, `carried_fields()` and `static_fields()`. `options` are those of
    `dataclasses.dataclass`.
    """
    if cls is None:
        return lambda cls: _make(cls, options, sys._getframe(1).f_locals)
    return _make(cls, options, sys._getframe(1).f_locals)


pytree_dataclass.field = field  # type: ignore[attr-defined]
