import collections

import pytest

Point = collections.namedtuple("Point", "x y")


def test_keys_are_sorted_and_none_is_a_leaf(tf):
    structure = collections.OrderedDict(b=Point(1, None), a=[2, (3,)])
    assert tf.nest.flatten(structure) == [2, 3, 1, None]
    packed = tf.nest.pack_sequence_as(structure, list("pqrs"))
    assert packed == collections.OrderedDict(b=Point("r", "s"), a=["p", ("q",)])
    assert not any(map(tf.nest.is_nested, ["ab", {1}, tf.ones(2), tf.TensorShape([1])]))


def test_map_structure(tf):
    assert tf.nest.map_structure(max, [1, {"a": 5}], (4, {"a": 2}), check_types=False) == [4, {"a": 5}]


def test_composites_expand_on_request(tf):
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([3]))
    assert tf.nest.flatten([slices]) == [slices]
    assert tf.nest.map_structure(lambda x: 2 * x, slices, expand_composites=True).indices == 6


@pytest.mark.parametrize(
    ("first", "second", "error"),
    [
        ([1], (1,), TypeError),
        ([1], [1, 2], ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
        ([[1]], [1], ValueError),
    ],
)
def test_structures_that_differ(tf, first, second, error):
    with pytest.raises(error, match=r"at \['k'\]"):
        tf.nest.assert_same_structure({"k": first}, {"k": second})


def test_too_few_leaves_and_cycles(tf):
    with pytest.raises(ValueError, match="2 leaves"):
        tf.nest.pack_sequence_as([1, 2], [1])
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ValueError, match="contains itself"):
        tf.nest.flatten(cycle)
