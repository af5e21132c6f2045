"""What published libraries rely on, beyond ordinary ops. Expected numbers are TensorFlow's, or plain sums."""

import attrs
import numpy as np
import pytest


def test_loop_state_may_be_a_record_that_unpacks(run, tf):
    @attrs.define
    class State:
        i: object
        total: object

        def __iter__(self):
            return iter((self.i, self.total))

    def add_up(n):
        by_class = tf.while_loop(lambda i, _: i < n, lambda i, total: State(i + 1, total + i), State(0, 0))
        by_tuple = tf.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + i), State(0, 0))
        return by_class.total, by_tuple.total

    assert run(add_up, 4) == (6, 6)


def test_an_empty_shape_joins_other_shapes(tf):
    assert tf.zeros(tf.concat([tf.TensorShape([]), tf.TensorShape([2])], 0)).shape == (2,)


def test_to_graph_converts_where_autograph_is_off(tf):
    def magnitude(x):
        if x < 0:
            x = -x
        return x

    assert tf.function(tf.autograph.to_graph(magnitude), autograph=False)(tf.constant(-2)) == 2


def test_a_concrete_function_for_another_device_is_never_run(tf):
    @tf.function
    def outer(x):
        tf.function(lambda x: tf.raw_ops.CudnnRNN(x, x, x, x[0, 0])).get_concrete_function(x).add_to_graph()
        return x + 1

    assert outer(tf.ones([1, 1, 1])) == 2


def test_variable_creators_nest_innermost_first(tf):
    def suffix(text):
        return lambda create, **kwargs: create(**{**kwargs, "name": kwargs["name"] + text})

    with tf.variable_creator_scope(suffix("_outer")), tf.variable_creator_scope(suffix("_inner")):
        assert tf.Variable(1, name="v").name == "v_inner_outer:0"
    with tf.variable_creator_scope(lambda _, **kwargs: kwargs["initial_value"]):
        assert tf.Variable("anything") == "anything"
    assert tf.Variable(1, name="v").name == "v:0"


def test_a_dict_keyed_by_references_is_a_nest(tf):
    a, b = tf.Variable(1), tf.Variable(2)
    assert tf.nest.map_structure(abs, {a.ref(): -1, b.ref(): -2})[b.ref()] == 2


def gradient_of(tf, table, loss):
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(loss())
    return tape.gradient(total, table)


def test_a_table_that_is_only_gathered_from_has_a_sparse_gradient(run, tf):
    table = tf.Variable([[1.0], [2.0], [3.0]])
    slices = run(
        lambda ids: gradient_of(tf, table, lambda: tf.nn.embedding_lookup(table, ids) ** 2), [[2, 0, 2]]
    )

    assert (slices.indices.numpy().tolist(), slices.values.numpy().tolist()) == ([2, 0, 2], [[6], [2], [6]])
    assert tf.convert_to_tensor(slices).numpy().tolist() == [[2], [0], [12]]
    (clipped,), norm = tf.function(tf.clip_by_global_norm)([slices], 1.0)
    assert norm.numpy() == pytest.approx(76**0.5)
    np.testing.assert_allclose(clipped.values, slices.values / norm, rtol=1e-6)
    np.testing.assert_allclose(tf.clip_by_norm(slices, 1.0).values, clipped.values, rtol=1e-6)


def test_any_other_use_makes_it_dense(tf):
    table = tf.Variable([1.0, 2.0])
    found = gradient_of(
        tf, table, lambda: tf.gather(table, [1]) + tf.gather(table, [1]) + tf.reduce_sum(table)
    )
    assert found.numpy().tolist() == [1, 3]


def test_a_sparse_gradient_has_a_gradient(tf):
    table = tf.Variable([1.0, 2.0])
    second = gradient_of(tf, table, lambda: gradient_of(tf, table, lambda: tf.gather(table, [1]) ** 3).values)
    assert tf.convert_to_tensor(second).numpy().tolist() == [0, 12]


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_fused_batch_norm_reports_the_unbiased_variance(tf, data_format):
    x = np.float32([1, 3]).reshape(2, 1, 1, 1)
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        x, [2.0], [1.0], epsilon=3.0, data_format=data_format
    )
    np.testing.assert_allclose([*np.ravel(y), *mean, *variance], [0, 2, 2, 2], atol=1e-6)
    y, *_ = tf.raw_ops.FusedBatchNormV2(x, [2.0], [1.0], [1.0], [1.0], 3.0, 1, data_format, is_training=False)
    np.testing.assert_allclose(np.ravel(y), [1, 3], atol=1e-6)


def test_block_lstm(tf):
    w = np.float32([[0.1, 0.2, 0.3, 0.4], [0.5, -0.6, 0.7, -0.8]])
    state = {"cs_prev": [[0.5]], "h_prev": [[-0.5]], "wci": [0.1], "wcf": [0.2], "wco": [0.3], "b": [0.0] * 4}
    x = np.float32([1, 2, 3]).reshape(3, 1, 1)
    gates = tf.raw_ops.BlockLSTMV2(seq_len_max=2, x=x, w=w, use_peephole=True, cell_clip=0.4, **state)
    np.testing.assert_allclose(np.ravel(gates.h), [0.2059064, 0.2584895, 0.0], rtol=1e-5)
