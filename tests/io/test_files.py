"""`tf.io.gfile`, and the ops on whole files."""

import pytest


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
    assert gfile.get_registered_schemes() == ["", "file"]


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
