"""`tensorflow.python.module.module`."""

from tf2jax_ctrl._core.tracking.module import Module

__all__ = ["Module"]
