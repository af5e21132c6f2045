"""What `install()` serves as `tf_keras`, since libraries import Keras 2 whether they use it or not.

Keras 2 is not supported. Where Keras 3 has a function or class that gives the same numbers, the name is
Keras 3's, and Keras is loaded when it is first looked up. Every other name is a placeholder that raises.
"""

import functools
import importlib
import importlib.machinery
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tf2jax_ctrl._compat import absent, keras
from tf2jax_ctrl._ops import initializers
from tf2jax_ctrl._program.autodiff.tape import GradientTape

_UNSUPPORTED = "Keras 2 (tf_keras) is out of scope for tf2jax_ctrl. Use Keras 3, as `keras` or `tf.keras`."
_NOT_INSTALLED = 'This needs Keras 3. Run `pip install ".[keras]"` in your clone of tf2jax_ctrl.'

# What Keras 3 serves. Each has a recorded answer of real Keras 2's in the tests.
FROM_KERAS_3 = {
    "activations": "elu exponential gelu linear relu selu sigmoid softmax softplus softsign swish tanh",
    "initializers": "Constant Identity Ones Zeros constant identity ones zeros GlorotNormal GlorotUniform "
    "HeNormal HeUniform LecunNormal LecunUniform RandomNormal RandomUniform TruncatedNormal glorot_normal "
    "glorot_uniform he_normal he_uniform lecun_normal lecun_uniform",
    "losses": "BinaryCrossentropy CategoricalCrossentropy Hinge Huber KLDivergence LogCosh MeanAbsoluteError "
    "MeanSquaredError Poisson SparseCategoricalCrossentropy binary_crossentropy categorical_crossentropy "
    "sparse_categorical_crossentropy",
    "optimizers": "Adadelta Adagrad Adam AdamW Adamax Nadam RMSprop SGD",
    "optimizers.schedules": "CosineDecay ExponentialDecay InverseTimeDecay PiecewiseConstantDecay "
    "PolynomialDecay",
}
_MODULES = {
    *FROM_KERAS_3,
    *[
        "__internal__",
        "__internal__.utils",
        "api",
        "api._v1",
        "api._v1.keras",
        "api._v1.keras.__internal__",
        "utils",
    ],
}
_TOP_LEVEL = [
    "Input",
    "Model",
    "Sequential",
    "activations",
    "applications",
    "backend",
    "callbacks",
    "constraints",
    "datasets",
    "experimental",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "mixed_precision",
    "models",
    "optimizers",
    "preprocessing",
    "regularizers",
    "saving",
    "utils",
]


class Minimizing:
    """What Keras 2's optimizers have besides Keras 3's."""

    apply_gradients: Any

    def compute_gradients(self, loss: Any, var_list: Any, tape: Any = None) -> list[tuple[Any, Any]]:
        """Pairs of a gradient and a Variable, for a function `loss`, or a tensor that `tape` has recorded."""
        if tape is None and not callable(loss):
            raise ValueError(f"With a tensor as the loss, pass the tape that recorded it. Got {loss!r}.")
        if callable(loss):
            with tape or GradientTape() as tape:
                if not callable(var_list):
                    tape.watch(var_list)
                loss = loss()
        variables = list(var_list() if callable(var_list) else var_list)
        return list(zip(tape.gradient(loss, variables), variables))

    def minimize(self, loss: Any, var_list: Any, tape: Any = None) -> None:
        self.apply_gradients(self.compute_gradients(loss, var_list, tape))


class Optimizer:
    """The base of every optimizer here. A subclass of a library's own gets only a name from it."""

    def __init__(self, name: str, **options: Any) -> None:
        if options:
            raise NotImplementedError(f"Optimizer({', '.join(options)}=): {_UNSUPPORTED}")
        self.name = name

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}.apply_gradients: {_UNSUPPORTED}")


def _optimizer(base: type) -> type:
    class Adapted(Minimizing, base, Optimizer):  # type: ignore[misc, valid-type]
        def __init__(self, *args: Any, jit_compile: bool = True, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)

    Adapted.__name__ = Adapted.__qualname__ = base.__name__
    return Adapted


_custom_objects: dict[str, Any] = {}
_OWN: dict[str, Any] = {
    "optimizers.Optimizer": Optimizer,
    # These two matter only to Keras 2's layers.
    "utils.get_custom_objects": lambda: _custom_objects,
    "__internal__.utils.register_symbolic_tensor_type": lambda cls: None,
}
# Libraries make these as they are imported, for default arguments.
_WITHOUT_KERAS: dict[str, Callable[..., Any]] = {
    "initializers.RandomNormal": initializers.random_normal_initializer,
    "initializers.constant": initializers.constant_initializer,
}


@functools.cache
def lookup(path: str) -> Any:
    """The object that Keras 2 calls `tf_keras.<path>`."""
    parent, _, name = path.rpartition(".")
    if path in _MODULES or not path:
        return _module(path)
    if path in _OWN:
        return _OWN[path]
    if name not in FROM_KERAS_3.get(parent, "").split():
        return absent.placeholder(f"tf_keras.{path}", _UNSUPPORTED)
    if importlib.util.find_spec("keras") is None:
        return _WITHOUT_KERAS.get(path) or absent.placeholder(f"tf_keras.{path}", _NOT_INSTALLED)
    found: Any = functools.reduce(getattr, path.split("."), keras.load())
    return _optimizer(found) if parent == "optimizers" else found


def _module(path: str) -> ModuleType:
    prefix = f"{path}." if path else ""
    module = ModuleType(f"tf_keras.{path}".rstrip("."), __doc__)

    def member(name: str) -> Any:
        if name.startswith("_") and prefix + name not in _MODULES:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}. {_UNSUPPORTED}")
        return lookup(prefix + name)

    spec = importlib.machinery.ModuleSpec(module.__name__, None, is_package=True)
    names = FROM_KERAS_3.get(path, "").split() if path else _TOP_LEVEL
    vars(module).update(__getattr__=member, __path__=[], __spec__=spec, __all__=names)
    return module
