"""`tensorflow.python.trackable.base`."""

from tf2jax_ctrl._core.trackable import Trackable
from tf2jax_ctrl._tracking.attributes import no_automatic_dependency_tracking

__all__ = ["Trackable", "no_automatic_dependency_tracking"]
