import json
from pathlib import Path

import pytest

from tf2jax_ctrl._tools.cli import main

MISSING = "tensorflow.math.no_such_op"
CLEAN = "import tensorflow as tf\n# café\nx = tf.constant(1)\ny = tf.math.no_such_op(x)\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(files, *options):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True, parents=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        code = main(["check", ".", *options])
        out = capsys.readouterr().out
        return code, json.loads(out) if options else out

    return call


def places(report):
    return [(use["file"], use["cell"], use["line"], use["symbol"]) for use in report["unsupported"]]


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "tf.nothing"}, *code]})


def test_report_names_the_line_and_the_share(check):
    code, out = check({"a.py": CLEAN})

    first, total, _ = out.splitlines()
    assert code == 1 and first.startswith("a.py:4: tf.math.no_such_op: ")
    assert total == "1 of 2 uses covered (50%) in 1 file"


def test_covered_code_exits_with_zero_and_is_not_run(check):
    text = "import tensorflow as tf\nopen('ran', 'w')\ntf.constant(1, tf.float32).numpy(), tf.int32.max"

    assert check({"a.py": text}) == (0, "3 of 3 uses covered (100%) in 1 file\n")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "import tensorflow\ntensorflow.math.no_such_op()",
        "import tensorflow.linalg\ntensorflow.math.no_such_op()",
        "import os, tensorflow.math as m\nm.no_such_op()",
        "from tensorflow import math as m\nm.no_such_op()",
        "from tensorflow.math import no_such_op",
        "from tensorflow import *\nmath.no_such_op(len([]))",
        "from tensorflow.math import *\nno_such_op(cumsum)",
        "import tensorflow as tf\nt = u = tf\nm, n = u.math, 1\nm.no_such_op()",
        "import tensorflow as tf\nif m := tf.math: m.no_such_op()",
        "import tensorflow as tf\nf = tf.math.no_such_op\nf(), f()",
        "import tensorflow as tf\ngetattr(tf.math, 'no_such_op')()",
        "import importlib\nm = importlib.import_module('tensorflow.math')\nm.no_such_op()",
        "tf = __import__('tensorflow')\ntf.math.no_such_op()",
        "def f(): return tf.math.no_such_op()\nimport tensorflow as tf",
        "def f(): tf.math.no_such_op()\ndef load():\n  global tf\n  import tensorflow as tf",
        "try: import tensorflow as tf\nexcept ImportError: tf = object()\ntf.math.no_such_op()",
        "if ok: import tensorflow as tf\nelse: tf = None\ntf.math.no_such_op()",
        "class A:\n  def f(self):\n    import tensorflow\n    self.tf = tensorflow\n"
        "  def g(self): self.tf.math.no_such_op()",
        "import tensorflow as tf\n@tf.math.no_such_op\ndef f(tf): tf.other",
        "import tensorflow as tf\ndef f(x: tf.math.no_such_op): pass",
        "import tensorflow as tf\nf'{tf.math.no_such_op()}'",
        "import tensorflow as tf\nclass A:\n  tf = 1\n  def f(self): tf.math.no_such_op()",
        "import tf2jax_ctrl as tf\ntf.ProgressBar, tf.math.no_such_op",
        "from tf2jax_ctrl import tf, backend\nbackend.scan, tf.math.no_such_op",
    ],
)
def test_every_way_of_naming_tensorflow_is_followed(check, text):
    _, report = check({"a.py": text}, "--json")

    assert [use["symbol"] for use in report["unsupported"]] == [MISSING]


@pytest.mark.parametrize(
    "text",
    [
        "def f(tf): tf.nothing",
        "def f():\n  tf = load()\n  tf.nothing",
        "lambda *tf: tf.nothing",
        "[tf.nothing for tf in items]",
        "for tf in items: tf.nothing",
        "with open(name) as tf: tf.nothing",
        "import transforms as tf\ntf.nothing",
        "import tensorflow_probability as tfp\ntfp.nothing",
        "from . import tensorflow_utils\ntensorflow_utils.nothing",
        "'tf.nothing'  # tf.nothing",
        "other.tf.nothing",
        "getattr(tf, 'nothing', None), hasattr(tf, 'nothing')",
        "tf.nothing = 1",
        "from tensorflow import *\nfrom numpy import *\nnothing()",
    ],
)
def test_what_is_not_tensorflow_is_left_alone(check, text):
    assert check({"a.py": "import tensorflow as tf\n" + text}) == (0, "No uses of TensorFlow in 1 file\n")


