"""Where TensorFlow 1 means something else by the same name, or orders the parameters otherwise."""

import numpy as np
import pytest


@pytest.fixture
def v1(tf):
    return tf.compat.v1


def test_a_vector_condition_picks_rows(run, v1):
    picked = run(lambda mask, x: v1.where(mask, x, -x), [True, False], [[1, 2], [3, 4]])
    assert picked.numpy().tolist() == [[1, 2], [-3, -4]]


def test_where_does_not_broadcast(tf, v1):
    with pytest.raises(tf.errors.InvalidArgumentError, match="where_v2"):
        v1.where([True, False], [1, 2], 0)
    assert v1.where([False, True]).numpy().tolist() == [[1]]


def test_old_orders_and_old_keywords(tf, v1):
    x = tf.constant([[1, 5], [3, 2]])
    assert v1.reduce_sum(x, reduction_indices=[1], keep_dims=True).numpy().tolist() == [[6], [5]]
    assert v1.math.argmax(x, 1, "a name", None, tf.int32).numpy().tolist() == [1, 0]
    assert v1.gather(x, [1], None, "a name", 1).numpy().tolist() == [[5], [2]]
    assert v1.shape(x, "a name", tf.int64).dtype == tf.int64
    assert v1.pad([1], [[1, 0]], "CONSTANT", "a name", 9).numpy().tolist() == [9, 1]
    assert v1.convert_to_tensor(1, None, "a name", tf.float64).dtype == tf.float64
    assert v1.nn.in_top_k([[0.1, 0.9]], [1], 1).numpy().tolist() == [True]
    assert v1.random.poisson([1.0, 2.0], [3]).shape == (3, 2)
    assert (
        v1.nn.conv2d(tf.ones([1, 3, 3, 1]), filter=tf.ones([2, 2, 1, 1]), strides=1, padding="VALID").shape[1]
        == 2
    )
    assert v1.nn.max_pool(value=tf.ones([1, 4, 4, 1]), ksize=2, strides=2, padding="SAME").shape[1] == 2
    with pytest.raises(ValueError, match="dim repeats axis"):
        v1.expand_dims(x, 0, dim=1)


def test_div_floors_only_integers(v1):
    assert (v1.div(-7, 2), v1.div(-7.0, 2.0), v1.to_float(3).dtype.name) == (-4, -3.5, "float32")


def test_single_results_are_unpacked(run, v1):
    def single(n):
        return v1.while_loop(lambda i: i < n, lambda i: i + 1, [0]), v1.cond(n > 0, lambda: [n], lambda: [-n])

    assert [result.shape for result in run(single, 3)] == [(), ()]
    assert v1.while_loop(lambda i: i < 9, lambda i: i + 1, [0], None, 10, True, False, "loop", 2, True) == [2]
    assert v1.cond(True, fn1=lambda: [1], fn2=lambda: [2], strict=True) == [1]


def test_name_scope_falls_back_on_its_default(tf, v1):
    with v1.name_scope(None, "default", [tf.ones(1)]), v1.name_scope("given", "default"):
        assert v1.Variable(1, False, [], name="v").name == "default/given/v:0"


def test_the_third_argument_of_an_assertion_is_data(tf, v1):
    v1.assert_rank([1], 1, ["unused"], 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"words\nsaw \[0 1 \.\.\.\]"):
        v1.debugging.assert_equal(1, 2, ["saw", tf.range(5)], 2, "words")


def test_the_second_argument_of_dropout_is_what_to_keep(tf, v1):
    tf.random.set_seed(0)
    assert np.mean(v1.nn.dropout(tf.ones(1000), 0.9).numpy() > 0) == pytest.approx(0.9, abs=0.04)


def test_cross_entropy_holds_its_labels_constant(tf, v1):
    labels = tf.Variable([0.5, 0.5])
    ops = v1.nn.softmax_cross_entropy_with_logits, v1.nn.softmax_cross_entropy_with_logits_v2
    with tf.GradientTape(persistent=True) as tape:
        old, new = (op(labels=labels, logits=[0.0, 0.0]) for op in ops)
    assert tape.gradient(old, labels) is None
    np.testing.assert_allclose(tape.gradient(new, labels), np.log([2, 2]), rtol=1e-6)


def test_assignment_by_functions(v1):
    v = v1.Variable([0, 0, 0])
    v1.assign_add(v, [1, 1, 1])
    v1.scatter_update(v, [2], [7])
    v1.scatter_nd_sub(v, [[0]], [3])
    assert v.numpy().tolist() == [-2, 1, 7]


def test_print_passes_its_input_on_and_logging_is_pythons(v1, capsys, caplog):
    assert v1.Print(5, [v1.range(2)], "seen ") == 5
    v1.logging.warning("%d left", 3)
    assert (capsys.readouterr().err, caplog.messages) == ("seen [0 1]\n", ["3 left"])


def test_code_that_asks_about_compatibility_takes_its_newer_path(tf):
    assert tf.compat.forward_compatible(2020, 1, 1)


def test_a_placeholder_gives_shapes_while_a_graph_is_recorded_and_is_refused_elsewhere(tf, v1):
    shapes = []

    @tf.function
    def note():
        shapes.append(tf.reduce_sum(v1.placeholder(tf.float32, [None, 2, 3]), 1).shape.as_list())
        shapes.append(v1.sparse_placeholder(tf.float32, [None, 2]).indices.shape.as_list())

    note.get_concrete_function()

    assert shapes == [[None, 3], [None, 2]]
    with pytest.raises(NotImplementedError, match="pass the value as an argument"):
        v1.placeholder(tf.float32)


def test_v1_loads_a_saved_model_only_by_load_v2(tf):
    assert tf.compat.v1.saved_model.load_v2 is tf.saved_model.load
    with pytest.raises(NotImplementedError, match="through a Session"):
        tf.compat.v1.saved_model.load(None, ["serve"], "folder")
