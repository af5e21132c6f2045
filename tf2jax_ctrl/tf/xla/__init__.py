"""`tf.xla`."""

from tf2jax_ctrl.tf.xla import experimental

__all__ = ["experimental"]
