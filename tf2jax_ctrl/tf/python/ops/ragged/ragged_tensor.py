"""`tensorflow.python.ops.ragged.ragged_tensor`."""

from tf2jax_ctrl._ops.ragged.spec import RaggedTensorSpec
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, is_ragged

__all__ = ["RaggedTensor", "RaggedTensorSpec", "is_ragged"]
