"""`tf.config.optimizer`."""

from tf2jax_ctrl._compat.config import get_experimental_options, get_jit, set_experimental_options, set_jit

__all__ = ["get_experimental_options", "get_jit", "set_experimental_options", "set_jit"]
