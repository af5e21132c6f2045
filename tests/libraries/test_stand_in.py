"""Being taken for TensorFlow: `stand_in/`, `install()`, and the table of private names."""

import importlib
import importlib.metadata
import inspect
import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import tf2jax_ctrl
from tf2jax_ctrl._compat.private import exports, lookup, table

ROOT = Path(__file__).parents[2]


def imported(code, *folders):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [*folders, ROOT])), "JAX_MODE": "0"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_stand_in_serves_a_submodule_that_is_imported_first():
    code = "import tensorflow.compat.v1 as v1, tensorflow; print(v1.__name__, tensorflow.__name__)"

    assert imported(code, ROOT / "stand_in") == "tf2jax_ctrl.tf.compat.v1 tf2jax_ctrl.tf"


def test_the_stand_in_loses_to_a_real_package(tmp_path):
    (tmp_path / "tensorflow.py").write_text((ROOT / "stand_in" / "tensorflow.py").read_text())
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow" / "__init__.py").write_text("print('real')")

    assert imported("import tensorflow", tmp_path) == "real"


def test_both_ways_report_the_release_that_is_followed():
    project = tomllib.loads((ROOT / "stand_in" / "pyproject.toml").read_text())["project"]
    tf2jax_ctrl.install()

    assert project["version"] == importlib.metadata.version("TensorFlow") == tf2jax_ctrl.tf.__version__
    assert "Private :: Do Not Upload" in project["classifiers"]


def test_classes_say_tensorflow_and_pickles_do_not(tf):
    tf2jax_ctrl.install()

    for value in (tf.constant([1.0]), tf.Variable([1.0])):
        data = pickle.dumps(value)
        assert type(value).__module__.startswith("tensorflow.") and b"tensorflow" not in data
        assert type(pickle.loads(data)) is type(value) and pickle.loads(data).numpy() == [1.0]


def test_a_public_class_has_its_source(tf):
    for cls in (tf.Tensor, tf.Variable, tf.TensorArray, tf.data.Dataset, tf.compat.v1.Variable):
        assert f"class {cls.__name__}(" in inspect.getsource(cls)
        assert "/tf/" not in inspect.getfile(cls)


def test_every_name_in_the_table_leads_somewhere():
    lost = []
    for module in table.TABLE:
        found = importlib.import_module(f"tf2jax_ctrl.tf.{module}")
        words = [word for word in table.TABLE[module].replace(";", " ").split() if word[-1] not in ":*"]
        lost += [f"{module}.{word}" for word in words if not hasattr(found, word.partition("=")[0])]

    assert lost == [] and len(lookup.modules()) > len(table.TABLE)


def test_a_private_module_has_tensorflows_own_version_of_a_public_op(tf):
    ops = tf.python.ops

    assert ops.array_ops.where is tf.compat.v1.where and ops.array_ops.where_v2 is tf.where
    assert ops.gen_array_ops.unique_v2([3, 3, 1], [0])[0].numpy().tolist() == [3, 1]
    assert not hasattr(ops.gen_array_ops, "no_such_op")


def test_a_models_file_can_name_only_ops(tf):
    assert exports.get_symbol_from_name("math.add") is tf.add
    assert [exports.get_symbol_from_name(name) for name in ("io.gfile.remove", "add.__globals__")] == [
        None
    ] * 2


def test_messages_are_in_their_own_modules(tf):
    tf2jax_ctrl.install()
    from tensorflow.core.example import example_pb2
    from tensorflow.core.framework import tensor_shape_pb2, types_pb2

    assert example_pb2.Example is tf.train.Example and tf.float16.as_datatype_enum == types_pb2.DT_HALF
    for dims in (None, [], [2, None]):
        proto = tf.TensorShape(dims).as_proto()
        assert isinstance(proto, tensor_shape_pb2.TensorShapeProto) and tf.TensorShape(
            proto
        ) == tf.TensorShape(dims)
