"""The ways to reach Keras, and what is said where it cannot run."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tf2jax_ctrl
from tf2jax_ctrl import tf


def python(program, **variables):
    environment = {**os.environ, "JAX_MODE": "0", **variables}
    options = {"env": environment, "cwd": Path(tf2jax_ctrl.__file__).parents[1], "capture_output": True}
    return subprocess.run([sys.executable, "-c", program], text=True, **options)


@pytest.mark.parametrize("first", ["tf.keras", "tf2jax_ctrl.install(); import keras"])
def test_every_way_of_importing_gives_the_same_keras(first):
    done = python(f"""
import sys, tf2jax_ctrl
from tf2jax_ctrl import tf
from tf2jax_ctrl.tf import *
assert "keras" not in sys.modules and "tensorflow" not in sys.modules
{first}
import keras, tensorflow.keras.backend as K, tensorflow.compat.v1 as v1
from tensorflow import keras as alias
from tensorflow.keras.layers import Dense
from tensorflow.keras.optimizers.schedules import CosineDecay
assert alias is tf.keras is v1.keras and Dense is keras.layers.Dense and K.floatx() == "float32"
assert tf.optimizers.schedules.CosineDecay is CosineDecay and tf.metrics.Mean is keras.metrics.Mean
assert tf.losses.Huber is keras.losses.Huber and tf.initializers.Ones is keras.initializers.Ones
sys.stdout.write(str(isinstance(Dense(1)(tf.ones((1, 1))), tf.Tensor)))
""")
    assert done.stdout == "True", done.stderr


@pytest.mark.parametrize(
    ("setup", "variables", "advice"),
    [
        ("sys.modules['keras'] = None", {}, 'pip install ".[keras]"'),
        ("sys.modules['keras'] = os", {}, "needs Keras 3"),
        ("sys.modules['tensorflow'] = os", {}, "real TensorFlow is already imported"),
        ("", {"KERAS_BACKEND": "numpy"}, "Set KERAS_BACKEND=tensorflow"),
        ("", {"TF_USE_LEGACY_KERAS": "1"}, "pip install ./stand_in tf-keras"),
    ],
)
def test_an_import_error_gives_the_way_out(setup, variables, advice):
    program = f"""
import os, sys
from tf2jax_ctrl import tf
{setup}
try:
    tf.optimizers.Adam
except ImportError as error:
    print(error)
"""
    assert advice in python(program, **variables).stdout


def test_classes_that_keras_knows_by_their_module_still_pickle():
    assert "tensorflow.python." in tf.data.Dataset.__module__
    assert pickle.loads(pickle.dumps(tf.data.Dataset)) is tf.data.Dataset
