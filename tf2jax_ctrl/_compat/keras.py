"""`tf.keras`: Keras 3 itself, on its TensorFlow backend, with this package as its TensorFlow."""

import importlib
import os
from types import ModuleType

import tf2jax_ctrl
from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._base._errors import shown_as_base


@shown_as_base
class KerasUnavailableError(ImportError, RuntimeError):
    """Keras is installed, but cannot run on this package in this process."""


def load() -> ModuleType:
    """Keras's own module for `tf.keras`. It imports `tensorflow`, so this calls `install()`."""
    if os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True"):
        raise KerasUnavailableError("tf2jax_ctrl runs Keras 3, and not Keras 2. Unset TF_USE_LEGACY_KERAS.")
    try:
        tf2jax_ctrl.install()
    except RuntimeError as error:
        raise KerasUnavailableError(f"tf.keras cannot load. {error}") from None
    keras = _extras.require("keras", "keras", "tf.keras")
    if not hasattr(keras, "ops"):
        raise KerasUnavailableError(
            f"tf.keras needs Keras 3, but {keras!r} is not that. Run `pip install -U keras`."
        )
    if (backend := keras.config.backend()) != "tensorflow":
        raise KerasUnavailableError(
            f'tf.keras needs Keras\'s backend to be "tensorflow", but it is {backend!r}. Set '
            "KERAS_BACKEND=tensorflow before Keras is imported. That overrides ~/.keras/keras.json."
        )
    return importlib.import_module("keras._tf_keras.keras")
