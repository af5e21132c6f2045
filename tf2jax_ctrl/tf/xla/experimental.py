"""`tf.xla.experimental`."""

from tf2jax_ctrl._compat.xla import compile, jit_scope

__all__ = ["compile", "jit_scope"]
