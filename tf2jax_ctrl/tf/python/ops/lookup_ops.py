"""`tensorflow.python.ops.lookup_ops`."""

from tf2jax_ctrl._compat.private.training import index_table_from_tensor

__all__ = ["index_table_from_tensor"]
