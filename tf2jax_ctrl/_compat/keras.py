"""`tf.keras`: Keras itself, with this package as its TensorFlow. It is Keras 3, or on request Keras 2."""

import functools
import importlib
import importlib.machinery
import os
from types import ModuleType
from typing import Any

import tf2jax_ctrl
from tf2jax_ctrl._base import _extras, _imports
from tf2jax_ctrl._base._errors import shown_as_base
from tf2jax_ctrl._compat import absent
from tf2jax_ctrl._ops import initializers

NEEDS_KERAS_2 = (
    "This needs Keras 2, which is not installed. Run `pip install ./stand_in tf-keras` in your clone of "
    "tf2jax_ctrl."
)


@shown_as_base
class KerasUnavailableError(ImportError, RuntimeError):
    """Keras is installed, but cannot run on this package in this process."""


def wants_keras_2() -> bool:
    return os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


def has_keras_2() -> bool:
    return importlib.machinery.PathFinder.find_spec("tf_keras") is not None


def load(api_version: int = 2) -> ModuleType:
    """Keras's own module for `tf.keras`. It imports `tensorflow`, so this calls `install()`.

    Keras 2 has another module for `tf.compat.v1.keras`, whose `api_version` is 1.
    """
    try:
        tf2jax_ctrl.install()
    except RuntimeError as error:
        raise KerasUnavailableError(f"tf.keras cannot load. {error}") from None
    if wants_keras_2():
        if not has_keras_2():
            raise KerasUnavailableError(f"TF_USE_LEGACY_KERAS is set. {NEEDS_KERAS_2}")
        return importlib.import_module(f"tf_keras.api._v{api_version}.keras")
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


# TensorFlow Probability and GPflow import Keras 2 whether they use it or not, and call these as they load.
_CALLED_ON_IMPORT: dict[str, Any] = {
    "tf_keras.__internal__.utils.register_symbolic_tensor_type": lambda cls: None,
    "tf_keras.initializers.RandomNormal": initializers.random_normal_initializer,
    "tf_keras.initializers.constant": initializers.constant_initializer,
    "tf_keras.utils.get_custom_objects": dict,
}
_TOP_LEVEL = """Input Model Sequential activations applications backend callbacks constraints datasets
    experimental initializers layers losses metrics mixed_precision models optimizers preprocessing
    regularizers saving utils"""
_PRIVATE_MODULES = ["tf_keras.api._v1.keras.__internal__"]


def missing_keras_2(name: str) -> Any:
    """What `import` gives for a module of `tf_keras` where that is not installed. Using it is an error."""
    return None if has_keras_2() else _missing(name)


@functools.cache
def _missing(path: str) -> Any:
    if path in _CALLED_ON_IMPORT:
        return _CALLED_ON_IMPORT[path]
    if not _leads_on(path):
        return absent.placeholder(path, NEEDS_KERAS_2)

    def member(name: str) -> Any:
        if name.startswith("_") and not _leads_on(f"{path}.{name}"):
            raise AttributeError(f"module {path!r} has no attribute {name!r}. {NEEDS_KERAS_2}")
        return _missing(f"{path}.{name}")

    module = _imports.empty_package(path)
    vars(module).update(__getattr__=member, __all__=_TOP_LEVEL.split() if path == "tf_keras" else [])
    return module


def _leads_on(path: str) -> bool:
    return any(f"{known}.".startswith(f"{path}.") for known in (*_CALLED_ON_IMPORT, *_PRIVATE_MODULES))
