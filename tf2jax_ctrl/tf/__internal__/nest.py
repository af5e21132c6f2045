"""`tf.__internal__.nest`."""

from tf2jax_ctrl._core.structure.shallow import (
    flatten_up_to,
    get_traverse_shallow_structure,
    is_attrs,
    is_mapping,
    list_to_tuple,
    map_structure_up_to,
    sequence_like,
    yield_flat_paths,
)

__all__ = [
    "flatten_up_to",
    "get_traverse_shallow_structure",
    "is_attrs",
    "is_mapping",
    "list_to_tuple",
    "map_structure_up_to",
    "sequence_like",
    "yield_flat_paths",
]
