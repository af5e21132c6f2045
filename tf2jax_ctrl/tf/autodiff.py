"""`tf.autodiff`."""

from tf2jax_ctrl._program.autodiff.forward import ForwardAccumulator
from tf2jax_ctrl._program.autodiff.tape import GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]
