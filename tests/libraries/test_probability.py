"""Jobs of unmodified TensorFlow Probability, held to answers that have a closed form."""

import importlib.util

import numpy as np
import pytest
import scipy.stats

import tf2jax_ctrl

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow_probability") is None, reason="needs tensorflow-probability"
)


@pytest.fixture(scope="module")
def tfp():
    tf2jax_ctrl.install()
    return importlib.import_module("tensorflow_probability")


def test_a_multivariate_normal_and_its_gradient(tf, tfp, run):
    tril, x = np.array([[1.0, 0.0], [0.5, 2.0]]), np.array([0.3, -1.0])

    def score(loc):
        return tfp.math.value_and_gradient(
            lambda m: tfp.distributions.MultivariateNormalTriL(m, tril).log_prob(x), loc
        )

    value, slope = run(score, np.zeros(2))

    np.testing.assert_allclose(value, scipy.stats.multivariate_normal(cov=tril @ tril.T).logpdf(x))
    np.testing.assert_allclose(slope, np.linalg.solve(tril @ tril.T, x))


def test_a_distribution_is_a_loop_variable_and_a_result(tf, tfp, run):
    def widen(scale):
        start = tfp.distributions.MultivariateNormalDiag(scale_diag=scale)

        def double(d):
            return (tfp.distributions.MultivariateNormalDiag(scale_diag=2 * d.stddev()),)

        return tf.while_loop(lambda d: d.stddev()[0] < 5, double, (start,))[0]

    np.testing.assert_allclose(run(widen, [1.0, 3.0]).stddev(), [8, 24])


def test_lbfgs_finds_the_bottom_of_a_bowl(tf, tfp):
    @tf.function
    def solve(start):
        def bowl(x):
            return tf.reduce_sum([1.0, 9.0] * (x - [2.0, -1.0]) ** 2)

        return tfp.optimizer.lbfgs_minimize(lambda x: tfp.math.value_and_gradient(bowl, x), start).position

    np.testing.assert_allclose(solve(tf.zeros([2])), [2, -1], rtol=1e-4)


def test_hmc_draws_from_its_target(tf, tfp):
    @tf.function
    def draw(start):
        kernel = tfp.mcmc.HamiltonianMonteCarlo(tfp.distributions.Normal(3.0, 2.0).log_prob, 1.0, 3)
        return tfp.mcmc.sample_chain(1, start, kernel=kernel, num_burnin_steps=8, trace_fn=None, seed=(1, 2))

    draws = draw(tf.zeros([2000])).numpy()

    np.testing.assert_allclose([draws.mean(), draws.std()], [3, 2], atol=0.15)


def test_a_keras_optimizer_fits_a_surrogate_posterior(tf, tfp):
    pytest.importorskip("keras")
    loc = tf.Variable(0.0)
    target, surrogate = tfp.distributions.Normal(2.0, 1.0), tfp.distributions.Normal(loc, 1.0)

    losses = tfp.vi.fit_surrogate_posterior(
        target.log_prob, surrogate, tf.keras.optimizers.SGD(0.5), num_steps=10, sample_size=500, seed=(1, 2)
    )

    assert losses.shape == [10]
    np.testing.assert_allclose(loc, 2, atol=0.1)
