"""`tensorflow.compiler.tf2xla.python.xla`."""

from tf2jax_ctrl._compat.raw import dynamic_update_slice

__all__ = ["dynamic_update_slice"]
