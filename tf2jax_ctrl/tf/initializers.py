"""`tf.initializers`, which is `tf.keras.initializers`."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load().initializers
