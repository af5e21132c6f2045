"""`tf.io.gfile`, and the ops on whole files."""

import ntpath
import os
import sys

import pytest

from tf2jax_ctrl._library.io import paths


def test_gfile_takes_text_and_bytes_and_counts_bytes(tf, tmp_path):
    path = tmp_path / "a.txt"
    with tf.io.gfile.GFile(path, "w") as file:
        file.write("é\r\n")
        file.write(b"b\n")
    with tf.io.gfile.GFile(f"file://{path}", "ab") as file:
        file.write("c")

    file = tf.io.gfile.GFile(path)
    assert (file.read(2), file.tell(), file.size()) == ("é", 2, 7)
    file.seek(0)
    assert list(file) == ["é\n", "b\n", "c"]
    assert tf.io.gfile.GFile(path, "rb").read() == "é\r\nb\nc".encode()


def test_directories(tf, tmp_path):
    gfile, top = tf.io.gfile, str(tmp_path)
    gfile.makedirs(gfile.join(top, "a", "b"))
    gfile.mkdir(tmp_path / "a")
    tf.io.write_file(f"{top}/a/c/.x", b"\0")
    gfile.copy(f"{top}/a/c/.x", f"{top}/a/y")
    gfile.rename(f"{top}/a/y", f"{top}/a/z")

    assert list(gfile.walk(f"{top}/a")) == [
        (f"{top}/a", ["b", "c"], ["z"]),
        (f"{top}/a/b", [], []),
        (f"{top}/a/c", [], [".x"]),
    ]
    assert gfile.glob([f"{top}/*/c/*", f"{top}/a/[^bc]"]) == [f"{top}/a/c/.x", f"{top}/a/z"]
    assert tf.io.matching_files(f"{top}/a/?").numpy().tolist() == [f"{top}/a/{x}".encode() for x in "bcz"]
    assert (gfile.stat(f"{top}/a/z").length, gfile.isdir(f"{top}/a/z")) == (1, False)
    gfile.remove(f"{top}/a/z")
    assert gfile.listdir(f"{top}/a") == ["b", "c"]
    assert {"", "file"} <= set(gfile.get_registered_schemes())


def test_relative_patterns(tf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.io.write_file("a/b/c", "")

    assert tf.io.gfile.glob(["a", "?", "*/b", "a/*/", "**/c"]) == ["a", "./a", "./a/b", "a/b"]


def test_rmtree_follows_no_link(tf, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "file").touch()
    (tmp_path / "gone").mkdir()
    for link in ("link", "gone/link"):
        (tmp_path / link).symlink_to(tmp_path / "kept")

    tf.io.gfile.rmtree(tmp_path / "gone")
    tf.io.gfile.rmtree(tmp_path / "link")

    assert tf.io.gfile.listdir(tmp_path) == ["kept"]
    assert tf.io.gfile.exists(tmp_path / "kept" / "file")


def test_v1_names(tf, tmp_path):
    gfile = tf.compat.v1.gfile
    gfile.MakeDirs(dirname=tmp_path / "a")
    gfile.Rename(oldname=tmp_path / "a", newname=tmp_path / "b")
    gfile.MkDir(dirname=tmp_path / "c")
    with gfile.Open(tmp_path / "c" / "x", "w") as file:
        file.write("12")
    gfile.Copy(oldpath=tmp_path / "c" / "x", newpath=tmp_path / "y")
    gfile.DeleteRecursively(dirname=tmp_path / "c")

    assert gfile.Stat(filename=tmp_path / "y").length == 2
    assert gfile.Glob(filename=tmp_path / "[y]") == [str(tmp_path / "y")]
    assert [found[1:] for found in gfile.Walk(tmp_path, in_order=False)] == [([], []), (["b"], ["y"])]
    gfile.Remove(filename=tmp_path / "y")
    assert gfile.ListDirectory(dirname=tmp_path) == ["b"]
    assert gfile.IsDirectory(dirname=tmp_path / "b") and not gfile.Exists(filename=tmp_path / "y")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("io.read_file('none')", "NotFoundError"),
        ("io.read_file('.')", "FailedPreconditionError"),
        ("io.read_file('a\\0')", "InvalidArgumentError"),
        ("io.read_file(['a'])", "InvalidArgumentError"),
        ("io.gfile.GFile('a').write('x')", "PermissionDeniedError"),
        ("io.gfile.GFile('a', 'w').read()", "PermissionDeniedError"),
        ("io.gfile.GFile('a', 'x')", "InvalidArgumentError"),
        ("io.gfile.copy('a', 'b')", "AlreadyExistsError"),
        ("io.gfile.rename('a', 'b')", "AlreadyExistsError"),
        ("io.gfile.copy('none', 'b', overwrite=True)", "NotFoundError"),
        ("io.gfile.listdir('a')", "NotFoundError"),
        ("io.gfile.makedirs('a')", "FailedPreconditionError"),
        ("io.gfile.mkdir('x/y')", "NotFoundError"),
        ("io.gfile.rmtree('none')", "NotFoundError"),
        ("io.gfile.exists('remote://bucket/a')", "UnimplementedError"),
    ],
)
def test_faults_have_tensorflows_classes_and_change_nothing(tf, tmp_path, monkeypatch, call, error):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        (tmp_path / name).write_text(name)

    with pytest.raises(getattr(tf.errors, error)):
        eval(call, {"io": tf.io})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


