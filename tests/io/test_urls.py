"""Paths that fsspec serves, on its file system in memory."""

import secrets

import pytest

pytest.importorskip("fsspec")


@pytest.fixture
def root(tf):
    tf.io.gfile.makedirs(root := f"memory://bucket-{secrets.token_hex(4)}")
    yield root
    tf.io.gfile.rmtree(root)
    assert not tf.io.gfile.exists(root)


def test_gfile(tf, root, tmp_path):
    gfile = tf.io.gfile
    tf.io.write_file(f"{root}/in/a[1].txt", "one\n")
    with gfile.GFile(f"{root}/in/a[1].txt", "a") as file:
        file.write("two\n")
        file.flush()
        assert gfile.stat(file.name).length == 8
    gfile.rename(f"{root}/in", f"{root}/out")
    gfile.copy(f"{root}/out/a[1].txt", tmp_path / "local")
    gfile.copy(tmp_path / "local", f"{root}/out/b.txt")
    one, other = gfile.GFile(f"{root}/out/b.txt"), gfile.GFile(f"{root}/out/b.txt")

    assert [one.readline(), other.readline(), one.readline()] == ["one\n", "one\n", "two\n"]
    assert list(gfile.walk(root)) == [(root, ["out"], []), (f"{root}/out", [], ["a[1].txt", "b.txt"])]
    assert gfile.glob(f"{root}/*/[^a]*") == gfile.glob(f"{root}/*/b.txt") == [f"{root}/out/b.txt"]
    for action in (gfile.stat, gfile.remove, gfile.listdir, tf.io.read_file):
        with pytest.raises(tf.errors.NotFoundError):
            action(f"{root}/in")


def test_checkpoints(tf, root):
    v = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=v), root, max_to_keep=2)
    for _ in range(3):
        v.assign_add(1)
        manager.save()
    twin = tf.Variable(0)
    for _ in range(2):  # the second replaces the first
        tf.train.Checkpoint(v=v).write(f"{root}/same")

    tf.train.Checkpoint(v=twin).restore(tf.train.latest_checkpoint(root)).assert_consumed()

    assert int(twin) == tf.train.load_variable(f"{root}/same", "v/.ATTRIBUTES/VARIABLE_VALUE") == 3
    assert tf.io.gfile.glob(f"{root}/ckpt*.index") == [f"{root}/ckpt-2.index", f"{root}/ckpt-3.index"]


def test_records_and_datasets(tf, root):
    for k in range(2):
        with tf.io.TFRecordWriter(f"{root}/{k}.tfrecord", "GZIP") as writer:
            writer.write(b"%d" % k)
    names = tf.data.Dataset.list_files(f"{root}/*.tfrecord", shuffle=False)

    tf.data.TFRecordDataset(names, "GZIP").cache(f"{root}/cache").save(f"{root}/saved")

    assert list(tf.data.Dataset.load(f"{root}/saved").as_numpy_iterator()) == [b"0", b"1"]
    assert tf.io.gfile.exists(f"{root}/cache.elements")


def test_a_summary_can_be_read_once_it_is_flushed(tf, root):
    with tf.summary.create_file_writer(root).as_default():
        tf.summary.scalar("loss", 1.0, step=0)
        tf.summary.flush()

        assert len(list(tf.data.TFRecordDataset(tf.io.gfile.glob(f"{root}/events*")))) == 2


def test_renaming_to_another_name_of_the_same_place_keeps_the_file(tf, root):
    tf.io.write_file(f"{root}/x", "kept")

    tf.io.gfile.rename(f"{root}/x".replace("memory:", "ram:"), f"{root}/x", overwrite=True)

    assert tf.io.read_file(f"{root}/x").numpy() == b"kept"
