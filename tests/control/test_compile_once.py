"""A loop that is traced on every call is still compiled only once, and so is its gradient."""

import jax
import numpy as np
import pytest

pytestmark = pytest.mark.jax_only
STEPS = {
    "a Variable": lambda tf, h, w: tf.tanh(h * w),
    "ops with their own derivatives": lambda tf, h, w: (
        tf.sqrt(tf.abs(h / w)) + tf.linalg.det(tf.linalg.diag(h))
    ),
    "an op with a derivative of JAX's": lambda tf, h, w: tf.nn.weighted_cross_entropy_with_logits(
        h, h * w, 2.0
    ),
}


@pytest.mark.parametrize("step", STEPS)
def test_an_eager_gradient_of_a_loop_over_a_variable_compiles_once(tf, step, caplog):
    weight, rows = tf.Variable(0.5), tf.constant(np.full((300, 2), 0.1, "f"))

    def gradient():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.vectorized_map(inner, rows))
        return tape.gradient(loss, weight).numpy()

    def inner(row):
        return tf.foldl(lambda h, x: STEPS[step](tf, h + x, weight), tf.stack([row] * 3), row)

    first = gradient()
    gradient()
    with jax.log_compiles():
        assert gradient() == first

    assert "Compiling" not in caplog.text
