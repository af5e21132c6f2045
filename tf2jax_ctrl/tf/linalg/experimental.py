"""`tf.linalg.experimental`."""

from tf2jax_ctrl._linear_operators.iterative import conjugate_gradient

__all__ = ["conjugate_gradient"]
