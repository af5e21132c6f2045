"""`tf.types`."""

from tf2jax_ctrl.tf.types import experimental

__all__ = ["experimental"]
