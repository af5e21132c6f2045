"""Objects as they ask to be saved.

`_trackable_children("savedmodel")` may give more than a checkpoint holds: a layer of Keras 3 adds its lists
of layers, and one of Keras 2 adds traces of its `call`. Those are made anew each time, so they are gathered
once, into plain objects that are then saved.
"""

from collections.abc import Callable, Mapping
from typing import Any

from tf2jax_ctrl._core.tracking.attributes import AutoTrackable
from tf2jax_ctrl._core.tracking.containers import TrackableDataStructure, as_trackable, wrap
from tf2jax_ctrl._core.tracking.trackable import Trackable, has_values
from tf2jax_ctrl._library.checkpoint.object_graph import TrackableView
from tf2jax_ctrl._library.checkpoint.slots import has_slots
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function


class View(Trackable):
    """Stands for `source`. Its functions are its attributes."""

    def __init__(self, source: Any) -> None:
        self._self_source = source


def asks_for_a_view(root: Any) -> bool:
    """Whether some object under `root` is of a library's class that chooses its own children."""
    homes = {
        type(x)._trackable_children.__module__
        for x in TrackableView(root).descendants()
        if isinstance(x, AutoTrackable)
    }
    return not all(home.startswith("tf2jax_ctrl.") for home in homes)


def view_of(root: Trackable, functions_of: Callable[[Any], dict[str, Any]]) -> Trackable:
    """`functions_of` finds the functions among an object's attributes."""
    views: dict[int, tuple[Any, Any]] = {}  # by its id, each object and its view
    cache: dict[Any, Any] = {}  # the objects' own, for one save

    def viewed(value: Any) -> Any:
        if id(value) in views:
            return views[id(value)][1]
        if isinstance(value, Mapping | list | tuple):
            return container(value)
        if isinstance(value, TrackableDataStructure):  # the node of a tuple
            return container(value._storage)
        # An optimizer with slots is saved as it is, since a checkpoint asks it for them.
        if not isinstance(value, AutoTrackable) or has_values(value) or has_slots(value):
            return value
        view = View(value)
        views[id(value)] = value, view
        children = value._trackable_children("savedmodel", cache=cache, functions_of=functions_of)
        for name, child in children.items():
            if isinstance(child, Function | ConcreteFunction):
                vars(view)[name] = child
            elif as_trackable(child) is not None:
                view._track_trackable(viewed(child), name)
        return view

    def container(value: Any) -> Any:
        node = as_trackable(value)
        view: Any = wrap({} if isinstance(value, Mapping) else [])
        views[id(value)] = value, view
        kept = {**(node._trackable_children() if node is not None else {}), **functions_of(value)}
        if isinstance(value, Mapping):
            view.update({key: viewed(child) for key, child in kept.items()})
        else:
            view.extend([viewed(kept.get(str(k))) for k in range(len(value))])
        return view

    return viewed(root)  # type: ignore[no-any-return]
