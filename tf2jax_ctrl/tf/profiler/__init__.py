"""`tf.profiler`."""

from tf2jax_ctrl.tf.profiler import experimental

__all__ = ["experimental"]
