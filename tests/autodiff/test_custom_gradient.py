from unittest import mock

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl import as_jax

jax_only = pytest.mark.jax_only


def gradient(tf, fn, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = fn(x)
    return tape.gradient(y, x)


def doubling_with_slope_5(tf):
    return tf.custom_gradient(lambda x: (2.0 * x, lambda dy: 5.0 * dy))


def test_the_value_needs_no_gradient(tf, run):
    assert run(doubling_with_slope_5(tf), 3.0).numpy() == 6


@jax_only
@pytest.mark.parametrize(
    "inside", ["nothing", "function", "while", "scan", "cond", "lanes", "lanes that loop"]
)
def test_it_holds_inside_control_flow(tf, run, inside):
    double = doubling_with_slope_5(tf)

    def loop(x):
        return tf.while_loop(lambda v: v < 1.5, lambda v: [double(v)], [x])[0]

    fn = {
        "nothing": double,
        "function": tf.function(double),
        "while": loop,
        "scan": lambda x: tf.scan(lambda a, _: double(a), tf.range(1), x),
        "cond": lambda x: tf.cond(x > 0, lambda: double(x), lambda: x),
        "lanes": lambda x: tf.vectorized_map(double, x[None]),
        "lanes that loop": lambda x: tf.vectorized_map(loop, tf.stack([x, 9.0])),
    }[inside]

    def forward(x):
        with tf.autodiff.ForwardAccumulator(x, 1.0) as accumulator:
            y = tf.reduce_sum(fn(x))
        return accumulator.jvp(y)

    assert run(lambda x: gradient(tf, fn, x), 1.0).numpy() == 5
    assert run(forward, 1.0).numpy() == 5
    assert jax.grad(lambda x: as_jax(fn)(x).sum())(np.float32(1)) == 5


def test_the_true_gradient_leaves_no_nan(tf, run):
    @tf.custom_gradient
    def log1pexp(x):
        e = tf.exp(x)
        return tf.math.log(1 + e), lambda dy: dy * (1 - 1 / (1 + e))

    for fn in (log1pexp, tf.function(log1pexp)):
        assert run(lambda x, fn=fn: gradient(tf, fn, x), 100.0).numpy() == 1
        assert run(lambda x, fn=fn: gradient(tf, lambda x: gradient(tf, fn, x), x), 0.0).numpy() == 0.25


def test_a_gradient_may_use_its_own_function(tf, run):
    @tf.custom_gradient
    def exp(x):
        return tf.exp(tf.stop_gradient(x)), lambda dy: dy * exp(x)

    fn = tf.function(exp)
    assert_allclose(run(lambda x: gradient(tf, lambda x: gradient(tf, fn, x), x), 1.0), np.e, rtol=1e-6)


@pytest.mark.parametrize("compiled", [False, True])
def test_variables_and_several_arguments(tf, compiled):
    w = tf.Variable(3.0)

    @tf.custom_gradient
    def scale(x, n):
        def grad_fn(dy, d_count, variables):
            assert [v.ref() for v in variables] == [w.ref()]
            return (7.0 * dy, None), [11.0 * dy]

        return (x * w, n + 1), grad_fn

    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y, _ = (tf.function(scale) if compiled else scale)(x, tf.constant(1))
    assert [g.numpy() for g in tape.gradient(y, [x, w])] == [7, 11]
    with pytest.raises(TypeError, match="variables"):
        tf.custom_gradient(lambda x: (x * w, lambda dy: dy))(x)


def test_an_error_in_the_gradient_waits_until_it_is_needed(tf):
    fn = tf.function(tf.custom_gradient(lambda x: (x + 1.0, lambda dy: (dy, dy))))
    assert fn(tf.constant(1.0)).numpy() == 2
    with pytest.raises(ValueError, match="must return 1 gradients"):
        gradient(tf, fn, tf.constant(1.0))


def test_pass_through_and_recompute(tf, run):
    assert run(lambda x: gradient(tf, tf.grad_pass_through(tf.round), x), 0.3).numpy() == 1
    assert run(lambda x: gradient(tf, tf.recompute_grad(lambda x: x**3), x), 2.0).numpy() == 12


@pytest.mark.jax_only
def test_recorded_gradient_is_traced_for_jax_only_when_it_is_taken(tf):
    from tf2jax_ctrl._program.autodiff import custom

    @tf.custom_gradient
    def exp(x):
        return tf.exp(x), lambda upstream: upstream * exp(x)

    @tf.function
    def twice(x):
        return tf.foldl(lambda total, _: exp(total), tf.ones(2), x)

    x = tf.constant(0.0)
    with mock.patch.object(custom, "_traced", wraps=custom._traced) as traced:
        np.testing.assert_allclose(twice(x), np.e, 1e-6)
        assert not traced.called
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = twice(x)
            slope = inner.gradient(y, x)
        np.testing.assert_allclose([slope, outer.gradient(slope, x)], [np.e, 2 * np.e], 1e-6)
        assert traced.called
