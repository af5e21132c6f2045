"""`tf.experimental.dlpack`."""

from tf2jax_ctrl._compat.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
