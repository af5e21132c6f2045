"""Derivatives at the points where a formula has a zero, a tie or a pole, and the function is still smooth."""

import math

import numpy as np
import pytest


@pytest.fixture
def derivative(tf, backend_name):
    """`derivative(fn, point, *directions)` differentiates the sum of `fn` along each direction in turn.

    On NumPy that tests the gradient rules, and on JAX, where it is compiled, the kernels' own derivatives.
    """

    def along(fn, direction):
        def slope(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.reduce_sum(fn(x))
            return tf.reduce_sum(tape.gradient(y, x) * np.array(direction, float))

        return slope

    def take(fn, point, *directions):
        for direction in directions:
            fn = along(fn, direction)
        fn = tf.function(fn, jit_compile=True, autograph=False) if backend_name == "jax" else fn
        return float(fn(tf.constant(point, tf.float64)))

    return take


A, B, X = np.eye(3)


@pytest.mark.parametrize("x", [1e-9, 0.9])
def test_betainc_has_derivatives_in_its_parameters(tf, derivative, x):
    def betainc(p):
        return tf.math.betainc(p[0], p[1], p[2])

    # With b = 1 it is x ** a, and with a = 1 it is 1 - (1 - x) ** b.
    assert derivative(betainc, [2.5, 1, x], A) == pytest.approx(x**2.5 * np.log(x), rel=1e-7, abs=0)
    assert derivative(betainc, [1, 2.5, x], B) == pytest.approx(
        -((1 - x) ** 2.5) * np.log1p(-x), rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    ("directions", "expected"),
    [
        ((A, A), 0.3**2.5 * np.log(0.3) ** 2),
        ((X, A), 0.3**1.5 * (1 + 2.5 * np.log(0.3))),
    ],
)
def test_betainc_has_second_derivatives(tf, derivative, directions, expected):
    found = derivative(lambda p: tf.math.betainc(p[0], p[1], p[2]), [2.5, 1, 0.3], *directions)
    assert found == pytest.approx(expected, rel=1e-7)


def test_zeta_has_derivatives_in_its_exponent(tf, derivative):
    def zeta(p):
        return tf.math.zeta(p[0], p[1])

    terms, x, q = np.arange(2000) + 0.7, [1, 0], [0, 1]
    mixed = np.sum((7 * np.log(terms) - 1) * terms**-8)
    assert derivative(zeta, [2, 1], x) == pytest.approx(-0.9375482543158438)  # Riemann's, at 2
    assert derivative(zeta, [7, 0.7], x, x) == pytest.approx(np.sum(np.log(terms) ** 2 * terms**-7))
    assert derivative(zeta, [7, 0.7], x, q) == pytest.approx(mixed)
    assert derivative(zeta, [7, 0.7], q, x) == pytest.approx(mixed)


def test_segment_product_has_every_derivative_at_zeros(tf, derivative):
    def product(x):
        return tf.math.unsorted_segment_prod(x, [0, 1, 0, -1, 0, 0], 2)

    point, unit = [0, 5, 0, np.inf, 0, 3], np.eye(6)
    assert derivative(product, point, unit[1] + unit[3]) == 1
    assert derivative(product, point, unit[0], unit[2]) == 0
    assert derivative(product, point, unit[0], unit[2], unit[4]) == 3


@pytest.mark.parametrize(
    ("name", "point", "order", "expected"),
    [
        ("math.special.bessel_i1", 0, 3, 3 / 8),
        ("math.special.bessel_j1", 0, 3, -3 / 8),
        ("math.special.spence", 1, 2, 1 / 2),
        ("experimental.numpy.sinc", 0, 2, -(math.pi**2) / 3),
    ],
)
def test_removable_pole_has_higher_derivatives(tf, derivative, name, point, order, expected):
    assert derivative(eval(f"tf.{name}"), point, *[1] * order) == pytest.approx(expected)


def test_tie_shares_the_gradient_of_a_smooth_function(tf, derivative):
    tnp = tf.experimental.numpy
    assert derivative(lambda p: tnp.hypot(p[0], p[1]), [2, 2], [0, 1]) == pytest.approx(0.5**0.5)
    assert derivative(lambda p: tnp.hypot(p[0], p[1]), [2, 0], [0, 1], [0, 1]) == pytest.approx(0.5)
    assert derivative(lambda p: tnp.logaddexp(p[0], p[1]), [2, 2], [0, 1]) == pytest.approx(0.5)


def test_multiply_no_nan_has_a_mixed_derivative_at_zero(tf, derivative):
    assert derivative(lambda p: tf.math.multiply_no_nan(p[0], p[1]), [2, 0], [1, 0], [0, 1]) == 1


def test_equal_singular_values_do_not_hide_a_derivative(tf, derivative):
    above, below, tall = np.outer(A, B), np.outer(B, A), np.eye(3, 2)
    assert derivative(tf.linalg.pinv, np.eye(3), above) == pytest.approx(-1)
    assert derivative(
        lambda a: tf.linalg.lstsq(a, np.ones((3, 1)), fast=False), tall, above[:, :2]
    ) == pytest.approx(-1)
    # The determinant of [[0, s, 0], [t, 0, 0], [0, 0, 2]] is -2 * s * t.
    assert derivative(tf.linalg.det, np.diag([0, 0, 2.0]), above, below) == pytest.approx(-2)
    assert derivative(tf.linalg.det, np.diag([0, 0, 2.0]), np.diag(A), np.diag(B)) == pytest.approx(2)
