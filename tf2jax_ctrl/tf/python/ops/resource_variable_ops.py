"""`tensorflow.python.ops.resource_variable_ops`."""

from tf2jax_ctrl._core.variable import Variable as ResourceVariable
from tf2jax_ctrl._structure.variables import VariableSpec

__all__ = ["ResourceVariable", "VariableSpec"]
