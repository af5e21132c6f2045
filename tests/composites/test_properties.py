"""Ragged ops against nested lists, and sparse ops against dense ones, on seeded random inputs."""

import itertools
import pickle

import numpy as np
import pytest

from tf2jax_ctrl._compat.private import csr
from tf2jax_ctrl._ops import batching

SEEDS = range(8)


def nested(draw, depth):
    return [nested(draw, depth - 1) for _ in range(draw.integers(4))] if depth else int(draw.integers(9))


def ragged_lists(tf, seed, depth=3):
    draw = np.random.default_rng(seed)
    lists = [nested(draw, depth - 1) for _ in range(3)]
    return lists, tf.ragged.constant(lists, tf.int32, depth - 1)


def random_sparse(tf, seed, shape=(3, 4, 2)):
    draw = np.random.default_rng(seed)
    array = (draw.integers(1, 9, shape) * (draw.random(shape) < 0.3)).astype(np.float32)
    return array, tf.sparse.from_dense(array)


def test_every_slice_of_a_ragged_axis_is_pythons(tf):
    lists, ragged = ragged_lists(tf, 1)
    for key in itertools.starmap(slice, itertools.product(*[[None, -4, -1, 0, 2]] * 2, [None, 2, -1, -2])):
        assert ragged[key].to_list() == lists[key]
        assert ragged[:, key, key].to_list() == [[inner[key] for inner in row[key]] for row in lists]


@pytest.mark.parametrize("seed", SEEDS)
def test_ragged_ops_are_those_on_lists(tf, seed):
    (lists, x), (others, y) = ragged_lists(tf, seed), ragged_lists(tf, seed + 100)
    assert tf.concat([x, y], 1).to_list() == [a + b for a, b in zip(lists, others)]
    assert tf.stack([x, y], 1).to_list() == [[a, b] for a, b in zip(lists, others)]
    assert tf.tile(x, [2, 1, 3]).to_list() == [[inner * 3 for inner in row] for row in lists] * 2
    assert tf.reduce_sum(x, 1).to_list() == [
        [*map(sum, itertools.zip_longest(*row, fillvalue=0))] for row in lists
    ]
    assert (x - tf.reduce_sum(x, 2, keepdims=True)).to_list() == [
        [[item - sum(inner) for item in inner] for inner in row] for row in lists
    ]
    assert np.array_equal(tf.sparse.to_dense(x.to_sparse(), -1), x.to_tensor(-1))
    assert tf.RaggedTensor.from_tensor(x.to_tensor(), x.nested_row_lengths()).to_list() == lists


@pytest.mark.parametrize("seed", SEEDS)
def test_sparse_ops_are_those_on_dense_tensors(tf, seed):
    (a, x), (b, y) = random_sparse(tf, seed), random_sparse(tf, seed + 100)
    pairs = [
        (tf.sparse.add(x, y), a + b),
        (tf.sparse.minimum(x, y), np.minimum(a, b)),
        (tf.sparse.transpose(x, [1, 2, 0]), a.transpose(1, 2, 0)),
        (tf.sparse.reshape(x, [4, -1]), a.reshape(4, -1)),
        (tf.sparse.concat(1, [x, y]), np.concatenate([a, b], 1)),
        (tf.sparse.slice(x, [1, 1, 0], [9, 2, 1]), a[1:, 1:3, :1]),
        (tf.sparse.reduce_sum(x, 1, output_is_sparse=True), a.sum(1)),
        (x * b[0], a * b[0]),
    ]
    for found, wanted in pairs:
        assert np.array_equal(tf.sparse.to_dense(found), wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_unstacking_and_stacking_gives_the_batch_back(tf, seed):
    for batch in (ragged_lists(tf, seed)[1], ragged_lists(tf, seed, 2)[1], random_sparse(tf, seed)[1]):
        again = batching.stack(batch._type_spec._unbatch(), list(batching.unstack(batch)))
        again = pickle.loads(pickle.dumps(again))
        assert again._type_spec == batch._type_spec
        assert all(map(np.array_equal, *(tf.nest.flatten(x, True) for x in (again, batch))))


def test_a_wide_beam_gives_each_labelling_its_exact_probability(tf):
    logits = np.random.default_rng(0).normal(size=(4, 1, 3))
    paths, scores = tf.nn.ctc_beam_search_decoder(logits, [4], beam_width=50, top_paths=5)
    for path, score in zip(paths, scores[0]):
        assert np.isclose(-tf.nn.ctc_loss(path, logits, None, [4], blank_index=-1)[0], score)


def test_an_index_cannot_reach_the_next_row_nor_a_nan_spoil_it(tf):
    ragged = tf.ragged.constant([[np.nan], [1.0, 2.0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside its row"):
        tf.gather_nd(ragged, [[0, 1]])
    assert tf.cumsum(ragged, 1)[1].numpy().tolist() == [1, 3]


def test_how_they_show_themselves(tf):
    ragged = tf.ragged.constant([[1, 2], [3]])
    assert repr(ragged) == "<tf.RaggedTensor [[1, 2], [3]]>"
    assert repr(tf.shape(ragged)) == "<DynamicRaggedShape lengths=[2, (2, 1)] num_row_partitions=1>"
    assert ragged.numpy().dtype == object and ragged[:1].numpy().shape == (1, 2)
    with pytest.raises(TypeError, match="boolean"):
        bool(ragged)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_product_of_two_sparse_batches(tf, seed):
    (a, x), (b, y) = random_sparse(tf, seed, (2, 3, 5)), random_sparse(tf, seed + 100, (2, 5, 4))
    assert np.array_equal(tf.sparse.to_dense(csr.sparse_matrix_sparse_mat_mul(x, y, tf.float32)), a @ b)
