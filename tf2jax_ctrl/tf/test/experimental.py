"""`tf.test.experimental`."""

from tf2jax_ctrl._compat.config import sync_devices

__all__ = ["sync_devices"]
