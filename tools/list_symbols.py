"""Writes docs/symbols.md, and the pin of the public surface in tests/public_surface.txt.

Run `python tools/list_symbols.py` after changing a public name or signature, and read the difference:
a line that leaves the pin is a promise broken.
"""

import enum
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import tf2jax_ctrl  # noqa: E402
from tf2jax_ctrl import backend, tf  # noqa: E402
from tf2jax_ctrl._compat import absent  # noqa: E402
from tf2jax_ctrl._compat.private import exports  # noqa: E402
from tf2jax_ctrl._library.raw_ops import rules as raw_ops  # noqa: E402
from tf2jax_ctrl._tools.cli import support  # noqa: E402
from tf2jax_ctrl.tf.compat.v1 import test, train  # noqa: E402, F401 (these load on first use)

# Keras's modules, and folders of TensorFlow's wheel.
NOT_NAMES = [
    "keras",
    "initializers",
    "losses",
    "metrics",
    "optimizers",
    "dtensor",
    "include",
    "security",
    "tsl",
    "xla_aot_runtime_src",
]

INTRODUCTION = """\
# Symbols

`tf` has every public name of TensorFlow {version}, except those on this page. To see what your own code
lacks, run [`check`](command-line.md). `tools/list_symbols.py` generates the page.

## Missing

These raise `AttributeError`. `tf.raw_ops` has {raw_ops} of TensorFlow's ops, and lacks the rest.
"""

OUT_OF_SCOPE = """\
## Out of scope

These can be imported, subclassed and named in annotations, so a library that only mentions them still
loads. Calling one raises `NotImplementedError`. A `*` stands for the rest of a module.

| Area | Names in `tf` or `tf.compat.v1` | Instead |
|---|---|---|"""


def namespaces(module: ModuleType = tf, path: str = "tf") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each module's path and its members. A module of v1 gives only what its counterpart lacks."""
    newer = sys.modules.get(module.__name__.replace(".compat.v1", "")) if ".v1" in path else None
    members = {name: getattr(module, name) for name in absent.public_names(module)}
    own = {name: x for name, x in members.items() if x is not tf and getattr(newer, name, module) is not x}
    yield path, {name: x for name, x in own.items() if not isinstance(x, ModuleType)}
    for name, member in own.items():
        if isinstance(member, ModuleType):
            yield from namespaces(member, f"{path}.{name}")


def _quoted(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lower(), name)))


def missing() -> Iterator[tuple[str, list[str]]]:
    """The names that each module of TensorFlow has and this package lacks. Those of v1 repeat none of v2."""
    real = support.real_names()
    for path, names in real.items():
        module = exports.public(path.removeprefix("tf.")) if path != "tf" else tf
        if isinstance(module, ModuleType) and not path.endswith("raw_ops"):
            newer = real.get(path.replace(".compat.v1", ""), ()) if ".v1" in path else ()
            skipped = {*newer, *NOT_NAMES}
            yield path, [name for name in names if name not in skipped and not hasattr(module, name)]


def symbols_page() -> str:
    rows = [f"| `{path}` | {_quoted(names)} |" for path, names in missing() if names]
    areas = [f"| {subject} | {_quoted(names)} | {route} |" for subject, route, names in absent.OUT_OF_SCOPE]
    introduction = INTRODUCTION.format(version=tf.__version__, raw_ops=len(raw_ops.RULES))
    return "\n".join([introduction, "| Module | Names |", "|---|---|", *rows, "", OUT_OF_SCOPE, *areas, ""])


class _Named(str):
    __repr__ = str.__str__


def _parameters(member: Any) -> str:
    if not callable(member) or isinstance(member, enum.EnumType):
        return ""
    try:
        parameters = list(inspect.signature(member).parameters.values())
    except ValueError:
        return ""
    for i, p in enumerate(parameters):
        default = _Named(p.default.__name__) if inspect.isroutine(p.default) else p.default
        parameters[i] = p.replace(annotation=p.empty, default=default)
    return str(inspect.Signature(parameters))


def _described(path: str, member: Any, seen: set[type]) -> Iterator[str]:
    yield path + _parameters(member)
    if isinstance(member, type) and member not in seen:
        seen.add(member)
        ours = [base for base in member.__mro__ if base.__module__.startswith(("tf2jax_ctrl", "tensorflow"))]
        names = {name for base in ours for name in vars(base) if name[0] != "_" or name == "__call__"}
        yield from (f"{path}.{name}{_parameters(getattr(member, name))}" for name in sorted(names))


def public_surface() -> str:
    own = [(m.__name__, {name: getattr(m, name) for name in m.__all__}) for m in (tf2jax_ctrl, backend)]
    seen: set[type] = set()
    members = [(f"{path}.{name}", x) for path, found in [*own, *namespaces()] for name, x in found.items()]
    return "".join(sorted(f"{line}\n" for path, x in members for line in _described(path, x, seen)))


FILES = {"docs/symbols.md": symbols_page, "tests/public_surface.txt": public_surface}

if __name__ == "__main__":
    for file, text in FILES.items():
        (ROOT / file).write_text(text(), "utf-8")
