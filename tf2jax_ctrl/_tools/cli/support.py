"""Whether one name of TensorFlow, Keras or a package that builds on them will work, and if not, why."""

import ast
import contextlib
import functools
import importlib
import inspect
import io
import textwrap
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
    "its graphs": "tensorflow_estimator tensorflow_federated "
    "tensorflow_model_analysis tensorflow_serving tensorflow_transform tensorflowjs tf2onnx tf_slim tfx",
}
_PACKAGES = {package: need for need, packages in _NEEDS.items() for package in packages.split()}
_ON_KERAS_2 = ("tensorflow_hub", "tensorflow_recommenders", "tf_agents")
_KERAS_MODULES = ("keras", "initializers", "losses", "metrics", "optimizers")  # of `tf`


def _within(name: str, module: str) -> bool:
    return f"{name}.".startswith(f"{module}.")


def _package(name: str) -> str | None:
    return next((package for package in (*_PACKAGES, *_ON_KERAS_2) if _within(name, package)), None)


def is_checked(name: str) -> bool:
    return name.partition(".")[0] in ("tensorflow", "keras", "tf_keras") or _package(name) is not None


def in_keras_2(name: str) -> str:
    """What a name stands for in a program that sets TF_USE_LEGACY_KERAS."""
    for root, home in (("tensorflow.compat.v1.", "tf_keras.api._v1.keras"), ("tensorflow.", "tf_keras")):
        rest = name.replace(".compat.v2", "").removeprefix(root)
        if rest.partition(".")[0] in (_KERAS_MODULES if home == "tf_keras" else ["keras"]) and rest != name:
            return f"{home}.{rest}".replace(f"{home}.keras", home, 1)
    return name


def short(name: str) -> str:
    return name.replace("tensorflow", "tf", 1) if _within(name, "tensorflow") else name


def family(name: str) -> str:
    """The module that a missing name is counted under."""
    parts = short(name).replace(".compat.v2", "").split(".")
    if parts[0] != "tf":
        return _package(name) or parts[0]
    depth = 3 if parts[1:3] == ["compat", "v1"] or parts[1:2] == ["experimental"] else 2
    module = ".".join(parts[:depth])
    return module if module in real_names() or len(parts) > depth else ".".join(parts[: depth - 1])


@functools.cache
def real_names() -> dict[str, set[str]]:
    """What each public module of real TensorFlow holds. `tools/list_tensorflow_names.py` records it."""
    lines = (line.split() for line in NAMES.read_text().splitlines())
    return {module: set(names) for module, *names in lines}


def _really_missing(name: str) -> str | None:
    """The start of `name`, up to a part that real TensorFlow is known to lack."""
    parts = name.split(".")
    for i in range(1, len(parts)):
        names = real_names().get(".".join(parts[:i]))
        if names is not None and parts[i] not in names and not parts[i].startswith("_"):
            return ".".join(parts[: i + 1])
    return None


def _in_tensorflow_2(name: str) -> str:
    name = short(name).replace(".compat.v2", "")
    if (missing := _really_missing(name)) is None:
        return ""
    old = missing.replace("tf", "tf.compat.v1", 1)
    return f"TensorFlow 2 has no {missing} either" + (". " if _really_missing(old) else f", only {old}. ")


def _only_raises(function: Any) -> bool:
    """Whether a function of this package says by its annotation that it always raises, or starts so."""
    function = inspect.unwrap(function)
    if not (inspect.isfunction(function) and function.__globals__["__name__"].startswith("tf2jax_ctrl.")):
        return False
    if function.__annotations__.get("return") is NoReturn:
        return True
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):  # a lambda, or generated code
        return False
    body = getattr(definition, "body", [])[bool(function.__doc__) :]
    return bool(body) and isinstance(body[0], ast.Raise)


def _has_factories(kind: type) -> bool:
    """Whether it can be made without its constructor, as a Dataset is."""
    members = (inspect.getattr_static(kind, name) for name in dir(kind) if not name.startswith("_"))
    return any(isinstance(member, staticmethod | classmethod) for member in members)


def _refusal(found: Any, is_method: bool) -> str | None:
    """Why using `found` is an error, from its docstring. A method that raises is for a subclass to define."""
    if isinstance(found, absent.Placeholder):
        return found._reason
    function = found
    if inspect.isclass(found):
        if _has_factories(found):
            return None
        function = found.__new__ if _only_raises(found.__new__) else found.__init__
    is_declared = getattr(function, "__annotations__", {}).get("return") is NoReturn
    if (is_declared or not is_method) and inspect.isroutine(function) and _only_raises(function):
        summary = (function.__doc__ or inspect.getdoc(found) or "").partition("\n")[0]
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
    return isinstance(found, ModuleType) and found.__name__.partition(".")[0] in ("keras", "tf_keras")


def _member(found: Any, name: str) -> Any:
    if _is_keras(found) and not hasattr(found, name):
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(f"{found.__name__}.{name}")
    return getattr(found, name)


def _follow(name: str) -> str | None:
    root, *parts = name.split(".")
    found = _root(root)
    for i, part in enumerate(parts):
        is_method = inspect.isclass(found)
        try:
            found = _member(found, part)
        except AttributeError as error:
            path = short(".".join([root, *parts[: i + 1]]))
            if _is_keras(found) and root == "tf_keras":
                return f"Keras 2 has no {path}, on real TensorFlow either."
            if _is_keras(found):
                return f"Keras 3 has no {path}, on real TensorFlow either. For Keras 2, use tf_keras."
            reason = str(error) if isinstance(found, ModuleType) else f"tf2jax_ctrl does not provide {path}."
            return _in_tensorflow_2(name) + reason
        if refusal := _refusal(found, is_method):
            return _in_tensorflow_2(name) + refusal
    return None


@functools.cache
def obstacle(name: str) -> str | None:
    """None if a name such as "tensorflow.a.b" works. Otherwise the reason, and the way out."""
    if (package := _package(name)) in _ON_KERAS_2:
        return None if keras.has_keras_2() else keras.NEEDS_KERAS_2
    if package:
        return f"{package} needs real TensorFlow, for {_PACKAGES[package]}."
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # the report alone goes there
            return _follow(name)
    except ImportError as error:
        return str(error)
