"""Shapes stay static under `tf.function` wherever the program allows."""

import numpy as np
import pytest

from tf2jax_ctrl import explain

X = np.arange(12, dtype=np.float32).reshape(3, 4)
# Each makes a shape from `tf.shape` or from constants.
SHAPED = {
    "arithmetic": lambda tf, x: tf.reshape(x, [tf.shape(x)[0] * 2, tf.shape(x)[1] // 2]),
    "concat": lambda tf, x: tf.zeros(tf.concat([[1], tf.shape(x)[::-1]], 0)),
    "product": lambda tf, x: tf.reshape(x, [tf.reduce_prod(tf.shape(x))]),
    "rank": lambda tf, x: tf.transpose(x, tf.reverse(tf.range(tf.rank(x)), [0])),
    "through floats": lambda tf, x: tf.ones(
        [tf.cast(tf.math.ceil(tf.sqrt(tf.cast(tf.size(x), "float"))), "int32")]
    ),
    "padding": lambda tf, x: tf.pad(x, [[0, tf.maximum(5 - tf.shape(x)[0], 0)], [0, 0]]),
    "slice": lambda tf, x: x[: tf.shape(x)[0] - 1, tf.shape(x)[1] // 2 :],
    "mask of constants": lambda tf, x: tf.boolean_mask(x, tf.constant([0.5, -1.0, 2.0]) > 0),
    "unique constants": lambda tf, x: tf.tile(x, tf.shape(tf.unique(tf.sort([2.0, 1.0, 2.0])).y[None])),
    "large constants": lambda tf, x: tf.zeros([tf.math.count_nonzero(tf.range(1000) % 250 == 0)]),
    "range": lambda tf, x: tf.one_hot(tf.range(tf.shape(x)[0]), tf.shape(x)[1]),
    "split": lambda tf, x: tf.split(x, tf.stack([1, tf.shape(x)[1] - 1]), 1)[1],
}


@pytest.mark.parametrize("fn", SHAPED.values(), ids=SHAPED)
def test_shapes_from_shapes_and_constants_compile(tf, fn):
    compiled = tf.function(lambda x: fn(tf, x), jit_compile=True)

    np.testing.assert_array_equal(compiled(X), fn(tf, tf.constant(X)), strict=True)


@pytest.mark.jax_only
def test_get_static_value_knows_constants_and_not_arguments(tf):
    found = []

    @tf.function
    def look(x, n):
        found.extend(map(tf.get_static_value, (tf.size(x) + 1, tf.exp(0.0), x, n + 1)))
        found.append(tf.get_static_value(tf.stack([2, n]), partial=True).tolist())

    look(X, tf.constant(3))

    assert found == [13, 1.0, None, None, [2, None]]


WINDOWS = {
    "batch": lambda x, i: x[i * 3 : (i + 1) * 3],
    "behind": lambda x, i: x[i - 1 : i + 1],
    "strided": lambda x, i: x[i : i + 5 : 2],
    "backward": lambda x, i: x[i + 2 : i : -1],
}


@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
def test_a_slice_of_fixed_length_compiles_once_for_every_offset(tf, backend_name, window):
    traces, values = [], np.arange(10.0)
    fn = tf.function(lambda x, i: traces.append(1) or window(x, i), jit_compile=True)

    for i in (1, 2):
        assert fn(values, tf.constant(i)).numpy().tolist() == window(values, i).tolist()
    assert backend_name == "numpy" or len(traces) == 1


@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
def test_a_slice_is_shortened_at_the_ends_of_its_axis(tf, window):
    values = np.arange(10)

    for i in (3, 0, 8, 20, -1, -12):
        found = tf.function(window)(values, tf.constant(i))
        assert found.numpy().tolist() == window(values, i).tolist(), i


def test_a_loop_over_batches_takes_the_short_last_one(tf):
    @tf.function
    def batch_means(x):
        total = 0.0
        for i in tf.range(3):
            total += tf.reduce_mean(x[i * 4 : (i + 1) * 4])
        return total

    assert batch_means(tf.range(10.0)).numpy() == 1.5 + 5.5 + 8.5


@pytest.mark.jax_only
def test_a_slice_of_fixed_length_needs_no_cut(tf):
    for window in WINDOWS.values():
        assert explain(window, tf.range(10.0), tf.constant(1)).fallbacks == ()


@pytest.mark.jax_only
def test_a_shape_that_depends_on_data_is_a_cut_with_its_line(tf):
    def positives(x):
        return tf.boolean_mask(x, x > 0)

    assert tf.function(positives)(tf.constant([1, -1, 2])).numpy().tolist() == [1, 2]
    (cut,) = explain(positives, tf.constant([1, -1])).fallbacks
    assert "boolean_mask" in cut and f"{__file__}:{positives.__code__.co_firstlineno + 1}" in cut
