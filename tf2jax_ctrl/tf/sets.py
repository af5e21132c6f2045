"""`tf.sets`."""

from tf2jax_ctrl._ops.sparse.sets import difference, intersection, size, union

__all__ = ["difference", "intersection", "size", "union"]
