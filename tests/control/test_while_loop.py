import collections

import numpy as np
import pytest

Point = collections.namedtuple("Point", "x y")


def double_below_100(tf, x, **options):
    return tf.while_loop(lambda n, v: v < 100.0, lambda n, v: (n + 1, v * 2.0), (0, x), **options)


def values(tf, nest):
    return tf.nest.map_structure(lambda t: t.numpy().tolist(), nest)


@pytest.mark.parametrize(("bound", "steps"), [(None, 6), (-1, 0), (0, 0), (5, 5), (7, 6), (2**31 - 1, 6)])
def test_stops_at_the_condition_or_the_bound(tf, run, bound, steps):
    result = run(lambda x: double_below_100(tf, x, maximum_iterations=bound), 3.0)
    assert values(tf, tuple(result)) == (steps, 3.0 * 2**steps)


def test_bound_may_be_a_tensor(tf, run):
    assert run(lambda x, n: double_below_100(tf, x, maximum_iterations=2 * n)[0], 3.0, 2).numpy() == 4


def test_state_keeps_its_structure_and_dtypes(tf, run):
    def body(i, state):
        point = state["p"]
        return i + 1, {"none": None, "p": Point(point.y, point.x + point.y), "wide": state["wide"] * 2**20}

    def fn(x):
        state = {"p": Point(x, x), "wide": np.int64(1), "none": None}
        return tf.while_loop(lambda i, _: i < 3, body, (tf.constant(0), state))[1]

    result = run(fn, 1.0)
    assert result["none"] is None and isinstance(result["p"], Point)
    assert values(tf, result["p"]) == (3.0, 5.0)
    assert (result["wide"].dtype, result["wide"].numpy()) == (tf.int64, 2**60)


def test_a_single_variable_may_be_returned_bare(tf, run):
    assert values(tf, list(run(lambda i: tf.while_loop(lambda i: i < 5, lambda i: i + 2, [i]), 0))) == [6]


def test_eager_body_is_plain_python(tf):
    seen = []

    def body(v):
        seen.append(v.numpy().tolist())
        return [tf.concat([v, v[-1:] + 1], 0)]

    tf.while_loop(lambda v: len(v) < 3, body, [tf.constant([1])])
    assert seen == [[1], [1, 2]]


def test_condition_with_a_side_effect_runs_once_more_than_the_body(tf, run):
    tests = tf.Variable(0)

    def fn(n):
        return tf.while_loop(
            lambda i: (tests.assign_add(1) > 0) & (i < n), lambda i: [i + 1], [tf.constant(0)]
        )

    run(fn, 3)
    assert tests.numpy() == 4


def test_variable_written_in_the_body_is_read_by_the_condition(tf, run):
    fuel = tf.Variable(10)

    def body(steps):
        fuel.assign_sub(3)
        return [steps + 1]

    assert run(lambda s: tf.while_loop(lambda _: fuel > 0, body, [s])[0], 0).numpy() == 4
    assert fuel.numpy() == -2


def test_state_that_passes_through_stays_usable_as_a_shape(tf, run):
    def fn(x):
        _, n = tf.while_loop(lambda v, n: v < 9.0, lambda v, n: (v * 2.0, n), (x, tf.constant(3)))
        return tf.zeros([n])

    assert run(fn, 1.0).shape == [3]


def test_the_body_can_use_it_as_a_shape_too(tf, run):
    def body(i, n, total):
        return i + 1, n, total + tf.reduce_sum(tf.ones([n]))

    start = (tf.constant(0), tf.constant(2))
    assert run(lambda x: tf.while_loop(lambda i, *_: i < 3, body, (*start, x))[2], 1.0).numpy() == 7


