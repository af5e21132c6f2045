"""`tensorflow.python.util.nest`."""

from tf2jax_ctrl.tf import nest as _public
from tf2jax_ctrl.tf.nest import *  # noqa: F403

__all__ = [*_public.__all__]
