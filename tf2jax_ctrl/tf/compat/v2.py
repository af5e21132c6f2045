"""`tf.compat.v2`, which is `tf` itself."""

# ruff: noqa: F403
import sys

from tf2jax_ctrl import tf
from tf2jax_ctrl.tf import *  # for editors, which do not see the line below

sys.modules[__name__] = tf
