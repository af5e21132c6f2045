"""Whether one name of TensorFlow, Keras or a package that builds on them will work, and if not, why."""

import contextlib
import functools
import importlib
import inspect
import io
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import tf2jax_ctrl
from tf2jax_ctrl import tf
from tf2jax_ctrl._compat import absent, keras

NAMES = Path(__file__).with_name("tensorflow_names.txt")

# What each package needs that only real TensorFlow has.
_NEEDS = {
    "compiled ops": "horovod.keras horovod.tensorflow reverb struct2tensor tensorflow_addons "
    "tensorflow_compression tensorflow_decision_forests tensorflow_io tensorflow_quantum "
    "tensorflow_recommenders_addons tensorflow_text",
    "graphs or SavedModel": "tensorflow_estimator tensorflow_federated tensorflow_hub "
    "tensorflow_model_analysis tensorflow_serving tensorflow_transform tensorflowjs tf2onnx tf_slim tfx",
    "Keras 2": "tensorflow_gnn tensorflow_lattice tensorflow_model_optimization tensorflow_privacy "
    "tensorflow_ranking tensorflow_recommenders tf_agents",
}
_PACKAGES = {package: need for need, packages in _NEEDS.items() for package in packages.split()}
_KERAS_ON_SAVED_MODEL = ("keras.export", "keras.layers.TFSMLayer")


def _within(name: str, module: str) -> bool:
    return f"{name}.".startswith(f"{module}.")


def _package(name: str) -> str | None:
    return next((package for package in _PACKAGES if _within(name, package)), None)


def is_checked(name: str) -> bool:
    return name.partition(".")[0] in ("tensorflow", "keras", "tf_keras") or _package(name) is not None


def short(name: str) -> str:
    return name.replace("tensorflow", "tf", 1) if _within(name, "tensorflow") else name


def family(name: str) -> str:
    """The module that a missing name is counted under."""
    parts = short(name).replace(".compat.v2", "").split(".")
    if parts[0] != "tf":
        return _package(name) or parts[0]
    depth = 3 if parts[1:3] == ["compat", "v1"] or parts[1:2] == ["experimental"] else 2
    module = ".".join(parts[:depth])
    return module if module in _real_names() or len(parts) > depth else ".".join(parts[: depth - 1])


@functools.cache
def _real_names() -> dict[str, set[str]]:
    """What each public module of real TensorFlow holds. `tools/list_tensorflow_names.py` records it."""
    lines = (line.split() for line in NAMES.read_text().splitlines())
    return {module: set(names) for module, *names in lines}


def _really_missing(name: str) -> str | None:
    """The start of `name`, up to a part that real TensorFlow is known to lack."""
    parts = name.split(".")
    for i in range(1, len(parts)):
        names = _real_names().get(".".join(parts[:i]))
        if names is not None and parts[i] not in names and not parts[i].startswith("_"):
            return ".".join(parts[: i + 1])
    return None


def _in_tensorflow_2(name: str) -> str:
    name = short(name).replace(".compat.v2", "")
    if (missing := _really_missing(name)) is None:
        return ""
    old = missing.replace("tf", "tf.compat.v1", 1)
    return f"TensorFlow 2 has no {missing} either" + (". " if _really_missing(old) else f", only {old}. ")


def _refusal(found: Any) -> str | None:
    """A function that always raises says so by its annotation, and why by its docstring."""
    if isinstance(found, absent.Placeholder):
        return found._reason
    function = found.__init__ if inspect.isclass(found) else found
    if inspect.isroutine(function) and getattr(function, "__annotations__", {}).get("return") is NoReturn:
        summary = (inspect.getdoc(function) or inspect.getdoc(found) or "").partition("\n")[0]
        return f"It exists, but always raises. {summary}".strip()
    return None


def _root(name: str) -> Any:
    if name == "keras":
        keras.load()
        return importlib.import_module("keras")
    if name == "tf_keras":
        tf2jax_ctrl.install()
        return importlib.import_module("tf_keras")
    return tf


def _is_keras(found: Any) -> bool:
    return isinstance(found, ModuleType) and _within(found.__name__, "keras")


def _member(found: Any, name: str) -> Any:
    if _is_keras(found) and not hasattr(found, name):
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(f"{found.__name__}.{name}")
    return getattr(found, name)


def _follow(name: str) -> str | None:
    root, *parts = name.split(".")
    found = _root(root)
    for i, part in enumerate(parts):
        try:
            found = _member(found, part)
        except AttributeError as error:
            path = short(".".join([root, *parts[: i + 1]]))
            if _is_keras(found):
                return f"Keras 3 has no {path}, on real TensorFlow either. It may be a name of Keras 2."
            reason = str(error) if isinstance(found, ModuleType) else f"tf2jax_ctrl does not provide {path}."
            return _in_tensorflow_2(name) + reason
        if refusal := _refusal(found):
            return _in_tensorflow_2(name) + refusal
    return None


@functools.cache
def obstacle(name: str) -> str | None:
    """None if a name such as "tensorflow.a.b" works. Otherwise the reason, and the way out."""
    if package := _package(name):
        return f"{package} needs real TensorFlow, for {_PACKAGES[package]}."
    if any(_within(name.removeprefix("tensorflow."), part) for part in _KERAS_ON_SAVED_MODEL):
        return _follow("tensorflow.saved_model")
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # the report alone goes there
            return _follow(name)
    except ImportError as error:
        return str(error)
