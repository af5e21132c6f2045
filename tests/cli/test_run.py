import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tf2jax_ctrl

RUN = ["-m", "tf2jax_ctrl", "run"]
SHOW_SELF = """
import atexit, sys
print(sys.argv, sys.path, __name__, __file__, __package__, sys.modules["__main__"].__dict__ is globals())
sys.exit(7)
"""


@pytest.fixture
def python(tmp_path):
    def call(*args, files=(), mode="0"):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        env = {**os.environ, "JAX_MODE": mode, "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1])}
        env.pop("PYTHONSAFEPATH", None)  # Bazel sets it, which takes the current folder off the path
        done = subprocess.run([sys.executable, *args], cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return call


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"], ["-mapp"], ["app"]])
def test_a_program_sees_what_python_would_show_it(python, program):
    files = {"app/main.py": SHOW_SELF, "app/__main__.py": SHOW_SELF}
    args = [*program, "--", "--backend", "-h", "-m", "a b"]

    expected = python(*args, files=files)

    assert python(*RUN, *args) == expected
    assert expected[0] == 7


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n    1 / 0\nf()",
        "def f(:",
        "raise SystemExit('why')",
        "import atexit, pickle\nclass A: pass\natexit.register(lambda: print(pickle.dumps(A())))",
        b"# coding: latin-1\r\nprint(ord('\xe9'))\r\n",
    ],
)
def test_a_program_ends_as_under_python(python, text):
    expected = python("main.py", files={"main.py": text})

    assert python(*RUN, "main.py") == expected


@pytest.mark.parametrize(("backend", "mode"), [("numpy", "1"), ("jax", "0")])
def test_backend_holds_for_every_thread(python, backend, mode):
    program = """
import os, sys, threading
def work():
    import tensorflow as tf, tf2jax_ctrl
    total = tf.foldl(lambda a, x: a + x, tf.range(5)).numpy()
    print(total, "jax" in sys.modules, tf2jax_ctrl.JAX_MODE, os.environ["JAX_MODE"] == "1")
threading.Thread(target=work).start()
"""
    _, out, err = python(*RUN, "--backend", backend, "main.py", files={"main.py": program}, mode=mode)

    assert out.split() == ["10", *[str(backend == "jax")] * 3], err


def test_progress_shows_the_outermost_loops(python):
    program = "import tensorflow as tf\ntf.map_fn(lambda x: tf.scan(tf.add, x), tf.ones([3, 7]))"

    code, _, err = python(*RUN, "--progress", "main.py", files={"main.py": program})

    assert code == 0 and len(err.splitlines()) == 3 and " 3/3 " in err


@pytest.mark.parametrize(
    ("args", "code", "text"),
    [
        (["--version"], 0, tf2jax_ctrl.__version__),
        (["--help"], 0, "check"),
        (["run", "--help"], 0, "--progress"),
        ([], 2, "usage"),
        (["run"], 2, "give a SCRIPT"),
        (["run", "absent.py"], 2, "absent.py"),
        (["run", "-m", "absent"], 1, "No module named absent"),
        (["run", "--backend", "torch", "x.py"], 2, "invalid choice"),
        (["check", "absent"], 2, "absent"),
    ],
)
def test_usage(python, args, code, text):
    returned, out, err = python("-m", "tf2jax_ctrl", *args)

    assert returned == code and text in out + err


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_and_their_own_workers_get_the_same_tensorflow(python, method):
    program = """
import concurrent.futures, multiprocessing, sys
import tensorflow as tf
def total(n, depth=1):
    if not depth:
        return int(tf.reduce_sum(tf.range(n))), "jax" in sys.modules
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        return pool.submit(total, n, depth - 1).result()
if __name__ == "__main__":
    print(*total(5, depth=2))
"""
    _, out, err = python(*RUN, "--backend", "numpy", "main.py", method, files={"main.py": program}, mode="1")

    assert out.split() == ["10", "False"], err


def test_an_uncaught_error_shows_only_the_programs_frames(python):
    program = "import tensorflow as tf\ntf.image.resize([1.0], [2, 2])"

    code, _, err = python(*RUN, "main.py", files={"main.py": program})

    assert code == 1 and err.count("File ") == 1 and 'main.py", line 2' in err


def test_a_console_script_runs_by_its_name(python):
    test = "import tensorflow\ndef test_name(): assert tensorflow.__name__ == 'tf2jax_ctrl.tf'"

    code, out, _ = python(*RUN, "pytest", "-q", "test_a.py", files={"test_a.py": test})

    assert code == 0 and "1 passed" in out
