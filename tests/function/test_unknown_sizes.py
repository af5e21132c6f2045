"""Python that fails under a None size runs again for each size, unless it refused on purpose."""

import pytest

pytestmark = pytest.mark.jax_only


def under_none(tf, fn):
    return tf.function(fn, input_signature=[tf.TensorSpec([None])])


def test_an_error_that_the_code_raises_itself_is_passed_on(tf):
    runs = []

    def needs_size(x):
        runs.append(x.shape[0])
        if x.shape[0] is None:
            raise ValueError("the size must be known")
        return x

    with pytest.raises(ValueError, match="must be known"):
        under_none(tf, needs_size)(tf.ones([2]))
    assert runs == [None]


def asserts(tf, x):
    assert x.shape[0] == 2
    return x / 2


@pytest.mark.parametrize(
    "fn", [asserts, lambda tf, x: x / float(x.shape[0]), lambda tf, x: tf.fill([x.shape[0]], 0.5)]
)
def test_python_that_trips_over_none_still_runs(tf, fn):
    with pytest.warns(UserWarning, match="could not be recorded"):
        assert under_none(tf, lambda x: fn(tf, x))(tf.ones([2])).numpy().tolist() == [0.5, 0.5]
