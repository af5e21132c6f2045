"""The few modules under `tensorflow.python` that published libraries import. `install()` serves them."""

import functools
import importlib.machinery
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from tf2jax_ctrl import tf
from tf2jax_ctrl._compat import absent

Function = Callable[..., Any]


def remove_undocumented(
    module_name: str,
    allowed_exception_list: Iterable[str] | None = None,
    doc_string_modules: Iterable[types.ModuleType] | None = None,
) -> None:
    """Deletes a module's public names, but for those listed, or marked `@@name` in a docstring."""
    module = sys.modules[module_name]
    docs = " ".join(each.__doc__ or "" for each in doc_string_modules or [module])
    kept = {*re.findall(r"@@(\w+)", docs), *(allowed_exception_list or ())}
    for name in [name for name in vars(module) if not name.startswith("_") and name not in kept]:
        delattr(module, name)


def _warning(function: Function, message: str) -> Function:
    @functools.wraps(function)
    def warn_and_call(*args: Any, **kwargs: Any) -> Any:
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        return function(*args, **kwargs)

    return function if isinstance(function, type) else warn_and_call


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Function:
    """A decorator that adds a DeprecationWarning to a function. Python's filters decide how often."""
    return lambda function: _warning(function, f"{function.__name__} is deprecated. {instructions}")


def deprecated_alias(deprecated_name: str, name: str, func_or_class: Function, warn_once: bool = True) -> Any:
    """`func_or_class` under an old name."""
    return _warning(func_or_class, f"{deprecated_name} is deprecated. Use {name}.")


class _Context:
    """The eager context. No block is ever pinned to a device."""

    device_name = ""
    device_spec = types.SimpleNamespace(device_type=None, device_index=None)

    def num_gpus(self) -> int:
        return 0

    def executing_eagerly(self) -> bool:
        return tf.executing_eagerly()


def _exports(module: types.ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in absent.public_names(module)}


def _package(name: str, members: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
    for key, member in members.items():
        setattr(module, key, _package(f"{name}.{key}", member) if isinstance(member, dict) else member)
    return module


python = _package(
    "tensorflow.python",
    {
        "eager": {
            "context": {
                "context": _Context,
                "num_gpus": _Context().num_gpus,
                "executing_eagerly": _Context().executing_eagerly,
            }
        },
        "framework": {"dtypes": _exports(tf.dtypes)},
        "ops": {"control_flow_assert": {"Assert": tf.Assert}},
        "util": {
            "all_util": {"remove_undocumented": remove_undocumented},
            "deprecation": {"deprecated": deprecated, "deprecated_alias": deprecated_alias},
            "nest": _exports(tf.nest),
        },
    },
)
absent.explain_absences(python, "tensorflow.python")
