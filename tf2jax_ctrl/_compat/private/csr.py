"""Products of sparse matrices, in private ops. A SparseTensor stands for the CSR form."""

from typing import Any

import numpy as np

from tf2jax_ctrl._ops import array, sizes
from tf2jax_ctrl._ops.linalg import products
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.sparse import arithmetic, layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor


def sparse_tensor_to_csr_sparse_matrix(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    return SparseTensor(indices, values, dense_shape)


def csr_sparse_matrix_to_sparse_tensor(sparse_matrix: SparseTensor, type: Any) -> SparseTensor:
    return sparse_matrix


def _matches(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each pair of equal keys."""
    order = np.argsort(right, stable=True)
    starts, ends = np.searchsorted(right[order], left), np.searchsorted(right[order], left, "right")
    return np.repeat(np.arange(len(left)), ends - starts), order[sizes.runs(starts, ends - starts)]


def sparse_matrix_sparse_mat_mul(a: SparseTensor, b: SparseTensor, type: Any) -> SparseTensor:
    """The product of two matrices, or of two batches of them."""
    op = "The product of sparse matrices"
    (*batch, rows, inner), (*shared, columns) = a._sizes(op), b._sizes(op)
    message = f"{op}: the shapes {a.shape} and {b.shape} do not fit."
    sizes.require_same(sizes.as_tensor([*batch, inner]), sizes.as_tensor(shared), message)
    keys = layout.columns(a.indices, [*range(len(batch)), len(batch) + 1]), b.indices[:, :-1]
    first, second = sizes.positions(
        op, _matches, [layout.raveled(key, shared) for key in keys], [None], [None]
    )
    left, right = layout.picked(a, first), layout.picked(b, second)
    indices, groups = arithmetic.grouped(op, array.concat([left.indices[:, :-1], right.indices[:, -1:]], 1))
    totals = segments.unsorted_segment_sum(left.values * right.values, groups, sizes.dim(indices))
    return SparseTensor(indices, totals, [*batch, rows, columns])


class CSRSparseMatrix:
    """A sparse matrix, or a batch of them."""

    def __init__(self, value: Any, *, name: str | None = None) -> None:
        self._sparse = value if isinstance(value, SparseTensor) else layout.from_dense(value)
        self.shape, self.dtype = self._sparse.shape, self._sparse.dtype

    def to_sparse_tensor(self) -> SparseTensor:
        return self._sparse

    def to_dense(self) -> Any:
        return layout.to_dense(layout.reorder(self._sparse))


def matmul(a: Any, b: Any, *, name: str | None = None) -> Any:
    """The product, which is sparse if both matrices are."""
    if isinstance(a, CSRSparseMatrix) and isinstance(b, CSRSparseMatrix):
        return CSRSparseMatrix(sparse_matrix_sparse_mat_mul(a._sparse, b._sparse, a.dtype))
    return products.matmul(*(x.to_dense() if isinstance(x, CSRSparseMatrix) else x for x in (a, b)))
