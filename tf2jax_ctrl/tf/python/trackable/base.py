"""`tensorflow.python.trackable.base`."""

from tf2jax_ctrl._core.tracking.attributes import no_automatic_dependency_tracking
from tf2jax_ctrl._core.tracking.trackable import Trackable

__all__ = ["Trackable", "no_automatic_dependency_tracking"]
