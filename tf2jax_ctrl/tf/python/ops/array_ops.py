"""`tensorflow.python.ops.array_ops`."""

from tf2jax_ctrl._compat.private.flow import prevent_gradient

__all__ = ["prevent_gradient"]
