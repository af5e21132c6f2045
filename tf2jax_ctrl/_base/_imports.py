"""The package's one import hook. It serves modules that have no file, and sees the public ones load."""

import importlib.machinery
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

_ROOT = "tf2jax_ctrl."
_NAMESPACES = f"{_ROOT}tf.", f"{_ROOT}backend."

# Each takes the name of a module, and gives the object that `import` is to hand out, or None to pass.
SERVERS: list[Callable[[str], Any]] = []
# Each is called with every module of `tf` and of `backend`, once its file has run.
AFTER_LOADING: list[Callable[[ModuleType], None]] = []
# What `importlib.metadata` finds in this process, by name, before it looks at what is installed.
DISTRIBUTIONS: dict[str, Any] = {}


def empty_package(name: str) -> ModuleType:
    """A new module, below which `import` will look for others."""
    module = ModuleType(name)
    vars(module).update(__path__=[], __spec__=importlib.machinery.ModuleSpec(name, None, is_package=True))
    return module


class _WatchedLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for hook in AFTER_LOADING:
            hook(module)


class _ServedLoader:
    """Hands out an object that exists already, so that a module with two names is not loaded twice."""

    def __init__(self, served: Any) -> None:
        self._served = served

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._served  # `import` returns whatever is left here


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name.startswith(_ROOT) else None
        if spec is not None and spec.loader is not None:  # a folder with no `__init__.py` has no loader
            if type(spec.loader) is importlib.machinery.SourceFileLoader and f"{name}.".startswith(
                _NAMESPACES
            ):
                spec.loader = _WatchedLoader(name, spec.loader.path)
            return spec
        for server in SERVERS:
            if (served := server(name)) is not None:
                loader: Any = _ServedLoader(served)
                return importlib.machinery.ModuleSpec(name, loader, is_package=True)
        return None

    @staticmethod
    def find_distributions(context: Any = None) -> Iterable[Any]:
        name = (getattr(context, "name", None) or "").lower()
        return [DISTRIBUTIONS[name]] if name in DISTRIBUTIONS else []


sys.meta_path.insert(0, _Finder)
