"""`tf.__internal__.tracking`."""

from tf2jax_ctrl._core.tracking.attributes import (
    AutoTrackable,
    no_automatic_dependency_tracking,
    sticky_attribute_assignment,
)
from tf2jax_ctrl._core.tracking.containers import TrackableDataStructure, wrap
from tf2jax_ctrl._core.tracking.trackable import Trackable

__all__ = [
    "AutoTrackable",
    "Trackable",
    "TrackableDataStructure",
    "no_automatic_dependency_tracking",
    "sticky_attribute_assignment",
    "wrap",
]
