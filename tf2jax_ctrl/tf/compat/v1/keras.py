"""`tf.compat.v1.keras`, which is `tf.keras`."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load(api_version=1)
