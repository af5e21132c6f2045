import numpy as np
import pytest


def test_constants(tf):
    assert tf.zeros_initializer()([2], tf.int32).numpy().tolist() == [0, 0]
    assert tf.ones_initializer()([1]).dtype == tf.float32
    assert tf.constant_initializer([1, 2, 3, 4])([2, 2], tf.float32).numpy().tolist() == [[1, 2], [3, 4]]
    assert tf.compat.v1.constant_initializer(7)([2]).numpy().tolist() == [7.0, 7.0]
    with pytest.raises(TypeError, match="3 values"):
        tf.constant_initializer([1, 2, 3])([2, 2])


def test_a_seed_repeats_in_v2_and_moves_on_in_v1(tf):
    tf.random.set_seed(None)
    new, old = tf.random_normal_initializer(seed=1), tf.compat.v1.random_normal_initializer(seed=1)
    np.testing.assert_allclose([new([2]), new([2])], [[0.00633252, -0.02465083]] * 2, rtol=1e-5)
    np.testing.assert_allclose(
        [old([2]), old([2])], [[-0.8113182, 1.4845988], [1.3587774, 0.5417413]], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("make", "stddev"),
    [
        (lambda tf: tf.random_uniform_initializer(-3, 3), 3**0.5),
        (lambda tf: tf.random_normal_initializer(), 0.05),
        (lambda tf: tf.compat.v1.truncated_normal_initializer(), 0.8796),
        (lambda tf: tf.compat.v1.glorot_uniform_initializer(), (2 / (4 * 20 + 4 * 60)) ** 0.5),
        (lambda tf: tf.compat.v1.glorot_normal_initializer(), (2 / (4 * 20 + 4 * 60)) ** 0.5),
        (lambda tf: tf.compat.v1.variance_scaling_initializer(2.0), (2 / (4 * 20)) ** 0.5),
    ],
)
def test_spread_also_after_a_round_trip_through_the_config(tf, make, stddev):
    tf.random.set_seed(0)
    initializer = type(make(tf)).from_config(make(tf).get_config())
    assert np.std(initializer([4, 20, 60])) == pytest.approx(stddev, rel=0.04)


def test_orthogonal(tf):
    wide = tf.compat.v1.orthogonal_initializer(2.0)([3, 5]).numpy()
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
