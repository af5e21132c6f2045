"""Tables from files, and tables that change."""

import copy

import numpy as np
import pytest


def from_file(tf, tmp_path, contents, key, value, **options):
    (tmp_path / "vocabulary").write_bytes(contents)
    return tf.lookup.TextFileInitializer(str(tmp_path / "vocabulary"), *key, *value, **options)


def test_lines_and_columns_of_a_file(tf, tmp_path):
    contents, index = b"a,0.5\r\n\xff b,2\nc,3", tf.lookup.TextFileIndex
    lines = from_file(tf, tmp_path, contents, (tf.int64, index.LINE_NUMBER), (tf.string, index.WHOLE_LINE))
    columns = from_file(tf, tmp_path, contents, (tf.string, 0), (tf.float32, 1), delimiter=",", vocab_size=2)
    ids = from_file(
        tf, tmp_path, contents, (tf.string, 0), (tf.int64, -1), delimiter=",", value_index_offset=5
    )

    assert tf.lookup.StaticHashTable(lines, "?")[[0, 3]].numpy().tolist() == [b"a,0.5", b"?"]
    assert tf.lookup.StaticHashTable(columns, 0)[[b"\xff b", "c"]].numpy().tolist() == [2, 0]
    assert tf.lookup.StaticHashTable(ids, 0).export()[1].numpy().tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        (b"a\t1\n\nb\t2\n", {}, "line 2 is empty"),
        (b"a\t1\nb\n", {}, "line 2 has no column 1"),
        (b"a\tx\n", {}, "not a valid int64"),
        (b"a\t1\n", {"vocab_size": 2}, "has 1 lines"),
    ],
)
def test_a_bad_file_is_refused(tf, tmp_path, contents, options, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.lookup.StaticHashTable(
            from_file(tf, tmp_path, contents, (tf.string, 0), (tf.int64, 1), **options), 0
        )


def test_mutable_table_of_vectors(tf):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0, 0])
    table.insert(["a", b"b\0", "c"], [[1, 2], [3, 4], [5, 6]])
    table.insert("a", [7, 8])
    table.remove(["c", "d"])

    assert table.size() == 2
    assert table[[["a"], ["b"]]].numpy().tolist() == [[[7, 8]], [[0, 0]]]
    assert table.lookup([b"b\0", "c"], [[1, 1], [2, 2]]).numpy().tolist() == [[3, 4], [2, 2]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        table.insert(["x", "y"], [1, 2])
    assert [x.numpy().tolist() for x in copy.deepcopy(table).export()] == [[b"a", b"b\0"], [[7, 8], [3, 4]]]


def test_dense_table_has_vector_keys_and_refuses_the_reserved_ones(tf):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.string, "?", [0, 0], [-1, -1])
    table.insert_or_assign([[1, 2], [0, 1]], ["a", b"b\0"])
    table.erase([[1, 2]])

    assert table.lookup([[1, 2], [0, 1]]).numpy().tolist() == [b"?", b"b\0"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty_key"):
        table.insert([[0, 0]], ["x"])


def test_a_loop_sees_its_own_inserts_on_every_call(tf):
    counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)

    @tf.function
    def count(words):
        for word in words:
            counts.insert(word, counts[word] + 1)
        return counts[tf.constant(["a", "b"])]

    words = tf.constant(["a", "b", "a"])
    assert [count(words).numpy().tolist() for _ in range(2)] == [[2, 1], [4, 2]]


@pytest.mark.parametrize(("kind", "extra"), [("MutableHashTable", ()), ("DenseHashTable", ("", "$"))])
def test_a_checkpoint_replaces_the_entries(tf, tmp_path, kind, extra):
    saved, restored = (
        getattr(tf.lookup.experimental, kind)(tf.string, tf.int64, -1, *extra) for _ in range(2)
    )
    saved.insert(["a", "b"], [1, 2])
    restored.insert(["c"], [3])

    path = tf.train.Checkpoint(table=saved).write(str(tmp_path / "table"))
    tf.train.Checkpoint(table=restored).read(path).assert_consumed()

    np.testing.assert_array_equal(restored[["a", "b", "c"]], [1, 2, -1])
