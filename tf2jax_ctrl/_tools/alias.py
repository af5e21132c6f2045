"""`install()`: `import tensorflow` gives this package's `tf`."""

import functools
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

from tf2jax_ctrl import tf
from tf2jax_ctrl._compat import absent, keras2


def _module(name: str) -> Any:
    root, *parts = name.split(".")
    return functools.reduce(getattr, parts, tf) if root == "tensorflow" else keras2.lookup(".".join(parts))


class _Finder:
    """Imports `tensorflow.a.b` as the very object `tf.a.b`, so that nothing is loaded twice."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] not in ("tensorflow", "tf_keras"):
            return None
        try:
            importable = isinstance(_module(name), ModuleType | absent.Placeholder)
        except AttributeError:
            return None
        loader: Any = cls
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if importable else None

    @staticmethod
    def create_module(spec: Any) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        # `import` hands out whatever this leaves in `sys.modules`.
        sys.modules[module.__name__] = _module(module.__name__)


def install() -> None:
    """Makes `import tensorflow` give `tf2jax_ctrl.tf`, submodules included, for the rest of the process.

    Call it before anything imports TensorFlow. A second call does nothing. It also serves a small
    `tf_keras`, which libraries import.
    """
    present = sys.modules.get("tensorflow")
    if present is not None and present is not tf:
        raise RuntimeError(
            f"tf2jax_ctrl.install(): real TensorFlow is already imported ({present!r}), and the two cannot "
            "share the name. Call install() before anything imports tensorflow, or start the program with "
            "`python -m tf2jax_ctrl run`."
        )
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    sys.modules["tensorflow"] = tf
