"""`tf.__internal__.tf2`."""

from tf2jax_ctrl._compat.v1.program import v2_behavior_is_enabled as enabled

__all__ = ["enabled"]
