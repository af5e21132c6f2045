"""The private paths by which earlier releases pickled things, and where those things are now."""

import importlib
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_ROOT = "tf2jax_ctrl."
# A package stands for its modules too.
_MODULES = {
    "_core.backprop": "_autodiff.backprop",
    "_core.recorder": "_autodiff.recorder",
    "_function.graph": "_function.modes",
    "_ops.absent": "_compat.absent",
    "_ops.autodiff": "_autodiff",
    "_ops.compat": "_compat.helpers",
    "_ops.config": "_compat.config",
    "_ops.control": "_control",
    "_ops.distribute": "_compat.distribute",
    "_ops.fused": "_compat.fused",
    "_ops.logs": "_compat.logs",
    "_ops.module": "_tracking.module",
    "_ops.nest": "_structure.nest",
    "_ops.v1": "_compat.v1",
    # Not a move. Keras knows some classes by "tensorflow.python." in a `__module__`, which pickle imports.
    "tensorflow": "tf",
}


def _new_name(name: str) -> str | None:
    for old, new in _MODULES.items():
        if f"{name}.".startswith(f"{_ROOT}{old}."):
            return name.replace(old, new, 1)
    return None


def forwarding(module: str, home: str, *names: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that once defined `names`, or with none given, all that `home` does."""

    def find(name: str) -> Any:
        if name.startswith("__") or (names and name not in names):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(home), name)

    return find


class _Finder:
    """Serves each old module as one that looks its names up in the new."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        loader: Any = cls
        moved = name.startswith(_ROOT) and _new_name(name)
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if moved else None

    @staticmethod
    def create_module(spec: Any) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__, str(_new_name(module.__name__)))


sys.meta_path.append(_Finder)
