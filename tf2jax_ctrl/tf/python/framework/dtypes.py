"""`tensorflow.python.framework.dtypes`."""

from tf2jax_ctrl.tf import dtypes as _public
from tf2jax_ctrl.tf.dtypes import *  # noqa: F403

__all__ = [*_public.__all__]
