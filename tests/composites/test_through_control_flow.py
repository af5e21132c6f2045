"""Ragged tensors, sparse tensors and ExtensionTypes as arguments, loop state, branch results and rows."""

import numpy as np
import pytest

from tf2jax_ctrl import tf as api

ROWS = [[1.0, 2.0], [], [3.0, 4.0, 5.0]]


class Doc(api.experimental.BatchableExtensionType):
    words: api.RaggedTensor | api.Tensor
    weight: api.Tensor


@pytest.fixture(params=["eager", "graph"])
def staged(request, tf):
    return tf.function if request.param == "graph" else lambda fn, **_: fn


def dense(tf, sparse):
    return tf.sparse.to_dense(sparse).numpy().tolist()


def grown(tf, kind, value):
    """A value of the same kind that holds other, and for two kinds more, elements."""
    if kind == "ragged":
        return tf.concat([value, value[:, :1] * 2], 1)
    if kind == "sparse":
        return tf.sparse.add(value, tf.sparse.transpose(value))
    return Doc(grown(tf, "ragged", value.words), value.weight + 1)


def start(tf, kind):
    ragged = tf.ragged.constant(ROWS)
    sparse = tf.SparseTensor([[0, 1]], [2.0], [2, 2])
    return {"ragged": ragged, "sparse": sparse, "extension": Doc(ragged, tf.zeros(3))}[kind]


def parts(tf, value):
    return [x.numpy().tolist() for x in tf.nest.flatten(value, expand_composites=True)]


FLOWS = {
    "while_loop": lambda tf, f, x, n: tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, f(x)), (0, x))[
        1
    ],
    "foldl": lambda tf, f, x, n: tf.foldl(lambda x, _: f(x), tf.range(n), x),
    "foldr": lambda tf, f, x, n: tf.foldr(lambda x, _: f(x), tf.range(n), x),
    "cond": lambda tf, f, x, n: tf.cond(n > 1, lambda: f(f(x)), lambda: x),
    "switch_case": lambda tf, f, x, n: tf.switch_case(n, [lambda: x, lambda: f(x), lambda: f(f(x))]),
}


@pytest.mark.parametrize("kind", ["ragged", "sparse", "extension"])
@pytest.mark.parametrize("flow", FLOWS)
def test_state_may_grow_in_each_loop_and_branch(tf, staged, kind, flow):
    def step(value):
        return grown(tf, kind, value)

    found = staged(lambda x, n: FLOWS[flow](tf, step, x, n))(start(tf, kind), tf.constant(2))
    assert parts(tf, found) == parts(tf, step(step(start(tf, kind))))


@pytest.mark.jax_only
def test_one_trace_serves_every_ragged_tensor_of_a_spec(tf):
    traces = []

    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.float32)])
    def centred(x):
        traces.append(x.shape)
        return (x - tf.reduce_mean(x, 1, keepdims=True)).to_tensor()

    assert centred(tf.ragged.constant(ROWS)).numpy().tolist() == [[-0.5, 0.5, 0], [0, 0, 0], [-1, 0, 1]]
    assert centred(tf.ragged.constant([[7.0]])).numpy().tolist() == [[0]]
    assert traces == [[None, None]]


def test_a_spec_of_unknown_rank(tf):
    padded = tf.function(lambda x: (x * 2).to_tensor(), input_signature=[tf.RaggedTensorSpec(ragged_rank=1)])
    assert padded(tf.ragged.constant([[[1.0]], []], ragged_rank=1)).numpy().tolist() == [[[2]], [[0]]]


def test_invariants_let_the_number_of_rows_change(tf, staged):
    @staged
    def doubled(x, n):
        invariants = (tf.TensorShape([]), tf.TensorShape([None, None]))
        return tf.while_loop(
            lambda i, _: i < n, lambda i, x: (i + 1, tf.tile(x, [2, 1])), (0, x), invariants
        )[1]

    assert doubled(tf.ragged.constant(ROWS), tf.constant(2)).to_list() == ROWS * 4


@pytest.mark.parametrize("nrows", [3, None])
def test_for_walks_the_rows(tf, nrows):
    @tf.function(input_signature=[tf.RaggedTensorSpec([nrows, None], tf.float32)])
    def total(x):
        score = 0.0
        for row in x:
            score = 10 * score + tf.reduce_sum(row)
        return score

    assert total(tf.ragged.constant(ROWS)) == 312


def test_map_fn_takes_and_gives_ragged_rows(tf, staged):
    @staged
    def mapped(x, counts):
        spec = tf.RaggedTensorSpec([None], tf.int32)
        return (
            tf.map_fn(lambda row: row[row > 1], x),
            tf.map_fn(tf.reduce_sum, x, fn_output_signature=tf.float32),
            tf.map_fn(tf.range, counts, fn_output_signature=spec),
            tf.map_fn(lambda n: tf.ragged.range(tf.range(n)), counts, fn_output_signature=spec._batch(None)),
        )

    kept, sums, ranges, nested = mapped(tf.ragged.constant(ROWS), tf.constant([2, 0, 3]))
    assert kept.to_list() == [[2], [], [3, 4, 5]] and sums.numpy().tolist() == [3, 0, 12]
    assert ranges.to_list() == [[0, 1], [], [0, 1, 2]]
    assert nested.to_list() == [[[], [0]], [], [[], [0], [0, 1]]]


def test_map_fn_over_no_rows_and_over_strings(tf, staged):
    spec = tf.RaggedTensorSpec([None], tf.int32)
    assert staged(lambda n: tf.map_fn(tf.range, n, fn_output_signature=spec))(tf.range(0)).to_list() == []
    words = tf.ragged.constant([["a", "b", "a"], [], ["c"]])
    distinct = staged(lambda x: tf.map_fn(lambda row: tf.unique(row)[0], x))(words)
    assert distinct.to_list() == [[b"a", b"b"], [], [b"c"]]


