"""`tf.keras`, which is Keras itself. It is not in `tf.__all__`, so that `import *` does not need Keras."""

import sys

from tf2jax_ctrl._compat.keras import load

sys.modules[__name__] = load()
