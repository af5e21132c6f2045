"""Records facts about real TensorFlow's names.

- Its public names, by which `check` tells what TensorFlow 2 lacks too.
- The private modules in which it defines them, and from which libraries import them.
- Its other private functions and classes, which become placeholders.
- The ops that take a tensor of Keras 2's functional API, by the names that model files use.

Run `python tools/list_tensorflow_names.py` where the release that this package follows is installed.
"""

import collections
import contextlib
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent / "tf2jax_ctrl"
# These are Keras's, or repeat another module.
NOT_LISTED = {"keras", "initializers", "losses", "metrics", "optimizers", "layers", "v2"}
REPEATS = {"tf.compat.v1.compat", "tf.compat.v1.raw_ops"}


# The packages of `tensorflow.python` whose subjects are in scope.
IN_SCOPE = "checkpoint data distribute eager framework lib module ops platform saved_model training util"
# These define constants, or hand on all of another module.
TAKEN_WHOLE = {
    "python.framework.dtypes",
    "python.framework.errors",
    "python.ops.nn",
    "python.platform.tf_logging",
}


def public_modules(module: ModuleType, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    names = sorted({name for name in dir(module) if not name.startswith("_")})
    members = {name: None if name in NOT_LISTED else getattr(module, name, None) for name in names}
    yield path, members
    for name, member in members.items():
        is_module = isinstance(member, ModuleType) and "/_api/" in vars(member).get("__file__", "")
        if is_module and f"{path}.{name}" not in REPEATS:
            yield from public_modules(member, f"{path}.{name}")


def public_names(modules: dict[str, dict[str, Any]]) -> Iterator[str]:
    """With the folders and files that `import` finds there, such as `tensorflow.lite.python`."""
    root = Path(str(sys.modules["tensorflow"].__file__)).parent
    for path, members in modules.items():
        folder = root.joinpath(*path.split(".")[1:])
        files = [x.stem for x in folder.glob("[a-z]*") if x.is_dir() or x.suffix == ".py"]
        yield " ".join([path, *sorted({*members, *files})])


def private_homes(modules: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Lines in the form that `_compat/private/table.py` describes."""
    public: dict[int, tuple[str, str]] = {}
    for path in sorted(modules, key=lambda path: (".compat.v1" in path, "experimental" in path, len(path))):
        for name, value in modules[path].items():
            if callable(value) or type(value).__name__ == "DType":
                public.setdefault(id(value), (path, name))
    for full, module in sorted(sys.modules.items()):
        home = full.removeprefix("tensorflow.")
        if not home.startswith(tuple(f"python.{package}." for package in IN_SCOPE.split())):
            continue
        groups = collections.defaultdict(list)
        for name, value in sorted(vars(module).items()):
            defined = str(getattr(value, "__module__", "")) if id(value) in public else None
            if defined and name[0] != "_" and (defined == full or ".gen_" in defined or home in TAKEN_WHOLE):
                path, known_as = public[id(value)]
                groups[path].append(name if name == known_as else f"{name}={known_as}")
        groups.pop("tf.raw_ops", None)  # those take keywords only
        if groups:
            yield f"{home} " + "; ".join(
                f"{path}: {' '.join(names)}" for path, names in sorted(groups.items())
            )


def other_names() -> Iterator[str]:
    """What each private module of the packages in scope defines."""
    root = Path(str(sys.modules["tensorflow"].__file__)).parent
    files = [file for package in IN_SCOPE.split() for file in (root / "python" / package).rglob("[a-z]*.py")]
    for home in sorted(".".join(file.relative_to(root).with_suffix("").parts) for file in files):
        if re.search(r"\.gen_|test|benchmark|_pb2", home):
            continue
        with contextlib.suppress(ImportError):  # some need a package that TensorFlow does not require
            module = importlib.import_module(f"tensorflow.{home}")
            members = sorted((name, x) for name, x in vars(module).items() if name[0] != "_" and callable(x))
            yield " ".join(
                [home, *(name for name, x in members if getattr(x, "__module__", "") == module.__name__)]
            )


def dispatching_ops(modules: dict[str, dict[str, Any]]) -> list[str]:
    canonical = importlib.import_module("tensorflow.python.util.tf_export").get_canonical_name_for_symbol
    values = [
        value for path, members in modules.items() if path != "tf.raw_ops" for value in members.values()
    ]
    ops = [
        value for value in values if inspect.isfunction(value) and hasattr(value, "_tf_fallback_dispatchers")
    ]
    return sorted({canonical(op, add_prefix_to_v1_names=True) for op in ops} - {None})


if __name__ == "__main__":
    found = dict(public_modules(importlib.import_module("tensorflow"), "tf"))
    for file, lines in {
        "_tools/cli/tensorflow_names.txt": public_names(found),
        "_compat/private/public_homes.txt": private_homes(found),
        "_compat/private/other_names.txt": other_names(),
        "_compat/private/dispatching_ops.txt": dispatching_ops(found),
    }.items():
        (PACKAGE / file).write_text("".join(f"{line}\n" for line in lines))
