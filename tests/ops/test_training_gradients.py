"""Gradients whose form matters to training: their rows, their checks, and zeros in the place of None."""

import numpy as np
import pytest


@pytest.fixture(params=["eager", "function"])
def run(request, tf):
    return lambda fn, *args: (fn if request.param == "eager" else tf.function(fn))(*args)


def gradient_of(tf, fn, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = fn(x)
    return tape.gradient(y, x)


def test_check_numerics_checks_the_gradient(tf, run):
    def slope(x):
        return gradient_of(tf, lambda x: tf.sqrt(tf.debugging.check_numerics(x, "radius")), x)

    assert run(slope, tf.constant(4.0)) == 0.25
    with pytest.raises(tf.errors.InvalidArgumentError, match="in gradient. radius"):
        run(slope, tf.constant(0.0))


@pytest.mark.parametrize("op", ["relu", "relu6", "leaky_relu", "crelu", "max_pool"])
def test_second_derivative_of_a_piecewise_linear_op_is_zeros(tf, op):
    options = (2, 1, "SAME") if op == "max_pool" else ()
    x = tf.constant([[[1.0], [-2.0], [3.0]]])
    second = gradient_of(tf, lambda x: gradient_of(tf, lambda x: getattr(tf.nn, op)(x, *options), x), x)
    assert second.numpy().tolist() == [[[0], [0], [0]]]


@pytest.mark.parametrize(
    ("op", "ids", "options", "rows", "values"),
    [
        ("embedding_lookup_sparse", [4, 1, 1, 4, 2], {"combiner": "sum"}, [4, 1, 2], [2, 2, 1]),
        ("safe_embedding_lookup_sparse", [4, 1, -1, 4, 2], {}, [4, 1, 0, 2], [1, 0.5, 0, 0.5]),
        ("safe_embedding_lookup_sparse", [4, 1, -1, 4, 2], {"default_id": 5}, [4, 1, 5, 2], [1, 0.5, 2, 0.5]),
    ],
)
def test_sparse_lookup_has_one_row_for_each_distinct_id(tf, run, op, ids, options, rows, values):
    table = tf.Variable(np.ones((6, 1), np.float32))

    def gradient(ids):
        bags = tf.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 1], [2, 2]], ids, [4, 3])
        slices = gradient_of(tf, lambda table: getattr(tf.nn, op)(table, bags, None, **options), table)
        return slices.indices, slices.values[:, 0]

    assert [x.numpy().tolist() for x in run(gradient, tf.constant(ids, tf.int64))] == [rows, values]


def test_sparse_segment_gradient_has_sorted_distinct_rows(tf):
    table = tf.Variable(np.ones((6, 1), np.float32))
    slices = gradient_of(
        tf, lambda x: tf.sparse.segment_sum(x, [4, 1, 4], [0, 0, 1], None, None, True), table
    )
    assert (slices.indices.numpy().tolist(), slices.values.numpy().tolist()) == ([1, 4], [[1], [2]])


def test_lookup_with_max_norm_has_rows_under_unknown_sizes(tf):
    table = tf.Variable(np.ones((6, 2), np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def rows(ids):
        return gradient_of(tf, lambda table: tf.nn.embedding_lookup(table, ids, 0.5), table).indices

    assert rows([1, 1, 3]).numpy().tolist() == [1, 1, 3]


def test_nearest_crop_gives_its_boxes_the_bilinear_gradient(tf, run):
    image = tf.reshape(tf.range(20.0) ** 2, [1, 4, 5, 1])

    def slopes(boxes):
        return [
            gradient_of(tf, lambda b, m=method: tf.image.crop_and_resize(image, b, [0], [2, 3], m), boxes)
            for method in ("nearest", "bilinear")
        ]

    nearest, bilinear = run(slopes, tf.constant([[0.1, 0.2, 0.8, 0.9]]))
    assert np.all(bilinear.numpy() > 0)
    np.testing.assert_allclose(nearest, bilinear, rtol=1e-5)


def test_mel_filters_are_differentiable_in_their_edges(tf):
    def total(edge):
        return tf.reduce_sum(tf.signal.linear_to_mel_weight_matrix(4, 17, 8000, edge, 3800.0, tf.float64))

    edge, step = tf.constant(125.0, tf.float64), 1e-3
    difference = (total(edge + step) - total(edge - step)) / (2 * step)
    np.testing.assert_allclose(gradient_of(tf, total, edge), difference, rtol=1e-5)
