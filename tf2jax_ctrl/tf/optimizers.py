"""`tf.optimizers`, which is `tf.keras.optimizers`."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load().optimizers
