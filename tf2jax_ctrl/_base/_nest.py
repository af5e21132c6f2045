"""Nested structures, by dm-tree's rules, extended to registered classes and to JAX's pytrees.

`None` is a leaf, and mappings are walked in the order of their sorted keys.
"""

import collections
import dataclasses
import operator
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tree

MAX_DEPTH = 100


class Level(NamedTuple):
    """One container, taken apart."""

    children: Sequence[Any]
    keys: tuple[Hashable, ...]  # an index, a mapping's key or a field's name for each child
    rebuild: Callable[[list[Any]], Any]
    static: tuple[tuple[str, Any], ...] = ()  # named, hashable values that are part of the structure
    spec: Any = None  # a composite's TypeSpec


Splitter = Callable[[Any], Level]
Split = Callable[[Any, int], Level | None]  # `split`, or one that opens more
_splitters: dict[type, Splitter | None] = {}
_leaf_classes: list[type] = []


def register(cls: type, splitter: Splitter) -> None:
    """Makes instances of exactly `cls` containers."""
    _splitters[cls] = splitter


def register_leaf(cls: type) -> None:
    """Keeps instances of `cls` and its subclasses whole, although JAX knows them as pytrees."""
    _leaf_classes.append(cls)


def _split_sequence(value: Any) -> Level:
    views = (range, collections.abc.MappingView)
    rebuild = list if isinstance(value, views) else type(value)
    return Level(list(value), tuple(range(len(value))), rebuild)


def _split_mapping(value: Any) -> Level:
    try:
        keys = tuple(sorted(value))
    except TypeError:
        raise TypeError(f"A dict in a nest needs keys that can be sorted, not {list(value)}.") from None
    cls, order = type(value), tuple(value)
    leading = (value.default_factory,) if isinstance(value, collections.defaultdict) else ()

    def rebuild(children: list[Any]) -> Any:
        found = dict(zip(keys, children))
        items = {key: found[key] for key in order}
        return items if cls is dict else cls(*leading, items)

    return Level([value[key] for key in keys], keys, rebuild)


def _split_namedtuple(value: Any) -> Level:
    cls = type(value)
    return Level(value, tuple(value._fields), lambda children: cls(*children))


def _split_attrs(value: Any) -> Level:
    cls, fields = type(value), value.__attrs_attrs__

    def rebuild(children: list[Any]) -> Any:
        named = {field.alias: child for field, child in zip(fields, children) if field.kw_only}
        return cls(*(child for field, child in zip(fields, children) if not field.kw_only), **named)

    return Level([getattr(value, f.name) for f in fields], tuple(f.name for f in fields), rebuild)


def _split_tf_protocol(value: Any) -> Level:
    (metadata, children), unflatten = value.__tf_flatten__(), value.__tf_unflatten__
    keys, static = tuple(range(len(children))), (("metadata", metadata),)
    return Level(children, keys, lambda new: unflatten(metadata, tuple(new)), static)


def _split_pytree(value: Any) -> Level:
    tree_util = sys.modules["jax"].tree_util
    is_root = iter([True])
    found, treedef = tree_util.tree_flatten_with_path(value, lambda _: not next(is_root, False))
    keys = tuple(getattr(path[0], "name", index) for index, (path, _) in enumerate(found))
    return Level([child for _, child in found], keys, treedef.unflatten, (("static fields", treedef),))


def _splitter(value: Any) -> Splitter | None:
    cls = type(value)
    if cls not in _splitters:
        _splitters[cls] = _classify(value)
    return _splitters[cls]


def _classify(value: Any) -> Splitter | None:
    if value is None or isinstance(value, (type, *_leaf_classes)):
        return None
    if hasattr(type(value), "__tf_flatten__"):
        return _split_tf_protocol
    if tree.is_nested(value):
        if isinstance(value, Mapping | types.MappingProxyType):
            return _split_mapping
        if hasattr(value, "__attrs_attrs__"):
            return _split_attrs
        return _split_namedtuple if hasattr(value, "_fields") else _split_sequence
    tree_util = getattr(sys.modules.get("jax"), "tree_util", None)
    return _split_pytree if tree_util and tree_util.is_tree_node(type(value)) else None


