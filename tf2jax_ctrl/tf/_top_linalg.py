"""Top-level names of linear algebra, and the submodules beside it."""

from tf2jax_ctrl._ops.linalg.decompositions import eig, eigvals
from tf2jax_ctrl._ops.linalg.functions import sqrtm as matrix_square_root
from tf2jax_ctrl._ops.linalg.norms import norm
from tf2jax_ctrl._ops.linalg.products import einsum, matmul, tensordot
from tf2jax_ctrl.tf import linalg

__all__ = ["eig", "eigvals", "einsum", "linalg", "matmul", "matrix_square_root", "norm", "tensordot"]
