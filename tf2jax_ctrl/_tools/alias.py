"""`install()`: `import tensorflow` gives this package's `tf`."""

import functools
import importlib.metadata
import sys
from types import ModuleType
from typing import Any

from tf2jax_ctrl import tf
from tf2jax_ctrl._base import _imports, _public
from tf2jax_ctrl._compat import absent, keras
from tf2jax_ctrl._graph.tensors import GraphTensor

# Libraries such as autoray pick a backend by the package that a value's class says it is from.
_HOMES = {
    tf.Tensor: "tensorflow.python.framework.tensor",
    GraphTensor: "tensorflow.python.framework.tensor",
    tf.Variable: "tensorflow.python.ops.variables",
}


def _module(name: str) -> Any:
    """`tensorflow.a.b` is the very object `tf.a.b`."""
    root, *parts = name.split(".")
    if root == "tf_keras":
        return keras.missing_keras_2(name)
    try:
        found = functools.reduce(getattr, parts, tf) if root == "tensorflow" else None
    except AttributeError:
        return None
    return found if isinstance(found, ModuleType | absent.Placeholder) else None


class _Distribution(importlib.metadata.Distribution):
    """Libraries such as Transformers ask whether TensorFlow is installed before they import it."""

    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {tf.__version__}\n"
        return metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        raise FileNotFoundError(f"tf2jax_ctrl stands in for tensorflow, and has no file {path}.")


def install() -> None:
    """Makes `import tensorflow` give `tf2jax_ctrl.tf`, submodules included, for the rest of the process.

    Call it before anything imports TensorFlow. A second call does nothing. `importlib.metadata` then finds
    TensorFlow too, and the classes of tensors and Variables say that they are from it.
    """
    present = sys.modules.get("tensorflow")
    if present is not None and present is not tf:
        raise RuntimeError(
            f"tf2jax_ctrl.install(): real TensorFlow is already imported ({present!r}), and the two cannot "
            "share the name. Call install() before anything imports tensorflow, or start the program with "
            "`python -m tf2jax_ctrl run`."
        )
    if _module not in _imports.SERVERS:
        _imports.SERVERS.append(_module)
        _imports.DISTRIBUTIONS["tensorflow"] = _Distribution()
        for cls, home in _HOMES.items():
            _public.rename(cls, home)
    sys.modules["tensorflow"] = tf
