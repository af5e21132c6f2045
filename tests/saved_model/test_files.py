"""Damaged and hostile files are refused, and a failed save loses nothing."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tf2jax_ctrl
from tests.saved_model.record import RECORDED
from tf2jax_ctrl import tf
from tf2jax_ctrl._library.saved_model import folders, publishing
from tf2jax_ctrl._library.saved_model.messages import MESSAGES
from tf2jax_ctrl._tools.cli import main

REFUSALS = (OSError, ValueError, TypeError, NotImplementedError, tf.errors.OpError)
seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)


@pytest.fixture(autouse=True, scope="module")
def on_numpy():
    with tf2jax_ctrl.use_backend("numpy"):
        yield


def edited(name, folder, edit):
    """A copy of a recorded model, whose graph `edit` has changed."""
    shutil.copytree(RECORDED / name, folder, dirs_exist_ok=True)
    model = MESSAGES["SavedModel"].FromString((folder / "saved_model.pb").read_bytes())
    edit(model.meta_graphs[0])
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def nodes_of(meta, op):
    return [
        node for function in meta.graph_def.library.function for node in function.node_def if node.op == op
    ]


def lacking_three(meta):
    for old, new in (("Tanh", "Mystery"), ("MatMul", "PyFuncStateless")):
        for node in nodes_of(meta, old):
            node.op = new
    for node in nodes_of(meta, "Neg"):
        node.attr["novelty"].i = 3


def test_all_that_is_missing_is_listed_at_once(tmp_path):
    with pytest.raises(NotImplementedError, match="Mystery, Neg with novelty=3, PyFuncStateless"):
        tf.saved_model.load(edited("recurrent", tmp_path, lacking_three))


def test_a_missing_op_spoils_only_the_function_that_needs_it(tmp_path):
    def edit(meta):
        for node in nodes_of(meta, "Round"):
            node.op = "Mystery"

    model = tf.saved_model.load(edited("nests", tmp_path, edit))

    assert model.doubled(tf.ragged.constant([[1.0]])).to_list() == [[2.0]]
    with pytest.raises(NotImplementedError, match="mix needs ops .*: Mystery"):
        model.mix({"x": tf.ones([2])})


def test_check_lists_signatures_and_missing_ops(tmp_path, capsys):
    assert main(["check", str(RECORDED / "recurrent"), str(RECORDED / "version1")]) == 0
    assert "serving_default(tokens: int32(None, None)) -> last: float32(None, 3)" in capsys.readouterr().out
    assert main(["check", "--json", str(edited("recurrent", tmp_path, lacking_three))]) == 1
    missing = json.loads(capsys.readouterr().out)["models"][0]["graphs"][0]["missing"]
    assert missing["serving_default"] == ["Mystery", "Neg with novelty=3", "PyFuncStateless"]
    (tmp_path / "saved_model.pb").write_bytes(b"\xff")
    assert main(["check", str(tmp_path)]) == 1
    assert "cannot be read" in capsys.readouterr().out


@seeded
@given(
    st.sampled_from(
        ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
    ),
    st.floats(0, 0.999),
)
def test_a_truncated_file_is_refused(tmp_path_factory, name, share):
    folder = shutil.copytree(RECORDED / "recurrent", tmp_path_factory.mktemp("cut") / "model")
    data = (folder / name).read_bytes()
    (folder / name).write_bytes(data[: int(len(data) * share)])
    with pytest.raises((OSError, tf.errors.DataLossError)):
        tf.saved_model.load(folder)


@seeded
@given(st.sampled_from(["recurrent", "text", "version1"]), st.integers(0, 2**32 - 1))
def test_a_graph_with_changed_bytes_loads_or_is_refused(tmp_path_factory, name, seed):
    folder = shutil.copytree(RECORDED / name, tmp_path_factory.mktemp("changed") / "model")
    data, draw = bytearray((folder / "saved_model.pb").read_bytes()), np.random.RandomState(seed)
    for place in draw.randint(len(data), size=3):
        data[place] ^= 1 << draw.randint(4)
    (folder / "saved_model.pb").write_bytes(data)
    try:
        assert hasattr(tf.saved_model.load(folder), "signatures")
    except REFUSALS as error:
        assert str(error)


def calling(count, calls, last="f0"):
    """A GraphDef whose functions each call the next several times."""
    proto = tf.compat.v1.GraphDef(node=[{"name": "start", "op": "f0"}])
    for k in range(count):
        callee = f"f{k + 1}" if k + 1 < count else last
        nodes = [{"name": f"call{j}", "op": callee} for j in range(calls)]
        proto.library.function.add(signature={"name": f"f{k}"}, node_def=nodes)
    return proto


@pytest.mark.parametrize(
    ("proto", "words"),
    [((2, 1), "recursive"), ((40, 1, "NoOp"), "nest more than 32"), ((30, 2, "NoOp"), "2,000,000 nodes")],
)
def test_graphs_past_the_limits_are_refused(proto, words):
    with pytest.raises(tf.errors.ResourceExhaustedError, match=words):
        tf.import_graph_def(calling(*proto), return_elements=["start"])


def test_a_cycle_is_refused():
    nodes = [{"name": x, "op": "NoOp", "input": [f"^{y}"]} for x, y in ("ab", "ba")]
    with pytest.raises(tf.errors.DataLossError, match="depends on itself"):
        tf.import_graph_def(tf.compat.v1.GraphDef(node=nodes), return_elements=["a"])


def test_an_oversized_graph_is_not_read(monkeypatch):
    monkeypatch.setitem(folders.MOST_BYTES, "saved_model.pb", 1000)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="the limit is 1,000"):
        tf.saved_model.load(RECORDED / "recurrent")


def test_a_text_graph_loads(tmp_path):
    folder = shutil.copytree(RECORDED / "version1", tmp_path / "model")
    (folder / "saved_model.pbtxt").write_text(str(folders.Folder(folder).message()))
    (folder / "saved_model.pb").unlink()
    assert tf.saved_model.contains_saved_model(folder) and not tf.saved_model.contains_saved_model(tmp_path)
    assert tf.saved_model.load(folder).variables[0].numpy().tolist() == [0.5, 2.0]


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_an_asset_cannot_lead_out_of_the_folder(tmp_path, how):
    (outside := tmp_path / "outside.txt").write_text("red\ngreen\n")

    def edit(meta):
        for asset in meta.asset_file_def:
            asset.filename = {"relative": "../../outside.txt", "absolute": str(outside), "link": "link"}[how]

    folder = edited("text", tmp_path / "model", edit)
    (folder / "assets" / "link").symlink_to(outside)
    with pytest.raises(tf.errors.PermissionDeniedError, match="only inside its folder"):
        tf.saved_model.load(folder)


def test_a_function_cannot_read_outside_the_folder(tmp_path):
    (outside := tmp_path / "outside.txt").write_text("private")
    root = tf.Module()
    root.read = tf.function(lambda: tf.io.read_file(str(outside)), input_signature=[])
    tf.saved_model.save(root, tmp_path / "model")
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tmp_path / "model").read()
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.import_graph_def(root.read.get_concrete_function().graph.as_graph_def(), {}, ["Identity:0"])


# Saving


def scaling(factor, fn=None):
    root = tf.Module()
    root.factor = tf.Variable(factor)
    root.apply = tf.function(fn or (lambda x: x * root.factor + factor), input_signature=[tf.TensorSpec([])])
    return root


def answer(folder):
    return float(tf.saved_model.load(folder).apply(1.0))


def test_what_cannot_be_written_is_an_error_before_anything_is(tmp_path):
    loose = tf.Variable(1.0)
    with pytest.raises(NotImplementedError, match=r"test_files.py:\d+: py_function cannot be written"):
        tf.saved_model.save(scaling(1.0, lambda x: tf.py_function(abs, [x], tf.float32)), tmp_path / "a")
    with pytest.raises(AssertionError, match="untracked"):
        tf.saved_model.save(scaling(1.0, lambda x: x * loose), tmp_path / "a")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("how", ["exchange", "rename", "in place"])
def test_saving_again_replaces_the_model_and_keeps_other_files(tmp_path, monkeypatch, how):
    tf.saved_model.save(scaling(1.0), folder := tmp_path / "model")
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra" / "notes").write_text("mine")
    (folder / "fingerprint.pb").touch()
    if how == "rename":
        monkeypatch.setattr(publishing, "_exchanged", lambda *folders: False)
    if how == "in place":
        monkeypatch.chdir(folder)

    tf.saved_model.save(scaling(2.0), folder)

    assert answer(folder) == 4 and (folder / "assets.extra" / "notes").read_text() == "mine"
    assert os.listdir(tmp_path) == ["model"]
    assert sorted(os.listdir(folder)) == ["assets", "assets.extra", "saved_model.pb", "variables"]


@pytest.mark.parametrize("writes", range(3))
def test_a_full_disk_leaves_the_earlier_model(tmp_path, monkeypatch, writes):
    tf.saved_model.save(scaling(1.0), tmp_path / "model")
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.saved_model.save(scaling(2.0), tmp_path / "model")
    assert answer(tmp_path / "model") == 2 and os.listdir(tmp_path) == ["model"]


def test_a_killed_save_leaves_the_earlier_model(tmp_path):
    tf.saved_model.save(scaling(1.0), tmp_path / "model")
    script = """import os, signal, sys
from tf2jax_ctrl import tf
from tf2jax_ctrl._library.saved_model import publishing
publishing._exchanged = lambda *folders: os.kill(os.getpid(), signal.SIGKILL)
tf.saved_model.save(tf.train.Checkpoint(factor=tf.Variable(5.0)), sys.argv[1])"""
    environment = {**os.environ, "JAX_MODE": "0", "PYTHONPATH": str(RECORDED.parents[2])}

    done = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], env=environment)

    assert done.returncode == -signal.SIGKILL and answer(tmp_path / "model") == 2
