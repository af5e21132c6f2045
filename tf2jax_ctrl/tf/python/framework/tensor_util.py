"""`tensorflow.python.framework.tensor_util`."""

from tf2jax_ctrl._compat.private.values import constant_value_as_shape
from tf2jax_ctrl._ops.array import get_static_value as constant_value
from tf2jax_ctrl._ops.array import get_static_value as try_evaluate_constant
from tf2jax_ctrl._ops.array import is_tensor

__all__ = ["constant_value", "constant_value_as_shape", "is_tensor", "try_evaluate_constant"]
