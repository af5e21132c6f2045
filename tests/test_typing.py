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


DECORATED = """
from tf2jax_ctrl import tf

@tf.function
def plain(x: tf.Tensor, steps: int = 1) -> tf.Tensor: return x

class Model:
    @tf.function(jit_compile=True)
    def method(self, x: tf.Tensor) -> list[tf.Tensor]: return [x]

reveal_type(plain)
reveal_type(Model().method)
"""


def checked(code, tmp_path, monkeypatch):
    (tmp_path / "user.py").write_text(code)
    monkeypatch.setenv("MYPYPATH", str(Path(__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    # Other packages are left out: reading JAX's types would take most of a minute.
    return api.run(["user.py", "--no-site-packages", "--ignore-missing-imports"])[0]


def test_a_decorated_function_keeps_its_signature(tmp_path, monkeypatch):
    report = re.sub(r"(\w+\.)+(?!py)", "", checked(DECORATED, tmp_path, monkeypatch))

    assert re.findall(r'Revealed type is "(.*)"', report) == [
        "Function[[x: Tensor, steps: int =], Tensor]",
        "Function[[x: Tensor], list[Tensor]]",
    ]


def test_mypy_finds_misspelt_attributes(tmp_path, monkeypatch):
    report = checked(CODE, tmp_path, monkeypatch)
    found = set(re.findall(r'^user\.py.*has no attribute "(\w+)"', report, re.MULTILINE))
    assert found == {"parnet", "stepps", "inptus", "is_tracre", "dtpye"}
