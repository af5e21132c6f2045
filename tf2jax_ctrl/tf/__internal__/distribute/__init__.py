"""`tf.__internal__.distribute`."""

from tf2jax_ctrl._compat.private.replicas import strategy_supports_no_merge_call

__all__ = ["strategy_supports_no_merge_call"]
