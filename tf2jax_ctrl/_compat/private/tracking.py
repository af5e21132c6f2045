"""Private views of the object graph."""

import types
from collections.abc import Callable
from typing import Any, NamedTuple

from tf2jax_ctrl._core.tracking.trackable import Links, Trackable, has_values
from tf2jax_ctrl._library.checkpoint.object_graph import walk


class TrackableReference(NamedTuple):
    name: str
    ref: Trackable


class DelegatingTrackableMixin:
    """For a wrapper that a checkpoint is to see as the object inside it."""

    def __init__(self, trackable_obj: Trackable) -> None:
        self._trackable = trackable_obj

    def _maybe_initialize_trackable(self) -> Links:
        return self._trackable._maybe_initialize_trackable()

    def _trackable_children(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self._trackable._trackable_children(*args, **kwargs)


class ByIdentity(dict[int, tuple[TrackableReference, ...]]):
    def __getitem__(self, trackable: Any) -> tuple[TrackableReference, ...]:
        return super().__getitem__(id(trackable))


class ObjectGraphView:
    def __init__(self, root: Trackable) -> None:
        self.root = root

    def breadth_first_traversal(self) -> tuple[list[Trackable], ByIdentity]:
        """Every object under the root, and the shortest chain of references to each."""
        objects, paths = [], ByIdentity({id(self.root): ()})
        for trackable, _, children in walk(self.root, {}):
            objects.append(trackable)
            for name, child in children.items():
                paths.setdefault(id(child), (*paths[trackable], TrackableReference(name, child)))
        return objects, paths


class _Saveable:
    """An object's own tensors as a list. By this a layer's `get_weights` reaches a lookup table."""

    def __init__(self, trackable: Trackable) -> None:
        self._trackable, self._tensors = trackable, trackable._serialize_to_tensors()
        self.specs = [types.SimpleNamespace(name=name, tensor=x) for name, x in self._tensors.items()]

    def restore(self, restored_tensors: list[Any], restored_shapes: Any) -> None:
        self._trackable._restore_from_tensors(dict(zip(self._tensors, restored_tensors, strict=True)))


def saveable_objects_from_trackable(obj: Trackable) -> dict[str, Callable[[], _Saveable]]:
    return {obj._saveable_name: lambda: _Saveable(obj)} if has_values(obj) else {}
