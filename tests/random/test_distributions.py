"""The distributions whose numbers are this package's own: their laws, and agreement between backends."""

import numpy as np
import pytest
from scipy import stats

import tf2jax_ctrl

SEED, N = [3, 14], 20_000
LEVEL = 1e-3


def assert_counts_follow(drawn, law):
    edges = np.unique(law.ppf(np.linspace(0.02, 0.98, 15)))
    observed = np.bincount(np.searchsorted(edges, drawn), minlength=len(edges) + 1)
    expected = np.diff([0, *law.cdf(edges), 1]) * len(drawn)
    assert not observed[expected == 0].any()
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > LEVEL


def test_gamma(tf):
    alphas = [0.05, 0.9, 1.0, 4.5, 1e4]
    drawn = tf.random.stateless_gamma([N, 5], SEED, alphas, 2.0, tf.float64).numpy()
    for column, alpha in zip(drawn.T, alphas):
        assert stats.kstest(column, stats.gamma(alpha, scale=0.5).cdf).pvalue > LEVEL


def test_poisson(tf):
    rates = [0.3, 9.9, 10.0, 57.0, 1e6]
    for column, rate in zip(tf.random.stateless_poisson([N, 5], SEED, rates).numpy().T, rates):
        assert_counts_follow(column, stats.poisson(rate))


def test_binomial(tf):
    counts, probs = [1.0, 12.0, 40.0, 1000.0, 1e6], [0.4, 0.9, 0.5, 0.97, 1e-6]
    drawn = tf.random.stateless_binomial([N, 5], SEED, counts, probs).numpy()
    for column, n, p in zip(drawn.T, counts, probs):
        assert_counts_follow(column, stats.binom(n, p))


def test_bounded_normal_also_far_in_a_tail(tf):
    low, high = np.array([-1, 3, -np.inf, 60, -9.0]), np.array([2, np.inf, np.inf, 61, -8.0])
    drawn = tf.random.stateless_parameterized_truncated_normal([N, 5], SEED, np.float64(0), 1, low, high)
    for column, a, b in zip(drawn.numpy().T, low, high):
        assert stats.kstest(column, stats.truncnorm(a, b).cdf).pvalue > LEVEL


def test_categorical_never_draws_a_masked_class(tf):
    drawn = tf.random.stateless_categorical([[-np.inf, np.log(3), -np.inf, 0, -np.inf]], N, SEED).numpy()
    assert set(drawn.ravel()) == {1, 3}
    assert stats.binomtest(int(np.sum(drawn == 1)), N, 0.75).pvalue > LEVEL


def test_every_order_is_as_likely_in_a_shuffle(tf):
    tf.random.set_seed(0)
    orders = [tuple(tf.random.shuffle([0, 1, 2]).numpy()) for _ in range(300)]
    assert len(set(orders)) == 6
    assert stats.chisquare([orders.count(order) for order in set(orders)]).pvalue > LEVEL


def test_parameters_at_the_edge(tf):
    assert tf.random.stateless_poisson([2], SEED, [0.0, np.inf], tf.float32).numpy().tolist() == [0, np.inf]
    assert np.isnan(tf.random.stateless_poisson([], SEED, np.nan, tf.float32))
    assert np.isnan(tf.random.stateless_gamma([2], SEED, [-1.0, np.nan])).all()
    assert tf.random.stateless_binomial([3], SEED, [5.0, 5.0, 0.0], [0.0, 1.0, 0.5]).numpy().tolist() == [
        0,
        5,
        0,
    ]
    assert tf.random.stateless_categorical([[-np.inf] * 2], 1, SEED).numpy().tolist() == [[2]]


def test_stateful_shapes_come_before_the_parameters(tf):
    assert tf.random.gamma([4], [[1.0], [2.0]], [1.0, 2.0, 3.0]).shape == (4, 2, 3)
    assert tf.random.poisson([0], [1.0, 2.0]).shape == (0, 2)
    assert tf.random.categorical(tf.zeros([0, 3]), 2).shape == (0, 2)
    assert tf.random.shuffle(tf.zeros([0, 3])).shape == (0, 3)


def test_backends_agree():
    def draws():
        tf = tf2jax_ctrl.tf
        tf.random.set_seed(5)
        return [
            tf.random.gamma([200], [0.5, 3.0]),
            tf.random.poisson([200], [2.0, 80.0]),
            tf.random.shuffle(tf.range(300)),
            tf.random.categorical(tf.random.normal([40, 9]), 7),
            tf.random.Generator.from_seed(1).binomial([300], 50.0, 0.4),
        ]

    with tf2jax_ctrl.use_backend("jax"):
        on_jax = draws()
    with tf2jax_ctrl.use_backend("numpy"):
        for found, expected in zip(draws(), on_jax):
            np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_gradients_are_those_of_the_mean(tf):
    alpha, beta, mean = tf.Variable(2.5), tf.Variable(2.0), tf.Variable(0.0)
    with tf.GradientTape() as tape:
        gamma = tf.random.stateless_gamma([N], SEED, alpha, beta)
        half_normal = tf.random.stateless_parameterized_truncated_normal([N], SEED, mean, 1.0, 0.0, np.inf)
        total = tf.reduce_mean(gamma + half_normal)
    expected = [1 / 2, -2.5 / 4, 1 - 2 / np.pi]
    np.testing.assert_allclose(tape.gradient(total, [alpha, beta, mean]), expected, rtol=0.02)


@pytest.mark.parametrize(
    ("draw", "error", "text"),
    [
        (lambda tf: tf.random.uniform([2], dtype=tf.int32), "ValueError", "needs a maxval"),
        (lambda tf: tf.random.uniform([2], dtype=tf.bool), "ValueError", "cannot give bool"),
        (lambda tf: tf.random.uniform([2], 3, 3, tf.int32), "InvalidArgumentError", "minval < maxval"),
        (lambda tf: tf.random.uniform([2], [0, 1], 3, tf.int32), "InvalidArgumentError", "scalars"),
        (lambda tf: tf.random.normal(3), "InvalidArgumentError", "must be a vector"),
        (lambda tf: tf.random.normal([-1]), "InvalidArgumentError", "negative"),
        (lambda tf: tf.random.normal([2**20, 2**20]), "ResourceExhaustedError", "in parts"),
        (lambda tf: tf.random.normal([1], seed=1.5), "TypeError", "integer"),
        (lambda tf: tf.random.stateless_normal([1], [1, 2, 3]), "InvalidArgumentError", r"shape \[2\]"),
        (lambda tf: tf.random.stateless_normal([1], SEED, alg="threefry"), "NotImplementedError", "philox"),
        (lambda tf: tf.random.stateless_normal([1], SEED, alg="other"), "ValueError", "other"),
        (lambda tf: tf.random.stateless_gamma([2], SEED, [1.0] * 3), "InvalidArgumentError", "broadcast"),
        (lambda tf: tf.random.categorical([0.0, 1.0], 1), "InvalidArgumentError", "batch, classes"),
        (lambda tf: tf.random.Generator.from_state([1, 2], "philox"), "ValueError", "three integers"),
    ],
)
def test_bad_arguments(tf, draw, error, text):
    with pytest.raises(Exception, match=text) as raised:
        draw(tf)
    assert raised.typename == error
