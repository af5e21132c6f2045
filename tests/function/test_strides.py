"""A loop whose slices are short at only a few steps stays compiled for the others."""

import numpy as np
import pytest

from tf2jax_ctrl._program.function import strides

DATA = np.arange(1, 79, dtype=np.float32) / 78


def epochs_of(tf, total):
    @tf.function
    def run(data, steps, period, most):
        def step(i, product):
            batch = sliced(data, i % period)
            total.assign_add(tf.reduce_sum(batch))
            return i + 1, product * (1 + tf.reduce_mean(batch) / 10)

        return tf.while_loop(lambda i, _: i < steps, step, (0, 1.0), maximum_iterations=most)[1]

    def sliced(data, at):
        return data[4 * at : 4 * at + 4]

    return run


def batches(steps, period=20):
    return [DATA[4 * (i % period) :][:4] for i in range(steps)]


def test_every_step_is_taken_once(tf):
    total = tf.Variable(0.0)
    run = epochs_of(tf, total)
    for steps, period, most in [
        (20, 20, 99),
        (65, 20, 99),
        (65, 20, 45),
        (7, 20, 99),
        (30, 5, 99),
        (0, 20, 9),
    ]:
        total.assign(0.0)
        found = run(*map(tf.constant, (DATA, steps, period, most)))

        taken = batches(min(steps, most), period)
        np.testing.assert_allclose(total.numpy(), sum(map(np.sum, taken)), rtol=1e-5)
        np.testing.assert_allclose(found, np.prod([1 + batch.mean() / 10 for batch in taken]), rtol=1e-5)


def test_a_tape_sees_every_stride(tf):
    run, data = epochs_of(tf, tf.Variable(0.0)), tf.constant(DATA)
    with tf.GradientTape() as tape:
        tape.watch(data)
        found = tf.math.log(run(data, *map(tf.constant, (20, 20, 99))))

    wanted = [1 / (10 + batch.mean()) / len(batch) for batch in batches(20) for _ in batch]
    np.testing.assert_allclose(tape.gradient(found, data), wanted, rtol=1e-4)


@pytest.mark.jax_only
def test_a_later_epoch_needs_two_compiled_calls(tf, monkeypatch):
    run, tried, plain = epochs_of(tf, tf.Variable(0.0)), [], strides.Strides.run
    arguments = [tf.constant(x) for x in (DATA, 20, 20, 99)]
    run(*arguments)

    def counting(self, values, compiled):
        return plain(self, values, lambda rest, most: (tried.append(most), compiled(rest, most))[1])

    monkeypatch.setattr(strides.Strides, "run", counting)
    run(*arguments)

    assert tried == [19, 1]