def test_map_fn_over_sparse_rows_and_extension_types(tf, staged):
    sparse = tf.sparse.from_dense([[0, 2], [0, 0], [3, 4]])
    assert dense(tf, staged(lambda x: tf.map_fn(tf.negative, x))(sparse)) == [[0, -2], [0, 0], [-3, -4]]
    docs = Doc(tf.ragged.constant(ROWS), [1.0, 2.0, 3.0])
    scores = staged(lambda x: tf.map_fn(lambda d: tf.reduce_sum(d.words) * d.weight, x, tf.float32))(docs)
    assert scores.numpy().tolist() == [3, 0, 36]


def test_map_fn_refuses_a_result_that_does_not_fit(tf, staged):
    ragged = tf.ragged.constant(ROWS)
    with pytest.raises(ValueError, match="fn_output_signature"):
        staged(lambda x: tf.map_fn(lambda row: tf.cast(row, tf.int32), x))(ragged)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        staged(lambda x: tf.map_fn(tf.square, x, fn_output_signature=tf.RaggedTensorSpec([2])))(ragged)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        staged(lambda x: tf.map_fn(tf.square, x, fn_output_signature=tf.float32))(ragged)


def test_gradients_pass_through_ragged_rows_to_a_ragged_source(tf, staged):
    @staged
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.map_fn(lambda row: row[1:] * row[:-1], x)
        return tape.gradient(y, x)

    assert slopes(tf.ragged.constant(ROWS)).to_list() == [[2, 1], [], [4, 8, 4]]


def test_lanes_give_batches_of_composites(tf):
    def lane(x):
        return tf.SparseTensor([[1]], x[:1], [2]), tf.RaggedTensor.from_row_lengths(x, [0, 2]), Doc(x, x[0])

    sparse, ragged, docs = tf.vectorized_map(lane, tf.constant([[1, 2], [3, 4]]))
    assert dense(tf, sparse) == [[0, 1], [0, 3]] and ragged.to_list() == [[[], [1, 2]], [[], [3, 4]]]
    assert tf.vectorized_map(lambda doc: doc.words * doc.weight, docs).numpy().tolist() == [[1, 2], [9, 12]]


def test_lanes_and_folds_refuse_ragged_rows(tf):
    # Three values and three splits: the components alone would pass for a batch.
    ragged = tf.ragged.constant([[1.0], [2.0, 3.0]])
    with pytest.raises(ValueError, match="map_fn"):
        tf.vectorized_map(tf.reduce_sum, ragged)
    with pytest.raises(ValueError, match="map_fn"):
        tf.foldl(lambda total, row: total + tf.reduce_sum(row), ragged, 0.0)


def test_a_custom_encoder_decides_what_is_batched(tf, staged):
    class Shared(tf.experimental.ExtensionTypeBatchEncoder):
        def batch(self, spec, batch_size):
            return Scaled.Spec(spec.x._batch(batch_size), spec.unit)

        def unbatch(self, spec):
            return Scaled.Spec(spec.x._unbatch(), spec.unit)

        def encode(self, spec, value, minimum_rank=0):
            return value.x * value.unit

        def decode(self, spec, encoded_value):
            return Scaled(encoded_value, 1.0)

        def encoding_specs(self, spec):
            return spec.x

    class Scaled(tf.experimental.BatchableExtensionType):
        x: tf.Tensor
        unit: tf.Tensor
        __batch_encoder__ = Shared()

    found = staged(lambda s: tf.map_fn(lambda row: Scaled(row.x, 3.0), s))(Scaled([1.0, 2.0], 10.0))
    assert found.x.numpy().tolist() == [30, 60]


@pytest.mark.jax_only
def test_ops_whose_shapes_are_static_compile_under_jax_jit(tf):
    import jax

    def model(values, splits, indices):
        rows = tf.RaggedTensor.from_row_splits(values, splits)
        links = tf.sparse.softmax(tf.sparse.transpose(tf.SparseTensor(indices, values[:2], [3, 3])))
        padded = (rows - tf.reduce_max(rows, 1, keepdims=True)).to_tensor(shape=[3, 2])
        return tf.sparse.sparse_dense_matmul(links, padded)

    given = np.float32([1, 2, 5]), np.int64([0, 2, 2, 3]), np.int64([[0, 1], [2, 0]])
    assert np.asarray(jax.jit(model)(*given)).tolist() == [[0, 0], [-1, 0], [0, 0]]


def test_py_function_takes_and_gives_composites(tf, staged):
    spec = tf.SparseTensorSpec([None, None])
    found = staged(lambda x: tf.py_function(lambda r: (r * 2).to_sparse(), [x], spec))(
        tf.ragged.constant(ROWS)
    )
    assert dense(tf, found) == [[2, 4, 0], [0, 0, 0], [6, 8, 10]]


def test_print_shows_them_as_tensorflow_does(tf, staged, capsys):
    staged(lambda *given: tf.print(*given))(tf.ragged.constant([["a"], []]), tf.SparseTensor([[1]], [5], [2]))
    assert capsys.readouterr().err == "[['a'], []] 'SparseTensor(indices=[[1]], values=[5], shape=[2])'\n"


def test_a_sparse_tensors_set_shape_is_checked(tf):
    @tf.function(input_signature=[tf.SparseTensorSpec([None, None])])
    def densified(x):
        x.set_shape([None, 3])
        return tf.sparse.to_dense(x)

    assert densified(tf.sparse.eye(1, 3)).shape == [1, 3]
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="compatible|does not fit"):
        densified(tf.sparse.eye(1, 2))