def test_imports_are_followed_from_file_to_file(check):
    files = {
        "lib/__init__.py": "from .compat import m as ops\nfrom lib.a import circle",
        "lib/compat.py": "import tensorflow as tf\nm = tf.math",
        "lib/a.py": "from . import compat, circle\ncompat.tf.math.no_such_op()",
        "main.py": "from lib import ops\nops.no_such_op()",
    }

    assert places(check(files, "--json")[1]) == [
        ("main.py", None, 2, MISSING),
        (str(Path("lib/a.py")), None, 2, MISSING),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
        ("# coding: latin-1\n" + CLEAN.replace("tf\n#", "tf  #")).encode("latin-1"),
        CLEAN.replace("(1)", "('\\d')").encode(),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(check, saved):
    assert check({"a.py": saved}) == check({"a.py": CLEAN})


@pytest.mark.parametrize(
    "line",
    [
        "%matplotlib inline",
        "!pip install it's (odd",
        "files = !ls",
        "tf.constant?",
        "pip install tensorflow",
        "%%time",
        "await job",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_notebook_magics_change_nothing(check, line, ending):
    cells = ["import tensorflow as tf", f"{line}{ending}tf.math.no_such_op(){ending}"]

    _, report = check({"a.ipynb": notebook(*cells).encode("utf-8-sig")}, "--json")

    assert places(report) == [("a.ipynb", 3, 2, MISSING)] and not report["skipped"]


def test_python_is_told_from_magics(check):
    cells = [
        "%%bash\necho tf.nothing",
        "import tensorflow as tf\nif True:\n  !echo \\\n  tf.nothing\n  %timeit -n 3 tf.math.no_such_op()",
        "(1\n% tf.math.no_such_op)",
    ]

    _, out = check({"a.ipynb": notebook(*cells)})

    assert [line.split(": ")[0] for line in out.splitlines()[:-2]] == ["a.ipynb:cell 3:5", "a.ipynb:cell 4:2"]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.py", "def f(:", "does not parse"),
        ("a.py", b"x = '\xff'", "does not parse"),
        ("a.py", b"\0", "does not parse"),
        ("a.py", "# coding: unknown", "does not parse"),
        ("a.py", "x = 1" + " + 1" * 900, "nested too deeply"),
        ("a.py", "#" * (2 * 2**20 + 1), "limit of 2 MiB"),
        ("a.ipynb", "[]", "not a notebook"),
        ("a.ipynb", notebook("def f(:"), "does not parse"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_is_named_and_the_rest_go_on(check, name, content, reason):
    code, report = check({name: content, "b.py": "import tensorflow as tf\ntf.add"}, "--json")

    (skipped,) = report["skipped"]
    assert skipped["file"] == name and reason in skipped["reason"]
    assert (code, report["covered"]) == (1, 1)


def test_hidden_folders_and_environments_are_left_out(check):
    files = {".ipynb_checkpoints/a.py": CLEAN, "env/pyvenv.cfg": "", "env/a.py": CLEAN, "notes.txt": CLEAN}

    assert check(files) == (0, "No uses of TensorFlow in 0 files\n")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("import keras\nkeras.layers.CuDNNLSTM(3)", "Keras 3 has no keras.layers.CuDNNLSTM"),
        ("from tensorflow.keras.layers import experimental", "Keras 3 has no tf.keras.layers.experimental"),
        ("import tf_keras\ntf_keras.layers.Dense(3)", "pip install ./stand_in tf-keras"),
        (
            "import os, tensorflow as tf\nos.environ['TF_USE_LEGACY_KERAS'] = '1'\ntf.keras.Model",
            "needs Keras 2",
        ),
        ("import tensorflow as tf\ntf.distribute.experimental.ParameterServerStrategy", "always raises"),
        ("from tensorflow.python.ops import no_such_ops", "does not provide tf.python.ops.no_such_ops"),
        ("import tensorflow_text", "tensorflow_text needs real TensorFlow"),
        ("import horovod.tensorflow as hvd", "horovod.tensorflow needs real TensorFlow"),
        ("import tensorflow as tf\ntf.debugging.enable_check_numerics()", "always raises"),
        ("import tensorflow as tf\ntf.contrib.rnn.LSTMCell", "TensorFlow 2 has no tf.contrib either. "),
        ("import tensorflow as tf\ntf.Session()", "has no tf.Session either, only tf.compat.v1.Session. "),
    ],
)
def test_what_cannot_work_is_reported_with_its_cause(check, text, reason):
    code, report = check({"a.py": text}, "--json")

    (use,) = report["unsupported"]
    assert code == 1 and reason in use["reason"]


def test_a_class_that_only_its_factories_make_is_covered(check):
    code, out = check({"a.py": "import tensorflow as tf\nd: tf.data.Dataset = tf.data.Dataset.range(3)"})

    assert code == 0 and "2 of 2 uses" in out


def test_what_real_tensorflow_has_is_not_said_to_be_missing_there(check):
    _, out = check(
        {"a.py": "import tensorflow as tf\ntf.lite.TFLiteConverter, tf.compat.v1.Session, tf.raw_ops.Abort"}
    )

    assert "0 of 3 uses" in out and "either" not in out


@pytest.mark.parametrize("name", ["compiler.mlir", "core.debug", "lite.python", "experimental.dtensor.Mesh"])
def test_tensorflows_own_folders_are_not_said_to_be_missing_there(check, name):
    code, out = check({"a.py": f"import tensorflow as tf\ntf.{name}"})

    assert code == 1 and "either" not in out


def test_keras_and_private_names_that_work_are_covered(check):
    text = """
import keras
from keras.src.utils import tracking
from tensorflow.python.eager import context
keras.layers.Dense, tracking.Tracker, context.executing_eagerly
"""
    assert check({"a.py": text}) == (0, "3 of 3 uses covered (100%) in 1 file\n")


def test_the_report_ends_with_a_count_for_each_family(check):
    text = """
import tensorflow as tf, tensorflow_text as text
text.normalize_utf8, tf.lite.TFLiteConverter
tf.compat.v2.lite.Interpreter, tf.lite.Interpreter, tf.compat.v1.Session, tf.nope
"""
    _, out = check({"a.py": text})

    assert out.splitlines()[-1] == "Missing: tf.lite 3, tensorflow_text 2, tf.compat.v1 1, tf 1"
