"""The real Keras 2, against TensorFlow's answers, and what `tf_keras` is where it is not installed.

`make test` keeps tf_keras in a folder of its own, since importing it changes what other libraries load.
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl._compat import keras

HERE = Path(__file__).parent
KERAS_2 = Path(sys.prefix) / "keras2"
ANSWERS = json.loads((HERE / "keras2_answers.json").read_text())
COMPILED = [
    "a_loss_finds_the_logits_behind_a_softmax",
    "seeded_dropout_in_fit",
    "masked_lstm_in_a_keras_file",
    "several_steps_in_one_execution",
]
# Keras 2 gives a dropout layer its next seed each time that its Python runs, which on NumPy is at every step.
ON_NUMPY = [name for name in ANSWERS if name != "seeded_dropout_in_fit"]
without_keras_2 = pytest.mark.skipif(keras.has_keras_2(), reason="tf_keras is installed")


@pytest.mark.skipif(not KERAS_2.exists(), reason="`make test` installs tf_keras")
@pytest.mark.parametrize(("jax_mode", "names"), [("0", ON_NUMPY), ("1", COMPILED)], ids=["numpy", "jax"])
def test_keras_2_gives_tensorflows_answers(jax_mode, names, tmp_path):
    root = HERE.parents[1]
    path = os.pathsep.join(map(str, [root, root / "stand_in", KERAS_2]))
    environment = {**os.environ, "PYTHONPATH": path, "JAX_MODE": jax_mode, "KERAS_HOME": str(tmp_path)}

    done = subprocess.run(
        [sys.executable, HERE / "keras2_scenarios.py", *names],
        env=environment,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for name in names:
        for got, wanted in zip(found[name], ANSWERS[name], strict=True):
            if isinstance(wanted, str):
                assert got == wanted, name
            else:
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6, err_msg=name)


@without_keras_2
def test_without_keras_2_a_layer_can_be_subclassed_and_names_the_install_command():
    tf2jax_ctrl.install()

    class Mine(importlib.import_module("tf_keras.layers").Layer):
        pass

    with pytest.raises(NotImplementedError, match="pip install ./stand_in tf-keras"):
        Mine()


@without_keras_2
def test_asking_for_a_missing_keras_2_names_the_install_command(monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")

    with pytest.raises(ImportError, match="TF_USE_LEGACY_KERAS.*pip install ./stand_in tf-keras"):
        keras.load()
