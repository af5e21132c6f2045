"""Slices agree with NumPy's, and an index out of range raises, also in compiled code."""

import itertools

import jax
import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl import tf as tf_namespace

BOUNDS = [None, -7, -2, 0, 3, 7]


def test_every_slice_of_a_vector_is_numpys(tf):
    values = np.arange(5)
    x = tf.constant(values)

    for bounds in itertools.product(BOUNDS, BOUNDS, [None, 2, -1, -3]):
        assert x[slice(*bounds)].numpy().tolist() == values[slice(*bounds)].tolist(), bounds


def test_a_traced_index_may_count_from_the_end(tf):
    pick = tf.function(lambda x, i: (x[i, 1], x[..., i]), jit_compile=True)
    values = np.arange(9).reshape(3, 3)

    for i in range(-3, 3):
        element, column = pick(values, tf.constant(i))
        assert (element.numpy(), column.numpy().tolist()) == (values[i, 1], values[:, i].tolist())


READS = {
    "subscript": lambda tf, x, i: x[i],
    "slice": lambda tf, x, i: tf.slice(x, [i], [1]),
    "gather": lambda tf, x, i: tf.gather(x, [0, i]),
    "batched gather": lambda tf, x, i: tf.gather(x[None], [[i]], batch_dims=1),
    "gather_nd": lambda tf, x, i: tf.gather_nd(x, [[i]]),
    "embedding_lookup": lambda tf, x, i: tf.nn.embedding_lookup(x, i),
    "scatter_nd": lambda tf, x, i: tf.scatter_nd([[i]], x[:1], [3]),
    "scatter update": lambda tf, x, i: tf.tensor_scatter_nd_update(x, [[i]], [0.0]),
    "scatter add": lambda tf, x, i: tf.tensor_scatter_nd_add(x, [[i], [0]], [1.0, 1.0]),
    "label": lambda tf, x, i: tf.nn.sparse_softmax_cross_entropy_with_logits(i, x),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_an_index_out_of_range_raises_from_a_tf_function_that_still_works_afterwards(tf, read):
    fn, x = tf.function(lambda x, i: read(tf, x, i)), tf.constant([1.0, 2.0, 3.0])

    for bad in (3, -4, 2**31 - 1):
        with pytest.raises(tf.errors.InvalidArgumentError, match="index"):
            fn(x, tf.constant(bad))
    np.testing.assert_allclose(fn(x, tf.constant(2)), read(tf, x, tf.constant(2)), rtol=1e-6)


def test_the_error_names_the_index_and_the_range(tf):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"index -1 is not in \[0, 3\)"):
        tf.function(tf.gather)(tf.zeros([3]), tf.constant([1, -1]))


def test_a_wide_index_does_not_wrap_into_range(tf):
    for read in (READS["gather"], READS["gather_nd"], READS["scatter update"], READS["subscript"]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.function(lambda i, read=read: read(tf, tf.zeros([3]), i))(tf.constant(2**32))


def test_a_variable_is_unchanged_by_a_scatter_out_of_range(tf):
    v = tf.Variable([1.0, 2.0])
    update = tf.function(lambda i: v.scatter_update(tf.IndexedSlices([5.0, 6.0], [0, i])))

    with pytest.raises(tf.errors.InvalidArgumentError):
        update(tf.constant(2))
    assert v.numpy().tolist() == [1, 2]


def test_bad_indices_are_skipped_on_request(tf, run):
    read = run(lambda i: tf.gather_nd([1.0, 2.0], i, bad_indices_policy="IGNORE"), [[1], [5], [-1]])
    written = run(lambda i: tf.scatter_nd(i, [1, 2, 3], [2], bad_indices_policy="IGNORE"), [[1], [5], [-1]])

    assert (read.numpy().tolist(), written.numpy().tolist()) == ([2, 0, 0], [0, 1])


def test_with_the_checks_dropped_a_bad_window_or_label_gives_nan():
    window = jax.jit(tf2jax_ctrl.as_jax(lambda x, i: x[i : i + 2]))
    loss = jax.jit(tf2jax_ctrl.as_jax(lambda x, i: READS["label"](tf_namespace, x, i)))
    x = np.arange(3.0)

    with tf2jax_ctrl.runtime_checks(False):
        assert window(x, 1).tolist() == [1, 2]
        assert np.isnan(window(x, 2)).all() and np.isnan(loss(x, 3))
