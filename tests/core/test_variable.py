"""Variables, apart from control flow."""

import copy
import pickle
import threading

import numpy as np
import pytest


def test_a_variable_describes_itself(tf):
    v = tf.Variable(lambda: [1, 2], dtype=tf.float64, name="weights", trainable=False)

    assert (v.name, v.shape, v.dtype, v.trainable) == ("weights:0", [2], tf.float64, False)
    assert repr(v) == "<tf.Variable 'weights:0' shape=(2,) dtype=float64, numpy=array([1., 2.])>"


def test_what_was_read_does_not_change_afterwards(tf, run):
    v = tf.Variable([1.0, 2.0])

    def read_then_change(x):
        before = [v.read_value(), tf.identity(v), v[:]]
        v.assign_add(x).assign_sub([0.5, 0.5])
        v[0].assign(9.0)
        return before

    assert [x.numpy().tolist() for x in run(read_then_change, [1.0, 1.0])] == [[1, 2]] * 3
    assert v.numpy().tolist() == [9, 2.5]


def test_a_variable_shares_no_memory_with_arrays_or_other_variables(tf):
    source = np.zeros(2)
    v = tf.Variable(source)
    twin = tf.Variable(v)

    source[0] = v.numpy()[1] = 1
    twin[0].assign(5)

    assert v.numpy().tolist() == [0, 0]


@pytest.mark.parametrize("value", [[1.0, 2.0, 3.0], 1.0])
def test_an_assignment_of_another_shape_is_refused(tf, value):
    v = tf.Variable([1.0, 2.0])

    with pytest.raises(ValueError, match="shape"):
        v.assign(value)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        v.assign_add(value)
    assert v.numpy().tolist() == [1, 2]


def test_a_declared_unknown_size_may_change(tf):
    v = tf.Variable([1], shape=[None])

    v.assign([1, 2, 3])

    assert v.shape == [None] and tf.shape(v).numpy().tolist() == [3]


def test_an_operator_in_place_is_refused(tf):
    v = tf.Variable(1)

    with pytest.raises(RuntimeError, match="assign_add"):
        v += 1


def test_scatters_and_sliced_assignment_at_a_traced_index(tf, run):
    v = tf.Variable(tf.ones([3, 2]))

    def change(i):
        v.scatter_add(tf.IndexedSlices([[1.0, 2.0], [3.0, 4.0]], [i, i]))
        v.scatter_nd_update([[0, i]], [7.0])
        v[i + 1, ::-1].assign([8.0, 9.0])

    run(change, 1)

    assert v.numpy().tolist() == [[1, 7], [5, 7], [9, 8]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_changes_on_its_own(tf, duplicate):
    v = tf.Variable(1.0, name="v", trainable=False)
    twin = duplicate(v)

    twin.assign(2.0)

    assert (v.numpy(), twin.numpy(), twin.name, twin.trainable) == (1, 2, "v:0", False)


def test_threads_lose_no_update(tf):
    v = tf.Variable(0)
    threads = [threading.Thread(target=lambda: [v.assign_add(1) for _ in range(200)]) for _ in range(4)]

    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert v.numpy() == 800
