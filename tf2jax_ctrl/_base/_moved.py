"""The private paths by which earlier releases pickled things, and where those things are now."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tf2jax_ctrl._base import _imports

_ROOT = "tf2jax_ctrl."
# A package stands for its modules too.
_MODULES = {
    "_core.backprop": "_program.autodiff.backprop",
    "_core.recorder": "_program.autodiff.recorder",
    "_function.graph": "_program.function.modes",
    "_ops.absent": "_compat.absent",
    "_ops.autodiff": "_program.autodiff",
    "_ops.compat": "_compat.helpers",
    "_ops.config": "_compat.config",
    "_ops.control": "_program.control",
    "_ops.distribute": "_library.distribute.strategies",
    "_ops.fused": "_library.raw_ops.fused",
    "_ops.logs": "_compat.logs",
    "_ops.module": "_core.tracking.module",
    "_ops.nest": "_core.structure.nest",
    "_ops.v1": "_compat.v1",
    "_alias": "_tools.alias",
    "_annotations": "_core.structure.annotations",
    "_autodiff": "_program.autodiff",
    "_autograph": "_program.autograph",
    "_cli": "_tools.cli",
    "_config": "_base._config",
    "_control": "_program.control",
    "_control.packing": "_core.structure.packing",
    "_core.trackable": "_core.tracking.trackable",
    "_data": "_library.data",
    "_dataclass": "_core.structure.dataclass",
    "_diagnose": "_tools.diagnose",
    "_errors": "_base._errors",
    "_function": "_program.function",
    "_interop": "_tools.interop",
    "_io": "_library.io",
    "_linear_operators": "_ops.linear_operators",
    "_linear_operators.iterative": "_program.conjugate_gradient",
    "_nest": "_base._nest",
    "_ops.control.packing": "_core.structure.packing",
    "_ops.device_spec": "_core.device_spec",
    "_ops.scopes": "_core.scopes",
    "_progress": "_base._progress",
    "_sharding": "_tools.sharding",
    "_structure": "_core.structure",
    "_tracing": "_runtime",
    "_tracking": "_library.checkpoint",
    "_tracking.attributes": "_core.tracking.attributes",
    "_tracking.containers": "_core.tracking.containers",
    "_tracking.module": "_core.tracking.module",
    "_wire": "_base._wire",
    # Not a move. Keras knows some classes by "tensorflow.python." in a `__module__`, which pickle imports.
    "tensorflow": "tf",
}


def _new_name(name: str) -> str | None:
    for old in sorted(_MODULES, key=len, reverse=True):
        if f"{name}.".startswith(f"{_ROOT}{old}."):
            return _ROOT + _MODULES[old] + name.removeprefix(_ROOT + old)
    return None


def forwarding(module: str, home: str, *names: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that once defined `names`, or with none given, all that `home` does."""

    def find(name: str) -> Any:
        if name.startswith("__") or (names and name not in names):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(home), name)

    return find


def _old_module(name: str) -> ModuleType | None:
    """An old module, as one that looks its names up in the new."""
    home = _new_name(name) if name.startswith(_ROOT) else None
    if home is None:
        return None
    module = _imports.empty_package(name)
    vars(module)["__getattr__"] = forwarding(name, home)
    return module


_imports.SERVERS.append(_old_module)
