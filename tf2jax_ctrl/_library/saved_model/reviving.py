"""Loading into objects that a library has made itself, as Keras 2 makes its layers from their configs."""

import types
from collections.abc import Callable, Mapping
from typing import Any

from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.io.lookup.tables import LookupInterface
from tf2jax_ctrl._library.saved_model.bodies import Library, malformed
from tf2jax_ctrl._library.saved_model.evaluation import Model
from tf2jax_ctrl._library.saved_model.folders import Folder, reporting_damage
from tf2jax_ctrl._library.saved_model.loading import ObjectReader, _children
from tf2jax_ctrl._program.function.modes import init_scope

Setter = Callable[[Any, str, Any], None]  # gives an object a child


class _Parsed:
    def __init__(self, meta: Any) -> None:
        self.meta_graphs = [meta]


def parse_saved_model(export_dir: Any) -> Any:
    """Of a SavedModel's message, the field `meta_graphs`."""
    return _Parsed(Folder(export_dir).meta_graph(None))


class _Reviver(ObjectReader):
    """A given object stands for its node: it gets the node's value, and saved functions capture it."""

    def __init__(self, model: Model, meta: Any, given: Mapping[str, tuple[Any, Setter] | None]) -> None:
        super().__init__(model, meta)
        self._given = {self.number_at(path): pair for path, pair in given.items() if pair is not None}

    def number_at(self, path: str) -> int:
        number = 0
        for name in path.split(".")[1:]:
            if name not in (children := _children(self._nodes[number])):
                raise malformed(f"it has no object at {path}")
            number = children[name]
        return number

    def _made(self, number: int) -> Any:
        if number not in self._given:
            return super()._made(number)
        own = self._given[number][0]
        if isinstance(own, Variable):
            own.assign(super()._made(number))
        elif isinstance(own, LookupInterface):
            # Only the entries: a SavedModel keeps a table's default value in each lookup, not with the table.
            own._entries = super()._made(number)._entries
        return own

    def _fill(self, number: int) -> None:
        if number not in self._given:
            super()._fill(number)

    def revive(self) -> None:
        self.restored()
        # Last, since a setter may look into the container that it is handed.
        for number, (owner, setter) in sorted(self._given.items()):
            children = _children(self._nodes[number]) if self._nodes[number].HasField("user_object") else {}
            for name, child in children.items():
                if (number, name) == (0, "signatures"):  # untracked, so that the model can be saved again
                    vars(owner)[name] = types.MappingProxyType(dict(self._object(child)))
                else:
                    setter(owner, name, self._object(child))


def load_partial(
    export_dir: Any, filters: Mapping[str, tuple[Any, Setter] | None], tags: Any = None, options: Any = None
) -> dict[str, Any]:
    """The objects at paths such as "root.layer-1". With an object and its setter, that object is used."""
    folder = Folder(export_dir)
    meta = folder.meta_graph(tags)
    with init_scope(), scopes.name_scope(""), reporting_damage():
        reviver = _Reviver(Model(Library(meta.graph_def.library), folder), meta, filters)
        reviver.revive()
        return {path: reviver._object(reviver.number_at(path)) for path in filters}
