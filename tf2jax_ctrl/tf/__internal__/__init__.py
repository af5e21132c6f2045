"""`tf.__internal__`, laid out like `tensorflow.python`. No name here is promised."""

from tf2jax_ctrl._compat.absent import private_placeholder as _private_placeholder
from tf2jax_ctrl._compat.private.smart import EagerTensor
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._graph.builder import GraphBuilder as FuncGraph

SymbolicTensor = _private_placeholder(__name__, "SymbolicTensor")

__all__ = ["CompositeTensor", "EagerTensor", "FuncGraph", "SymbolicTensor"]
