"""Tables from files, and tables that change."""

import copy
import sys
import threading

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


def test_an_export_is_of_one_moment_while_a_thread_writes(tf):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    keys, done = tf.range(2000, dtype=tf.int64), threading.Event()
    table.insert(keys, keys)

    def renew():
        while not done.is_set():
            for half in tf.split(keys, 2):
                table.remove(half)
                table.insert(half, half)

    writer, interval = threading.Thread(target=renew), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    writer.start()
    try:
        exports = [[x.numpy().tolist() for x in table.export()] for _ in range(100)]
    finally:
        done.set()
        writer.join()
        sys.setswitchinterval(interval)
    assert all(found == values and len(found) in (1000, 2000) for found, values in exports)


def test_a_dense_table_exports_the_buckets_in_which_tensorflow_seeks_its_keys(tf):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -1, initial_num_buckets=8)
    table.insert([1, 9, 17, -2], [10, 20, 30, 40])  # three keys start at bucket 1, and step by 1 and 2

    keys, values = (x.numpy()[:, 0].tolist() for x in table.export())

    assert (keys, values) == ([0, 1, 9, 0, 17, 0, -2, 0], [0, 10, 20, 0, 30, 0, 40, 0])
