"""A Variable has its gradient however deep in loops, branches and functions it is read."""

import itertools

import pytest

WRAPPERS = {
    "while_loop": lambda tf, f: (
        lambda x: tf.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, f(y)), (0, x))[1]
    ),
    "cond": lambda tf, f: lambda x: tf.cond(x > 0, lambda: f(x), lambda: x),
    "map_fn": lambda tf, f: lambda x: tf.map_fn(f, x[None])[0],
    "vectorized_map": lambda tf, f: lambda x: tf.vectorized_map(f, x[None])[0],
    "function": lambda tf, f: tf.function(f),
}


@pytest.mark.parametrize("tape_inside", [True, False])
@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(WRAPPERS, repeat=2)))
def test_a_variable_that_is_read_two_levels_down(tf, outer, inner, tape_inside):
    scale = tf.Variable(2.0)
    model = WRAPPERS[outer](tf, WRAPPERS[inner](tf, lambda x: scale * x))

    def gradient(fn, x):
        with tf.GradientTape() as tape:
            y = fn(x)
        return tape.gradient(y, scale)

    x = tf.constant(3.0)
    assert (tf.function(gradient)(model, x) if tape_inside else gradient(tf.function(model), x)) == 3


@pytest.mark.parametrize("method", ["jacobian", "batch_jacobian"])
def test_derivative_of_a_jacobian(tf, method):
    @tf.function
    def curvature(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x * x * x
            total = tf.reduce_sum(getattr(inner, method)(y, x))
        return outer.gradient(total, x)

    assert curvature(tf.constant([[0.5, 1.0, 2.0]])).numpy().tolist() == [[3, 6, 12]]
