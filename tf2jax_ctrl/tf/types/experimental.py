"""`tf.types.experimental`."""

from tf2jax_ctrl._core.tensor import TensorLike

__all__ = ["TensorLike"]
