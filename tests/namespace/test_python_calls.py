import time

import numpy as np
import pytest

import tf2jax_ctrl

pytestmark = pytest.mark.filterwarnings("ignore:.*runs Python")


@pytest.mark.parametrize("op", ["py_function", "numpy_function"])
def test_python_runs_once_a_step_and_sees_current_variables(tf, op):
    total, seen = tf.Variable(0), []

    def look(i):
        seen.append((int(i), int(total.numpy()), tf.executing_eagerly()))
        return np.arange(int(i), dtype=np.int32)

    @tf.function
    def loop(n):
        for i in tf.range(n):
            total.assign_add(tf.size(getattr(tf, op)(look, [i], tf.int32)))

    loop(tf.constant(4))
    assert seen == [(0, 0, True), (1, 0, True), (2, 1, True), (3, 3, True)]


def test_results_follow_tout(tf):
    pair = tf.py_function(lambda x: (x, 2), [1.5], [tf.float32, tf.TensorSpec([], tf.float64)])
    assert [(x.dtype, x.numpy()) for x in pair] == [(tf.float32, 1.5), (tf.float64, 2)]
    assert tf.py_function(lambda: None, [], []) == []
    assert tf.py_function(Tout=tf.int32)(lambda x, y: x.numpy() + y.numpy())(1, 2) == 3
    assert tf.numpy_function(Tout=tf.float32)(np.square)(tf.constant(3.0)) == 9


@pytest.mark.parametrize(
    ("func", "error"),
    [
        (lambda x: x, "InvalidArgumentError"),
        (lambda x: int("a"), "InvalidArgumentError"),
        (lambda x: None, "InvalidArgumentError"),
        (lambda x: next(iter([])), "OutOfRangeError"),
        (lambda x: {}[0], "UnknownError"),
    ],
)
@pytest.mark.parametrize("op", ["py_function", "numpy_function"])
def test_failures_have_the_classes_of_an_op(tf, op, func, error):
    with pytest.raises(getattr(tf.errors, error), match=op):
        tf.function(lambda: getattr(tf, op)(func, [1.0], tf.int32))()


def test_only_py_function_has_a_gradient(tf):
    x = tf.Variable(3.0)
    with tf.GradientTape(persistent=True) as tape:
        square = tf.function(lambda op, x: op(lambda x: x * x, [x], tf.float32))
        results = [square(op, x) for op in (tf.py_function, tf.numpy_function)]
    assert [tape.gradient(y, x) for y in results] == [6, None]


def test_lanes_run_one_by_one(tf):
    mapped = tf.vectorized_map(
        lambda x: tf.numpy_function(np.sort, [x], tf.int32), tf.constant([[2, 1], [3, 0]])
    )
    assert mapped.numpy().tolist() == [[1, 2], [0, 3]]


@pytest.mark.jax_only
def test_jit_compile_refuses(tf):
    with pytest.raises(tf2jax_ctrl.DynamicShapeError, match="test_python_calls.py.*py_function runs Python"):
        tf.function(lambda: tf.py_function(lambda: 1, [], tf.int32), jit_compile=True)()


def test_a_timestamp_is_not_frozen_into_a_trace(tf, monkeypatch):
    now = tf.function(lambda: tf.timestamp())
    for seconds in (1.5, 2.5):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: seconds)
        assert now() == seconds
