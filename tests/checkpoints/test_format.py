"""TensorFlow's files, and what becomes of them when a save stops or a disk fails."""

import contextlib
import errno
import itertools
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from tests.checkpoints import subjects
from tests.checkpoints.subjects import RECORDED
from tf2jax_ctrl import tf
from tf2jax_ctrl._base._wire import snappy
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._base._wire.varints import read_varints, varints
from tf2jax_ctrl._library.checkpoint import bundle, sstable
from tf2jax_ctrl._library.io import filesystem

WITHOUT_KERAS = [name for name in subjects.SUBJECTS if "keras" not in name]  # tests/models has that one


@pytest.mark.parametrize("name", WITHOUT_KERAS)
def test_what_tensorflow_wrote_is_restored(tf, name, tmp_path):
    checkpoint = subjects.SUBJECTS[name](tf, 2)
    checkpoint.restore(tf.train.latest_checkpoint(RECORDED / name)).assert_consumed()
    subjects.assert_same_arrays(tf, checkpoint.write(tmp_path / "again"), RECORDED / name / "ckpt-1")


@pytest.mark.parametrize("name", WITHOUT_KERAS)
def test_what_is_written_is_what_tensorflow_writes(tf, name, tmp_path):
    ours, theirs = subjects.SUBJECTS[name](tf, 1).save(tmp_path / "ckpt"), RECORDED / name / "ckpt-1"
    subjects.assert_same_arrays(tf, ours, theirs)
    assert subjects.contents(tf, ours)[1] == subjects.contents(tf, theirs)[1]
    assert (tmp_path / "checkpoint").read_text() == (RECORDED / name / "checkpoint").read_text()


def test_a_reader_gives_arrays_by_key():
    reader, key = tf.train.load_checkpoint(RECORDED / "module"), "root_module/{}/.ATTRIBUTES/VARIABLE_VALUE"
    assert reader.get_tensor(key.format("text")).tolist() == [b"", b"\0\xff" * 100, "é".encode()]
    assert reader.get_tensor(key.format("odd/a.Sb..c")) == 1
    assert reader.get_variable_to_dtype_map()[key.format("dtypes/bfloat16")] is tf.bfloat16
    assert reader.get_variable_to_shape_map()[key.format("odd/empty")] == [0, 3]
    assert not reader.has_tensor("nothing")
    with pytest.raises(tf.errors.NotFoundError, match="nothing"):
        reader.get_tensor("nothing")


def test_an_array_that_was_saved_in_slices_is_joined():
    table = tf.Variable(np.zeros((150, 2), "int16"))
    tf.train.Checkpoint(table=table).read(RECORDED / "sliced").assert_consumed()
    assert table.numpy().ravel().tolist() == list(range(300))


def test_a_checkpoint_without_a_graph_is_read_by_name():
    assert tf.train.list_variables(RECORDED / "v1") == [("w", [1])]
    assert tf.train.load_variable(RECORDED / "v1", "w:0") == [1.5]
    assert tf.compat.v1.train.NewCheckpointReader(RECORDED / "v1").debug_string() == b"w (DT_FLOAT) [1]\n"
    assert tf.compat.v1.train.checkpoint_exists(RECORDED / "v1")
    with pytest.raises(ValueError, match="load_checkpoint"):
        tf.train.Checkpoint().restore(RECORDED / "v1")