@pytest.mark.filterwarnings("ignore:.*op by op")
def test_an_integer_that_changes_only_later_is_not_taken_for_a_constant(tf):
    def body(i, n, total):
        return i + 1, tf.cond(i > 0, lambda: n + 1, lambda: n), total + tf.reduce_sum(tf.ones([n]))

    loop = tf.function(lambda x: tf.while_loop(lambda i, *_: i < 4, body, (0, 2, x))[2])
    assert loop(tf.constant(0.0)).numpy() == 2 + 2 + 3 + 4


@pytest.mark.filterwarnings("ignore:.*op by op")
def test_state_whose_shape_comes_from_data_may_change_it(tf):
    @tf.function
    def last_positive(x):
        return tf.while_loop(lambda v: tf.size(v) > 1, lambda v: [v[1:]], [tf.boolean_mask(x, x > 0)])[0]

    assert last_positive(tf.constant([1, -2, 3])).numpy().tolist() == [3]


@pytest.mark.filterwarnings("ignore:.*op by op")
def test_shape_invariants_let_state_grow(tf):
    @tf.function
    def squares(n):
        body = lambda i, s: (i + 1, tf.concat([s, [i * i]], 0))  # noqa: E731
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        return tf.while_loop(lambda i, _: i < n, body, (0, tf.zeros([0], tf.int32)), shapes)[1]

    assert squares(tf.constant(4)).numpy().tolist() == [0, 1, 4, 9]
    assert squares(tf.constant(0)).shape == [0]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda tf, v: tf.cast(v, tf.float64), TypeError, r"loop_vars\[1\]\['v'\].*float32.*float64.*Cast"),
        (
            lambda tf, v: tf.concat([v, v], 0),
            ValueError,
            r"loop_vars\[1\]\['v'\].*\(1,\).*\(2,\).*invariants",
        ),
        (lambda tf, v: (v, v), ValueError, r"loop_vars\[1\]\['v'\].*single value.*tuple of 2"),
        (lambda tf, v: None, ValueError, r"loop_vars\[1\]\['v'\].*float32 tensor.*None"),
    ],
)
def test_state_that_changes_kind_is_named(tf, change, error, words):
    @tf.function
    def fn(x):
        return tf.while_loop(
            lambda i, s: i < 3, lambda i, s: (i + 1, {"v": change(tf, s["v"])}), (0, {"v": x})
        )

    with pytest.raises(error, match=words):
        fn(tf.constant([1.0]))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"body": 1.0}, TypeError, "body.*callable"),
        ({"cond": None}, TypeError, "cond.*callable"),
        ({"loop_vars": []}, ValueError, "empty"),
        ({"parallel_iterations": 0}, TypeError, "positive"),
        ({"maximum_iterations": [1, 2]}, ValueError, "scalar"),
        ({"maximum_iterations": 1.5}, TypeError, "integer"),
    ],
)
def test_bad_arguments(tf, options, error, words):
    with pytest.raises(error, match=words):
        tf.while_loop(**{"cond": lambda i: i < 1, "body": lambda i: [i + 1], "loop_vars": [0], **options})


def test_a_failed_check_ends_a_loop_that_would_not_end(tf):
    @tf.function
    def search(xs):
        return tf.while_loop(lambda i: tf.gather(xs, i) < 9, lambda i: [i + 1], [0])

    assert search(tf.constant([1, 9]))[0].numpy() == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        search(tf.constant([1, 2]))


def test_a_loop_does_not_start_after_a_failed_check(tf):
    @tf.function
    def climb(step):
        tf.debugging.assert_positive(step)
        return tf.while_loop(lambda k: k < 7, lambda k: [k + step], [0])

    with pytest.raises(tf.errors.InvalidArgumentError):
        climb(tf.constant(0))


@pytest.mark.jax_only
def test_tensor_from_a_body_cannot_leak(tf):
    leaked = []

    @tf.function(autograph=False)
    def fn(x):
        tf.while_loop(lambda v: v < 9.0, lambda v: (leaked.append(v * 2.0), [v + 1.0])[1], [x])
        return leaked[0] + 1.0

    with pytest.raises(ValueError, match="used outside"):
        fn(tf.constant(1.0))
