import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl import show_sharding

PROGRAM = """
import jax, jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from tf2jax_ctrl import show_sharding, tf

def placed(shape, *spec, kind=AxisType.Auto):
    mesh = jax.make_mesh((2, 2, 2), ("a", "b", "c"), axis_types=(kind,) * 3)
    return jax.device_put(jnp.ones(shape, "float32"), NamedSharding(mesh, P(*spec)))

def case(name):
    print("@" + name)

grid = placed((4, 6), "a", "b")
case("grid"); show_sharding(grid)
case("tensor"); show_sharding(tf.convert_to_tensor(grid))
case("variable"); show_sharding(tf.Variable(grid))
case("jit"); jax.jit(lambda x: (show_sharding(x), x)[1])(grid)
case("explicit"); jax.jit(show_sharding)(placed((4, 6), "a", "b", kind=AxisType.Explicit))
case("grad"); jax.grad(lambda x: (show_sharding(x), x.sum())[1])(grid)
case("function"); tf.function(lambda x: (show_sharding(x), x)[1])(grid)
case("rank 4"); show_sharding(placed((3, 4, 5, 6), None, "a", None, "b"))
case("three"); show_sharding(placed((2, 2, 4), "a", "b", "c"))
case("wide"); show_sharding(placed((16,), ("a", "b", "c")))
case("scalar"); show_sharding(placed(()))
"""
GRID = """\
float32[4, 6]: dimension 0 down, dimension 1 across
┌─────┬──────────┬──────────┐
│     │   0:3    │   3:6    │
├─────┼──────────┼──────────┤
│ 0:2 │ CPU 0, 1 │ CPU 2, 3 │
├─────┼──────────┼──────────┤
│ 2:4 │ CPU 4, 5 │ CPU 6, 7 │
└─────┴──────────┴──────────┘
"""


@pytest.fixture(scope="module")
def pictures():
    env = {
        "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]),
        "PYTHONIOENCODING": "utf-8",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "8",
        "JAX_MODE": "1",
        "XLA_FLAGS": "",
        "COLUMNS": "80",
        "FORCE_COLOR": "",
    }
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return dict(part.split("\n", 1) for part in done.stdout.split("@")[1:])


@pytest.mark.parametrize("case", ["grid", "tensor", "variable", "jit", "explicit", "grad", "function"])
def test_blocks_are_drawn_with_replicas_together(pictures, case):
    assert pictures[case] == GRID


def test_higher_ranks_name_the_dimensions_shown(pictures):
    legend, picture = pictures["rank 4"].split("\n", 1)

    assert legend == "float32[3, 4, 5, 6]: dimension 1 down, dimension 3 across; dimensions 0, 2 not split"
    assert picture == GRID.split("\n", 1)[1]


@pytest.mark.parametrize(
    ("case", "row"),
    [("three", "CPU 5 │ [1:2, 0:1, 2:4]"), ("wide", "CPU 7 │ [14:16]"), ("scalar", "CPU 0-7 │ [()]")],
)
def test_what_fits_no_grid_is_listed(pictures, case, row):
    assert row in " ".join(pictures[case].split())


def test_numpy_arrays_are_on_the_host(capsys):
    show_sharding(np.ones(3, np.int8))

    out = capsys.readouterr().out
    assert out.startswith("int8[3]: dimension 0 across") and "host (NumPy)" in out


def test_tensors_are_drawn_on_both_backends(tf, capsys):
    show_sharding(tf.ones([2, 3]))

    assert capsys.readouterr().out.startswith("float32[2, 3]: dimension 0 down")


@pytest.mark.parametrize("color", [False, True])
def test_colour_is_optional(capsys, monkeypatch, color):
    monkeypatch.setenv("NO_COLOR", "1")
    show_sharding(np.ones(3), color=color)

    assert ("48;5;" in capsys.readouterr().out) == color


@pytest.mark.parametrize("value", [[1.0], "x", None, 3, {"a": np.ones(2)}, np.ndarray])
def test_anything_else_is_refused(value):
    with pytest.raises(TypeError, match=f"takes one array.*not a {type(value).__name__}"):
        show_sharding(value)


def test_missing_rich_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)

    with pytest.raises(ImportError, match=r"pip install .*display"):
        show_sharding(np.ones(2))
