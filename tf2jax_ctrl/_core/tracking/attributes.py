"""`AutoTrackable`: an object whose attributes are its children."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._core.tracking.containers import NoDependency, as_trackable, wrap
from tf2jax_ctrl._core.tracking.trackable import LINKS, Links, Trackable

_SWITCH = "_self_setattr_tracking"  # libraries set it by this name


def sticky_attribute_assignment(trackable: Trackable, name: str, value: Any) -> Any:
    """Tracks `value` under `name` if it can be. Returns what to store."""
    stored = wrap(value)
    if not isinstance(value, NoDependency) and (child := as_trackable(stored)) is not None:
        trackable._track_trackable(child, name, overwrite=True)
    return stored


class AutoTrackable(Trackable):
    """Tracks the Trackables, lists, dicts and tuples that are assigned to its attributes."""

    _adopts_attributes = False  # whether its links are made by `track_attributes`

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if attributes.get(_SWITCH, True) and attributes.get(name) is not value:
            value = sticky_attribute_assignment(self, name, value)
        super().__setattr__(name, value)

    @property
    def _setattr_tracking(self) -> bool:
        return bool(vars(self).get(_SWITCH, True))

    @_setattr_tracking.setter
    def _setattr_tracking(self, value: bool) -> None:
        vars(self)[_SWITCH] = value

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._delete_tracking(name)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """For a SavedModel, with the functions that `functions_of` finds among the attributes just now."""
        functions = kwargs["functions_of"](self) if "functions_of" in kwargs else {}
        return {**super()._trackable_children(save_type, **kwargs), **functions}

    def _delete_tracking(self, name: str) -> None:
        self._maybe_initialize_trackable().children.pop(name, None)

    def _no_dependency(self, value: Any) -> NoDependency:
        return NoDependency(value)


def track_attributes(owner: AutoTrackable) -> Links:
    """The links of `owner`. Where it has none, as in a pickle from before there were any, makes them."""
    attributes = vars(owner)
    if LINKS not in attributes:
        found, attributes[LINKS] = dict(attributes), Links()
        attributes.update({name: sticky_attribute_assignment(owner, name, x) for name, x in found.items()})
    return attributes[LINKS]


@contextlib.contextmanager
def no_automatic_dependency_tracking_scope(obj: Any) -> Iterator[None]:
    """A block whose assignments to the attributes of `obj` are not tracked."""
    if isinstance(obj, AutoTrackable) and obj._adopts_attributes:
        track_attributes(obj)  # now, or it would later find the block's attributes
    previous, vars(obj)[_SWITCH] = vars(obj).get(_SWITCH, True), False
    try:
        yield
    finally:
        vars(obj)[_SWITCH] = previous


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a method whose assignments to its object's attributes are not tracked."""

    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with no_automatic_dependency_tracking_scope(self):
            return method(self, *args, **kwargs)

    return untracked
