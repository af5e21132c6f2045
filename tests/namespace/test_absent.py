"""Missing names, out-of-scope names and `install()`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tf2jax_ctrl
from tf2jax_ctrl import tf


def test_a_missing_name_says_so_and_suggests_another():
    assert not hasattr(tf.math, "no_such_op")
    with pytest.raises(AttributeError, match=r"does not provide tf\.reduce_sun.*mean tf\.reduce_sum"):
        _ = tf2jax_ctrl.reduce_sun
    with pytest.raises(AttributeError, match=r"Use tf\.nn\.dilation2d, whose parameters differ"):
        _ = tf.compat.v1.nn.dilation2d


@pytest.mark.parametrize(
    ("use", "route"),
    [
        (lambda: tf.compat.v1.layers.dense(3), "tf.keras"),
        (lambda: tf.queue.FIFOQueue(3), "tf.data"),
        (lambda: tf.compat.v1.train.Saver(), "tf.train.Checkpoint"),
        (lambda: tf.compat.v1.Session(), "tf.function"),
    ],
)
def test_an_out_of_scope_name_gives_the_jax_route_when_used(use, route):
    with pytest.raises(NotImplementedError, match=f"out of scope.*{route}"):
        use()


def test_an_out_of_scope_name_can_be_mentioned():
    class Layer(tf.compat.v1.layers.Layer):
        def call(self, x: tf.Tensor | tf.RaggedTensor): ...

    assert not isinstance(tf.ones(1), tf.SparseTensor | tf.RaggedTensor)
    with pytest.raises(NotImplementedError, match="v1.layers.Layer"):
        Layer()


def python(program):
    options = {"env": {**os.environ, "JAX_MODE": "0"}, "cwd": Path(tf2jax_ctrl.__file__).parents[1]}
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, **options)


def test_install_serves_every_way_of_importing_and_numpy_mode_leaves_jax_alone():
    done = python("""
import importlib.util, sys, tf2jax_ctrl
tf2jax_ctrl.install(); tf2jax_ctrl.install()
import tensorflow as tf, tensorflow.compat.v1 as v1, tensorflow.compat.v2 as v2, tensorflow.math
from tensorflow.compat.v1.nn import dropout
from tensorflow.saved_model.experimental import TrackableResource
from tensorflow.python.eager import context
from tensorflow.python.util.all_util import remove_undocumented
assert tf is v2 is tf2jax_ctrl.tf and v1 is tf.compat.v1 and dropout is v1.nn.dropout is not tf.nn.dropout
assert importlib.util.find_spec("tensorflow") and not importlib.util.find_spec("tensorflow.nothing")
assert context.executing_eagerly() and tf.__version__.startswith("2.")
tf.print(tf.random.normal([300]))
assert "jax" not in sys.modules
kept = ["print"]
remove_undocumented(__name__, kept)
print([name for name in dir() if name[0] != "_"])
""")
    assert done.stdout == "[]\n", done.stderr


def test_install_refuses_after_real_tensorflow():
    done = python("import sys, os, tf2jax_ctrl; sys.modules['tensorflow'] = os; tf2jax_ctrl.install()")
    assert "real TensorFlow is already imported" in done.stderr


def test_a_module_that_loads_on_first_use_may_be_imported_first():
    code = "from tf2jax_ctrl.tf.train import BytesList; assert BytesList(value=[b'a']).value == [b'a']"
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "JAX_MODE": "0"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_private_package_that_a_pickle_loads_first_still_finds_its_submodules():
    code = "import tf2jax_ctrl.tf.__internal__.pickled; tf2jax_ctrl.tf.__internal__.types.Tensor"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compat_v2_can_enable_what_is_always_on(tf):
    tf.compat.v2.enable_v2_behavior()
    assert tf.executing_eagerly()
