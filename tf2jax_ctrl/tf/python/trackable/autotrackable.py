"""`tensorflow.python.trackable.autotrackable`."""

from tf2jax_ctrl._core.tracking.attributes import AutoTrackable

__all__ = ["AutoTrackable"]
