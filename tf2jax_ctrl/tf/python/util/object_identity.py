"""`tensorflow.python.util.object_identity`."""

from tf2jax_ctrl._core.operand import Reference

__all__ = ["Reference"]
