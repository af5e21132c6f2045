"""`tensorflow.python.framework.config`."""

from tf2jax_ctrl._compat.config import is_op_determinism_enabled

__all__ = ["is_op_determinism_enabled"]
