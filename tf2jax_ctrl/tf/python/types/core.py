"""`tensorflow.python.types.core`."""

from tf2jax_ctrl._core.operand import AnyTensor as Tensor

__all__ = ["Tensor"]
