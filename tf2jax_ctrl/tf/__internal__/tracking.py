"""`tf.__internal__.tracking`."""

from tf2jax_ctrl._core.trackable import Trackable
from tf2jax_ctrl._tracking.attributes import (
    AutoTrackable,
    no_automatic_dependency_tracking,
    sticky_attribute_assignment,
)
from tf2jax_ctrl._tracking.containers import TrackableDataStructure, wrap

__all__ = [
    "AutoTrackable",
    "Trackable",
    "TrackableDataStructure",
    "no_automatic_dependency_tracking",
    "sticky_attribute_assignment",
    "wrap",
]