def is_nested(value: Any) -> bool:
    """Whether `value` is a container."""
    return _splitter(value) is not None


def split(value: Any, depth: int = 0) -> Level | None:
    """`value` taken apart, or None for a leaf. `depth` counts the containers around it."""
    splitter = _splitter(value)
    if splitter is None:
        return None
    if depth >= MAX_DEPTH:
        raise ValueError(
            f"A {type(value).__name__} in this nest contains itself, or the nest is more than "
            f"{MAX_DEPTH} levels deep. Pass a flatter structure with no cycle."
        )
    return splitter(value)


class Mismatch(Exception):
    """Two structures differ. Callers turn it into the error that their op raises."""

    def __init__(self, path: str, expected: str, found: str, only_type: bool = False) -> None:
        super().__init__(f"{path or 'the top level'} is {found}, not {expected}")
        self.path, self.expected, self.found = path, expected, found
        self.only_type = only_type  # the children agree, but not the container's class


@dataclasses.dataclass(frozen=True, slots=True)
class Structure:
    """A nest without its leaves. Equal structures hash alike."""

    cls: type | None  # None for a leaf
    keys: tuple[Hashable, ...] = ()
    children: tuple["Structure", ...] = ()
    static: tuple[tuple[str, Any], ...] = ()
    rebuild: Callable[[list[Any]], Any] = dataclasses.field(default=list, compare=False)
    spec: Any = None

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The nest that holds `leaves`."""
        return self._fill(iter(leaves))

    def _fill(self, leaves: Iterator[Any]) -> Any:
        if self.cls is None:
            return next(leaves)
        children = [child._fill(leaves) for child in self.children]
        return self.rebuild(children) if self.spec is None else self.spec._from_components(*children)

    def with_specs(self, spec_at: Callable[[str], Any]) -> "Structure":
        """This structure, with another spec for each composite whose path `spec_at` has one for."""
        return self.map_specs(lambda spec, path: spec_at(path) or spec)

    def map_specs(self, fn: Callable[[Any, str], Any], path: str = "") -> "Structure":
        if self.cls is None:
            return self
        children = tuple(x.map_specs(fn, path + self._step(key)) for key, x in zip(self.keys, self.children))
        if self.spec is None and all(map(operator.is_, children, self.children)):
            return self
        return dataclasses.replace(self, children=children, spec=self.spec and fn(self.spec, path))

    def joined(self, other: "Structure", path: str = "") -> "Structure":
        """This structure, with specs that cover those of `other` too. Raises Mismatch if the two differ."""
        if self.cls is None or other.cls is None:
            if self.cls is not other.cls:
                raise Mismatch(path, str(self), str(other))
            return self
        spec = self.spec and other.spec and self.spec.most_specific_common_supertype([other.spec])
        if spec is None:
            self._require_like(other, path, check_types=False)
        pairs = zip(self.keys, self.children, other.children)
        children = tuple(mine.joined(theirs, path + self._step(key)) for key, mine, theirs in pairs)
        return dataclasses.replace(self, children=children, spec=spec)

    def paths(self, prefix: str = "") -> list[str]:
        """How to reach each leaf, as Python would write it: `[1]['a'].x`."""
        if self.cls is None:
            return [prefix]
        pairs = zip(self.keys, self.children)
        return [path for key, child in pairs for path in child.paths(prefix + self._step(key))]

    def match(
        self,
        value: Any,
        *,
        check_types: bool = False,
        shallow: bool = False,
        specs: dict[str, Any] | None = None,
    ) -> list[Any]:
        """The leaves of `value`, which must have this structure, or Mismatch is raised.

        Lists, tuples and named tuples stand for one another unless `check_types` is set. With
        `shallow`, a leaf here may stand for a whole nest in `value`. `specs` gets its composites', by path.
        """
        leaves: list[Any] = []
        self._match(value, "", leaves, check_types, shallow, {} if specs is None else specs)
        return leaves

    def _match(
        self,
        value: Any,
        path: str,
        leaves: list[Any],
        check_types: bool,
        shallow: bool,
        specs: dict[str, Any],
    ) -> None:
        splitter = _splitter(value)
        if self.cls is None and (shallow or splitter is None):
            leaves.append(value)
            return
        if self.spec is not None:
            specs[path] = spec = getattr(value, "_type_spec", None)
            if spec is None or self.spec.most_specific_common_supertype([spec]) is None:
                raise Mismatch(
                    path, str(self), str(Structure(type(value), spec=spec) if spec else flatten(value)[1])
                )
            items: Sequence[Any] = [spec._to_components(value)]
        elif splitter is None:
            raise Mismatch(path, str(self), "a single value")
        else:
            level = splitter(value)
            self._require_like(Structure(type(value), level.keys, (), level.static), path, check_types)
            items = level.children
        for key, child, item in zip(self.keys, self.children, items):
            child._match(item, path + self._step(key), leaves, check_types, shallow, specs)

    def _require_like(self, other: "Structure", path: str, check_types: bool) -> None:
        if self.cls is None or self.spec or other.spec or not self._has_keys_of(other):
            raise Mismatch(path, str(self), str(other))
        if check_types and not self._has_class_of(other):
            raise Mismatch(path, str(self), str(other), only_type=True)
        for (name, mine), (_, theirs) in zip(self.static, other.static):
            if mine != theirs:
                raise Mismatch(f"{path}.{name}", f"the static value {mine!r}", repr(theirs))

    def _is(self, kind: Any) -> bool:
        return self.cls is not None and issubclass(self.cls, kind)

    def _has_keys_of(self, other: "Structure") -> bool:
        if self._is(Sequence) and other._is(Sequence):
            named = hasattr(self.cls, "_fields") and hasattr(other.cls, "_fields")
            return self.keys == other.keys if named else len(self.keys) == len(other.keys)
        return self.keys == other.keys and self._has_class_of(other)

    def _has_class_of(self, other: "Structure") -> bool:
        if any(self._is(kind) and other._is(kind) for kind in (Mapping, list)):
            return True
        # A class defined in a function is a new class on each call, so the name decides.
        return getattr(self.cls, "__name__", None) == getattr(other.cls, "__name__", None)

    def _step(self, key: Hashable) -> str:
        return f".{key}" if isinstance(key, str) and not self._is(Mapping) else f"[{key!r}]"

    def __str__(self) -> str:
        if self.cls is None:
            return "a single value"
        if self.spec is not None:
            return repr(self.spec)
        if self.keys == tuple(range(len(self.keys))) and not self._is(Mapping):
            return f"a {self.cls.__name__} of {len(self.keys)}"
        return f"a {self.cls.__name__} with {list(self.keys)}"


LEAF = Structure(None)


def flatten(value: Any, split: Split = split) -> tuple[list[Any], Structure]:
    """The leaves of `value`, and its structure."""
    found: list[Any] = []
    return found, _flatten(value, found, 0, split)


def _flatten(value: Any, found: list[Any], depth: int, split: Split) -> Structure:
    level = split(value, depth)
    if level is None:
        found.append(value)
        return LEAF
    children = tuple([_flatten(child, found, depth + 1, split) for child in level.children])
    return Structure(type(value), level.keys, children, level.static, level.rebuild, level.spec)


def leaves(value: Any) -> list[Any]:
    """The leaves of `value`."""
    return flatten(value)[0]


def map_leaves(fn: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `fn` applied to each leaf."""
    found, structure = flatten(value)
    return structure.unflatten([fn(leaf) for leaf in found])
