"""`tf.nest`: nested structures, with TensorFlow's checks and error classes."""

import reprlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.structure import composites

Path = tuple[Hashable, ...]


def level_of(value: Any, expand_composites: bool = False, depth: int = 0) -> _nest.Level | None:
    """One container taken apart, or None for a leaf. A composite's only key is the name of its class."""
    level = (composites.split if expand_composites else _nest.split)(value, depth)
    if level is None or level.spec is None:
        return level
    cls = level.spec.value_type if value is level.spec else type(value)
    return level._replace(keys=(getattr(cls, "__name__", "components"),))


def with_paths(value: Any, expand_composites: bool = False, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, after the keys that lead to it."""
    level = level_of(value, expand_composites, len(path))
    if level is None:
        yield path, value
        return
    for key, child in zip(level.keys, level.children):
        yield from with_paths(child, expand_composites, (*path, key))


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a container, and not a leaf."""
    return level_of(seq, False, 0) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves of `structure`. Mappings give theirs in the order of their sorted keys."""
    return [leaf for _, leaf in with_paths(structure, expand_composites)]


def fill(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    level = level_of(structure, expand_composites, 0)
    if level is None:
        return next(leaves)
    return level.rebuild([fill(child, leaves, expand_composites) for child in level.children])


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A nest like `structure` whose leaves are the items of `flat_sequence`."""
    if level_of(flat_sequence, expand_composites) is None:
        raise TypeError(
            f"pack_sequence_as: flat_sequence must be a list or a tuple, not {type(flat_sequence).__name__}."
        )
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"pack_sequence_as: the structure {reprlib.repr(structure)} has {count} leaves, but "
            f"flat_sequence has {len(flat_sequence)} items. Pass one item for each leaf."
        )
    return fill(structure, iter(flat_sequence), expand_composites)


def same_class(first: Any, second: Any) -> bool:
    if hasattr(first, "_fields") and hasattr(second, "_fields"):
        return (type(first).__name__, first._fields) == (type(second).__name__, second._fields)
    both = (isinstance(first, kind) and isinstance(second, kind) for kind in (list, Mapping))
    return first.__class__ is second.__class__ or any(both)


def specs_join(first: _nest.Level, second: _nest.Level) -> bool:
    """Whether two composites, or specs, could be the same value at different sizes."""
    if first.spec is None or second.spec is None:
        return False
    return first.spec.most_specific_common_supertype([second.spec]) is not None


def describe(value: Any, level: _nest.Level | None) -> str:
    if level and level.spec is not None:
        return repr(level.spec)
    return str(_nest.Structure(type(value), level.keys) if level else _nest.LEAF)


def _compare(first: Any, second: Any, check_types: bool, expand_composites: bool, path: Path) -> None:
    one, other = (level_of(value, expand_composites, len(path)) for value in (first, second))

    def differ(error: type[Exception], way_out: str = "Pass nests of one structure") -> Exception:
        place = "".join(f"[{key!r}]" for key in path) or "the top level"
        return error(
            f"The two structures don't have the same nested structure: at {place} the first is "
            f"{describe(first, one)} and the second is {describe(second, other)}. {way_out}."
        )

    if one is None and other is None:
        return
    if one is None or other is None:
        raise differ(ValueError)
    if check_types and (one.spec is None or other.spec is None) and not same_class(first, second):
        raise differ(TypeError, "Use one kind of container, or pass check_types=False")
    if one.spec is not None or other.spec is not None:
        if not specs_join(one, other):
            raise differ(ValueError, "Incompatible CompositeTensor TypeSpecs: only shapes may differ")
    elif len(one.keys) != len(other.keys) or (check_types and one.keys != other.keys):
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
    return fill(structure[0], iter(results), expand_composites)
