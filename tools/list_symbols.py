"""Writes docs/symbols.md, and the pin of the public surface in tests/public_surface.txt.

Run `python tools/list_symbols.py` after changing a public name or signature, and read the difference:
a line that leaves the pin is a promise broken.
"""

import enum
import inspect
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import tf2jax_ctrl  # noqa: E402
from tf2jax_ctrl import backend, tf  # noqa: E402
from tf2jax_ctrl._compat import absent  # noqa: E402
from tf2jax_ctrl.tf.compat.v1 import test, train  # noqa: E402, F401 (these load on first use)

INTRODUCTION = """\
# Supported symbols

`tools/list_symbols.py` generates this page from the package. To see what your own code uses that is not
here, run [`check`](command-line.md). `tf.compat.v2` is `tf` itself. The modules of `tf.compat.v1` have
the names of their counterparts in `tf`, and are listed with only those that they add or change.
"""

OUT_OF_SCOPE = """\
## Out of scope

These can be imported, subclassed and named in annotations, so a library that only mentions them still
loads. Calling one raises `NotImplementedError`. Any other missing name raises `AttributeError`.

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


def symbols_page() -> str:
    modules = [(path, members) for path, members in sorted(namespaces()) if members]
    sections = [f"## `{path}`\n\n{textwrap.fill(_quoted(members), 110)}\n" for path, members in modules]
    rows = [f"| {subject} | {_quoted(names)} | {route} |" for subject, route, names in absent.OUT_OF_SCOPE]
    return "\n".join([INTRODUCTION, *sections, OUT_OF_SCOPE, *rows, ""])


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
