"""`tf.experimental`."""

from tf2jax_ctrl._data.optional import Optional

__all__ = ["Optional", "numpy"]
