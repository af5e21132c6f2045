"""`tensorflow.python.module.module`."""

from tf2jax_ctrl._tracking.module import Module

__all__ = ["Module"]
