"""`tensorflow.python.ops.linalg.linear_operator_addition`."""

from tf2jax_ctrl._ops.linear_operators.algebra import add_operators

__all__ = ["add_operators"]
