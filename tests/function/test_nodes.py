"""A graph is data that can be listed, named and printed."""

import tracemalloc
import typing

import numpy as np
import pytest

from tf2jax_ctrl._core.context import Context, Settings
from tf2jax_ctrl._core.registry import REGISTRY


def graph_of(tf, fn, *shapes):
    return tf.function(fn).get_concrete_function(*map(tf.TensorSpec, shapes)).graph


@pytest.mark.parametrize("rows", [3, None])
def test_the_public_op_is_recorded_whatever_is_known_of_the_shapes(tf, rows):
    def loss(x):
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmax(x, 1), x))

    names = [node.op.name for node in graph_of(tf, loss, [rows, 4]).nodes]
    assert names == ["math.argmax", "nn.sparse_softmax_cross_entropy_with_logits", "math.reduce_mean"]
    assert set(names) <= REGISTRY.keys()


def test_names_are_unique_and_honour_name_and_scopes(tf):
    seen = []

    def fn(x):
        with tf.name_scope("block"):
            y = tf.matmul(x, tf.constant([[2.0]], name="kernel"), name="product")
            z = tf.matmul(y, y, name="product")
        seen.extend([z.name, z.op.type, z.op.inputs[0].op is y.op, z.graph is y.graph, x.op.type])
        return tf.cond(z[0, 0] > 0, lambda: z, lambda: y, name="choice")

    graph = graph_of(tf, fn, [None, 1])
    names = [node.name for node in graph.get_operations()]
    assert seen == ["block/product_1:0", "BatchMatMulV2", True, True, "Placeholder"]
    assert names[:4] == ["x", "block/kernel", "block/product", "block/product_1"] and names[-1] == "choice"
    assert graph.get_tensor_by_name("block/product:0").shape.as_list() == [None, 1]
    with pytest.raises(KeyError, match="no operation"):
        graph.get_operation_by_name("product")


def test_a_subgraphs_captures_are_its_nodes_inputs(tf):
    w = tf.Variable(2.0, name="w")
    graph = graph_of(tf, lambda x, y: tf.map_fn(lambda row: row * w + y, x), [None], [])
    assert [x.name for x in graph.nodes[0].inputs] == ["x:0", "w:0", "y:0"]
    assert "graph body(Placeholder: float32[]) captures (w: Variable, y: float32[])" in str(graph)


def test_values_are_freed_after_their_last_use(tf):
    def chain(x):
        for _ in range(100):
            x = x * 0.5 + 1.0
        return x

    run, x = tf.function(chain).get_concrete_function(tf.TensorSpec([None])), tf.ones([1 << 16])
    tracemalloc.start()
    assert run(x)[0] == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 4 << 16


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64"])
def test_a_cast_of_nan_is_the_same_compiled_or_not(run, tf, dtype):
    least = np.int64(-(2**63) if dtype in ("int64", "uint32") else -(2**31))
    wanted = np.array([least, least, least, -1, 3]).astype(dtype).tolist()
    assert run(lambda x: tf.cast(x, dtype), [np.nan, np.inf, -1e30, -1.5, 3.9]).numpy().tolist() == wanted


def test_set_shape_in_a_branch_holds_only_there(tf):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def fn(x):
        def pair():
            x.set_shape([2])
            return x[0] * x[1]

        return tf.cond(x[0] < 0, pair, lambda: 0.0), tf.shape(x)[0]

    assert [[y.numpy() for y in fn(tf.constant(x))] for x in ([1.0, 2, 3], [-1.0, 2])] == [[0, 3], [-2, 2]]


@pytest.mark.parametrize("through", ["branch", "loop", "call"])
def test_a_tensor_that_is_only_handed_on_has_a_gradient_of_its_own(tf, through):
    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            kept = {
                "branch": lambda: tf.cond(x > 0, lambda: x, lambda: x),
                "loop": lambda: tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y), (0, x))[1],
                "call": lambda: tf.function(lambda y: y)(x),
            }[through]()
            y = 3 * kept + x * x
        return tape.gradient(y, kept)

    assert slope(tf.constant(2.0)).numpy() == 3


def test_a_dict_from_branches_has_the_order_of_the_first(run, tf):
    assert list(run(lambda x: tf.cond(x > 0, lambda: {"b": x, "a": -x}, lambda: {"a": x, "b": x}), 1.0)) == [
        "b",
        "a",
    ]


@pytest.mark.parametrize("change", [lambda x: x.append(1), lambda x: x[0].update(k=x[0]["k"] + 1)])
def test_a_change_to_a_list_or_dict_argument_is_refused(tf, change):
    with pytest.raises(ValueError, match="should not modify"):
        tf.function(change)([{"k": tf.ones([])}])


def test_settings_have_the_contexts_fields():
    def text(annotations):
        return {
            key: x.__forward_arg__ if isinstance(x, typing.ForwardRef) else x
            for key, x in annotations.items()
        }

    assert text(Settings.__annotations__) == text(Context.__annotations__)
