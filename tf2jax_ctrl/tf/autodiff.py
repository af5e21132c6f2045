"""`tf.autodiff`."""

from tf2jax_ctrl._autodiff.forward import ForwardAccumulator
from tf2jax_ctrl._autodiff.tape import GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]
