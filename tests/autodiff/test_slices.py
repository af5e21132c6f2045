"""A gradient is IndexedSlices wherever TensorFlow's is, with the same rows.

The forms are TensorFlow's own.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

IDS = [2, 0, 2]
ONES = np.ones((4, 2), np.float32)
DENSE = None
# For each use of the table `v`: the rows of its gradient in a graph, and eagerly if those differ.
USES = {
    "rows(v)": ([2, 0, 2],),
    "rows(v, 1)": ([1],),
    "tf.concat([rows(v), rows(v, [1])], 0)": ([2, 0, 2, 1],),
    "rows(v) + v[0]": (DENSE,),
    "rows(v) + tf.stop_gradient(v)[0]": ([2, 0, 2],),
    "rows(tf.cast(tf.identity(-v), tf.float64))": ([2, 0, 2],),
    "rows(tf.concat([tf.zeros([1, 2]), v], 0))": ([1, 1],),
    "rows(tf.concat([ONES, v], 1))": ([2, 0, 2],),
    "rows(tf.concat([v, v], 0), [1, 5, 7])": ([1, 1, 3],),
    "rows(v + 1.0)": ([2, 0, 2],),
    "rows(ONES - v)": ([2, 0, 2], DENSE),
    "rows(tf.nn.bias_add(tf.add_n([v, ONES]), ONES[0]))": ([2, 0, 2],),
    "rows(v * 2.0)": (DENSE,),
    "rows(tf.reshape(v, [4, 2]))": (DENSE,),
    "rows(rows(v), [0, 0, 1])": ([2, 0, 2],),
    "tf.gather(v, IDS, axis=-2)": (DENSE,),
    "tf.gather_nd(v, [[1], [1], [3]])": ([1, 1, 3],),
    "tf.gather_nd(v, [[1, 0], [1, 1]])": (DENSE,),
    "tf.nn.embedding_lookup([v, tf.constant(ONES)], [0, 1, 2, 2, 5])": ([0, 1, 2, 2],),
    "tf.gather(v, tf.ragged.constant([[1, 1], [2]])).values": ([1, 1, 2],),
    "tf.function(lambda t: tf.function(rows)(t) * 2)(v)": ([2, 0, 2],),
    "rows(tf.function(tf.identity)(v))": (DENSE,),
    "tf.cond(tf.constant(True), lambda: rows(v), lambda: v[:3])": ([2, 0, 2],),
    "tf.map_fn(lambda i: rows(v, i), tf.constant(IDS), fn_output_signature=tf.float32)": (DENSE, [2, 0, 2]),
    "tf.custom_gradient(lambda t: (rows(t), lambda d: tf.IndexedSlices(d, IDS, tf.shape(t))))(v)": (IDS,),
    "tf.recompute_grad(rows)(v)": (DENSE,),
}


@pytest.mark.filterwarnings("ignore:AutoGraph could not")
@pytest.mark.parametrize("way", ["eager", "in a function", "over a function", "tf.gradients"])
@pytest.mark.parametrize("use", USES)
def test_the_form_and_the_rows_are_tensorflows(tf, use, way):
    def rows(table, ids=IDS):
        return tf.gather(table, ids)

    start = np.arange(8, dtype=np.float32).reshape(4, 2)
    table = tf.Variable(start) if len(use) % 2 else tf.constant(start)

    def loss(v=table):
        return tf.reduce_sum(eval(use, {**globals(), "tf": tf, "v": v, "rows": rows}) ** 2)

    def gradient(fn=loss):
        with tf.GradientTape() as tape:
            tape.watch(table)
            value = fn()
        return tape.gradient(value, table)

    result = {
        "eager": gradient,
        "in a function": tf.function(gradient, autograph=False),
        "over a function": lambda: gradient(tf.function(loss, autograph=False)),
        "tf.gradients": tf.function(lambda: tf.gradients(loss(), table)[0], autograph=False),
    }[way]()

    wanted = USES[use][-1 if way == "eager" else 0]
    assert (result.indices.numpy().tolist() if isinstance(result, tf.IndexedSlices) else DENSE) == wanted
    assert_allclose(tf.convert_to_tensor(result), gradient(lambda: loss(table * 1.0)))


def test_the_branch_with_no_gather_gives_every_row(tf):
    table = tf.Variable(ONES)

    @tf.function(input_signature=[tf.TensorSpec([], tf.bool)])
    def gradient(looks_up):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(table, IDS) if looks_up else table[:3])
        return tape.gradient(loss, table)

    concrete = gradient.get_concrete_function()

    assert concrete(tf.constant(True)).indices.numpy().tolist() == IDS
    assert concrete(tf.constant(False)).indices.numpy().tolist() == [0, 1, 2, 3]
    assert concrete(tf.constant(False)).values.numpy()[:, 0].tolist() == [1, 1, 1, 0]


def test_a_tape_inside_a_loop_gives_slices(tf):
    table = tf.Variable(ONES)

    @tf.function
    def squared_norms(steps):
        total = 0.0
        for _ in tf.range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(table, IDS))
            total += tf.linalg.global_norm([tape.gradient(loss, table)]) ** 2
        return total

    assert_allclose(squared_norms(tf.constant(2)), 2 * 6, rtol=1e-6)  # the dense gradient would give 2 * 10
