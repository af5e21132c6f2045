"""Finds Python files and notebooks, and parses them however they were saved."""

import ast
import json
import os
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

MAX_CODE_BYTES = 2 * 2**20
MAX_NOTEBOOK_BYTES = 64 * 2**20  # mostly stored outputs, which are never parsed as code

_SKIPPED_FOLDERS = ("__pycache__", "node_modules")
_CELL_MAGICS_ON_PYTHON = ("capture", "debug", "prun", "python", "python3", "time", "timeit")
_PREFIX = r"(?P<indent>\s*)(?P<target>[\w.,\s]+=\s*)?"
_MAGIC_ON_PYTHON = re.compile(_PREFIX + r"%(?:time|timeit|prun)\s+(?:-[nrpsl]\s*\w+\s+|-\w\s+)*(?P<code>.+)")
_MAGIC = re.compile(_PREFIX + r"(?:[%!?].*|[\w.*]+\?\??\s*|(?:cat|cd|conda|ls|mkdir|pip|pwd|rm)\s.*)")


class NotebookCell(NamedTuple):
    """A notebook's cell, or a whole file if `number` is None. It has a `tree` or a `problem`."""

    number: int | None
    tree: ast.Module | None
    problem: str = ""


def find(paths: Iterable[str]) -> list[Path]:
    """The files named, and the Python files and notebooks in the folders named, once each."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(top: Path) -> Iterator[Path]:
    closed: list[OSError] = []
    for folder, folders, files in os.walk(top, onerror=closed.append):
        folders[:] = sorted(name for name in folders if not _is_skipped(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith((".py", ".ipynb")))
    yield from (Path(error.filename) for error in closed)  # so that `parse` names them


def _is_skipped(folder: Path) -> bool:
    environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return environment or folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS


def parse(file: Path) -> list[NotebookCell]:
    """The code in `file`."""
    notebook = file.suffix == ".ipynb"
    limit = MAX_NOTEBOOK_BYTES if notebook else MAX_CODE_BYTES
    try:
        if not file.is_file():
            return [NotebookCell(None, None, "not a readable file")]
        if file.stat().st_size > limit:
            return [NotebookCell(None, None, f"larger than the limit of {limit >> 20} MiB")]
        content = file.read_bytes()
    except OSError as error:
        return [NotebookCell(None, None, f"cannot be read: {error.strerror}")]
    return _parse_notebook(content) if notebook else [_cell(None, content)]


def _parse_notebook(content: bytes) -> list[NotebookCell]:
    try:
        cells = enumerate(json.loads(content)["cells"], 1)
        code = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, LookupError, TypeError, RecursionError):
        return [NotebookCell(None, None, "not a notebook in Jupyter's format 4")]
    if sum(map(len, code.values())) > MAX_CODE_BYTES:
        return [NotebookCell(None, None, f"holds more code than the limit of {MAX_CODE_BYTES >> 20} MiB")]
    return [_cell(number, text) for number, text in code.items()]


def _cell(number: int | None, code: str | bytes) -> NotebookCell:
    try:
        with warnings.catch_warnings(action="ignore"):
            # From bytes, `ast` sees to line endings, a BOM and a coding line itself.
            return NotebookCell(number, ast.parse(code) if isinstance(code, bytes) else _parse_ipython(code))
    except SyntaxError as error:
        where = f" (line {error.lineno})" if error.lineno else ""
        return NotebookCell(number, None, f"does not parse: {error.msg}{where}")
    except (ValueError, RecursionError, MemoryError) as error:
        return NotebookCell(number, None, f"does not parse: {error or 'nested too deeply'}")


def _parse_ipython(text: str) -> ast.Module:
    lines = textwrap.dedent(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))).split("\n")
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if (magic := re.match(r"%%(\w+)", first)) and magic[1] not in _CELL_MAGICS_ON_PYTHON:
        return ast.parse("")
    while True:
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            # Only a line that Python refuses is a magic: `%` and `!=` may start a line of an expression.
            if not _replace_magic(lines, min(error.lineno or 1, len(lines)) - 1):
                raise


def _replace_magic(lines: list[str], row: int) -> bool:
    """Puts Python in the place of a magic, and keeps every line's number."""
    if timed := _MAGIC_ON_PYTHON.fullmatch(lines[row]):
        lines[row] = timed["indent"] + (timed["target"] or "") + timed["code"]
    elif magic := _MAGIC.fullmatch(lines[row]):
        last = row
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        lines[row : last + 1] = [f"{magic['indent']}{magic['target'] or ''}None", *[""] * (last - row)]
    else:
        return False
    return True
