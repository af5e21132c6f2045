"""A compiled loop goes to the host for an iteration of other shapes, or for capacity, and goes on."""

import numpy as np
import pytest

from tf2jax_ctrl._runtime.loops import ResumableLoop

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


def test_a_tape_sees_every_stretch(tf):
    run, data = epochs_of(tf, tf.Variable(0.0)), tf.constant(DATA)
    with tf.GradientTape() as tape:
        tape.watch(data)
        found = tf.math.log(run(data, *map(tf.constant, (20, 20, 99))))

    wanted = [1 / (10 + batch.mean()) / len(batch) for batch in batches(20) for _ in batch]
    np.testing.assert_allclose(tape.gradient(found, data), wanted, rtol=1e-4)


@pytest.fixture
def stretches(monkeypatch):
    """For each stretch of a resumable loop that succeeds, its iterations and whether it was compiled."""
    taken, plain = [], ResumableLoop._stretch

    def counting(self, values, limit, compiled):
        outputs = plain(self, values, limit, compiled)
        taken.append((int(outputs[-2]), compiled))
        return outputs

    monkeypatch.setattr(ResumableLoop, "_stretch", counting)
    return taken


@pytest.mark.jax_only
def test_the_host_takes_only_the_short_batch(tf, stretches):
    run = epochs_of(tf, tf.Variable(0.0))
    run(*map(tf.constant, (DATA, 45, 20, 99)))

    assert stretches == [(19, True), (1, False), (19, True), (1, False), (5, True)]


@pytest.mark.jax_only
@pytest.mark.parametrize("rows_at_a_time", [1, 3])
def test_a_full_array_gets_more_capacity_and_no_write_is_lost_or_repeated(tf, stretches, rows_at_a_time):
    count = tf.Variable(0)

    @tf.function
    def squares(n):
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        while count.assign_add(1) <= n:
            for _ in range(rows_at_a_time):
                array = array.write(array.size(), array.size() ** 2)
        return array.stack()

    assert squares(tf.constant(100)).numpy().tolist() == [k * k for k in range(100 * rows_at_a_time)]
    assert count.numpy() == 101 and all(compiled for _, compiled in stretches)
    assert rows_at_a_time > 1 or stretches == [(64, True), (36, True)]


def test_the_gradient_reaches_an_element_that_was_written_before_a_break(tf):
    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.TensorArray(tf.float32, 3).write(0, tf.reduce_sum(x[x > 0]))
            rows = tf.while_loop(lambda i, _: i < 3, lambda i, rows: (i + 1, rows.write(i, x[0])), (1, rows))[
                1
            ]
            total = tf.reduce_sum(rows.stack())
        return tape.gradient(total, x)

    assert slope(tf.constant([1.0, -1.0, 1.0])).numpy().tolist() == [3, 0, 1]
