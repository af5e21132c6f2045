"""A gradient that is taken inside a written function is the one that the op table has from TensorFlow."""

import numpy as np
import pytest

import tf2jax_ctrl
from tests.ops import table
from tests.saved_model import raw_table
from tf2jax_ctrl import tf
from tf2jax_ctrl._library.saved_model.writing.gradient_rules import GRADIENTS

ANSWERS = raw_table.answers()
ROWS = [
    row
    for row in raw_table.rows()
    if len(row.ops) == 1 and row.ops[0] in GRADIENTS and "_c64" not in row.text
    if ANSWERS[row.text][1].startswith("f32")
]


@pytest.fixture(autouse=True)
def on_numpy():
    with tf2jax_ctrl.use_backend("numpy"):
        yield


def through_a_graph_def(fn, tensors):
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype, f"in_{k}") for k, x in enumerate(tensors)]
    graph = tf.function(fn).get_concrete_function(*specs).graph
    names = [f"Identity_{k}:0" if k else "Identity:0" for k in range(len(graph.outputs))]
    return tf.import_graph_def(graph.as_graph_def(), {spec.name: x for spec, x in zip(specs, tensors)}, names)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.text)
def test_gradient_of_an_op_under_unknown_sizes(row):
    slopes = tf.autograph.experimental.do_not_convert(lambda *xs: row.values_and_gradients(tf, xs)[1])
    results = through_a_graph_def(slopes, row.tensors(tf))
    recorded = "; ".join(x for x in ANSWERS[row.text][1].split("; ") if x != "None")
    assert table.agrees(row, results, recorded, gradients=True), table.describe(results)


def nested_loops(x):
    total = x
    for i in tf.range(3):
        for _ in tf.range(i):
            total = tf.sin(total) * x if tf.reduce_sum(total) > 0 else total - x
    return total


def arrays(x):
    rows, written = (
        tf.TensorArray(tf.float32, tf.size(x), False, False).unstack(x),
        tf.TensorArray(tf.float32, 0, True),
    )
    for i in tf.range(tf.size(x)):
        written = written.write(i, rows.read(i) * rows.read(0))
    return written.stack() + tf.vectorized_map(tf.exp, x)


def early_return(x):
    for _ in tf.range(5):
        if tf.reduce_max(x) > 2:
            return x * x
        x = x * 2
    return x


@pytest.mark.parametrize("fn", [nested_loops, arrays, early_return])
def test_gradient_through_control_flow(fn):
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cos(fn(x))
        return y, tape.gradient(y, x)

    x = tf.constant([0.7, -0.2, 0.4])
    np.testing.assert_allclose(through_a_graph_def(slopes, [x]), slopes(x), rtol=1e-5)


def test_the_gradient_of_a_gather_stays_in_rows(tmp_path):
    root = tf.Module()
    root.table = tf.Variable([[1.0], [2.0], [3.0]])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def rows(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(root.table, ids) ** 2)
        gradient = tape.gradient(loss, root.table)
        return gradient.values[:, 0], gradient.indices

    root.rows = rows
    tf.saved_model.save(root, tmp_path)
    assert [x.numpy().tolist() for x in tf.saved_model.load(tmp_path).rows([2, 0, 2])] == [
        [6, 2, 6],
        [2, 0, 2],
    ]


def test_a_loop_that_could_not_be_run_again_is_refused():
    scale = tf.Variable(2.0)

    def slope(x):
        with tf.GradientTape() as tape:
            for _ in tf.range(tf.size(x)):
                x *= scale
        scale.assign(3.0)
        return tape.gradient(x, scale)

    with pytest.raises(NotImplementedError, match="has been assigned since"):
        through_a_graph_def(slope, [tf.ones([2])])
