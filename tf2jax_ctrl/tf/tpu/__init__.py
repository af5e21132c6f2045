"""`tf.tpu`."""

from tf2jax_ctrl.tf.tpu import experimental

__all__ = ["experimental"]
