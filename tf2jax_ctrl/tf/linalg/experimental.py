"""`tf.linalg.experimental`."""

from tf2jax_ctrl._program.conjugate_gradient import conjugate_gradient

__all__ = ["conjugate_gradient"]
