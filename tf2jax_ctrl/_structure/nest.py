"""`tf.nest`: nested structures, with TensorFlow's checks and error classes."""

import reprlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from tf2jax_ctrl import _nest
from tf2jax_ctrl._structure import composites

Path = tuple[Hashable, ...]


def _level(value: Any, expand_composites: bool, depth: int) -> _nest.Level | None:
    return (composites.split if expand_composites else _nest.split)(value, depth)


def with_paths(value: Any, expand_composites: bool = False, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, after the keys that lead to it."""
    level = _level(value, expand_composites, len(path))
    if level is None:
        yield path, value
        return
    for key, child in zip(level.keys, level.children):
        yield from with_paths(child, expand_composites, (*path, key))


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a container, and not a leaf."""
    return _level(seq, False, 0) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves of `structure`. Mappings give theirs in the order of their sorted keys."""
    return [leaf for _, leaf in with_paths(structure, expand_composites)]


def _fill(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    level = _level(structure, expand_composites, 0)
    if level is None:
        return next(leaves)
    return level.rebuild([_fill(child, leaves, expand_composites) for child in level.children])


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A nest like `structure` whose leaves are the items of `flat_sequence`."""
    if not is_nested(flat_sequence):
        raise TypeError(
            f"pack_sequence_as: flat_sequence must be a list or a tuple, not {type(flat_sequence).__name__}."
        )
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"pack_sequence_as: the structure {reprlib.repr(structure)} has {count} leaves, but "
            f"flat_sequence has {len(flat_sequence)} items. Pass one item for each leaf."
        )
    return _fill(structure, iter(flat_sequence), expand_composites)


def _same_class(first: Any, second: Any) -> bool:
    if hasattr(first, "_fields") and hasattr(second, "_fields"):
        return (type(first).__name__, first._fields) == (type(second).__name__, second._fields)
    both = (isinstance(first, kind) and isinstance(second, kind) for kind in (list, Mapping))
    return type(first) is type(second) or any(both)


def _describe(value: Any, level: _nest.Level | None) -> str:
    return str(_nest.Structure(type(value), level.keys) if level else _nest.LEAF)


def _compare(first: Any, second: Any, check_types: bool, expand_composites: bool, path: Path) -> None:
    one, other = (_level(value, expand_composites, len(path)) for value in (first, second))

    def differ(error: type[Exception], way_out: str = "Pass nests of one structure") -> Exception:
        place = "".join(f"[{key!r}]" for key in path) or "the top level"
        return error(
            f"The two structures don't have the same nested structure: at {place} the first is "
            f"{_describe(first, one)} and the second is {_describe(second, other)}. {way_out}."
        )

    if one is None and other is None:
        return
    if one is None or other is None:
        raise differ(ValueError)
    if check_types and not _same_class(first, second):
        raise differ(TypeError, "Use one kind of container, or pass check_types=False")
    if len(one.keys) != len(other.keys) or (check_types and one.keys != other.keys):
        raise differ(ValueError)
    if check_types and one.static != other.static:
        raise differ(ValueError, f"Their static parts differ: {one.static} and {other.static}")
    for key, mine, theirs in zip(one.keys, one.children, other.children):
        _compare(mine, theirs, check_types, expand_composites, (*path, key))


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if the nests differ, or TypeError if a container's class does."""
    _compare(nest1, nest2, check_types, expand_composites, ())


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """Calls `func` on matching leaves. The keywords are `check_types` and `expand_composites`."""
    check_types, expand_composites = kwargs.pop("check_types", True), kwargs.pop("expand_composites", False)
    if not callable(func):
        raise TypeError(f"map_structure: func must be callable, not {func!r}.")
    if not structure:
        raise ValueError("map_structure: pass at least one structure.")
    if kwargs:
        raise ValueError(f"map_structure takes check_types and expand_composites, not {', '.join(kwargs)}.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    results = [func(*leaves) for leaves in zip(*(flatten(each, expand_composites) for each in structure))]
    return _fill(structure[0], iter(results), expand_composites)
