"""`check`: which uses of TensorFlow in some code are covered, and the report that says so."""

import ast
import collections
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tf2jax_ctrl
from tf2jax_ctrl._compat import keras
from tf2jax_ctrl._tools.cli import sources, support
from tf2jax_ctrl._tools.cli.names import Mention, Names

_MAX_REEXPORTS = 10
_ASKS_FOR_KERAS_2 = re.compile(r"""\bTF_USE_LEGACY_KERAS'?\]?\s*[=,:]\s*'(1|[Tt]rue)'""")


class _Module(NamedTuple):
    file: Path
    root: Path  # the folder from which `name` is imported
    name: str
    mentions: list[Mention]
    exports: dict[str, str]


def _asks_for_keras_2(tree: ast.AST) -> bool:
    """Whether the code sets the variable in `os.environ`."""
    changes = (node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.Expr))
    return any(
        _mentions_the_variable(node) and _ASKS_FOR_KERAS_2.search(ast.unparse(node)) for node in changes
    )


def _mentions_the_variable(node: ast.AST) -> bool:
    fields = (getattr(part, "value", None) or getattr(part, "arg", None) for part in ast.walk(node))
    return "TF_USE_LEGACY_KERAS" in fields


class _Project:
    """The files being checked, which may import TensorFlow from one another."""

    def __init__(self, files: list[Path]) -> None:
        self.skipped: list[dict[str, Any]] = []
        self.uses_keras_2 = keras.wants_keras_2()  # as `tf.keras`, by the environment or by any file
        self.modules = [self._read(file) for file in files]
        self._by_name: dict[str, dict[Path, _Module]] = {}
        for module in self.modules:
            if module.file.suffix == ".py":
                self._by_name.setdefault(module.name, {})[module.root] = module

    def _read(self, file: Path) -> _Module:
        root, package = file.resolve().parent, list[str]()
        while root.name and (root / "__init__.py").exists():
            root, package = root.parent, [root.name, *package]
        names = Names(package)
        try:
            for cell in sources.parse(file):
                if cell.tree is None:
                    self.skipped.append({"file": str(file), "cell": cell.number, "reason": cell.problem})
                else:
                    names.read(cell.tree, cell.number)
                    self.uses_keras_2 = self.uses_keras_2 or _asks_for_keras_2(cell.tree)
            exports = names.finish()
        except RecursionError:
            self.skipped.append({"file": str(file), "cell": None, "reason": "nested too deeply"})
            exports = {}
        name = ".".join(package if file.stem == "__init__" else [*package, file.stem])
        mentions = sorted(names.mentions, key=lambda m: (m.cell or 0, m.line, m.column))
        return _Module(file, root, name, mentions, exports)

    def symbol(self, name: str, root: Path, hops: int = 0) -> str | None:
        """The TensorFlow symbol that the full `name` leads to, if any."""
        parts = name.split(".")
        if support.is_checked(name) and root not in self._by_name.get(parts[0], ()):
            return name
        if parts[:2] == ["tf2jax_ctrl", "tf"]:
            return ".".join(["tensorflow", *parts[2:]])
        if parts[0] == "tf2jax_ctrl":
            return None if set(parts[1:2]) & {*tf2jax_ctrl.__all__} else ".".join(["tensorflow", *parts[1:]])
        for cut in range(len(parts) - 1, 0, -1) if hops < _MAX_REEXPORTS else ():
            if found := self._by_name.get(".".join(parts[:cut])):
                module = found.get(root) or next(iter(found.values()))
                if (target := module.exports.get(parts[cut])) is not None:
                    return self.symbol(".".join([target, *parts[cut + 1 :]]), module.root, hops + 1)
                break
        return None

    def obstacle(self, symbol: str) -> str | None:
        return support.obstacle(support.in_keras_2(symbol) if self.uses_keras_2 else symbol)

    def uses(self) -> Iterator[dict[str, Any]]:
        """Each use of a symbol, with the reason if it is not covered. An import counts only if it fails."""
        for module in self.modules:
            for mention in module.mentions:
                symbols = [self.symbol(name, module.root) for name in mention.names]
                known = [symbol for symbol in symbols if symbol and symbol != "tensorflow"]
                covered = [symbol for symbol in known if self.obstacle(symbol) is None]
                # Among several `import *`, a name that we lack may well belong to another library.
                if (covered and not mention.is_import) or (not covered and len(known) == len(symbols)):
                    symbol = (covered or known)[0]
                    place = {"file": str(module.file), "cell": mention.cell, "line": mention.line}
                    yield {**place, "symbol": symbol, "reason": self.obstacle(symbol)}


def check(paths: list[str], *, as_json: bool) -> int:
    """Prints the report, and returns the exit code."""
    project = _Project(sources.find(paths))
    uses = list(project.uses())
    unsupported = [use for use in uses if use["reason"] is not None]
    covered = len(uses) - len(unsupported)
    report = {
        "files": len(project.modules),
        "uses": len(uses),
        "covered": covered,
        "share": covered / len(uses) if uses else 1.0,
        "unsupported": unsupported,
        "families": dict(
            collections.Counter(support.family(use["symbol"]) for use in unsupported).most_common()
        ),
        "skipped": project.skipped,
    }
    text = json.dumps(report, indent=2) if as_json else "\n".join(_lines(report))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 1 if unsupported or project.skipped else 0


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for use in report["unsupported"]:
        yield f"{_place(use)}:{use['line']}: {support.short(use['symbol'])}: {use['reason']}"
    for skip in report["skipped"]:
        yield f"{_place(skip)}: skipped: {skip['reason']}"
    files = f"{report['files']} file{'s' * (report['files'] != 1)}"
    skipped = f"; {len(report['skipped'])} skipped" if report["skipped"] else ""
    if report["uses"]:
        percent = 1000 * report["covered"] // report["uses"] / 10  # rounded down, so that 100% means all
        yield f"{report['covered']} of {report['uses']} uses covered ({percent:g}%) in {files}{skipped}"
    else:
        yield f"No uses of TensorFlow in {files}{skipped}"
    if report["families"]:
        yield "Missing: " + ", ".join(f"{family} {count}" for family, count in report["families"].items())


def _place(entry: dict[str, Any]) -> str:
    return entry["file"] if entry["cell"] is None else f"{entry['file']}:cell {entry['cell']}"
