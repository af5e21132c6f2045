"""`tf.__internal__.distribute.interim`."""

from tf2jax_ctrl._compat.private.replicas import maybe_merge_call

__all__ = ["maybe_merge_call"]