def test_a_function_reads_and_writes_in_order_on_each_call(tf, tmp_path):
    path = str(tmp_path / "log")
    tf.io.write_file(path, "")

    @tf.function
    def append(text):
        tf.io.write_file(path, tf.io.read_file(path) + text)
        return tf.io.read_file(path)

    assert [append(tf.constant(x)).numpy() for x in (b"\xff", b"\0")] == [b"\xff", b"\xff\0"]


def test_a_file_to_which_nothing_is_written_is_made_or_emptied(tf, tmp_path):
    for name in ("emptied", "kept"):
        (tmp_path / name).write_text("old")
    for name, mode in (("emptied", "w"), ("kept", "a"), ("made", "wb")):
        tf.io.gfile.GFile(tmp_path / name, mode).close()

    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"emptied": "", "kept": "old", "made": ""}


@pytest.mark.filterwarnings("error")
def test_a_dropped_file_is_closed_with_no_python_that_could_swallow_ctrl_c(tf, tmp_path):
    files = [tf.io.gfile.GFile(tmp_path / "text", "w"), tf.io.TFRecordWriter(tmp_path / "records")]
    files[0].write("abc"), files[1].write("abc")
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    files.clear()
    sys.setprofile(None)

    assert "call" not in events
    assert [(tmp_path / name).stat().st_size for name in ("text", "records")] == [3, 19]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_copy_keeps_a_file_private_and_survives_being_its_own_source(tf, tmp_path):
    (tmp_path / "a").write_text("a")
    (tmp_path / "a").chmod(0o600)
    tf.io.gfile.copy(tmp_path / "a", tmp_path / "b")
    tf.io.gfile.copy(tmp_path / "b", f"{tmp_path}/./b", overwrite=True)

    assert ((tmp_path / "b").stat().st_mode & 0o777, (tmp_path / "b").read_text()) == (0o600, "a")


def test_a_url_keeps_its_scheme(tf, tmp_path):
    url = f"file://{tmp_path.as_posix()}"
    assert tf.train.Checkpoint().save(f"{url}/c") == tf.train.latest_checkpoint(url) == f"{url}/c-1"
    assert tf.io.gfile.glob(f"{url}/*.index") == [f"{url}/c-1.index"]


def test_on_windows_a_backslash_separates_in_a_pattern(tf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.io.write_file("data/a.txt", "")
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        found = tf.io.gfile.glob(["data\\*.txt", "data/a.*"])
    assert found == ["data\\a.txt"] * 2


def test_paths_of_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        patch.setattr(os, "sep", "\\")
        found = [
            *map(paths.local, ["C://run", "file:///C:/run"]),
            *(paths.join(start, "c") for start in ["C:\\run", "file:///C:/run"]),
            *(paths.relative(f"{drive}:\\run\\old\\c", "c:/RUN") for drive in "CD"),
        ]
    assert found == ["C://run", "C:/run", "C:\\run\\c", "file:///C:/run/c", "old/c", "D:/run/old/c"]
