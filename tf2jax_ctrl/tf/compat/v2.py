"""`tf.compat.v2`, which is `tf` itself."""

# ruff: noqa: F403
import sys

from tf2jax_ctrl import tf
from tf2jax_ctrl.tf import *  # for editors, which do not see the line below


def enable_v2_behavior() -> None:
    """Nothing: it is always on."""


vars(tf)["enable_v2_behavior"] = enable_v2_behavior  # the one name that only `compat.v2` has
sys.modules[__name__] = tf
