"""`tf.__internal__.smart_cond`."""

from tf2jax_ctrl._compat.private.smart import smart_cond

__all__ = ["smart_cond"]
