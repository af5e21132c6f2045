"""Public names are promised for ever. After a deliberate change, run `python tools/list_symbols.py`."""

import ast
import runpy
from pathlib import Path

import pytest

import tf2jax_ctrl

ROOT = Path(__file__).parent.parent
FILES = runpy.run_path(str(ROOT / "tools" / "list_symbols.py"))["FILES"]


@pytest.mark.parametrize("file", FILES)
def test_the_listing_is_current(file):
    listed, found = set((ROOT / file).read_text("utf-8").splitlines()), set(FILES[file]().splitlines())
    assert listed - found == set(), "removed or changed"
    assert found - listed == set(), "added: run `python tools/list_symbols.py`"


@pytest.mark.parametrize("module", [tf2jax_ctrl, tf2jax_ctrl.tf], ids=lambda module: module.__name__)
def test_an_editor_finds_every_name_without_running_the_code(module):
    nodes = ast.walk(ast.parse(Path(module.__file__).read_text("utf-8")))
    assert set(module.__all__) <= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    assert set(module.__all__) <= set(dir(tf2jax_ctrl))
    assert Path(tf2jax_ctrl.__file__).with_name("py.typed").exists()
