"""Python that fails under a None size raises, as it does on TensorFlow, and never runs again."""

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
    ("fn", "error"),
    [
        (asserts, AssertionError),
        (lambda tf, x: x / float(x.shape[0]), TypeError),
        (lambda tf, x: tf.fill([x.shape[0]], 0.5), ValueError),
        (lambda tf, x: tf.boolean_mask(x, x > 0).numpy(), AttributeError),
    ],
)
def test_python_that_trips_over_none_raises(tf, fn, error):
    runs = []
    with pytest.raises(error):
        under_none(tf, lambda x: runs.append(1) or fn(tf, x))(tf.ones([2]))
    assert runs == [1]


@pytest.mark.parametrize(
    "op",
    [
        lambda tf, shape, x: tf.random.stateless_gamma(shape, [1, 2], x),
        lambda tf, shape, x: tf.random.stateless_poisson(shape, [1, 2], x),
        lambda tf, shape, x: tf.random.stateless_binomial(shape, [1, 2], x[..., :1], x[0] / 2),
        lambda tf, shape, x: tf.random.stateless_parameterized_truncated_normal(shape, [1, 2], x),
        lambda tf, shape, x: tf.random.stateless_normal(shape, [1, 2], mean=x),
        lambda tf, shape, x: tf.broadcast_to(x, shape),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_shape_that_is_an_argument_may_have_to_end_with_static_sizes(tf, op):
    shape, x = tf.constant([4, 2, 3, 5, 7]), tf.ones([2, 3, 5, 7])
    concrete = tf.function(lambda shape, x: op(tf, shape, x)).get_concrete_function(shape, x)
    assert concrete(shape, x).shape == [4, 2, 3, 5, 7]


def test_an_image_of_unknown_rank_is_fitted_with_no_warning(tf, recwarn):
    fit = tf.function(lambda image: tf.image.resize_with_pad(image, 4, 4))
    fitted = fit.get_concrete_function(tf.TensorSpec(None))(tf.ones([2, 4, 3]))

    assert fitted[:, 0, 0].numpy().tolist() == [0, 1, 1, 0]
    assert [str(w.message) for w in recwarn if w.category is RuntimeWarning] == []
