"""`tensorflow.python.ops.control_flow_assert`."""

from tf2jax_ctrl.tf.debugging import Assert

__all__ = ["Assert"]
