"""`tensorflow.python.framework.ops`."""

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.default_graph import get_default_graph
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tensor import Tensor as EagerTensor

__all__ = ["EagerTensor", "Tensor", "convert_to_tensor", "get_default_graph"]
