"""`tf.Module`: a named owner of Variables and of other modules."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.tracking.attributes import AutoTrackable, track_attributes
from tf2jax_ctrl._core.tracking.trackable import LINKS, Links
from tf2jax_ctrl._core.variable import Variable

# Before a capital that follows a small letter or a digit, or that starts a word after other characters.
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


class Module(AutoTrackable):
    """Finds the Variables and modules in its attributes, also inside lists, tuples and dicts.

    They come in the order of the attributes' sorted names, a module's own before its submodules'.
    """

    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = frozenset()
    _adopts_attributes = True

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub("_", type(self).__name__).lower()
        elif not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not a valid module name. Use a Python identifier.")
        self._name = name
        with scopes.name_scope(name) as prefix:
            self._name_scope = scopes.name_scope(prefix)

    def __setattr__(self, name: str, value: Any) -> None:
        track_attributes(self)  # first, or it would later find an attribute that was meant to be untracked
        super().__setattr__(name, value)

    def _maybe_initialize_trackable(self) -> Links:
        return track_attributes(self)

    @property
    def name(self) -> str:
        """The name, without those of the scopes around it."""
        return self._name

    @property
    def name_scope(self) -> scopes.name_scope:
        """The scope under which the module was made, with its own name at the end."""
        return self._name_scope

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates a method so that it runs in the module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Variable, ...]:
        return _variables(self)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(v for v in _variables(self) if getattr(v, "trainable", False))

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(v for v in _variables(self) if not getattr(v, "trainable", False))

    @property
    def submodules(self) -> tuple["Module", ...]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Module)))

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """The leaves that `predicate` accepts: each once, or with `with_path` once for every path to it."""
        seen = {id(self): self}

        def visit(module: Module, prefix: nest.Path, ancestors: tuple[int, ...]) -> Iterator[Any]:
            children = []
            for path, leaf in _leaves(module, prefix, attribute_traversal_key, expand_composites):
                if with_path or id(leaf) not in seen:
                    seen[id(leaf)] = leaf
                    if predicate is None or predicate(leaf):
                        yield (path, leaf) if with_path else leaf
                    if isinstance(leaf, Module):
                        children.append((path, leaf))
            if recursive and id(module) not in ancestors:
                for path, child in children:
                    yield from visit(child, path, (*ancestors, id(module)))

        return visit(self, (), ())


def _variables(module: Module) -> tuple[Variable, ...]:
    return tuple(module._flatten(predicate=lambda leaf: isinstance(leaf, Variable), expand_composites=True))


def _leaves(
    module: Module, prefix: nest.Path, order: Any, expand_composites: bool
) -> Iterator[tuple[nest.Path, Any]]:
    attributes = vars(module)
    for name in sorted(attributes, key=order):
        if name == LINKS or name in module._TF_MODULE_IGNORED_PROPERTIES:
            continue
        try:
            found = list(nest.with_paths(attributes[name], expand_composites))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Cannot search {type(module).__name__}.{name} for Variables: {error}"
            ) from error
        yield from (((*prefix, name, *path), leaf) for path, leaf in found)
