"""`tensorflow.python.ops.resource_variable_ops`."""

from tf2jax_ctrl._core.structure.variables import VariableSpec
from tf2jax_ctrl._core.variable import Variable as ResourceVariable

__all__ = ["ResourceVariable", "VariableSpec"]
