"""Models that TensorFlow saved give its answers here, and so do the same models saved here."""

import shutil

import numpy as np
import pytest

import tf2jax_ctrl
from tests.ops import table
from tests.saved_model.record import RECORDED
from tests.saved_model.subjects import SUBJECTS

OURS = [name for name, subject in SUBJECTS.items() if not hasattr(subject, "only_tensorflow_saves")]


def check(tf, name, folder):
    results = [tf.convert_to_tensor(x) for x in tf.nest.flatten(SUBJECTS[name].use(tf, str(folder)))]
    recorded = (RECORDED / f"{name}.txt").read_text().strip()
    assert table.agrees(table.Row("0"), results, recorded), table.describe(results)


@pytest.mark.parametrize("name", SUBJECTS)
def test_what_tensorflow_saved_gives_its_answers(tf, name):
    check(tf, name, RECORDED / name)


@pytest.mark.parametrize("name", OURS)
def test_what_is_saved_here_gives_the_same_after_it_is_moved(tf, name, tmp_path):
    SUBJECTS[name].save(tf, str(tmp_path / "first"))
    check(tf, name, shutil.move(tmp_path / "first", tmp_path / "moved"))


@pytest.mark.parametrize("name", ["recurrent", "nests", "text", "version1"])
def test_a_loaded_model_can_be_saved_again(name, tmp_path):
    with tf2jax_ctrl.use_backend("numpy"):
        tf = tf2jax_ctrl.tf
        tf.saved_model.save(tf.saved_model.load(RECORDED / name), tmp_path)
        check(tf, name, tmp_path)


def test_a_saved_assertion_raises(tf):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.saved_model.load(RECORDED / "recurrent").run(tf.constant([[4]]))


def test_a_call_that_was_not_traced_lists_those_that_were(tf):
    model = tf.saved_model.load(RECORDED / "nests")
    with pytest.raises(ValueError, match=r"(?s)Could not find matching.*shape=\(2,\).*False.*True"):
        model.mix({"x": tf.ones([3])})
    with pytest.raises(TypeError, match="takes \\['tokens'\\]"):
        tf.saved_model.load(RECORDED / "recurrent").signatures["serving_default"](words=1)


@pytest.mark.jax_only
def test_extract_hands_a_loaded_loop_to_jax(tf):
    import jax

    model, tokens = tf.saved_model.load(RECORDED / "recurrent"), np.int32([[0, 3, 1]])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model.run(tokens)["last"])
    apply, state = tf2jax_ctrl.extract(model.run, [model.kernel])

    (gradient,) = jax.jit(jax.grad(lambda state: apply(state, tokens)[0]["last"].sum()))(state)

    np.testing.assert_allclose(gradient, tape.gradient(loss, model.kernel), rtol=1e-5)
