"""Makes `import tensorflow` give `tf2jax_ctrl.tf`.

This is a single module so that it overwrites no file of a real TensorFlow, whose package Python finds first.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # for editors
    from tf2jax_ctrl.tf import *  # noqa: F403
    from tf2jax_ctrl.tf import keras as keras

try:
    import tf2jax_ctrl
except ModuleNotFoundError as error:
    if error.name != "tf2jax_ctrl":
        raise
    raise ImportError(
        'This `tensorflow` only stands in for tf2jax_ctrl, which is missing. Run `pip install ".[all]"` '
        "in its clone, or `pip uninstall tensorflow`."
    ) from None

_install = tf2jax_ctrl.install  # loads `tf`, while other threads still wait for this module
del sys.modules[__name__]
_install()
