"""Lists, dicts and tuples as edges of the object graph.

A list or dict that is assigned to a tracked attribute is wrapped, so that a value that is added to it later
can be restored at once. The wrapper shares the original's storage, so either sees what is done to the other.
Its children are read from that storage when they are needed, so no kind of change can put them out of date.
"""

import collections
import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tf2jax_ctrl._base import _config, _nest, _public
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.tracking.trackable import Trackable

_DICTS = (dict, collections.OrderedDict)


class NoDependency:
    """Assign `NoDependency(x)` to store `x` as it is, and keep it out of checkpoints."""

    def __init__(self, value: Any) -> None:
        self.value = value


def wrap(value: Any, around: dict[int, Any] | None = None) -> Any:
    """What is stored in place of `value`. `around` has the wrappers of the containers that it is in."""
    cls = type(value)
    if cls is list or cls in _DICTS:
        if around and id(value) in around:
            return around[id(value)]
        return (ListWrapper if cls is list else _DictWrapper)(value, around)
    if cls is tuple or (isinstance(value, tuple) and hasattr(value, "_make") and not _is_wrapper(value)):
        items = [wrap(item, around) for item in value]
        has_parts = any(isinstance(item, Trackable) and not isinstance(item, AnyTensor) for item in items)
        if has_parts and (cls is tuple or not _is_nest_of_specs(value)):
            return _tracked_tuple(cls, items)
        if any(new is not old for new, old in zip(items, value)):
            return tuple(items) if cls is tuple else value._make(items)
    return value.value if cls is NoDependency else value


def _is_nest_of_specs(value: Any) -> bool:
    """Such a tuple has no weights to find, and libraries compare its class with that of their values."""
    try:
        leaves = _nest.leaves(value)
    except ValueError:  # it holds itself
        return False
    return bool(leaves) and all(isinstance(leaf, TypeSpec) for leaf in leaves)


def _is_wrapper(value: Any) -> bool:
    return issubclass(type(value), _TupleWrapper)


def as_trackable(value: Any) -> Trackable | None:
    """The node of the object graph for a stored value, if it has one."""
    value = wrap(value)
    if isinstance(value, tuple) and (_is_wrapper(value) or not isinstance(value, Trackable)):
        node = _Tuple(value)
        return node if node._trackable_children() else None
    return value if isinstance(value, Trackable) else None


class TrackableDataStructure(Trackable):
    """A container, which also gathers the weights of the layers and modules in it."""

    _storage: Any
    _untracked: tuple[Any, ...] = ()

    def _entries(self) -> Iterable[tuple[Any, Any]]:
        return ((str(index), value) for index, value in enumerate(self._storage))

    @property
    def _values(self) -> list[Any]:
        """Keras 2 lists weights in this order, and an `.h5` file holds them by position."""
        storage = self._storage
        return [storage[key] for key in sorted(storage)] if isinstance(storage, dict) else list(storage)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return self._children_among(self._entries())

    def _children_among(self, entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        children = {}
        for name, value in entries:
            child = None if any(value is each for each in self._untracked) else as_trackable(value)
            if child is not None and isinstance(name, str):
                children[name] = child
            elif child is not None and _holds_more_than_containers(child):
                raise ValueError(
                    f"A checkpoint cannot name the {type(value).__name__} under the key {name!r} of a dict. "
                    "Use strings as the keys."
                )
        return children

    def _stored(self, value: Any, around: dict[int, Any] | None = None) -> Any:
        if isinstance(value, NoDependency):
            self._untracked += (value.value,)
        return wrap(value, around)

    def _restore_new_children(self, *entries: tuple[Any, Any]) -> None:
        """Looks among `entries`, or with none given, among all."""
        links = self._maybe_initialize_trackable()
        if links.pending:
            for name, child in self._children_among(entries or self._entries()).items():
                links.attached(name, child)

    def _weights(self, trainable: bool) -> list[Any]:
        name = "trainable_variables" if trainable else "non_trainable_variables"
        children = [child for child in map(as_trackable, self._values) if child is not None]
        own = [c for c in children if isinstance(c, AnyTensor) and getattr(c, "trainable", None) == trainable]
        return [v for child in children for v in getattr(child, name, ())] + own

    trainable_weights = trainable_variables = property(lambda self: self._weights(True))
    non_trainable_weights = non_trainable_variables = property(lambda self: self._weights(False))
    weights = variables = property(lambda self: self._weights(True) + self._weights(False))


def _holds_more_than_containers(node: Trackable) -> bool:
    if not isinstance(node, TrackableDataStructure):
        return True
    return any(map(_holds_more_than_containers, node._trackable_children().values()))


class _Tuple(TrackableDataStructure):
    """The node of a tuple. Nothing can be added to one, so it is made when it is needed."""

    def __init__(self, items: tuple[Any, ...]) -> None:
        self._storage = items

    def _entries(self) -> Iterable[tuple[Any, Any]]:
        return [*zip(getattr(self._storage, "_fields", ()), self._storage), *super()._entries()]


class _TupleWrapper(TrackableDataStructure):
    """A base for a tuple of layers or containers. Keras 2 finds their weights only in a data structure."""

    _plain: Any  # `tuple`, or a named tuple's class

    @property
    def _storage(self) -> Any:  # type: ignore[override]
        return tuple.__new__(self._plain, self)  # type: ignore[arg-type]

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return self._plain  # type: ignore[no-any-return]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _tracked_tuple, (self._plain, list(self._storage))


@functools.cache
def _tuple_class(plain: type) -> Any:
    """It has the name of `plain`, by which nests are compared. A field hides a property such as `weights`."""
    members = {name: vars(_TupleWrapper)[name] for name in ("__class__", "__reduce_ex__")}
    return type(plain.__name__, (plain, _TupleWrapper), {**members, "_plain": plain})


@_public.pickled
def _tracked_tuple(plain: type, items: Iterable[Any]) -> Any:
    return tuple.__new__(_tuple_class(plain), items)


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], _Wrapper) and name.startswith("__"):
            args = (args[0]._storage, *args[1:])
        return getattr(self._storage, name)(*args, **kwargs)

    return method


