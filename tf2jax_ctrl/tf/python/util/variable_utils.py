"""`tensorflow.python.util.variable_utils`."""

from tf2jax_ctrl._core.structure.variables import convert_variables_to_tensors

__all__ = ["convert_variables_to_tensors"]
