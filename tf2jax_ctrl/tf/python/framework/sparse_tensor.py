"""`tensorflow.python.framework.sparse_tensor`."""

from tf2jax_ctrl._ops.sparse.tensor import (
    SparseTensor,
    SparseTensorSpec,
    SparseTensorValue,
    convert_to_tensor_or_sparse_tensor,
    is_sparse,
)

__all__ = [
    "SparseTensor",
    "SparseTensorSpec",
    "SparseTensorValue",
    "convert_to_tensor_or_sparse_tensor",
    "is_sparse",
]
