"""`tf.linalg`: linear algebra on batches of matrices."""

from tf2jax_ctrl._ops.linalg.products import cross, einsum, matmul, matvec, tensordot

__all__ = ["cross", "einsum", "matmul", "matvec", "tensordot"]
