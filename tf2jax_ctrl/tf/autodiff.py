"""`tf.autodiff`."""

from tf2jax_ctrl._ops.autodiff.forward import ForwardAccumulator
from tf2jax_ctrl._ops.autodiff.tape import GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]
