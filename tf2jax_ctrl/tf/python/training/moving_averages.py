"""`tensorflow.python.training.moving_averages`."""

from tf2jax_ctrl._compat.private.training import assign_moving_average
from tf2jax_ctrl._library.checkpoint.averages import ExponentialMovingAverage

__all__ = ["ExponentialMovingAverage", "assign_moving_average"]
