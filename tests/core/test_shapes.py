"""TensorShape and TensorSpec."""

import pytest

from tf2jax_ctrl import tf

Shape = tf.TensorShape


def test_a_known_shape_is_a_sequence_of_ints():
    shape = tf.zeros([2, 3, 4]).shape

    assert shape == (2, 3, 4) and shape == [2, 3, 4] and shape != [2, 3] and shape != "text"
    assert (shape.rank, len(shape), shape[-1], shape.num_elements()) == (3, 3, 4, 24)
    assert isinstance(shape[1:], Shape) and shape[1:].as_list() == [3, 4]
    assert [1] + shape[:1] + (5,) == Shape([1, 2, 5])
    assert [dim.value for dim in shape.dims] == [2, 3, 4]
    assert (str(shape[:1]), repr(shape[:1])) == ("(2,)", "TensorShape([2])")
    assert {shape: 1}[Shape([2, 3, 4])] == 1
    assert tf.convert_to_tensor(shape).numpy().tolist() == [2, 3, 4]


def test_a_scalars_shape_is_true_and_an_unknown_one_false():
    assert Shape([]) and not Shape(None)


def test_what_is_unknown_stays_unknown():
    partial, unknown = Shape([None, 3]), Shape(None)

    assert not partial.is_fully_defined() and partial.num_elements() is None
    assert unknown.rank is None and unknown[0] is None and (unknown + partial).rank is None
    assert unknown.with_rank(2) == [None, None]
    assert partial.merge_with([2, None]) == [2, 3]
    assert partial.most_specific_compatible_shape([None, 4]) == [None, None]
    assert Shape([2, 3]).is_subtype_of(partial) and not partial.is_subtype_of(Shape([2, 3]))


@pytest.mark.parametrize(("other", "fits"), [([2, 3], True), (None, True), ([2, 4], False), ([3], False)])
def test_compatibility(other, fits):
    assert Shape([None, 3]).is_compatible_with(other) is fits


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Shape([-1]),
        lambda: Shape(None).as_list(),
        lambda: len(Shape(None)),
        lambda: Shape([2]).merge_with([3]),
        lambda: Shape([2]).with_rank_at_least(2),
        lambda: Shape([2]).with_rank_at_most(0),
        lambda: Shape([2]).assert_same_rank([]),
        lambda: Shape([None]).assert_is_fully_defined(),
        lambda: tf.convert_to_tensor(Shape([None])),
    ],
)
def test_misuse_is_a_value_error(misuse):
    with pytest.raises(ValueError):
        misuse()


def test_a_size_must_be_an_integer():
    with pytest.raises(TypeError, match="integer or None"):
        Shape([2.0])


def test_a_spec_describes_tensors():
    spec = tf.TensorSpec([None, 3])

    assert spec.is_compatible_with(tf.zeros([5, 3])) and not spec.is_compatible_with(
        tf.zeros([5, 3], tf.int32)
    )
    assert tf.TensorSpec.from_tensor(tf.zeros([2], tf.int8)) == tf.TensorSpec([2], tf.int8)
    assert len({spec, tf.TensorSpec([None, 3], "float32")}) == 1
