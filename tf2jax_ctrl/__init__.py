"""TensorFlow's control flow, and the ops around it, on JAX or NumPy.

`tf2jax_ctrl.tf` stands in for `tensorflow`, and so does this package itself. `tf2jax_ctrl.backend`
has the loops on plain arrays. Names load on first use, so importing this changes no JAX setting.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

from tf2jax_ctrl._base import _config, _moved, _public  # noqa: F401 (`_moved` serves the paths in old pickles)
from tf2jax_ctrl._base._config import JAX_MODE, use_backend
from tf2jax_ctrl._base._errors import DynamicShapeError

if _typing.TYPE_CHECKING:  # for editors, which do not run `__getattr__`
    from tf2jax_ctrl import backend, tf
    from tf2jax_ctrl._base._progress import ProgressBar
    from tf2jax_ctrl._core.checks import runtime_checks
    from tf2jax_ctrl._core.structure.dataclass import pytree_dataclass
    from tf2jax_ctrl._tools.alias import install
    from tf2jax_ctrl._tools.diagnose.explain import explain
    from tf2jax_ctrl._tools.diagnose.verify import verify
    from tf2jax_ctrl._tools.interop.extract import extract
    from tf2jax_ctrl._tools.interop.functions import as_jax, from_jax
    from tf2jax_ctrl._tools.sharding import show_sharding
    from tf2jax_ctrl.tf import *  # noqa: F403

__version__ = _config.VERSION
_public.adopt(use_backend, __name__, "use_backend")
_public.adopt(DynamicShapeError, __name__, "DynamicShapeError")

_HOMES = {
    "ProgressBar": "_base._progress",
    "as_jax": "_tools.interop.functions",
    "explain": "_tools.diagnose.explain",
    "extract": "_tools.interop.extract",
    "from_jax": "_tools.interop.functions",
    "install": "_tools.alias",
    "pytree_dataclass": "_core.structure.dataclass",
    "runtime_checks": "_core.checks",
    "show_sharding": "_tools.sharding",
    "verify": "_tools.diagnose.verify",
}
__all__ = [
    "DynamicShapeError",
    "JAX_MODE",
    "ProgressBar",
    "as_jax",
    "backend",
    "explain",
    "extract",
    "from_jax",
    "install",
    "pytree_dataclass",
    "runtime_checks",
    "show_sharding",
    "tf",
    "use_backend",
    "verify",
]


def __getattr__(name: str) -> _typing.Any:
    if name in ("backend", "tf"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(_importlib.import_module(f"{__name__}.{_HOMES.get(name, 'tf')}"), name)
    globals()[name] = value
    if name in _HOMES:
        _public.adopt(value, __name__, name)
    return value


def __dir__() -> list[str]:
    """The names of `tf` join in once it is loaded, since loading it changes a JAX setting."""
    return sorted({*__all__, *getattr(_sys.modules.get(f"{__name__}.tf"), "__all__", ())})
