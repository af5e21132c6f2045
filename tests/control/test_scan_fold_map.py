import numpy as np
import pytest
from numpy.testing import assert_array_equal

DIGITS = [1, 2, 3]


def number(total, digit):
    return 10 * total + digit


@pytest.mark.parametrize(
    ("op", "options", "expected"),
    [
        ("scan", {}, [1, 12, 123]),
        ("scan", {"reverse": True}, [321, 32, 3]),
        ("scan", {"initializer": 9}, [91, 912, 9123]),
        ("scan", {"initializer": 9, "reverse": True}, [9321, 932, 93]),
        ("foldl", {}, 123),
        ("foldr", {}, 321),
        ("foldl", {"initializer": 9}, 9123),
        ("foldr", {"initializer": 9}, 9321),
    ],
)
def test_order_and_initializer(tf, run, op, options, expected):
    assert run(lambda xs: getattr(tf, op)(number, xs, **options), DIGITS).numpy().tolist() == expected


def test_nested_elements_and_state(tf, run):
    def step(state, row):
        return {"sum": state["sum"] + row[0], "top": tf.maximum(state["top"], row[1])}

    found = run(
        lambda a, b: tf.scan(step, (a, b), {"sum": 0, "top": tf.zeros([2])}), [1, 2], [[1.0, 5], [3, 2]]
    )
    assert_array_equal(found["sum"], [1, 3])
    assert_array_equal(found["top"], [[1, 5], [3, 5]])


def test_one_element_and_none(tf, run):
    assert run(lambda xs: tf.scan(number, xs), [7]).numpy().tolist() == [7]
    empty = np.zeros((0, 2), np.float32)
    assert run(lambda xs: tf.scan(tf.add, xs, tf.ones([2])), empty).shape == [0, 2]
    assert run(lambda xs: tf.foldl(tf.add, xs, tf.ones([2])), empty).numpy().tolist() == [1, 1]
    with pytest.raises(tf.errors.OpError, match="initializer"):
        run(lambda xs: tf.foldl(tf.add, xs), empty)


def test_map_fn_follows_its_output_signature(tf, run):
    signature = {"best": tf.int64, "head": tf.TensorSpec([None], tf.float32)}

    def fn(rows):
        return tf.map_fn(lambda r: {"best": tf.argmax(r), "head": r[:1]}, rows, fn_output_signature=signature)

    found = run(fn, [[1.0, 5], [7, 0]])
    assert_array_equal(found["best"], np.int64([1, 0]), strict=True)
    assert_array_equal(found["head"], [[1], [7]])


def test_map_fn_of_no_rows_knows_its_shape_in_a_graph(tf):
    calls = tf.Variable(0)

    def twice(row):
        calls.assign_add(1)
        return tf.concat([row, row], 0)

    assert tf.function(lambda xs: tf.map_fn(twice, xs))(tf.zeros([0, 3])).shape == [0, 6]
    assert calls.numpy() == 0


def test_variable_keeps_every_update(tf, run):
    total = tf.Variable(0)
    found = run(lambda xs: tf.map_fn(lambda x: total.assign_add(x) + 0, xs), DIGITS)
    assert (found.numpy().tolist(), total.numpy()) == ([1, 3, 6], 6)


def test_errors_name_the_way_out(tf, run):
    with pytest.raises(ValueError, match=r"elems\[1\] has 2 rows but elems\[0\] has 3"):
        run(lambda xs: tf.scan(lambda a, e: a, (xs, xs[1:])), DIGITS)
    with pytest.raises(ValueError, match="scalar"):
        run(lambda xs: tf.map_fn(tf.square, [1, 2]), DIGITS)
    with pytest.raises(tf.errors.InvalidArgumentError, match="float32, not int32.*fn_output_signature"):
        run(lambda xs: tf.map_fn(lambda x: tf.cast(x, tf.float32), xs), DIGITS)
    with pytest.raises(ValueError, match="fn_output_signature"):
        run(lambda xs: tf.map_fn(lambda x: (x, x), xs), DIGITS)
    with pytest.raises(TypeError, match="accumulator.*int32.*float64"):
        run(lambda xs: tf.scan(lambda a, e: a / e, xs), DIGITS)
    with pytest.raises(TypeError, match="callable"):
        run(lambda xs: tf.foldl(None, xs), DIGITS)


@pytest.mark.jax_only
@pytest.mark.parametrize("op", ["scan", "foldl", "foldr"])
def test_body_is_traced_once(tf, op):
    traces = []
    tf.function(lambda xs: getattr(tf, op)(lambda a, e: (traces.append(1), a + e)[1], xs))(tf.ones([500]))
    assert len(traces) == 1
