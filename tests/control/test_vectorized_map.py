import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_each_lane_stops_on_its_own(tf, run):
    def lane(x):
        return tf.while_loop(
            lambda n, v: v < 100.0, lambda n, v: (n + 1, v * 2.0), (0, x), maximum_iterations=5
        )[0]

    assert_array_equal(run(lambda xs: tf.vectorized_map(lane, xs), [1.0, 7, 200, 30]), [5, 4, 0, 2])


def test_python_control_flow_is_converted_even_eagerly(tf, run):
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    assert_array_equal(run(lambda ns: tf.vectorized_map(collatz, ns), [1, 6, 7]), [0, 8, 16])


def test_idle_lanes_neither_hang_nor_fail_checks(tf, run):
    def lane(step):
        def climb():
            tf.debugging.assert_positive(step)
            return tf.while_loop(lambda k: k < 7, lambda k: [k + step], [0])[0]

        return tf.cond(step > 0, climb, lambda: -1)

    assert_array_equal(run(lambda steps: tf.vectorized_map(lane, steps), [2, 0, 3]), [8, -1, 9])


def test_a_check_that_fails_in_one_lane_raises(tf, run):
    with pytest.raises(tf.errors.InvalidArgumentError, match="5"):
        run(lambda indices: tf.vectorized_map(lambda i: tf.gather([1, 2], i), indices), [0, 5, 1])


def test_one_row_is_shared_and_constants_are_tiled(tf, run):
    found = run(lambda a, b: tf.vectorized_map(lambda e: (e[0] * e[1], 7, None), (a, b)), [1, 2, 3], [10])
    assert (found[0].numpy().tolist(), found[1].numpy().tolist(), found[2]) == ([10, 20, 30], [7] * 3, None)


def test_lanes_that_assign_take_turns(tf, run):
    total = tf.Variable(0)
    run(lambda xs: tf.vectorized_map(lambda x: total.assign_add(x) * 0, xs), [1, 2, 3])
    assert total.numpy() == 6


def test_pfor_counts_lanes_and_nests(tf, run):
    assert_array_equal(
        run(lambda x: tf.pfor(lambda i: tf.pfor(lambda j: x * i + j, 2), 2), 10), [[0, 1], [10, 11]]
    )
    assert run(lambda x: tf.pfor(lambda i: tf.stack([x, x]), 0), 1).shape == [0, 2]


@pytest.mark.filterwarnings("ignore:.*op by op")
def test_lanes_with_shapes_of_their_own_run_in_turn(tf):
    def fn(ns):
        return tf.vectorized_map(lambda n: tf.reduce_sum(tf.ones([n])), ns)

    for call in (fn, tf.function(fn)):
        assert_array_equal(call(tf.constant([1, 3])), [1, 3])


def test_unequal_lengths(tf):
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 rows"):
        tf.vectorized_map(lambda e: e[0], (tf.ones([2]), tf.ones([3])))


def test_an_untaken_branch_puts_no_nan_into_a_shared_gradient(tf, run):
    def fn(xs, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            ys = tf.vectorized_map(lambda x: tf.cond(x > 0.0, lambda: w * tf.math.log(x), lambda: w * x), xs)
        return tape.gradient(ys, w)

    assert_allclose(run(fn, [4.0, 0.0, -9.0], 2.0), np.log(4) - 9, rtol=1e-6)
