"""`tensorflow.python.ops.linalg.linear_operator`."""

from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor

__all__ = ["LinearOperator", "make_composite_tensor"]
