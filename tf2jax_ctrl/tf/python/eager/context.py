"""`tensorflow.python.eager.context`."""

from tf2jax_ctrl._compat.absent import private_placeholder as _private_placeholder
from tf2jax_ctrl._compat.private.eager import async_wait, context, num_gpus
from tf2jax_ctrl._compat.v1.graphs import eager_mode
from tf2jax_ctrl._program.function.modes import executing_eagerly

graph_mode = _private_placeholder(__name__, "graph_mode")

__all__ = ["async_wait", "context", "eager_mode", "executing_eagerly", "graph_mode", "num_gpus"]
