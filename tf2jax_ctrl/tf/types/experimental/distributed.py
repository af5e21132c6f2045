"""`tf.types.experimental.distributed`."""

from tf2jax_ctrl._library.distribute.values import PerReplica

__all__ = ["PerReplica"]
