"""A failure stops the program where it is: the writes before it stay, and none after it happens."""

import contextlib
import itertools
import signal
import sys
import threading

import pytest

from tests.programs.runner import compiling_at_once


def python_for(tf, step, xs):
    for x in tf.unstack(xs, 4):
        step(x)


def in_branches(tf, step, xs):
    python_for(tf, lambda x: tf.cond(x != 0, lambda: step(x), lambda: x), xs)


LOOPS = {
    "unrolled": python_for,
    "branches": in_branches,
    "calls": lambda tf, step, xs: python_for(tf, tf.function(step), xs),
    "while": lambda tf, step, xs: tf.while_loop(
        lambda i, _: i < 4, lambda i, _: (i + 1, step(xs[i])), (0, 0)
    ),
    "bounded": lambda tf, step, xs: tf.while_loop(
        lambda i, _: True, lambda i, _: (i + 1, step(xs[i])), (0, 0), maximum_iterations=4
    ),
    "scan": lambda tf, step, xs: tf.map_fn(step, xs),
    "nested scans": lambda tf, step, xs: tf.map_fn(lambda row: tf.map_fn(step, row), tf.reshape(xs, [2, 2])),
    "lanes": lambda tf, step, xs: tf.vectorized_map(step, xs),
}


@pytest.mark.parametrize("shape", [[4], [None]], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("loop", LOOPS)
def test_writes_stop_at_a_failed_check(tf, loop, shape):
    before, after, rows, last = tf.Variable(0), tf.Variable(0), tf.Variable([0, 0, 0]), tf.Variable(0)

    def step(x):
        before.assign_add(x)
        rows.scatter_nd_add([[0]], [x])
        tf.debugging.assert_positive(x)
        after.assign_add(x)
        rows.scatter_nd_add([[1]], [x])
        rows[2].assign(x)
        return x

    @tf.function(input_signature=[tf.TensorSpec(shape, tf.int32)])
    def run(xs):
        LOOPS[loop](tf, step, xs)
        last.assign(1)

    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.constant([1, 10, -100, 1000]))
    assert [v.numpy().tolist() for v in (before, after, rows, last)] == [-89, 11, [-89, 11, 10], 0]


def test_a_taped_call_that_fails_keeps_its_earlier_writes(tf):
    before, after = tf.Variable(0.0), tf.Variable(0.0)

    @tf.function
    def run(x):
        before.assign(x)
        tf.debugging.assert_positive(x)
        return after.assign(x) * x

    with tf.GradientTape(), pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.constant(-2.0))
    assert (before.numpy(), after.numpy()) == (-2, 0)


def test_sizes_that_do_not_fit_come_after_the_writes_before_them(tf):
    calls = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def run(x):
        calls.assign_add(1)
        return tf.reshape(x, [2]) * 2 + 1

    with compiling_at_once(), pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        run(tf.ones([3]))
    assert calls.numpy() == 1


def test_variables_and_an_iterator_stay_in_step(tf):
    total = tf.Variable(0.0)
    rows = iter(tf.data.Dataset.from_tensor_slices(["1", "2", "?", "4"]).map(tf.strings.to_number))

    @tf.function
    def train(rows):
        for row in rows:
            total.assign_add(row)

    with pytest.raises(tf.errors.InvalidArgumentError):
        train(rows)
    train(rows)
    assert total.numpy() == 7


def interrupted_at_each_call(fn):
    """Runs `fn` again and again, with Ctrl-C one call of a Python function later each time."""
    for place in itertools.count():
        calls, was_raised = itertools.count(), True

        def hook(frame, event, argument, calls=calls, place=place):
            if event == "call" and next(calls) == place:
                signal.raise_signal(signal.SIGINT)

        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            try:
                sys.setprofile(hook)
                fn()
            except ValueError as error:
                # The caches of newer JAX report an interrupt of their own comparisons like this.
                if "KeyboardInterrupt" not in str(error):
                    raise
                raise KeyboardInterrupt from error
            finally:
                sys.setprofile(None)
            was_raised = False
        signal.signal(signal.SIGINT, previous)
        if next(calls) <= place:
            return
        assert was_raised
        yield


@pytest.mark.jax_only
@pytest.mark.parametrize("shape", [[], None])
def test_ctrl_c_tears_no_compiled_step_and_leaves_no_lock_or_mode_behind(tf, shape):
    counters = [tf.Variable(0.0) for _ in range(3)]
    step = tf.function(
        lambda x: [v.assign_add(tf.reduce_sum(x)) for v in counters][0], [tf.TensorSpec(shape)]
    )
    with compiling_at_once():
        step(1.0)
        for _ in interrupted_at_each_call(lambda: step(1.0)):
            assert len(set(map(float, counters))) == 1 and tf.executing_eagerly()
    for _ in interrupted_at_each_call(lambda: counters[0].assign_add(1.0)):
        other = threading.Thread(target=counters[1].assign, args=[1.0], daemon=True)
        other.start()
        other.join(20)
        assert not other.is_alive()
