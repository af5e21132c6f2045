import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl._core.funnel import apply


def gradient(tf, fn, *args):
    with tf.GradientTape() as tape:
        tape.watch(args)
        y = fn(*args)
    return tape.gradient(y, args)


def power_past_10(tf, x, **options):
    """x**4, for x = 2."""
    return tf.while_loop(lambda v: v < 10.0, lambda v: [v * x], [x], **options)[0]


@pytest.mark.parametrize("options", [{}, {"maximum_iterations": 50}])
def test_first_second_and_third_order_through_a_loop(tf, run, options):
    def order(n):
        inner = (lambda x: power_past_10(tf, x, **options)) if n == 1 else order(n - 1)
        return lambda x: gradient(tf, inner, x)[0]

    assert [run(order(n), 2.0).numpy() for n in (1, 2, 3)] == [32, 48, 48]


def test_a_source_that_does_not_reach_the_target_gets_none_eagerly_and_zeros_in_a_graph(tf, run):
    recorded = []

    def fn(a, b, c):
        def body(i, x, y):
            return i + 1, tf.cond(i > 0, lambda: x * c, lambda: x), y * 2.0

        recorded.append(tf.is_symbolic_tensor(a))
        return tf.while_loop(lambda i, *_: i < 3, body, (tf.constant(0), a, b))[1]

    da, db, dc = run(lambda *args: gradient(tf, fn, *args), 2.0, 3.0, 5.0)
    assert (da.numpy(), dc.numpy()) == (25, 20) and (db.numpy() == 0 if recorded[0] else db is None)


def test_unwatched_stopped_and_integer_sources(tf, run):
    def fn(x, w, n):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, n])
            y = tf.stop_gradient(x) * w * tf.cast(n, tf.float32)
        return tape.gradient(y, [x, w, n]), tape.gradient(y, x, unconnected_gradients="zero")

    found, zero = run(fn, 1.0, 2.0, 3)
    assert found == [None] * 3 and zero.numpy() == 0


def test_a_target_is_its_own_source_even_unwatched(tf):
    x = tf.constant(3.0)
    assert tf.GradientTape().gradient(x, x).numpy() == 1


def test_back_prop_false_stops_the_gradient_only_in_a_graph(tf):
    def slope(x):
        return gradient(tf, lambda x: x + power_past_10(tf, x, back_prop=False), x)[0]

    assert (slope(tf.constant(2.0)).numpy(), tf.function(slope)(tf.constant(2.0)).numpy()) == (33, 1)


def test_trainable_variables_are_watched_in_loops_and_functions(tf, run):
    rate, shift = tf.Variable(2.0), tf.Variable(0.0, trainable=False)
    model = tf.function(lambda x: tf.foldl(lambda a, _: a * rate + shift, tf.range(3), x))

    def fn(x):
        with tf.GradientTape() as tape:
            y = model(x) + model(2.0 * x)
        assert [v.ref() for v in tape.watched_variables()] == [rate.ref()]
        return tape.gradient(y, {"rate": rate, "shift": shift})

    found = run(fn, 1.0)
    assert (found["rate"].numpy(), found["shift"]) == (36, None)


def test_gradient_uses_the_value_that_each_read_saw(tf, run):
    v = tf.Variable(1.0)

    def step(total, _):
        v.assign_add(1.0)
        return total + v * v

    def fn(start):
        with tf.GradientTape() as tape:
            y = tf.foldl(step, tf.range(3), start)
        return tape.gradient(y, v)

    assert run(fn, 0.0).numpy() == 2 * (2 + 3 + 4)
    assert v.numpy() == 4


def test_an_unused_result_of_a_function_puts_no_nan_in(tf):
    both = tf.function(lambda x: (x * 3.0, tf.sqrt(x)))
    assert gradient(tf, lambda x: both(x)[0], tf.constant(0.0))[0].numpy() == 3


def test_second_order_through_a_function(tf):
    cube = tf.function(lambda x: x**3)
    assert gradient(tf, lambda x: gradient(tf, cube, x)[0], tf.constant(2.0))[0].numpy() == 12


def test_a_plain_tape_is_spent_once(tf):
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = x * x
        with tape.stop_recording():
            frozen = x * x
        y *= frozen
    assert tape.gradient(y, x, output_gradients=tf.constant(0.5)).numpy() == 27
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(y, x)


