"""DTypes, and the rules by which values become tensors."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest


@pytest.mark.parametrize("spelling", ["float32", "float", np.float32, np.dtype("f4"), jnp.float32, float, 1])
def test_every_spelling_gives_the_one_dtype_object(tf, spelling):
    assert tf.as_dtype(spelling) is tf.float32
    assert tf.float32 == spelling


@pytest.mark.parametrize("spelling", [None, int, "real", object(), 99])
def test_what_is_not_a_dtype_is_refused_and_unequal(tf, spelling):
    with pytest.raises(TypeError, match="not a dtype"):
        tf.as_dtype(spelling)
    assert tf.int64 != spelling


def test_a_dtype_describes_itself(tf):
    assert (tf.uint8.min, tf.uint8.max, tf.uint8.size, tf.uint8.is_unsigned) == (0, 255, 1, True)
    assert tf.float16.max == 65504
    assert tf.bfloat16.is_floating and not tf.complex64.is_floating and not tf.bool.is_integer
    assert tf.complex128.real_dtype is tf.float64
    assert tf.int64.as_numpy_dtype is np.int64
    assert (repr(tf.half), str(tf.half)) == ("tf.float16", "<dtype: 'float16'>")
    assert pickle.loads(pickle.dumps(tf.int8)) is tf.int8
    with pytest.raises(TypeError):
        _ = tf.bool.max


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        (2**31, "int64"),
        (1.0, "float32"),
        (True, "bool"),
        (1j, "complex128"),
        ([1, 2.0], "float32"),
        ([], "float32"),
        (range(2), "int32"),
        (np.float64(1), "float64"),
        (np.arange(2), "int64"),
        ([np.float64(1), 2.0], "float64"),
        ([np.ones(2, "f2")], "float16"),
    ],
)
def test_default_dtypes(tf, value, dtype):
    assert tf.constant(value).dtype.name == dtype


def test_sixty_four_bits_are_real(tf, run):
    assert run(lambda x: x + 1e-12, np.float64(1)).numpy() == 1 + 1e-12
    assert run(lambda n: n * 2 + 1, 2**61).numpy() == 2**62 + 1


def test_a_hint_is_taken_only_where_the_value_fits(tf):
    assert tf.convert_to_tensor(1, dtype_hint=tf.float64).dtype is tf.float64
    assert tf.convert_to_tensor(1.5, dtype_hint=tf.int32).dtype is tf.float32
    assert tf.convert_to_tensor(tf.constant(1), dtype_hint=tf.float64).dtype is tf.int32


@pytest.mark.parametrize("other", [2, 2.0, [2.0], np.float64(2), np.array([2])])
def test_python_and_numpy_values_take_the_tensors_dtype_on_either_side(tf, run, other):
    results = run(lambda x: (x * other, other * x), np.float16([3]))

    assert [(y.dtype, y.numpy().tolist()) for y in results] == [(tf.float16, [6])] * 2


def test_tensors_are_never_promoted(tf):
    x, y = tf.constant(1.0), tf.constant(1.0, tf.float64)

    with pytest.raises(tf.errors.InvalidArgumentError, match="float32 and float64.*tf.cast"):
        x + y
    with pytest.raises(TypeError, match="float32 and float64"):
        tf.function(lambda: x + y)()
    with pytest.raises(ValueError, match="tf.cast"):
        tf.convert_to_tensor(x, tf.float64)
    with pytest.raises(TypeError):
        tf.constant(1) * 0.5


@pytest.mark.parametrize(("given", "quotient"), [("int8", "float32"), ("int32", "float64"), ("half", "half")])
def test_true_division_of_integers_gives_floats(tf, given, quotient):
    assert (tf.constant(3, given) / 2).dtype == quotient


def test_a_jax_array_keeps_its_dtype_unless_jax_made_it_from_a_python_number(tf):
    assert tf.convert_to_tensor(jnp.ones(2, jnp.float64)).dtype is tf.float64
    assert tf.convert_to_tensor(jnp.asarray(1.0)).dtype is tf.float32
    assert (tf.constant(1.0, tf.float16) * jnp.asarray(2.0)).dtype is tf.float16


@pytest.mark.parametrize(
    ("value", "error"),
    [([[1], [2, 3]], ValueError), (None, ValueError), (3**40, ValueError)],
)
def test_values_that_cannot_be_tensors(tf, value, error):
    with pytest.raises(error):
        tf.constant(value)


def test_a_class_can_say_how_it_converts(tf):
    class Own:
        def __tf_tensor__(self, dtype=None, name=None):
            return tf.constant(2.0, dtype)

    class Registered:
        pass

    tf.register_tensor_conversion_function(Registered, lambda value, **_: tf.constant(3.0))

    assert tf.multiply(Own(), Registered()).numpy() == 6


@pytest.mark.jax_only
def test_a_jax_array_of_integers_widens_on_request_but_never_narrows(tf):
    import jax.numpy as jnp

    assert tf.SparseTensor(jnp.int32([[0]]), [1.0], [2]).indices.dtype == tf.int64
    with pytest.raises(ValueError, match="Use tf.cast"):
        tf.convert_to_tensor(jnp.int32([300]), tf.int8)
