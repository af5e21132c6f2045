"""A Tensor as a Python object."""

import copy
import pickle

import numpy as np
import pytest


@pytest.mark.parametrize("size", [2, 1000])
def test_a_tensor_shares_no_memory_with_arrays(tf, size):
    source = np.zeros(size, np.float32)
    x = tf.constant(source)

    source[0] = x.numpy()[1] = 1

    assert not x.numpy().any()


def test_a_tensor_cannot_be_assigned_to(tf):
    with pytest.raises(TypeError):
        tf.zeros([2])[0] = 1


def test_a_scalar_converts_to_python_numbers(tf):
    n = tf.constant(2)

    assert (int(n), float(n), bool(n), "abc"[n], [*range(n)], f"{n:03d}") == (
        2,
        2.0,
        True,
        "c",
        [0, 1],
        "002",
    )
    assert type(n.numpy()) is np.int32


def test_misuse_of_a_shape_raises_as_in_numpy(tf):
    for misuse in (len, list):
        with pytest.raises(TypeError):
            misuse(tf.constant(1))
    with pytest.raises(TypeError):
        float(tf.zeros([2]))
    with pytest.raises(ValueError):
        bool(tf.zeros([2]))


def test_iteration_gives_the_rows(run):
    assert run(lambda x: sum(row * row for row in x), [[1, 2], [3, 4]]).numpy().tolist() == [10, 20]


def test_numpy_takes_tensors_and_leaves_operators_to_them(tf):
    x = tf.constant([1.0, 4.0])

    assert np.sqrt(x).tolist() == [1, 2] and np.asarray(x, int).tolist() == [1, 4]
    assert isinstance(np.ones(2) + x, tf.Tensor)


def test_a_reference_stands_for_a_tensor_as_a_key(tf):
    x, twin = tf.constant(1), tf.constant(1)

    with pytest.raises(TypeError, match="ref"):
        hash(x)
    assert len({x.ref(), x.ref(), twin.ref()}) == 2 and x.ref().deref() is x


def test_text_forms_are_tensorflows(tf):
    assert repr(tf.constant(1.5)) == "<tf.Tensor: shape=(), dtype=float32, numpy=1.5>"
    assert str(tf.constant([1, 2])) == "tf.Tensor([1 2], shape=(2,), dtype=int32)"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_value_and_dtype(tf, duplicate):
    x = duplicate(tf.constant([1, 2], tf.bfloat16) * 2)

    assert (x.dtype, x.numpy().tolist()) == (tf.bfloat16, [2, 4])


def test_set_shape_only_checks(tf):
    x = tf.zeros([2, 3])

    x.set_shape([None, 3])
    with pytest.raises(ValueError, match="not compatible"):
        x.set_shape([3, 3])


@pytest.mark.jax_only
@pytest.mark.parametrize(
    ("ask", "error"),
    [(lambda x: x.numpy(), AttributeError), (bool, TypeError), (np.asarray, NotImplementedError)],
)
def test_a_traced_tensor_has_no_value(tf, ask, error):
    with pytest.raises(error, match="being traced"):
        tf.function(lambda x: ask(x), autograph=False)(tf.constant(1.0))


def test_a_tensor_too_large_for_memory_is_refused_before_it_is_made(tf):
    with pytest.raises(tf.errors.ResourceExhaustedError, match="GiB of memory"):
        tf.zeros([10**8, 10**8])
