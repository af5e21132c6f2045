"""`tensorflow.python.trackable.data_structures`."""

from tf2jax_ctrl._core.tracking.attributes import sticky_attribute_assignment
from tf2jax_ctrl._core.tracking.containers import (
    ListWrapper,
    NoDependency,
    TrackableDataStructure,
    _DictWrapper,
)
from tf2jax_ctrl._core.tracking.containers import wrap as wrap_or_unwrap

__all__ = [
    "ListWrapper",
    "NoDependency",
    "TrackableDataStructure",
    "_DictWrapper",
    "sticky_attribute_assignment",
    "wrap_or_unwrap",
]