def _sharing(reads: str, writes: str) -> Callable[[Any], Any]:
    """Gives a wrapper its storage's methods. After those that write, it calls `_changed`."""

    def write(self: Any, /, *args: Any, _name: str, **kwargs: Any) -> Any:
        result = getattr(self._storage, _name)(*args, **kwargs)
        self._changed()
        return self if result is self._storage else result

    def decorate(cls: Any) -> Any:
        common = "__len__ __iter__ __reversed__ __contains__ __getitem__ __eq__ __ne__"
        for name in f"{common} {reads}".split():
            setattr(cls, name, _forward(name))
        for name in writes.split():
            setattr(cls, name, functools.partialmethod(write, _name=name))
        return cls

    return decorate


class _Wrapper(TrackableDataStructure):
    def copy(self) -> Any:
        return type(self)(copy.copy(self._storage))  # type: ignore[call-arg]

    __copy__ = copy

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (), (self._storage, self._untracked)

    def __setstate__(self, state: tuple[Any, tuple[Any, ...]]) -> None:
        self._storage, self._untracked = state
        self._changed()

    def _changed(self) -> None:
        self._restore_new_children()


@_sharing(
    reads="__rmul__ __lt__ __le__ __gt__ __ge__ count index",
    writes="__delitem__ __imul__ clear pop remove reverse sort",
)
@_public.pickled
class ListWrapper(_Wrapper, list):  # type: ignore[misc]
    """A tracked list. Its own items, as a `list`, stay empty."""

    def __init__(self, wrapped_list: Iterable[Any] = (), around: dict[int, Any] | None = None) -> None:
        self._storage = wrapped_list if type(wrapped_list) is list else list(wrapped_list)
        around = {**(around or {}), id(wrapped_list): self}
        self._storage[:] = [self._stored(item, around) for item in self._storage]

    def append(self, value: Any) -> None:
        self._storage.append(self._stored(value))
        self._restore_new_children((str(len(self) - 1), self[-1]))

    def extend(self, values: Iterable[Any]) -> None:
        self[len(self) :] = values

    def insert(self, index: Any, value: Any) -> None:
        self[index:index] = [value]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = list(map(self._stored, value)) if isinstance(key, slice) else self._stored(value)
        self._changed()

    def __iadd__(self, values: Iterable[Any]) -> "ListWrapper":  # type: ignore[misc]
        self.extend(values)
        return self

    def __add__(self, other: Any) -> Any:
        return self._storage + other  # by the operator, which lets an array on the right take over

    def __mul__(self, other: Any) -> Any:
        return self._storage * other

    def __radd__(self, other: Any) -> Any:
        return other + self._storage

    def __repr__(self) -> str:
        return f"ListWrapper({self._storage!r})"


@_sharing(reads="__or__ __ror__ get items keys values", writes="__delitem__ clear move_to_end pop popitem")
@_public.pickled
class _DictWrapper(_Wrapper, dict):  # type: ignore[misc]
    """A tracked dict or OrderedDict. Its own items mirror the storage, for C code such as json's."""

    def __init__(self, wrapped_dict: Any = (), around: dict[int, Any] | None = None) -> None:
        self._storage = wrapped_dict if type(wrapped_dict) in _DICTS else dict(wrapped_dict)
        around = {**(around or {}), id(wrapped_dict): self}
        self._storage.update({key: self._stored(value, around) for key, value in self._storage.items()})
        dict.update(self, self._storage)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        """So that the wrapper of an OrderedDict is an instance of one."""
        return type(self._storage)

    def _entries(self) -> Iterator[tuple[Any, Any]]:
        return iter(self._storage.items())

    def _changed(self) -> None:
        dict.clear(self)
        dict.update(self, self._storage)
        self._restore_new_children()

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = value = self._stored(value)
        dict.__setitem__(self, key, value)
        self._restore_new_children((key, value))

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __ior__(self, other: Any) -> "_DictWrapper":  # type: ignore[misc]
        self.update(other)
        return self

    def __repr__(self) -> str:
        return f"DictWrapper({self._storage!r})"


@functools.cache
def _register_pytrees() -> None:
    tree_util = runtime().jax.tree_util
    tree_util.register_pytree_node(ListWrapper, lambda x: (list(x), None), lambda _, new: ListWrapper(new))
    tree_util.register_pytree_node(_tuple_class(tuple), lambda x: (list(x), None), lambda _, new: tuple(new))
    tree_util.register_pytree_node(
        _DictWrapper, lambda x: ([x._storage], None), lambda _, new: _DictWrapper(*new)
    )


_config.before_jax_runs(_register_pytrees)
