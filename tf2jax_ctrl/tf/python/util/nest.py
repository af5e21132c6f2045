"""`tensorflow.python.util.nest`."""

from tf2jax_ctrl._core.structure.shallow import (
    assert_shallow_structure,
    flatten_up_to,
    flatten_with_joined_string_paths,
    flatten_with_tuple_paths,
    flatten_with_tuple_paths_up_to,
    get_traverse_shallow_structure,
    is_attrs,
    is_mapping,
    is_namedtuple,
    is_nested_or_composite,
    list_to_tuple,
    map_structure_up_to,
    map_structure_with_paths,
    map_structure_with_tuple_paths,
    map_structure_with_tuple_paths_up_to,
    yield_flat_paths,
)
from tf2jax_ctrl._core.structure.shallow import is_namedtuple as _is_namedtuple
from tf2jax_ctrl._core.structure.shallow import sequence_like as _sequence_like
from tf2jax_ctrl._core.structure.shallow import yield_sorted_items as _yield_sorted_items
from tf2jax_ctrl._core.structure.shallow import yield_value as _yield_value
from tf2jax_ctrl.tf import nest as _public
from tf2jax_ctrl.tf.nest import *  # noqa: F403

__all__ = [
    *_public.__all__,
    "_is_namedtuple",
    "_sequence_like",
    "_yield_sorted_items",
    "_yield_value",
    "assert_shallow_structure",
    "flatten_up_to",
    "flatten_with_joined_string_paths",
    "flatten_with_tuple_paths",
    "flatten_with_tuple_paths_up_to",
    "get_traverse_shallow_structure",
    "is_attrs",
    "is_mapping",
    "is_namedtuple",
    "is_nested_or_composite",
    "list_to_tuple",
    "map_structure_up_to",
    "map_structure_with_paths",
    "map_structure_with_tuple_paths",
    "map_structure_with_tuple_paths_up_to",
    "yield_flat_paths",
]