@pytest.mark.parametrize("use_pfor", [True, False])
def test_jacobians(tf, run, use_pfor):
    def fn(x, unused):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, unused])
            y = tf.transpose(tf.scan(tf.multiply, tf.transpose(x)))
        options = {"experimental_use_pfor": use_pfor}
        return *tape.jacobian(y, [x, unused], **options), tape.batch_jacobian(y, x, **options)

    full, none, batch = run(fn, [[2.0, 3.0], [4.0, 5.0]], 1.0)
    blocks = np.array([[[1, 0], [3, 2]], [[1, 0], [5, 4]]])
    assert_allclose(batch, blocks)
    assert_allclose(full, np.einsum("bij,bc->bicj", blocks, np.eye(2)))
    assert none is None


def test_hessian_as_the_jacobian_of_a_gradient(tf, run):
    def fn(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            (slope,) = gradient(tf, lambda x: tf.foldl(tf.multiply, x), x)
        return tape.jacobian(slope, x)

    assert_allclose(run(fn, [2.0, 3.0, 5.0]), [[0, 5, 3], [5, 0, 2], [3, 2, 0]])


def test_per_example_gradients(tf, run):
    w = tf.Variable([1.0, 2.0])

    def lane(row):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * row) ** 2
        return tape.gradient(loss, w)

    assert_allclose(run(lambda rows: tf.vectorized_map(lane, rows), [[1.0, 0], [1, 1]]), [[2, 0], [6, 6]])


def test_complex_gradients_are_conjugated(tf, run):
    square = tf.function(lambda z: tf.foldl(tf.multiply, tf.stack([z, z])))
    assert run(lambda z: gradient(tf, square, z)[0], np.complex64(1 + 2j)).numpy() == 2 - 4j


def test_forward_accumulator(tf, run):
    def fn(x):
        with tf.autodiff.ForwardAccumulator(x, 1.0) as outer:
            with tf.autodiff.ForwardAccumulator(x, 1.0) as inner:
                y = power_past_10(tf, x)
            first = inner.jvp(y)
            (slope,) = gradient(tf, lambda x: power_past_10(tf, x), x)
        return first, outer.jvp(first), outer.jvp(slope), outer.jvp(tf.constant(1.0))

    first, second, forward_over_reverse, none = run(fn, 2.0)
    assert (first.numpy(), second.numpy(), forward_over_reverse.numpy(), none) == (32, 48, 48, None)


@pytest.mark.filterwarnings("ignore:.*op by op")
@pytest.mark.parametrize("falls_back", [False, True])
def test_symbolic_gradients(tf, falls_back):
    w, calls = tf.Variable(3.0), tf.Variable(0)

    @tf.function
    def fn(x, n):
        calls.assign_add(1)
        h = power_past_10(tf, x) * (tf.reduce_sum(tf.ones([n])) if falls_back else 1.0)
        y = h * w + x
        return *tf.gradients(y, [x, w]), *tf.gradients(y, x, stop_gradients=h), *tf.hessians(y, x)

    assert [t.numpy() for t in fn(tf.constant(2.0), tf.constant(1))] == [97, 16, 1, 144]
    assert calls.numpy() == 1
    with pytest.raises(RuntimeError, match="GradientTape"):
        tf.gradients(w * w, w)


def test_bad_input(tf):
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        with pytest.raises(ValueError, match="convert_to_tensor"):
            tape.watch(np.ones(2))
        tape.watch(x)
        y = x * x
    with pytest.raises(ValueError, match="none.*zero"):
        tape.gradient(y, x, unconnected_gradients="nan")
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        tape.gradient(y, x, tf.ones([3]))
    assert_allclose(tape.gradient(y, x), [2, 4])


def test_an_op_with_no_rule_is_named_on_numpy_and_left_to_jax_otherwise(tf, backend_name):
    def thrice(xp, x):
        return x * 3

    if backend_name == "jax":
        assert gradient(tf, lambda x: apply(thrice, x), tf.constant(1.0))[0] == 3
    else:
        with pytest.raises(NotImplementedError, match="thrice has no gradient on NumPy.*JAX_MODE=1"):
            gradient(tf, lambda x: apply(thrice, x), tf.constant(1.0))
