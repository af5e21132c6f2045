"""The types that everything else is built on are real ones, so that mypy finds a misspelt attribute."""

import re
from pathlib import Path

from mypy import api

CODE = """
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.tensor import Tensor

def misspelt(t: Tensor) -> None:
    assert context.trace and context.graph and t._node
    context.trace.parnet
    context.graph.stepps
    t._node.inptus
    runtime().is_tracre
    (t + t).dtpye
"""


def test_mypy_finds_misspelt_attributes(tmp_path, monkeypatch):
    (tmp_path / "user.py").write_text(CODE)
    monkeypatch.setenv("MYPYPATH", str(Path(__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    # Other packages are left out: reading JAX's types would take most of a minute.
    report, _, _ = api.run(["user.py", "--no-site-packages", "--ignore-missing-imports"])
    found = set(re.findall(r'^user\.py.*has no attribute "(\w+)"', report, re.MULTILINE))
    assert found == {"parnet", "stepps", "inptus", "is_tracre", "dtpye"}
