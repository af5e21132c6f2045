"""`tf.metrics`, which is `tf.keras.metrics`."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load().metrics
