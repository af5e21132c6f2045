"""Fits a tf.Module with optax under jax.jit, writes the result back, and exports the model."""

import jax
import numpy as np
import optax

from tf2jax_ctrl import extract, tf


class Decay(tf.Module):
    def __init__(self):
        super().__init__()
        self.rate = tf.Variable(0.3)

    def __call__(self, inflows):
        return tf.scan(lambda level, inflow: self.rate * level + inflow, inflows)


inflows = np.float32([1, 0, 0, 2, 0, 0])
observed = np.float32([1, 0.8, 0.64, 2.512, 2.0096, 1.60768])

model = Decay()
apply, state = extract(model)
optimizer = optax.adam(0.02)


@jax.jit
def step(state, optimizer_state):
    gradients = jax.grad(lambda s: ((apply(s, inflows)[0] - observed) ** 2).sum())(state)
    updates, optimizer_state = optimizer.update(gradients, optimizer_state)
    return optax.apply_updates(state, updates), optimizer_state


optimizer_state = optimizer.init(state)
for _ in range(300):
    state, optimizer_state = step(state, optimizer_state)

for variable, value in zip(model.variables, state):
    variable.assign(value)
print(f"fitted rate: {model.rate.numpy():.3f}")

exported = jax.export.export(jax.jit(lambda inflows: apply(state, inflows)[0]))(inflows)
np.testing.assert_allclose(exported.call(inflows), observed, atol=1e-3)
