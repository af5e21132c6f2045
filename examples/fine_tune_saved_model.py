"""Loads a saved recurrent model, fine-tunes it with optax under jax.jit, and saves it for serving.

Pass the folder of a SavedModel like `Leaky`, which TensorFlow may have written. With none, it saves its own.
"""

import sys
import tempfile

import jax
import numpy as np
import optax

from tf2jax_ctrl import extract, tf


class Leaky(tf.Module):
    """A recurrent cell that forecasts a series of any length."""

    def __init__(self):
        draw = np.random.RandomState(0)
        self.weights = [
            tf.Variable(draw.normal(0, 0.3, shape).astype("f")) for shape in [(1, 8), (8, 8), (8, 1)]
        ]

    @tf.function(input_signature=[tf.TensorSpec([None, None, 1], name="series")])
    def __call__(self, series):
        inward, around, outward = self.weights
        state = tf.zeros([tf.shape(series)[0], 8])
        for t in tf.range(tf.shape(series)[1]):
            state = tf.tanh(series[:, t] @ inward + state @ around)
        return state @ outward


waves = np.sin(np.random.RandomState(1).uniform(0, 6, (64, 1, 1)) + np.arange(13)[:, None] / 2).astype("f")
series, following = waves[:, :-1], waves[:, -1]

with tempfile.TemporaryDirectory() as folder:
    if len(sys.argv) == 1:
        tf.saved_model.save(Leaky(), f"{folder}/pretrained")
    model = tf.saved_model.load(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/pretrained")
    serve = model.signatures["serving_default"]
    variables, optimizer = list(serve.trainable_variables), optax.adam(0.02)
    apply, state = extract(serve, variables)

    def loss(state):
        return ((apply(state, series)[0]["output_0"] - following) ** 2).mean()

    @jax.jit
    def step(state, optimizer_state):
        updates, optimizer_state = optimizer.update(jax.grad(loss)(state), optimizer_state)
        return optax.apply_updates(state, updates), optimizer_state

    optimizer_state = optimizer.init(state)
    before = np.mean((serve(series)["output_0"].numpy() - following) ** 2)
    for _ in range(200):
        state, optimizer_state = step(state, optimizer_state)
    for variable, value in zip(variables, state):
        variable.assign(value)

    tf.saved_model.save(model, f"{folder}/tuned")
    tuned = tf.saved_model.load(f"{folder}/tuned").signatures["serving_default"]
    after = np.mean((tuned(series)["output_0"].numpy() - following) ** 2)

print(f"squared error: {before:.4f} before, {after:.4f} after")
assert after < before / 10
