"""`tensorflow.python.framework.ops`."""

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tensor import Tensor as EagerTensor
from tf2jax_ctrl._graph.graph import get_default_graph

__all__ = ["EagerTensor", "Tensor", "convert_to_tensor", "get_default_graph"]
