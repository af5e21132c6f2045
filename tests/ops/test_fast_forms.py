"""Ops whose compiled form is not the obvious one, against the obvious one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.ops import table
from tf2jax_ctrl import as_jax, use_backend
from tf2jax_ctrl._core import blas
from tf2jax_ctrl._ops.nn import _xla
from tf2jax_ctrl._ops.nn.sliding import Slide
from tf2jax_ctrl._ops.random import samplers
from tf2jax_ctrl.backend._jax import primitives

N = np.arange(1, 200, dtype=np.float32)
COLUMNS = np.repeat(N[:, None], 41, 1)


def gradient_of_a_quotient(tf, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x / 41.0
    return tape.gradient(y, x, x * 0 + 41)


QUOTIENTS = {
    "by a constant": lambda tf, x: x[40] / 41.0,
    "by a column": lambda tf, x: x / x[:, :1],
    "in lanes": lambda tf, x: tf.vectorized_map(lambda row: row / N, tf.transpose(x)),
    "twice": lambda tf, x: x * 7 / x[:, :1] / 7.0,
    "by a root": lambda tf, x: x / tf.sqrt(x * x),
    "by a huge number": lambda tf, x: x[0] * 3e38 / tf.reduce_max(x[0] * 3e38),
    "realdiv": lambda tf, x: tf.realdiv(x, x[:, :1]),
    "divide_no_nan": lambda tf, x: tf.math.divide_no_nan(x, x[:, :1]),
    "xdivy": lambda tf, x: tf.math.xdivy(x, x[:, :1]),
    "reduce_mean": lambda tf, x: tf.reduce_mean(x[0]),
    "zero_fraction": lambda tf, x: tf.math.zero_fraction(x[0] - 1),
    "segment mean": lambda tf, x: tf.math.unsorted_segment_mean(tf.stack([x[0]] * 41), [0] * 41, 1),
    "avg_pool": lambda tf, x: tf.nn.avg_pool1d(x[:1, :, None], 41, 1, "VALID"),
    "clip_by_norm": lambda tf, x: tf.clip_by_norm(x[:, :2] * [1.0, 0.0], 1.0, [1])[:, 0],
    "a gradient": gradient_of_a_quotient,
}


@pytest.mark.parametrize("name", QUOTIENTS)
def test_a_number_over_itself_is_one_in_compiled_code(tf, name):
    assert_array_equal(tf.function(lambda x: QUOTIENTS[name](tf, x))(tf.constant(COLUMNS)), 1)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions_and_their_derivatives_are_jaxs(seed):
    rng = np.random.default_rng(seed)
    rank, depthwise = 1 + seed % 3, seed >= 5
    window, strides, dilations, spread = (tuple(rng.integers(1, top, rank).tolist()) for top in (4, 4, 3, 3))
    slide = Slide(window, strides, dilations, tuple(map(tuple, rng.integers(-1, 3, (rank, 2)).tolist())))
    x = rng.normal(size=(2, 2, *[7] * rank, 3)).astype("f")
    filters = rng.normal(size=(2, *window, 1 if depthwise else 3, 6)).astype("f")

    def results(convolve):
        def loss(x, filters):
            return jnp.sin(convolve(x, filters, slide=slide, spread=spread)).sum()

        axes = [(0, None), (None, 0), (0, 0)][seed % 3]
        picked = [arg[0] if axis is None else arg for arg, axis in zip((x, filters), axes)]
        return jax.jit(jax.value_and_grad(lambda *args: jax.vmap(loss, axes)(*args).sum(), (0, 1)))(*picked)

    jax.tree.map(
        lambda a, b: assert_allclose(a, b, 1e-3, 1e-3), results(_xla.correlate), results(_xla._general)
    )


@pytest.mark.jax_only
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU needs this form")
def test_a_convolutions_gradients_keep_the_layout_that_xla_runs_quickly(tf):
    loss = as_jax(lambda x, filters: tf.reduce_sum(tf.nn.conv2d(x, filters, 2, "SAME") ** 2))
    args = np.ones((2, 5, 5, 3), "f"), np.ones((3, 3, 3, 4), "f")
    text = jax.jit(jax.grad(loss, (0, 1))).lower(*args).as_text()
    depthwise = jax.make_jaxpr(as_jax(lambda x, f: tf.nn.depthwise_conv2d(x, f, [1] * 4, "SAME")))(*args)

    assert text.count("stablehlo.convolution") == text.count("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]") == 3
    assert not primitives.contains(primitives.opened(depthwise), "conv_general_dilated")


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int32", "uint32"])
def test_sorting_by_packed_keys_is_stable(tf, dtype):
    if dtype.startswith("float"):
        values = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5, -1.5, -2, 6e4], dtype)
    else:
        values = np.array([0, 1, 2, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    x = np.random.default_rng(0).choice(values, (30, 4))

    def both(x):
        return tf.argsort(x, 0), tf.argsort(x, 0, "DESCENDING"), tf.sort(x, 0)

    rising, falling, ordered = tf.function(both)(tf.constant(x))
    assert_array_equal(rising, np.argsort(x, 0, stable=True))
    assert_array_equal(falling, np.argsort(-x.astype("d"), 0, stable=True))
    assert_array_equal(ordered, np.sort(x, 0))


def test_both_shuffles_swap_as_fisher_and_yates_do():
    steps = np.arange(500, dtype=np.uint32)
    target = np.random.default_rng(0).integers(steps, 500).astype(np.uint32)
    expected = list(steps)
    for i, j in zip(steps, target):
        expected[i], expected[j] = expected[j], expected[i]

    assert samplers._swapped_at_once(np, steps, target).tolist() == expected
    assert samplers._swapped_in_turn(jnp, jnp.asarray(steps), target).tolist() == expected


def test_retrying_in_batches_gives_each_element_its_own_first_accepted_attempt(tf):
    def attempt(number, index, needed):
        return (1000 * index + number).astype(samplers._WIDE._numpy), number >= needed

    needed = np.random.default_rng(0).integers(0, 4, 300)
    expected = np.where(needed == 3, np.nan, 1000 * np.arange(300) + needed)
    for xp in (np, jnp):
        assert_array_equal(
            samplers._first_accepted(xp, attempt, xp.asarray(needed < 3), xp.asarray(needed)), expected
        )


# One row of the op table for each compiled form that has derivatives of its own.
ROWS = {row.text: row for row in table.rows("fast_forms")}
DIFFERENTIATED = [
    "nn.conv2d(r2x5x4x3, r1x1x3x2, 2, 'VALID')",
    "nn.conv2d_transpose(r2x3x3x2, r3x4x3x2, [2, 6, 5, 3], 2)",
    "nn.conv3d_transpose(r2x2x2x2x2, r3x2x2x3x2, [2, 4, 3, 2, 3], [2, 2, 1])",
    "nn.depthwise_conv2d(r2x5x16x16, r3x3x16x1, [1, 2, 2, 1], 'SAME')",
    "nn.max_pool2d(r2x7x6x2, 3, 2, 'SAME')",
]


@pytest.mark.jax_only
@pytest.mark.parametrize("text", DIFFERENTIATED)
def test_compiled_form_has_the_second_derivatives_of_the_rules_in_both_modes_and_in_lanes(tf, text):
    row = ROWS[text]
    lanes = [np.stack([x, np.cos(x)]).astype(float) for x in row.inputs.values()]

    def loss(*xs):
        return tf.reduce_sum(tf.sin(row.values(tf, xs)[0]))

    def by_the_rules(*arrays):
        xs = list(map(tf.constant, arrays))
        with tf.GradientTape() as outer:
            outer.watch(xs)
            with tf.GradientTape() as inner:
                inner.watch(xs)
                y = loss(*xs)
            first = inner.gradient(y, xs)
        return [x.numpy() for x in outer.gradient(first, xs, xs)]

    def in_both_modes(*xs):
        gradient = jax.grad(as_jax(loss), tuple(range(len(xs))))
        return jax.jvp(gradient, xs, xs)[1], jax.vjp(gradient, *xs)[1](xs)

    with use_backend("numpy"):
        expected = [np.stack(each) for each in zip(*map(by_the_rules, *lanes))]
    for products in jax.jit(jax.vmap(in_both_modes))(*lanes):
        for product, wanted in zip(products, expected, strict=True):
            assert_allclose(product, wanted, 1e-8, 1e-8)


def test_max_pool_gives_a_nan_its_gradient_and_padding_none(tf):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.max_pool1d(x, 3, 2, "SAME")
        return y[0, :, 0], tape.gradient(y, x)[0, :, 0]

    x = tf.constant([-np.inf, -np.inf, 1, np.nan, 2])[None, :, None]
    for largest, slopes in (gradient(x), tf.function(gradient)(x)):
        assert_array_equal(largest, [-np.inf, np.nan, np.nan])
        assert_array_equal(slopes, [1, 0, 0, 2, 0])


def test_blas_has_one_thread_only_inside_a_small_kernel():
    if not (exchange := blas._exchanger("numpy.linalg._umath_linalg")):
        pytest.skip("NumPy is not linked to OpenBLAS")

    @blas.uses_blas
    def threads(xp, x, fails=False):
        exchange(count := exchange(1))
        return 1 / 0 if fails else count

    small, large, before = np.ones((100, 100)), np.ones((600, 600)), exchange(2)
    try:
        assert (threads(np, small), threads(np, large)) == (1, 2)
        with pytest.raises(ZeroDivisionError):
            threads(np, small, fails=True)
    finally:
        assert exchange(before) == 2
