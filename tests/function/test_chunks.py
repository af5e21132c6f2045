"""A loop whose length differs from call to call is compiled once, forward and backward."""

import io

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl import ProgressBar, explain, tf, use_backend

WEIGHTS = np.cos(np.arange(9.0)).reshape(3, 3) / 2
SIGNATURE = [tf.TensorSpec([None, None, 3], tf.float64)]
compiles = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: compiles.append(event) if event.endswith("backend_compile_duration") else None
)


@pytest.fixture(autouse=True)
def on_jax():
    with use_backend("jax"):
        yield


def data(length):
    return tf.constant(np.sin(np.arange(2 * length * 3.0)).reshape(2, length, 3))


def by_time(x):
    return tf.transpose(x, [1, 0, 2])


def scanned(x, w, total):
    return tf.scan(lambda h, row: tf.tanh(h @ w + row), by_time(x), x[:, 0], reverse=True)


def folded(x, w, total):
    return tf.foldl(lambda h, row: tf.tanh(h @ w + row), by_time(x))


def mapped_with_a_bar(x, w, total):
    return tf.map_fn(lambda row: tf.sin(row @ w), by_time(x), progress=ProgressBar(file=io.StringIO()))


def written_with_a_break(x, w, total):
    h, rows = x[:, 0], tf.TensorArray(tf.float64, tf.shape(x)[1])
    for t in tf.range(tf.shape(x)[1]):
        h = tf.tanh(h @ w + x[:, t] + x[..., tf.shape(x)[1] - 1 - t, :])
        rows = rows.write(t, tf.reshape(h, [tf.shape(x)[0] * 3]))
        total.assign_add(tf.reduce_sum(h))
        if t == 50:
            break
    return rows.stack()


def masked_as_keras_does(x, w, total):
    length = tf.shape(x)[1]
    rows = tf.TensorArray(tf.float64, length).unstack(by_time(x))
    mask = tf.TensorArray(tf.bool, length).unstack(by_time(x) > -0.5)

    def body(t, h, last):
        h = tf.where(mask.read(t), tf.tanh(h @ w + rows.read(t)), h)
        return t + 1, h, last.write(0, h)

    start = 0, x[:, 0], tf.TensorArray(tf.float64, 1)
    return tf.while_loop(lambda t, *_: t < tf.shape(x)[1], body, start, maximum_iterations=length)[2].stack()


@tf.custom_gradient
def halving_the_gradient(x):
    return x * 1.0, lambda dy: dy / 2


def strided_into_a_growing_array(x, w, total):
    rows, t, h = tf.TensorArray(tf.float64, 0, dynamic_size=True), tf.shape(x)[1] - 1, x[:, 0]
    while t >= 0:
        h = halving_the_gradient(tf.tanh(h @ w + tf.gather(x, t, axis=1)))
        rows, t = rows.write((tf.shape(x)[1] - 1 - t) // 2, h), t - 2
    return rows.stack()


def only_counted(x, w, total):
    h, unused = x[:, 0], tf.zeros([2, 3], tf.float64)
    for _ in tf.range(tf.shape(x)[1]):
        h, unused = tf.tanh(h @ w + 1), tf.sqrt(unused + 0 * h)  # a zero cotangent here would give NaN
    return h


@pytest.mark.parametrize(
    "loop",
    [
        scanned,
        folded,
        mapped_with_a_bar,
        written_with_a_break,
        masked_as_keras_does,
        strided_into_a_growing_array,
        only_counted,
    ],
)
def test_new_lengths_give_the_eager_numbers_and_compile_nothing(loop):
    w, total = tf.Variable(WEIGHTS), tf.Variable(np.float64(0))

    def step(x):
        total.assign(0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x, w, total)
            loss = tf.reduce_sum(y**2)
        return y, total.read_value(), *map(tf.convert_to_tensor, tape.gradient(loss, [w, x]))

    function = tf.function(step, input_signature=SIGNATURE)
    function(data(5))
    compiles.clear()
    results = {length: function(data(length)) for length in (7, 32, 33, 70)}

    assert compiles == []
    with use_backend("numpy"):
        for length, result in results.items():
            for value, wanted in zip(result, function(data(length)), strict=True):
                assert_allclose(value, wanted, rtol=1e-9, atol=1e-12)


def test_a_second_derivative_goes_through_the_chunks():
    w = tf.Variable(WEIGHTS)

    def curvature(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.reduce_sum(scanned(x, w, None) ** 2)
            size = tf.reduce_sum(inner.gradient(loss, w) ** 2)
        return outer.gradient(size, w)

    assert_allclose(
        tf.function(curvature, input_signature=SIGNATURE)(data(40)), curvature(data(40)), rtol=1e-9
    )


@pytest.mark.parametrize(("past_the_rows", "past_the_array", "steps"), [(1, 0, 41), (0, 3, 38)])
def test_a_failure_keeps_the_writes_before_it(past_the_rows, past_the_array, steps):
    taken = tf.Variable(0)

    @tf.function(input_signature=SIGNATURE)
    def copy(x):
        rows = tf.TensorArray(tf.float64, tf.shape(x)[1] + past_the_rows - past_the_array)
        for t in tf.range(tf.shape(x)[1] + past_the_rows):
            taken.assign_add(1)
            rows = rows.write(t, x[:, t])
        return rows.stack()

    with pytest.raises(tf.errors.InvalidArgumentError):
        copy(data(40))
    assert taken.numpy() == steps


def test_an_iteration_of_other_shapes_ends_the_chunks():
    table = np.arange(103.0)

    @tf.function(input_signature=SIGNATURE)
    def means(x):
        return tf.map_fn(
            lambda k: tf.reduce_mean(tf.constant(table)[2 * k : 2 * k + 2]),
            tf.range(tf.shape(x)[1]),
            tf.float64,
        )

    assert_allclose(means(data(52)), [table[2 * k : 2 * k + 2].mean() for k in range(52)])


def test_explain_says_which_loops_run_in_chunks():
    def run(x):
        return scanned(x, WEIGHTS, None)

    assert "chunks of 32" in str(explain(tf.function(run, input_signature=SIGNATURE), data(5)))
    assert "chunks of" not in str(explain(run, data(5)))


def test_an_index_that_flips_is_no_counter():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def alternate(x):
        total, k = 0.0, 0
        for _ in tf.range(tf.shape(x)[0]):
            total, k = total + x[k], 1 - k
        return total

    assert alternate(tf.range(1.0, 6.0)) == 1 + 2 + 1 + 2 + 1


def test_rows_join_an_array_that_holds_another_shape():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def extended(prompt):
        tokens = tf.TensorArray(tf.int32, 1, dynamic_size=True, infer_shape=False).write(0, prompt)
        for t in tf.range(tf.shape(prompt)[0]):
            tokens = tokens.write(t + 1, [prompt[t] * 10])
        return tokens.concat()

    assert extended(tf.constant([1, 2, 3])).numpy().tolist() == [1, 2, 3, 10, 20, 30]


def test_a_long_loop_over_rows_of_different_lengths_stays_on_the_host():
    rows = tf.ragged.range(tf.range(800) % 3)

    assert tf.function(lambda r: tf.map_fn(lambda x: x * 2, r))(rows).to_list() == (rows * 2).to_list()
