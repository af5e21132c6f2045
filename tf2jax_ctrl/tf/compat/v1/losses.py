"""`tf.compat.v1.losses`."""

from tf2jax_ctrl._compat.v1.losses import (
    Reduction,
    absolute_difference,
    compute_weighted_loss,
    huber_loss,
    mean_squared_error,
)

__all__ = ["Reduction", "absolute_difference", "compute_weighted_loss", "huber_loss", "mean_squared_error"]
