"""`tf.gradients` where there is no graph to walk back through."""

import pytest

import tf2jax_ctrl
from tf2jax_ctrl._core import history


def test_a_body_looks_back_through_what_it_takes_but_not_through_its_state(tf):
    @tf.function
    def run(x):
        rate = x * x

        def step(n, total):
            return n + 1, total + tf.gradients(rate * total, x)[0]

        return tf.while_loop(lambda n, _: n < 2, step, (0, rate))[1]

    # Each step adds 2 * x * total.
    assert run(tf.constant(3.0)).numpy() == 9 * 7 * 7


def test_a_gradient_after_a_loop_goes_through_it(tf):
    slope = tf.function(lambda x: tf.gradients(tf.foldl(lambda y, _: y * x, tf.range(3), x), x)[0])

    assert [slope(tf.constant(x)).numpy() for x in (1.0, 2.0)] == [4, 32]


@pytest.mark.parametrize("cause", ["another branch", "a long history"])
def test_a_function_that_asks_too_late_runs_again_and_assigns_once(cause, monkeypatch):
    tf = tf2jax_ctrl.tf
    with tf2jax_ctrl.use_backend("numpy"):
        calls = tf.Variable(0)

        @tf.function
        def run(x):
            calls.assign_add(1)
            return tf.gradients(x * x * x, x)[0] if x > 0 else x

        if cause == "another branch":
            run(tf.constant(-1.0))
            calls.assign(0)
        else:
            monkeypatch.setattr(history, "_MOST_BYTES", 1500)
        with pytest.warns(UserWarning, match="runs again"):
            found = run(tf.constant(2.0))

        assert (found.numpy(), calls.numpy()) == (12, 1)
