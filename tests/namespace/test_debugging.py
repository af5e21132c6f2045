import numpy as np
import pytest

# The assertion, arguments that pass, and arguments that fail.
ON_VALUES = [
    ("assert_equal", ([1, 1], 1), ([1, 2], 1)),
    ("assert_none_equal", ([2, 3], 1), ([2, 1], 1)),
    ("assert_less", ([0.0, 0.5], 1.0), ([0.0, 1.0], 1.0)),
    ("assert_less_equal", ([0.0, 1.0], 1.0), ([0.0, np.nan], 1.0)),
    ("assert_greater", ([2, 3], 1), ([2, 1], 1)),
    ("assert_greater_equal", ([2, 1], 1), ([2, 0], 1)),
    ("assert_positive", ([1, 2],), ([1, 0],)),
    ("assert_negative", ([-1, -2],), ([-1, 0],)),
    ("assert_non_negative", ([1, 0],), ([1, -1],)),
    ("assert_non_positive", ([-1, 0],), ([-1, 1],)),
    ("assert_near", ([1.0, 1.0000001], 1.0), ([1.0, 1.001], 1.0)),
    ("assert_all_finite", ([1.0, 2.0],), ([1.0, np.inf],)),
    ("check_numerics", ([1.0, 2.0],), ([1.0, np.nan],)),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("name", "good", "bad"), ON_VALUES)
def test_assertions_on_values(tf, compiled, name, good, bad):
    def check(*args):
        getattr(tf.debugging, name)(*args, message="my words")

    check = tf.function(check) if compiled else check
    check(*map(tf.constant, good))
    with pytest.raises(tf.errors.InvalidArgumentError, match="my words"):
        check(*map(tf.constant, bad))


def test_an_eager_failure_shows_the_values_and_the_place(tf):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"(?s)1 of 3 fail, the first at \[1\].*x: \[7\]"
    ):
        tf.debugging.assert_less([1, 7, 2], 5)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"too big \[0 1 \.\.\.\]"):
        tf.Assert(False, ["too big", tf.range(9)], summarize=2)


def test_an_empty_tensor_passes(run, tf):
    assert run(tf.debugging.assert_positive, np.zeros(0)) is None


def test_a_failure_in_a_loop_keeps_the_writes_before_it(tf):
    steps = tf.Variable(0)

    @tf.function
    def count(n):
        for i in tf.range(n):
            tf.Assert(i < 3, ["too far"])
            steps.assign_add(1)

    count(tf.constant(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
        count(tf.constant(5))
    assert steps.numpy() == 3 + 3


def test_finished_lanes_and_untaken_branches_do_not_fail(run, tf):
    def count_down(n):
        def body(i):
            tf.debugging.assert_positive(i)
            tf.cond(i > 100, lambda: tf.Assert(False, ["never"]), tf.no_op)
            return [i - 1]

        return tf.while_loop(lambda i: i > 0, body, [n])[0]

    assert run(lambda ns: tf.vectorized_map(count_down, ns), [0, 3, 1]).numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "good", "bad", "error"),
    [
        ("assert_rank", ([1], 1), ([1], 2), ValueError),
        ("assert_rank_at_least", ([[1]], 1), (1, 1), ValueError),
        ("assert_rank_in", ([1], [0, 1]), ([1], [0, 2]), ValueError),
        ("assert_scalar", (1,), ([1],), ValueError),
        ("assert_type", (1, "int32"), (1, "int64"), TypeError),
        ("assert_integer", (1,), (1.0,), TypeError),
        ("assert_proper_iterable", ([1],), (np.ones(1),), TypeError),
        ("assert_same_float_dtype", ([np.ones(1)],), ([np.ones(1)], "float32"), ValueError),
        (
            "assert_shapes",
            ([([[1, 2]], ("N", 2)), ([1], "N")],),
            ([([[1, 2]], (..., "N")), ([1], "N")],),
            ValueError,
        ),
    ],
)
def test_static_assertions(tf, name, good, bad, error):
    getattr(tf.debugging, name)(*good)
    with pytest.raises(error):
        getattr(tf.debugging, name)(*bad)


def test_checking_every_op_points_to_jax(tf):
    with pytest.raises(NotImplementedError, match="jax_debug_nans"):
        tf.debugging.enable_check_numerics()
