"""`tensorflow.python.eager.context`."""

from tf2jax_ctrl._compat.private.eager import async_wait, context, num_gpus
from tf2jax_ctrl._function.graph import executing_eagerly

__all__ = ["async_wait", "context", "executing_eagerly", "num_gpus"]
