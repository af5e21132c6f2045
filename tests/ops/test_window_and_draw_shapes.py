"""The static shapes of windows, images and draws, under large windows and arguments that are tensors."""

import itertools

import numpy as np
import pytest

from tf2jax_ctrl import tf, use_backend

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def on_numpy():
    with use_backend("numpy"):
        yield


def function_of(expression):
    names = {"tf": tf, "signal": tf.signal, "nn": tf.nn, "image": tf.image, "random": tf.random}
    return lambda x, n: eval(expression, {**names, "x": x, "n": n})


def traced(fn, *specs):
    return tf.function(fn, autograph=False).get_concrete_function(*specs)


@pytest.mark.parametrize(
    "expression",
    [
        "signal.frame(x, n, 22050)",
        "signal.frame(x, 44100, n, pad_end=True)",
        "signal.overlap_and_add(signal.frame(x, 300, 300), n // 441)",
        "signal.stft(x, n, n)",
        "signal.inverse_stft(signal.stft(x, n, 4410), n, 4410, None, signal.inverse_stft_window_fn(4410))",
        "signal.inverse_mdct(signal.mdct(x, n))",
        "signal.irfft(signal.rfft(x, [n]))",
        "signal.dct(x, n=n)",
        "signal.mfccs_from_log_mel_spectrograms(x[:n])",
        "signal.kaiser_bessel_derived_window(n + 1)",
        "nn.conv1d(x[None, :, None], tf.ones([n // 441, 1, 2]), 22050, 'VALID')",
        "nn.conv1d(x[None, :, None], tf.ones([3, 1, 2]), n, 'SAME')",
        "nn.avg_pool1d(x[None, :, None], 5, n, 'SAME')",
        "image.extract_patches(x[None, :, None, None], [1, 3, 1, 1], [1, n, 1, 1], [1, 1, 1, 1], 'VALID')",
        "image.resize(x[:, None, None], [n // 441, 2])",
        "image.central_crop(x[:, None, None], 0.001)",
        "random.stateless_normal([n, 1], [1, 2], x[:2])",
        "random.gamma([n // 441], x[:3] + 1)",
    ],
)
def test_static_shape_holds_for_any_length_and_is_exact_where_all_is_known(expression):
    fn, x = function_of(expression), tf.linspace(0.0, 1.0, 100_000)
    general = traced(fn, tf.TensorSpec([None]), tf.TensorSpec([], tf.int32))
    for length, n in itertools.product((100_000, 50_000), (44100, 8820)):
        wanted = fn(x[:length], n)
        found = general(x[:length], tf.constant(n))
        assert general.output_shapes.is_compatible_with(wanted.shape)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        if "random" not in expression:
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    exact = traced(lambda x: fn(x, 44100), tf.TensorSpec(x.shape))
    assert exact.output_shapes == fn(x, 44100).shape


@pytest.mark.parametrize(
    ("expression", "given", "wanted"),
    [
        ("signal.frame(x, 44100, 44100)", [2, None], [2, None, 44100]),
        ("signal.frame(x, 44100, 22050)", [None, 100_000], [None, 3, 44100]),
        ("signal.frame(x, n, 44100, pad_end=True)", [None, 100_000], [None, 3, None]),
        ("signal.stft(x, 400, 160)", [None], [None, 257]),
        ("signal.stft(x, n, 160, 512)", [None], [None, 257]),
        ("nn.conv2d(x, tf.ones([3, 3, 2, 5]), 2, 'SAME')", [None, 9, None, 2], [None, 5, None, 5]),
        ("nn.conv2d(x, tf.ones([3, 3, 2, 5]), 1, 'VALID')", None, [None, None, None, 5]),
        ("nn.conv2d_transpose(x, tf.ones([2, 2, 5, 2]), [n, 8, n, 5], 2)", [3, 4, None, 2], [3, 8, None, 5]),
        ("nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], 'VALID')", [None, 3, 3, 4], [None, 3, 3, 2]),
        ("nn.bias_add(x, tf.ones(3))", [None, None], [None, 3]),
        ("image.rot90(x, n)", [None, 4, 4, 3], [None, 4, 4, 3]),
        ("image.rot90(x, n)", [4, 5, 3], [None, None, 3]),
        ("image.resize(x, [4, 4], preserve_aspect_ratio=True)", [None, 8, 16, 3], [None, 2, 4, 3]),
        ("image.random_crop(x, [n, 4, 3])", None, [None, 4, 3]),
        ("random.categorical(x, n)", [5, None], [5, None]),
    ],
)
def test_sizes_that_follow_from_what_is_known(expression, given, wanted):
    function = traced(function_of(expression), tf.TensorSpec(given), tf.TensorSpec([], tf.int32))
    assert function.output_shapes.as_list() == wanted


@pytest.mark.parametrize(
    ("expression", "given", "error"),
    [
        ("nn.conv2d(x, tf.ones([3, 3, 2, 5]), 1, 'VALID')", [None, 9, 9, 3], ValueError),
        ("nn.conv2d(x, tf.ones([3, 3, 3, 5], tf.float64), 1, 'VALID')", [None, 9, 9, 3], TypeError),
        ("nn.bias_add(x, tf.ones(3))", [None, 4], ValueError),
        ("nn.dropout(x, 1.5)", [None], ValueError),
        ("image.crop_to_bounding_box(x, 2, 2, 4, 4)", [None, 5, 5, 3], ValueError),
        ("tf.debugging.assert_rank(x, 3)", [None, 4], ValueError),
        ("tf.debugging.assert_shapes([(x, ('n', 5))])", [None, 4], ValueError),
        ("tf.debugging.assert_less(x, tf.ones(3))", [None, 4], ValueError),
    ],
)
def test_call_that_can_never_work_is_refused_as_it_is_recorded(expression, given, error):
    def call(x):
        with pytest.raises(error):
            function_of(expression)(x, None)
        return x

    assert traced(call, tf.TensorSpec(given)).output_shapes == given


@pytest.mark.parametrize(
    "expression",
    ["nn.conv2d(x, tf.ones([1, 1, 1, 1]), 1, 'SAME')", "image.pad_to_bounding_box(x[0], 0, 0, 4, 4)"],
)
def test_rank_that_is_taken_for_granted_is_checked(expression):
    function = traced(function_of(expression), tf.TensorSpec(None), tf.TensorSpec([], tf.int32))
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        function(tf.ones([2, 2, 2, 2, 1]), tf.constant(0))


@pytest.mark.parametrize(("keepdims", "axes"), [(False, [0]), (False, [-1, 0]), (True, [1])])
def test_sparse_reduction_over_axes_that_the_graph_computes(keepdims, axes):
    def total(x, axes):
        return tf.sparse.reduce_sum(tf.sparse.from_dense(x), axes, keepdims)

    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4) % 3
    function = traced(total, tf.TensorSpec([None] * 3), tf.TensorSpec([None], tf.int32))
    np.testing.assert_array_equal(function(x, tf.constant(axes)), x.sum(tuple(axes), keepdims=keepdims))


def test_generator_draws_in_a_graph_as_it_does_eagerly():
    def draw(generator, n):
        generator.skip(3)
        return generator.normal([n], 1.0, 2.0), generator.uniform([n], 2, 9, tf.int32)

    one, other = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(1)
    function = traced(lambda n: draw(one, n), tf.TensorSpec([], tf.int32))
    for n in (2, 5):
        for found, wanted in zip(function(tf.constant(n)), draw(other, n)):
            np.testing.assert_array_equal(found, wanted)
