import collections

import pytest

from tf2jax_ctrl._core.structure import shallow

Point = collections.namedtuple("Point", "x y")


def test_parts_under_a_shallow_leaf_stay_whole():
    deep = {"b": [[1, 2], 3], "a": Point(4, (5,))}
    assert shallow.flatten_up_to({"a": None, "b": [0, 0]}, deep) == [Point(4, (5,)), [1, 2], 3]
    assert shallow.map_structure_up_to([0, 0], lambda a, b, k: a + b * k, [[1], [2]], [[3], []], k=2) == [
        [1, 3, 3],
        [2],
    ]


def test_paths(tf):
    value = {"p": Point(1, [2]), "s": tf.IndexedSlices(tf.ones([1]), tf.constant([0]))}
    paths = [path for path, _ in shallow.flatten_with_joined_string_paths(value, expand_composites=True)]
    assert paths == ["p/x", "p/y/0", "s/IndexedSlices/0", "s/IndexedSlices/1"]
    assert shallow.map_structure_with_tuple_paths(lambda path, x: path, [(7,)]) == [((0, 0),)]


@pytest.mark.parametrize(
    ("top", "deep", "error"),
    [
        ([0], 1, TypeError),
        ([0], (1,), TypeError),
        ([0], [1, 2], ValueError),
        ({"a": 0}, {"b": 0}, ValueError),
    ],
)
def test_a_tree_that_is_not_the_top_of_another(top, deep, error):
    with pytest.raises(error, match="the top level"):
        shallow.assert_shallow_structure(top, deep)


def test_traversal_stops_where_it_is_told():
    found = shallow.get_traverse_shallow_structure(lambda s: not isinstance(s, tuple), [(1, 2), [3], 4])
    assert found == [False, [True], True]
    assert shallow.list_to_tuple({"a": [[1], Point([2], 3)]}) == {"a": ((1,), Point((2,), 3))}


def test_composites_match_if_their_specs_join(tf):
    def slices(rows, dtype=tf.float32):
        return tf.IndexedSlices(tf.ones([rows, 2], dtype), tf.range(rows))

    tf.nest.assert_same_structure(slices(1), tf.type_spec_from_value(slices(3)), expand_composites=True)
    tf.nest.assert_same_structure(slices(1), slices(1, tf.int32))
    with pytest.raises(ValueError, match="Incompatible"):
        tf.nest.assert_same_structure(slices(1), slices(1, tf.int32), False, expand_composites=True)
