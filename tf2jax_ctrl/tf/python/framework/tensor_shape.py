"""`tensorflow.python.framework.tensor_shape`."""

from tf2jax_ctrl._compat.helpers import dimension_at_index, dimension_value
from tf2jax_ctrl._compat.private.values import as_shape
from tf2jax_ctrl._core.shapes import Dimension, TensorShape

__all__ = ["Dimension", "TensorShape", "as_shape", "dimension_at_index", "dimension_value"]
