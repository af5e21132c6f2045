"""TensorFlow's control flow, and the ops around it, on JAX or NumPy.

`tf2jax_ctrl.tf` stands in for `tensorflow`, and so does this package itself. `tf2jax_ctrl.backend`
has the loops on plain arrays. Names load on first use, so importing this changes no JAX setting.
"""

import importlib as _importlib
import typing as _typing

from tf2jax_ctrl import _config
from tf2jax_ctrl._config import JAX_MODE, use_backend
from tf2jax_ctrl._errors import DynamicShapeError

__version__ = _config.VERSION

_HOMES = {
    "ProgressBar": "_progress",
    "as_jax": "_interop.functions",
    "explain": "_diagnose.explain",
    "extract": "_interop.extract",
    "from_jax": "_interop.functions",
    "install": "_alias",
    "pytree_dataclass": "_dataclass",
    "runtime_checks": "_core.checks",
    "show_sharding": "_sharding",
    "verify": "_diagnose.verify",
}
__all__ = ["JAX_MODE", "DynamicShapeError", "backend", "tf", "use_backend"]
__all__ += _HOMES


def __getattr__(name: str) -> _typing.Any:
    if name in ("backend", "tf"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(_importlib.import_module(f"{__name__}.{_HOMES.get(name, 'tf')}"), name)
    globals()[name] = value
    return value
