"""What rows cannot show: higher derivatives, batching, random ops, and what TensorFlow's CPU lacks."""

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import tf2jax_ctrl
from tests.ops.inputs import array
from tf2jax_ctrl import tf as tf_namespace

SMOOTH = {
    "sqrt": lambda tf, x: tf.sqrt(x * x + 1),
    "rsqrt": lambda tf, x: tf.math.rsqrt(x * x + 1),
    "reciprocal": lambda tf, x: tf.math.reciprocal(x),
    "lgamma": lambda tf, x: tf.math.lgamma(x),
    "bessel": lambda tf, x: tf.math.special.bessel_j0(x),
    "svd": lambda tf, x: [part**2 for part in tf.linalg.svd(x)],
    "eigh": lambda tf, x: [part**2 for part in tf.linalg.eigh(x @ tf.transpose(x))],
    "variance": lambda tf, x: tf.nn.moments(x, [1])[1],
    "cross entropy": lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(x * x), x),
}


@pytest.mark.parametrize("fn", SMOOTH.values(), ids=SMOOTH)
def test_derivatives_that_are_written_out_match_finite_differences_to_second_order(fn):
    check_grads(jax.jit(tf2jax_ctrl.as_jax(lambda x: fn(tf_namespace, x))), (array("x_f64"),), order=2)


def test_a_masked_root_puts_no_nan_into_batched_gradients():
    tf = tf_namespace
    masked = tf2jax_ctrl.as_jax(lambda x: tf.where(x > 0, tf.sqrt(x), x))
    x = np.array([4.0, 0.0, -1.0])

    assert jax.vmap(jax.grad(masked))(x).tolist() == [0.25, 1, 1]
    assert jax.jacrev(masked)(x).tolist() == np.diag([0.25, 1, 1]).tolist()


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_fourier_transforms_over_chosen_axes_are_numpys(tf, run, kind):
    x = array("r2x3x4_f64" if kind == "rfft" else "r2x3x4_c128")
    ops = {
        "fft": tf.signal.fftnd,
        "ifft": tf.signal.ifftnd,
        "rfft": tf.signal.rfftnd,
        "irfft": tf.signal.irfftnd,
    }
    reference = getattr(np.fft, f"{kind}n")

    chosen, whole = run(lambda x: (ops[kind](x, [3, 2], [0, -1], "ortho"), ops[kind](x)), x)

    np.testing.assert_allclose(chosen, reference(x, [3, 2], [0, -1], "ortho"), atol=1e-12)
    np.testing.assert_allclose(whole, reference(x), atol=1e-12)


def test_dropout_zeros_its_share_and_keeps_the_mean(tf, run):
    tf.random.set_seed(0)

    first, second = run(lambda x: (tf.nn.dropout(x, 0.75), tf.nn.dropout(x, 0.75)), np.ones(4000))

    assert set(first.numpy()) == {0, 4} and abs(first.numpy().mean() - 1) < 0.1
    assert (first.numpy() != second.numpy()).any()


def test_dropout_shares_its_noise_along_axes_of_size_one(tf):
    tf.random.set_seed(0)

    rows = tf.nn.dropout(tf.ones([50, 3]), 0.5, noise_shape=[None, 1]).numpy()

    assert {tuple(row) for row in rows} == {(0, 0, 0), (2, 2, 2)}


def test_sampling_every_class_draws_each_once(tf, run):
    # With a bias this large for class 3 alone, the loss counts how often it is among the negatives.
    tf.random.set_seed(0)
    biases = np.float32([-1e4, -1e4, -1e4, 1e4])

    loss = run(lambda x: tf.nn.nce_loss(tf.zeros([4, 1]), biases, [[3]], x, 4, 4), [[0.0]])

    np.testing.assert_allclose(loss, [1e4], rtol=1e-3)


def test_sampled_classes_follow_zipfs_law(tf):
    # A lone sample that hits the label is removed, which leaves a loss of 0.
    tf.random.set_seed(0)
    loss = tf.function(
        lambda: tf.nn.sampled_softmax_loss(tf.zeros([7, 1]), tf.zeros([7]), [[0]], [[0.0]], 1, 7)
    )

    hits = np.mean([loss().numpy() == 0 for _ in range(400)])

    assert abs(hits - np.log(2) / np.log(8)) < 0.07


@pytest.mark.jax_only
def test_the_last_update_of_a_row_stays_on_an_accelerator_too(tf, monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    found = tf.tensor_scatter_nd_update(tf.zeros([11]), [[2], [0], [2], [2], [0]], [1.0, 2.0, 3.0, 4.0, 5.0])
    assert found.numpy().tolist() == [5, 0, 4] + [0] * 8
