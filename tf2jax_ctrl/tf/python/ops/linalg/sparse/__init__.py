"""`tensorflow.python.ops.linalg.sparse`."""

from tf2jax_ctrl._compat.absent import private_placeholder

sparse_csr_matrix_ops = private_placeholder(__name__, "sparse_csr_matrix_ops")

__all__ = ["sparse_csr_matrix_ops"]
