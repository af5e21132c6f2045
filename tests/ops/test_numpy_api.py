"""NumPy's behaviour on tensors, and `tf.experimental.numpy.random`."""

import numpy as np
import pytest

from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._ops.numpy import behavior, promotion

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture
def tnp(tf):
    """Switches NumPy's behaviour on. No public call switches it off again."""
    before = [(table, dict(table)) for table in (OPERATORS, promotion.PYTHON_NUMBERS)]
    tf.experimental.numpy.experimental_enable_numpy_behavior()
    yield tf.experimental.numpy
    for table, entries in before:
        table.update(entries)
    for name in behavior._METHODS:
        delattr(tf.Tensor, name)


@pytest.mark.parametrize(
    "expression",
    [
        "x[[1, 0, -1]]",
        "x[:, [0, 2], [1, -1]]",
        "x[[0, 1], :, [1, 3]]",
        "x[None, ..., np.array([[0], [3]])]",
        "x[1, 1:, [True, False, True, False]].ravel().max()",
        "x[x > 20]",
        "x[:, x[0] < 2]",
        "x.reshape(4, -1).T.mean(0).clip(10, 12)",
        "x.astype(np.int8) * 0.5",
        "x.astype(np.float32) + x.astype(np.int32)",
        "x.astype(np.float32) ** 2 == [0, 1, 5, 9]",
        "x @ np.arange(4)",
    ],
)
def test_tensors_behave_as_numpys_arrays(tf, tnp, expression):
    expected = eval(expression, {"x": CUBE, "np": np})

    found = tf.function(lambda x: eval(expression, {"x": x, "np": np}), autograph=False)(tnp.array(CUBE))

    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


def test_an_index_out_of_range_is_refused(tf, tnp):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tnp.array(CUBE)[[2]]


def test_python_floats_can_be_float32(tf, tnp):
    tnp.experimental_enable_numpy_behavior(prefer_float32=True)

    assert (tnp.asarray(1.5).dtype, (tnp.ones(2, tnp.int8) * 0.5).dtype) == (tf.float32, tf.float32)
    with pytest.raises(NotImplementedError, match="weakly typed"):
        tnp.experimental_enable_numpy_behavior(dtype_conversion_mode="all")


@pytest.mark.parametrize(
    ("name", "arguments", "mean", "dtype"),
    [
        ("rand", [4000], 0.5, "float64"),
        ("random", [4000], 0.5, "float64"),
        ("uniform", [2, 3, 4000], 2.5, "float64"),
        ("randn", [4000], 0, "float64"),
        ("standard_normal", [4000], 0, "float64"),
        ("randint", [4, None, 4000], 1.5, "int64"),
        ("poisson", [2.0, 4000], 2, "int64"),
    ],
)
def test_random_arrays_follow_their_seed_and_distribution(tf, name, arguments, mean, dtype):
    random, draws = tf.experimental.numpy.random, []
    for _ in range(2):
        random.seed(1)
        draws.append(getattr(random, name)(*arguments).numpy())

    np.testing.assert_array_equal(*draws)
    assert (draws[0].dtype, draws[0].shape) == (dtype, (4000,)) and abs(draws[0].mean() - mean) < 0.08
