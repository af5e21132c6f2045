"""This package's own tools, on Keras models."""

import io

import jax
import numpy as np
import pytest

import tf2jax_ctrl
from tests.models.scenarios import X, Y
from tf2jax_ctrl import tf
from tf2jax_ctrl._runtime.compiled import Compiled


@pytest.fixture
def model():
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    return tf.keras.Sequential([tf.keras.Input((5, 3)), layers.SimpleRNN(2), layers.Dropout(0.5)])


def test_extract_gives_a_pure_function_of_the_weights_and_the_seed(model):
    apply, state = tf2jax_ctrl.extract(model)
    dropped, later = jax.jit(lambda state: apply(state, X, training=True))(state)
    np.testing.assert_allclose(dropped, model(X, training=True), atol=1e-6)
    np.testing.assert_array_equal(later[-1], model.variables[-1])

    slope = jax.grad(lambda kernel: apply([kernel, *state[1:]], X)[0].sum())(state[0])
    (wanted,) = tf.function(lambda: tf.gradients(model(X), model.weights[0]))()
    np.testing.assert_allclose(slope, wanted, atol=1e-5)


def test_verify_and_explain_take_a_model(model):
    tf2jax_ctrl.verify(model, X[:2])
    assert "while_loop" in str(tf2jax_ctrl.explain(model, X))


def test_a_bar_follows_a_models_loop(model):
    out = io.StringIO()
    with tf2jax_ctrl.ProgressBar(file=out):
        tf.function(model)(X).numpy()
    assert "5/5" in out.getvalue()


def test_fit_compiles_its_step_whole_once_that_repays(monkeypatch):
    calls, call = [], Compiled.__call__
    monkeypatch.setattr(Compiled, "__call__", lambda self, *args: calls.append(self) or call(self, *args))
    model = tf.keras.Sequential([tf.keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    model.train_on_batch(X[:, 0], Y)
    assert not calls
    for _ in range(200):
        model.train_on_batch(X[:, 0], Y)
    assert len(set(calls)) == 1
