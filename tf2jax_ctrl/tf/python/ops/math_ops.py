"""`tensorflow.python.ops.math_ops`."""

from tf2jax_ctrl.tf.math import is_nan

__all__ = ["is_nan"]
