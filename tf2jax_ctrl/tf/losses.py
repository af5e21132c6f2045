"""`tf.losses`, which is `tf.keras.losses`."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load().losses
