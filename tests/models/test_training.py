"""Keras gives the numbers here that it gives on TensorFlow, and reads and writes the same files."""

import zipfile

import h5py
import numpy as np
import pytest

import tf2jax_ctrl
from tests.checkpoints import subjects
from tests.models import scenarios
from tests.models.scenarios import RECORDED, X
from tf2jax_ctrl import tf


@pytest.mark.filterwarnings("error:.*(could not be recorded|AutoGraph|for each size)")
@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_a_program_gives_tensorflows_numbers(tf, name):
    tolerance = 2e-3 if "mixed" in name else 2e-5
    assert scenarios.SCENARIOS[name](tf) == pytest.approx(scenarios.answers()[name], abs=tolerance)


@pytest.mark.parametrize("name", ["masked_rnns", "mixed_precision_convolution"])
def test_a_compiled_step_gives_them_too(name, monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._runtime.policy._TINY", 0)  # a tiny model starts op by op
    test_a_program_gives_tensorflows_numbers(tf, name)


def datasets(file):
    found = {}
    with h5py.File(file) as root:
        root.visititems(lambda name, x: found.update({name: x[()] if isinstance(x, h5py.Dataset) else 0}))
    return found


@tf2jax_ctrl.use_backend("numpy")
def test_model_files_go_both_ways(tmp_path):
    assert scenarios.reloaded(tf.keras, RECORDED) == pytest.approx(scenarios.answers()["reloaded"], abs=1e-5)

    scenarios.save(tf.keras, tmp_path)
    ours, theirs = (zipfile.ZipFile(folder / "model.keras") for folder in (tmp_path, RECORDED))
    with ours, theirs:
        found, wanted = (datasets(archive.open("model.weights.h5")) for archive in (ours, theirs))
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-5, err_msg=name)


def test_checkpoints_of_a_model_and_its_optimizer_go_both_ways(tf, tmp_path):
    theirs, checkpoint = subjects.RECORDED / "keras_model" / "ckpt-1", subjects.keras_model(tf, 2)
    checkpoint.restore(theirs).assert_consumed()
    subjects.assert_same_arrays(tf, checkpoint.write(tmp_path / "again"), theirs)
    ours = subjects.keras_model(tf, 1).save(tmp_path / "ckpt")
    assert subjects.contents(tf, ours)[1] == subjects.contents(tf, theirs)[1]


def test_a_checkpoint_waits_for_layers_and_slots_to_be_built(tf, tmp_path):
    def trained(steps, prefix=None):
        layer, optimizer = tf.keras.layers.Dense(2, kernel_initializer="ones"), tf.keras.optimizers.Adam(0.1)
        checkpoint = tf.train.Checkpoint(layer=layer, optimizer=optimizer)
        checkpoint.restore(prefix)
        for _ in range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(layer(X) ** 2)
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
        return checkpoint

    resumed = trained(2, trained(2).save(tmp_path / "ckpt"))
    np.testing.assert_allclose(resumed.layer.kernel, trained(4).layer.kernel, rtol=1e-6)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_an_rnn_takes_its_plain_loop_where_keras_sees_a_gpu(tf, kind, monkeypatch):
    layer, tried, cudnn = getattr(tf.keras.layers, kind)(2), [], tf.raw_ops.CudnnRNNV3
    expected = layer(X)
    gpu = tf.config.LogicalDevice("/device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda device_type=None: [gpu])
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", lambda **kwargs: tried.append(kwargs) or cudnn(**kwargs))

    np.testing.assert_allclose(tf.function(layer)(X), expected, atol=1e-6)
    assert tried and not tf.sysconfig.get_build_info()["is_cuda_build"]


def test_keras_ops_that_stand_on_private_names(run, tf):
    ops = tf.keras.ops
    assert run(lambda i: ops.slice_update(tf.zeros(4), [i], tf.ones(2)), 3).numpy().tolist() == [0, 0, 1, 1]
    assert run(lambda x: ops.cond(x > 0, lambda: x, lambda: ops.cond(False, lambda: x, lambda: -x)), -2) == 2


def test_a_keras_variable_is_a_tensor_to_ops(run, tf):
    w = tf.keras.Variable(np.float64([1, 2]))
    assert tf.is_tensor(w) and tf.stack([w, [3, 4]]).dtype is tf.add(1, w).dtype is tf.float64
    assert (
        run(lambda x: tf.while_loop(lambda y: y[0] < 3, lambda y: [y + w], [w])[0] * x, np.float64(2))[1]
        == 12
    )

    @tf.function
    def grow(variable):
        variable.assign_add([1, 1])
        return variable if variable[0] > 0 else -variable

    assert [grow(w).numpy()[0] for _ in range(2)] == [2, 3]


def test_a_function_that_makes_a_variable_under_init_scope_is_traced_again(tf):
    """Keras's optimizers build themselves that way, and until then a loss scale is a constant."""
    made = []

    @tf.function
    def scale():
        found = made[0] if made else 1
        if not made:
            with tf.init_scope():
                made.append(tf.Variable(1))
        return found + tf.constant(0)

    scale()
    made[0].assign(2)
    assert scale() == 2
