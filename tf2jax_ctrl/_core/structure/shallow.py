"""The part of TensorFlow's private `nest` module that libraries use: paths, and nests cut off at a depth.

A shallow tree stands for the top of a deeper nest. Whatever lies under one of its leaves stays whole.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.nest import Path, level_of


def is_mapping(obj: Any) -> bool:
    return isinstance(obj, Mapping)


def is_namedtuple(instance: Any, strict: bool = False) -> bool:
    """Whether `instance` is a named tuple. With `strict`, its class must derive directly from `tuple`."""
    named = isinstance(instance, tuple) and hasattr(instance, "_fields")
    return named and (not strict or tuple in type(instance).__bases__)


def is_attrs(obj: Any) -> bool:
    return hasattr(type(obj), "__attrs_attrs__")


def is_dataclass(obj: Any) -> bool:
    return dataclasses.is_dataclass(obj) and not isinstance(obj, type)


def is_nested_or_composite(seq: Any) -> bool:
    return level_of(seq, True) is not None


def yield_sorted_items(iterable: Any) -> Iterator[tuple[Hashable, Any]]:
    """The keys and children of one container, in the order of `flatten`."""
    level = level_of(iterable, True)
    return enumerate(iterable) if level is None else zip(level.keys, level.children)


def yield_value(iterable: Any) -> Iterator[Any]:
    return (child for _, child in yield_sorted_items(iterable))


def sequence_like(instance: Any, args: Any) -> Any:
    """A container like `instance` whose children are `args`."""
    level = level_of(instance, True)
    return type(instance)(args) if level is None else level.rebuild(list(args))


def list_to_tuple(structure: Any) -> Any:
    """The nest with a tuple for each list."""
    level = level_of(structure)
    if level is None:
        return structure
    children = [list_to_tuple(child) for child in level.children]
    return tuple(children) if isinstance(structure, list) else level.rebuild(children)


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[tuple[Path, Any]]:
    return list(nest.with_paths(structure, expand_composites))


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[Path]:
    return (path for path, _ in flatten_with_tuple_paths(nest, expand_composites))


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    found = nest.with_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in found]


def _up_to(
    shallow: Any, deep: Any, check_types: bool, expand: bool, path: Path
) -> Iterator[tuple[Path, Any]]:
    top = level_of(shallow, expand, len(path))
    if top is None:
        yield path, deep
        return
    level = level_of(deep, expand, len(path))

    def differ(error: type[Exception]) -> Exception:
        place = "".join(f"[{key!r}]" for key in path) or "the top level"
        return error(
            f"The two structures don't have the same sequence type or length: at {place} the shallow one is "
            f"{nest.describe(shallow, top)} and the input is {nest.describe(deep, level)}."
        )

    if level is None or (top.spec is None) != (level.spec is None):
        raise differ(TypeError)
    if top.spec is not None:
        if not nest.specs_join(top, level):
            raise differ(ValueError)
    elif check_types and not (isinstance(deep, type(shallow)) or nest.same_class(shallow, deep)):
        raise differ(TypeError)
    children = list(level.children)
    if len(top.keys) != len(level.keys):
        raise differ(ValueError)
    if set(top.keys) == set(level.keys):
        children = [*map(dict(zip(level.keys, children)).get, top.keys)]
    elif isinstance(shallow, Mapping) or isinstance(deep, Mapping):
        raise differ(ValueError)
    for key, mine, theirs in zip(top.keys, top.children, children):
        yield from _up_to(mine, theirs, check_types, expand, (*path, key))


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[Path, Any]]:
    return list(_up_to(shallow_tree, input_tree, check_types, expand_composites, ()))


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises TypeError or ValueError unless `shallow_tree` has the structure of the top of `input_tree`."""
    flatten_with_tuple_paths_up_to(shallow_tree, input_tree, check_types, expand_composites)


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """The parts of `input_tree` that lie where `shallow_tree` has its leaves."""
    return [part for _, part in _up_to(shallow_tree, input_tree, check_types, expand_composites, ())]


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any
) -> Any:
    """Calls `func(path, *parts)`. Keywords but `check_types` and `expand_composites` go to `func`."""
    if not inputs:
        raise ValueError("Cannot map over no sequences. Pass at least one structure.")
    check_types, expand = kwargs.pop("check_types", True), kwargs.pop("expand_composites", False)
    parts = [flatten_up_to(shallow_tree, each, check_types, expand) for each in inputs]
    results = [func(*args, **kwargs) for args in zip(yield_flat_paths(shallow_tree, expand), *parts)]
    return nest.fill(shallow_tree, iter(results), expand)


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any) -> Any:
    def pathless(path: Path, *parts: Any, **options: Any) -> Any:
        return func(*parts, **options)

    return map_structure_with_tuple_paths_up_to(shallow_tree, pathless, *inputs, **kwargs)


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **kwargs)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """The same, with each path as text such as `a/0`."""

    def joined(path: Path, *parts: Any, **options: Any) -> Any:
        return func("/".join(map(str, path)), *parts, **options)

    return map_structure_with_tuple_paths(joined, *structure, **kwargs)


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """The shallow tree of bools that ends where `traverse_fn` says False, for a container or for a child."""
    verdict, level = traverse_fn(structure), level_of(structure, expand_composites)
    if isinstance(verdict, bool) and (level is None or not verdict):
        return verdict
    if level is None or not (verdict is True or nest.is_nested(verdict)):
        raise TypeError(f"traverse_fn must return a bool, or a container of them, not {verdict!r}.")
    verdicts = [True] * len(level.keys)
    if verdict is not True:
        assert_shallow_structure(verdict, structure, expand_composites=expand_composites)
        verdicts = list(yield_value(verdict))
    if not all(isinstance(each, bool) for each in verdicts):
        raise TypeError(f"traverse_fn must return one bool for each child, not {verdict!r}.")
    return level.rebuild(
        [
            enter and get_traverse_shallow_structure(traverse_fn, child, expand_composites)
            for enter, child in zip(verdicts, level.children)
        ]
    )
