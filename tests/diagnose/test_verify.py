import itertools

import numpy as np
import pytest

from tf2jax_ctrl import from_jax, verify

pytestmark = pytest.mark.jax_only


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sound_model_passes_and_leaves_no_mark(tf, dtype):
    w, steps = tf.Variable(np.eye(3, dtype=dtype) * 0.9), tf.Variable(0)

    def model(xs, limit):
        h = tf.scan(lambda h, x: tf.tanh(tf.linalg.matvec(w, h) + x), xs)[-1]
        while tf.norm(h) < limit:
            h *= 1.7
            steps.assign_add(1)
        return {"h": h + tf.random.normal([3], dtype=dtype), "steps": steps}

    tf.random.set_seed(1)
    verify(model, np.linspace(-1, 1, 12, dtype=dtype).reshape(4, 3), dtype(9))
    after = tf.random.normal([])
    tf.random.set_seed(1)
    assert after == tf.random.normal([]) and steps.numpy() == 0


def test_names_the_output_the_loop_and_the_first_step(tf):
    def model(x):
        weights = iter([1.0, 1.0, 5.0, 1.0])  # a compiled loop sees only the first
        total = 0.0
        for _ in tf.range(4):
            total += next(weights) * x
        return {"same": x, "total": total}

    line = model.__code__.co_firstlineno + 3
    words = rf"result\['total'\] is 4.0 on JAX but 8.0 .*:{line} first differs at step 3: `total`"
    with pytest.raises(AssertionError, match=words):
        verify(model, np.float32(1))


def test_blames_the_inner_loop_also_in_lanes(tf):
    def lane(x):
        counter = itertools.count()
        return tf.foldl(lambda total, _: total + next(counter), tf.range(3), x)

    line = lane.__code__.co_firstlineno + 2
    with pytest.raises(AssertionError, match=f"foldl at .*:{line} first differs at step 2"):
        verify(lambda xs: tf.map_fn(lambda row: tf.vectorized_map(lane, row), xs), np.ones((2, 2), np.int32))


def test_catches_a_difference_in_a_variable_alone(tf):
    total = tf.Variable(0, name="total")

    def model(xs):
        counter = itertools.count()
        for _ in xs:
            total.assign_add(next(counter))

    with pytest.raises(AssertionError, match="'total:0' is 0 on JAX but 3 on NumPy"):
        verify(model, np.ones(3))
    assert total.numpy() == 0


@pytest.mark.parametrize("slope", [2.2, 0.0, np.nan])
def test_catches_a_wrong_gradient(tf, slope):
    double = tf.custom_gradient(lambda x: (2.0 * x, lambda dy: slope * dy))

    def model(good, bad):
        return good**2, tf.map_fn(double, bad)

    args = np.float32([1, 2]), np.float32([3, 4])
    with pytest.raises(AssertionError, match=r"gradient of result\[1\] for args\[1\]"):
        verify(model, *args)
    verify(model, *args, gradients=False)


def test_catches_a_wrong_gradient_of_a_variable(tf):
    w = tf.Variable(2.0, name="w")
    with pytest.raises(AssertionError, match="'w:0'"):
        verify(lambda x: x * w * tf.stop_gradient(w), np.float32(3))
    assert w.numpy() == 2


def test_no_gradient_is_expected_through_an_assignment(tf):
    mean = tf.Variable(1.0)

    def model(xs, slope=1.0):
        skewed = tf.custom_gradient(lambda x: (x, lambda dy: slope * dy))
        return tf.map_fn(lambda x: skewed(x) * mean.assign(0.5 * (mean + x)), xs)

    verify(model, np.float32([1, 2, 4]))
    with pytest.raises(AssertionError, match=r"args\[0\]"):
        verify(model, np.float32([1, 2, 4]), 1.5)
    assert mean.numpy() == 1


def test_a_training_step_is_checked_against_numpy(tf):
    w = tf.Variable(2.0)

    def train(xs, rates):
        rates = iter(rates)
        for x in xs:
            with tf.GradientTape() as tape:
                loss = (w * x - 1.0) ** 2
            w.assign_sub(next(rates) * tape.gradient(loss, w))
        return w * w

    verify(train, np.float32([1, 2]), [0.1, 0.1])
    with pytest.raises(AssertionError, match="on NumPy"):
        verify(train, np.float32([1, 2]), [0.1, 0.2])
    assert w.numpy() == 2


def test_a_small_entry_is_not_hidden_by_a_large_one(tf):
    def model(x):
        weights, total = iter([1.0, 3.0, 5.0]), 0.0
        for _ in tf.range(3):
            total += next(weights) * x
        return tf.stack([total, 1e6])

    with pytest.raises(AssertionError, match=r"3.0 on JAX but 9.0 on NumPy, at index \[0\]"):
        verify(model, np.float32(1), gradients=False)


def test_one_wrong_element_of_a_gradient_is_named(tf):
    def model(x):
        # A compiled loop sees only the first place, and the value is the same at either.
        places, total = iter([7, 8]), tf.reduce_sum(x[:7])
        for _ in tf.range(2):
            total += x[next(places)]
        return total

    with pytest.raises(AssertionError, match=r"gradient of result for args\[0\] is .* at index \[7\]"):
        verify(model, np.ones(9, np.float32))


def test_jax_code_inside_leaves_the_gradient_to_finite_differences(tf):
    with pytest.warns(UserWarning, match="only finite differences"):
        verify(lambda x: from_jax(lambda y: y * y)(x), np.float32([1, 2]))
