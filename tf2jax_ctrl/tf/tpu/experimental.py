"""`tf.tpu.experimental`."""

from tf2jax_ctrl._library.distribute.clusters import initialize_tpu_system

__all__ = ["initialize_tpu_system"]