def test_the_weights_of_a_saved_model_are_restored(tmp_path):
    tf.train.Checkpoint(w=tf.Variable(5)).write(tmp_path / "variables" / "variables")
    (tmp_path / "saved_model.pb").touch()
    checkpoint = tf.train.Checkpoint(w=tf.Variable(0))
    checkpoint.restore(tmp_path)
    assert checkpoint.w.numpy() == 5


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_any_changed_or_missing_byte_is_refused_before_a_variable_changes(suffix, tmp_path):
    shutil.copytree(RECORDED / "rooted", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    root = tf.Module()
    root.w = tf.Variable([7.0, 7.0])  # the file also has values that nothing asks for
    path = tmp_path / f"ckpt-1.{suffix}"
    whole = path.read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(tf.errors.DataLossError, match="earlier one"):
                tf.train.Checkpoint(root).restore(tmp_path / "ckpt-1")
    assert root.w.numpy().tolist() == [7, 7]


class Stopped(BaseException):
    pass


def saved_value(prefix):
    checkpoint = tf.train.Checkpoint(w=tf.Variable([0], shape=[None]))
    checkpoint.read(prefix).expect_partial()
    return checkpoint.w.numpy().tolist()


def failing_at(step, error, patch):
    """Makes one call that changes the disk fail. For `Stopped` the later ones fail too, as in a kill."""
    calls = itertools.count()

    def failing(call):
        def counted(*args):
            number = next(calls)
            if number == step or (number > step and isinstance(error, Stopped)):
                raise error
            return call(*args)

        return counted

    for name in ("fsync", "replace", "link", "remove"):
        patch.setattr(os, name, failing(getattr(os, name)))
    return calls


@pytest.mark.parametrize("error", [Stopped(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("number", [1, 2], ids=["over the last", "beside the last"])
def test_a_save_that_stops_at_any_step_leaves_a_whole_checkpoint(error, number, tmp_path, monkeypatch):
    seen = set()
    for step in itertools.count():
        folder, w = tmp_path / str(step), tf.Variable([1], shape=[None])
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(w=w), folder, max_to_keep=1)
        manager.save()
        w.assign([2, 2])
        with monkeypatch.context() as patch:
            calls = failing_at(step, error, patch)
            with contextlib.suppress(Stopped, tf.errors.ResourceExhaustedError):
                manager.save(number)
        seen.add(str(saved_value(tf.train.latest_checkpoint(folder))))
        w.assign([3, 3, 3])
        assert saved_value(manager.save(number)) == [3, 3, 3]
        assert len(list(folder.glob(f"ckpt-{number}.*"))) == 2
        if next(calls) <= step:
            break
    assert seen == {"[1]", "[2, 2]"}


def test_a_real_write_error_leaves_the_last_checkpoint_and_the_counter(tmp_path):
    program = """
import resource, signal, sys
from tf2jax_ctrl import tf
checkpoint = tf.train.Checkpoint(w=tf.Variable([1], shape=[None]))
checkpoint.save(sys.argv[1])
checkpoint.w.assign(tf.range(10_000))
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    checkpoint.save(sys.argv[1])
except tf.errors.ResourceExhaustedError:
    print(int(checkpoint.save_counter))
"""
    command = [sys.executable, "-B", "-c", program, tmp_path / "ckpt"]
    options = {"env": {**os.environ, "JAX_MODE": "0"}, "cwd": RECORDED.parents[2]}
    assert subprocess.check_output(command, text=True, **options) == "1\n"
    assert saved_value(tf.train.latest_checkpoint(tmp_path)) == [1]
    assert len(os.listdir(tmp_path)) == 3


def test_a_missing_checkpoint_says_what_to_pass(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="latest_checkpoint"):
        tf.train.Checkpoint().restore(tmp_path / "ckpt-1.index")
    with pytest.raises(ValueError, match="directory"):
        tf.train.load_checkpoint(tmp_path)
    with pytest.raises(tf.errors.UnimplementedError, match="nowhere"):
        tf.train.Checkpoint().write("nowhere://bucket/ckpt")
    assert tf.train.latest_checkpoint(tmp_path) is None
    assert tf.train.get_checkpoint_state(tmp_path) is None


@pytest.mark.parametrize("folder", ["run//", "run/./", "run/../run/", "link/"])
def test_no_spelling_of_a_folder_loses_a_checkpoint(tmp_path, folder):
    (tmp_path / "run").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "run")
    v = tf.Variable(1.0)
    checkpoint, spelt = tf.train.Checkpoint(v=v), f"{tmp_path}/{folder}"
    assert tf.train.load_variable(checkpoint.save(f"{spelt}ckpt"), "v/.ATTRIBUTES/VARIABLE_VALUE") == 1

    # The list names this checkpoint by an absolute path, and a manager writes it again by another.
    plain = tf.train.CheckpointManager(checkpoint, tmp_path / "run", 1).save(7)
    listed = (tmp_path / "run" / "checkpoint").read_text().replace('"ckpt-7"', f'"{plain}"')
    (tmp_path / "run" / "checkpoint").write_text(listed)
    v.assign(2.0)
    tf.train.CheckpointManager(checkpoint, spelt, 1).save(7)
    assert tf.train.load_variable(plain, "v/.ATTRIBUTES/VARIABLE_VALUE") == 2


def test_an_index_compressed_with_snappy_is_read(tmp_path):
    prefix = tf.train.Checkpoint(w=tf.Variable([4, 5])).write(tmp_path / "c")
    index = (tmp_path / "c.index").read_bytes()
    block = index[: read_varints(index[-48:], 0, 1)[0][0] - 5]
    packed, ending = snappy.compress(block), struct.pack("<2I", 0, 1)
    place = varints(0, len(packed))
    places = varints(0, 1, len(place)) + b"\xff" + place + ending
    blocks = [packed + b"\1", ending + b"\0", places + b"\0"]
    footer = varints(len(packed) + 5, 8, len(packed) + 18, len(places)).ljust(40, b"\0") + index[-8:]
    sealed = b"".join(each + struct.pack("<I", masked_crc32c(each)) for each in blocks)
    (tmp_path / "c.index").write_bytes(sealed + footer)

    assert saved_value(prefix) == [4, 5]


def rewritten(tmp_path, **fields):
    """A bundle whose one entry, of three int8s, has other fields."""
    prefix = str(tmp_path / "c")
    bundle.write(prefix, {"v": np.int8([1, 2, 3])})
    header, entries = bundle.read_index(prefix)
    entries[b"v"].MergeFrom(type(entries[b"v"])(**fields))
    table = {key: message.SerializeToString() for key, message in {b"": header, **entries}.items()}
    (tmp_path / "c.index").write_bytes(sstable.encode(table))
    return tf.train.load_checkpoint(prefix)


@pytest.mark.parametrize(
    "fields",
    [
        {"size": 2**40},
        {"offset": -1},
        {"shape": {"dim": [{"size": 2**40}]}},
        {"shape": {"dim": [{"size": 2**40}]}, "size": 3 * 2**40},
        {"slices": [{"extent": [{"start": 0, "length": 1}]}]},
    ],
)
def test_an_entry_that_claims_what_is_not_there_is_damage(tmp_path, fields):
    with pytest.raises(tf.errors.DataLossError):
        rewritten(tmp_path, **fields).get_tensor("v")


def test_a_quantized_array_is_read_as_its_integers(tmp_path):
    reader = rewritten(tmp_path, dtype=11)
    assert reader.get_variable_to_dtype_map() == {"v": tf.int8}
    assert (reader.get_tensor("v").tolist(), reader.debug_string()) == ([1, 2, 3], b"v (DT_QINT8) [3]\n")


def test_a_save_takes_next_to_no_memory_and_a_restore_one_variable(tf, tmp_path):
    size, peaks = 1 << 23, []
    square = np.arange(size // 4, dtype="int32").reshape(1024, -1)
    tf.train.Checkpoint(w=tf.Variable(0)).write(tmp_path / "c")  # imports are not what is measured
    tracemalloc.start()
    try:
        checkpoint = tf.train.Checkpoint(
            a=tf.Variable(square), b=tf.Variable(tf.transpose(square)), c=tf.Variable(bytes(size))
        )
        for act in (checkpoint.write, checkpoint.read, checkpoint.read):
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            act(tmp_path / "c")
            peaks.append((tracemalloc.get_traced_memory()[1] - before) / size)
    finally:
        tracemalloc.stop()
    # The first restore may replace arrays of XLA's, whose release is not traced.
    assert peaks[0] < 0.2 and peaks[2] < 1.2
    np.testing.assert_array_equal(checkpoint.b, square.T)


def test_no_file_stays_open_while_values_wait(tmp_path, monkeypatch):
    large = np.arange(1 << 20)
    prefix = tf.train.Checkpoint(a=tf.Variable(large), b=tf.Variable(large)).write(tmp_path / "c")
    opened, open_file = [], filesystem.open_file
    monkeypatch.setattr(filesystem, "open_file", lambda *a: opened.append(open_file(*a)) or opened[-1])
    checkpoint = tf.train.Checkpoint()
    checkpoint.read(prefix).expect_partial()
    checkpoint.a = tf.Variable(0 * large)

    assert opened and all(file.closed for file in opened)
    np.testing.assert_array_equal(checkpoint.a, large)
    bundle.remove(prefix)
    with pytest.raises(tf.errors.NotFoundError, match="waits for a value"):
        checkpoint.b = tf.Variable(0 * large)


def test_overwriting_needs_no_hard_links(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "link")
    for value in range(3):
        assert saved_value(tf.train.Checkpoint(w=tf.Variable([value])).write(tmp_path / "c")) == [value]
        assert sorted(os.listdir(tmp_path)) == ["c.data-00000-of-00001", "c.index"]


def test_a_disk_that_ignores_case_loses_no_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(filesystem, "local", str.lower)
    for value, name in enumerate(["ckpt", "CKPT", "Ckpt"]):
        checkpoint = tf.train.Checkpoint(w=tf.Variable([value]))
        tf.train.CheckpointManager(checkpoint, "Run", 1, checkpoint_name=name).save(max(value, 1))
        assert saved_value(tf.train.latest_checkpoint("RUN")) == [value]
    assert sorted(os.listdir("run")) == ["checkpoint", "ckpt-2.data-00000-of-00001", "ckpt-2.index"]
