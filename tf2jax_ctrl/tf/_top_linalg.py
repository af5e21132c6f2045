"""Top-level names of linear algebra, and the submodules beside it."""

from tf2jax_ctrl._ops.linalg.products import einsum, matmul, tensordot
from tf2jax_ctrl.tf import linalg

__all__ = ["einsum", "linalg", "matmul", "tensordot"]
