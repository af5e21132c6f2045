"""The choice of backend, and what importing the package does."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tf2jax_ctrl
from tf2jax_ctrl import use_backend


def python(code, tmp_path, **environment):
    (script := tmp_path / "script.py").write_text(code)
    environment = {**os.environ, "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]), **environment}
    return subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("text", "on"), [("", True), (" On ", True), ("YES", True), ("0", False), ("fAlse ", False)]
)
def test_spellings_of_jax_mode(text, on, tmp_path):
    assert (
        python("import tf2jax_ctrl; print(tf2jax_ctrl.JAX_MODE)", tmp_path, JAX_MODE=text).stdout == f"{on}\n"
    )


def test_other_names_are_refused(tmp_path):
    assert "JAX_MODE='gpu'" in python("import tf2jax_ctrl", tmp_path, JAX_MODE="gpu").stderr
    with pytest.raises(ValueError, match="torch"), use_backend("torch"):
        pass


def test_numpy_mode_never_imports_jax(tmp_path):
    code = """
import sys
import tf2jax_ctrl as tf

total = tf.Variable(0.0)

@tf.function
def fn(xs):
    for x in tf.vectorized_map(tf.math.erf, tf.scan(tf.add, xs)):
        if x > 0.9:
            total.assign_add(1.0 + 0.0 * tf.random.normal([]))

fn(tf.ones([3]))
print(total.numpy(), "jax" in sys.modules)
"""
    assert python(code, tmp_path, JAX_MODE="0").stdout == "2.0 False\n"


def test_only_tf_turns_on_64_bits_and_not_from_inside_a_trace(tmp_path):
    code = """
import jax
import tf2jax_ctrl
from tf2jax_ctrl import backend

print(jax.numpy.ones(1).dtype)
try:
    jax.jit(lambda x: tf2jax_ctrl.sin(x))(1.0)
except RuntimeError as error:
    print("from tf2jax_ctrl import tf" in str(error))
print(tf2jax_ctrl.constant(2**40).dtype.name, jax.numpy.ones(1).dtype)
"""
    assert python(code, tmp_path, JAX_MODE="1").stdout.split() == ["float32", "True", "int64", "float64"]


def test_an_explicit_32_bit_mode_is_honoured(tmp_path):
    code = """
from tf2jax_ctrl import tf

@tf.function
def fn(xs):
    return tf.map_fn(tf.argmax, xs + tf.random.uniform([2]), fn_output_signature=tf.int64)

found = fn(tf.constant([[1, 5], [7, 0]], tf.float64))
print(found.numpy().tolist(), found.dtype.name)
"""
    assert python(code, tmp_path, JAX_MODE="1", JAX_ENABLE_X64="0").stdout == "[1, 0] int32\n"


def test_use_backend_holds_for_one_thread():
    def is_on_jax():
        seen.append(tf2jax_ctrl._base._config.on_jax())

    seen = []
    with use_backend("numpy" if tf2jax_ctrl.JAX_MODE else "jax"):
        is_on_jax()
        thread = threading.Thread(target=is_on_jax)
        thread.start()
        thread.join()
    assert seen == [not tf2jax_ctrl.JAX_MODE, tf2jax_ctrl.JAX_MODE]
