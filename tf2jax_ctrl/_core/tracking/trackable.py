"""`Trackable`: an object that a checkpoint can hold, with named edges to others like it.

The underscored methods are TensorFlow's protocol, which Keras and other libraries call and override.
"""

from typing import Any, Protocol

from tf2jax_ctrl._base import _public

LINKS = "_self_links"


class Pending(Protocol):
    """A part of a checkpoint that waits for its object to be attached."""

    def restore(self, trackable: "Trackable") -> None: ...


@_public.pickled
class Links:
    """A Trackable's bookkeeping. It is no container, so whatever searches an object's attributes skips it."""

    def __init__(self) -> None:
        self.children: dict[str, Trackable] = {}
        self.pending: dict[str, list[Pending]] = {}
        self.restored = -1  # the serial number of the newest restore that has reached the object

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(Links()), "children": self.children}

    def attached(self, name: str, child: "Trackable") -> None:
        """Gives `child` what checkpoints have kept for this name, the newest first."""
        for waiting in reversed(self.pending.pop(name, ())):
            waiting.restore(child)


class Trackable:
    """Override `_serialize_to_tensors` and `_restore_from_tensors` to give an object values of its own."""

    # For the few classes, such as tables, that TensorFlow lists as one value: the start of their keys.
    _saveable_name = ""
    _object_identifier = "_generic_user_object"  # its kind, in a SavedModel

    def _maybe_initialize_trackable(self) -> Links:
        return vars(self).get(LINKS) or vars(self).setdefault(LINKS, Links())

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Makes `trackable` the child of that name, and returns it."""
        if not isinstance(trackable, Trackable):
            raise TypeError(f"Only a Trackable can be tracked, not {type(trackable).__name__} as {name!r}.")
        links = self._maybe_initialize_trackable()
        if not overwrite and links.children.get(name, trackable) is not trackable:
            raise ValueError(f"Another object is tracked as {name!r}. Use a new name, or overwrite=True.")
        links.children[name] = trackable
        links.attached(name, trackable)
        return trackable

    def _add_variable_with_custom_getter(
        self, name: str, *, getter: Any, overwrite: bool = False, **options: Any
    ) -> Any:
        """Tracks the Variable that `getter` makes. A value that a checkpoint has kept for it is assigned."""
        variable = getter(name=name, **options)
        return (
            self._track_trackable(variable, name, overwrite) if isinstance(variable, Trackable) else variable
        )

    @property
    def _self_unconditional_dependency_names(self) -> dict[str, "Trackable"]:
        return self._maybe_initialize_trackable().children

    _unconditional_dependency_names = _self_unconditional_dependency_names

    @property
    def _unconditional_checkpoint_dependencies(self) -> list[tuple[str, "Trackable"]]:
        return list(self._maybe_initialize_trackable().children.items())

    @property
    def _deferred_dependencies(self) -> dict[str, list[Pending]]:
        return self._maybe_initialize_trackable().pending

    def _handle_deferred_dependencies(self, name: str, trackable: "Trackable") -> None:
        self._maybe_initialize_trackable().attached(name, trackable)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return dict(self._maybe_initialize_trackable().children)

    def _lookup_dependency(self, name: str, cached_dependencies: dict[str, Any] | None = None) -> Any:
        return (cached_dependencies or self._trackable_children()).get(name)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        raise NotImplementedError


def has_values(trackable: Trackable) -> bool:
    """Whether the object saves tensors itself, and not only through its children."""
    return type(trackable)._serialize_to_tensors is not Trackable._serialize_to_tensors
