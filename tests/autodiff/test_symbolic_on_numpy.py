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


def slope_if_positive(tf, calls):
    @tf.function
    def run(x):
        calls.assign_add(1)
        return tf.gradients(x * x * x, x)[0] if x > 0 else x

    return run


def test_a_function_may_first_ask_on_a_later_call(tf):
    run = slope_if_positive(tf, calls := tf.Variable(0))
    assert [run(tf.constant(x)).numpy() for x in (-1.0, 2.0)] == [-1, 12] and calls.numpy() == 2


def test_a_history_past_the_limit_is_an_error_and_the_next_call_keeps_it_all(monkeypatch):
    tf = tf2jax_ctrl.tf
    monkeypatch.setattr(history, "_MOST_BYTES", 1500)
    with tf2jax_ctrl.use_backend("numpy"):
        run = slope_if_positive(tf, calls := tf.Variable(0))
        with pytest.raises(RuntimeError, match="Use tf.GradientTape"):
            run(tf.constant(2.0))
        assert (run(tf.constant(2.0)).numpy(), calls.numpy()) == (12, 2)
