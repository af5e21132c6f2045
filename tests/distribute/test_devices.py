"""`tf.config`, resolvers and what an accelerator needs. Accelerators and schedulers are all faked."""

import json
import re

import jax
import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl._core import devices, jax_runtime, op, tier
from tf2jax_ctrl._runtime import overwriting

pytestmark = pytest.mark.jax_only

CONFIGURING = """
import os, jax, tensorflow as tf
from tf2jax_ctrl._core import devices

assert tf.config.list_physical_devices("GPU") == []  # this starts JAX
devices._physical_accelerators = lambda: [("GPU", 0), ("GPU", 1)]
cpu, first, second = tf.config.list_physical_devices()
tf.config.experimental.set_memory_growth(first, True)
tf.config.set_visible_devices(second, "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
assert tf.config.get_visible_devices() == [cpu, second]
assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
assert jax.config.read("jax_cuda_visible_devices") == "1"
assert len(tf.config.list_logical_devices("CPU")) == jax.device_count() == 3
assert tf.distribute.TPUStrategy().num_replicas_in_sync == 3
for late in (
    lambda: tf.config.set_visible_devices([], "GPU"),
    lambda: tf.config.experimental.set_memory_growth(first, False),
    lambda: tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4),
):
    try:
        late()
    except RuntimeError as error:
        print(error)
"""


def test_devices_can_be_configured_after_they_are_listed_but_not_after_they_are_used(start, tmp_path):
    (tmp_path / "configuring.py").write_text(CONFIGURING)
    process = start(
        "-m", "tf2jax_ctrl", "run", tmp_path / "configuring.py", XLA_PYTHON_CLIENT_PREALLOCATE="true"
    )

    out, err = process.communicate(timeout=120)

    assert out.count("cannot be modified after being initialized") == 3, err


def test_a_device_that_there_is_not(tf, monkeypatch):
    cpu = tf.config.list_physical_devices("CPU")[0]
    assert tf.config.experimental.get_device_details(cpu) == {}
    with pytest.raises(ValueError, match="no statistics"):
        tf.config.experimental.get_memory_info("CPU:0")
    with tf.device("/GPU:7"):
        assert tf.constant(1.0).device.endswith("CPU:0")
    monkeypatch.setattr(devices, "soft_placement", False)
    with pytest.raises(RuntimeError, match="no device /device:GPU:7"):
        tf.device("/GPU:7")


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax_runtime, "on_cpu", lambda: False)
    monkeypatch.setattr(tier, "takes_tiny", False)


def test_beside_an_accelerator_small_ops_compile_nothing(tf, accelerator):
    before, x = op._program.cache_info().misses, tf.zeros([0])
    for k in range(20):
        x = tf.concat([tf.boolean_mask(x, x >= 0) + 1, [float(k)]], 0)

    assert op._program.cache_info().misses == before and x.shape == [20]
    assert isinstance(tf.exp(tf.ones([1 << 21]))._value, jax.Array)


def test_on_an_accelerator_a_step_is_given_its_variables_buffers(tf, accelerator, monkeypatch):
    calls, call = [], overwriting.Overwriting.__call__
    monkeypatch.setattr(overwriting.Overwriting, "__call__", lambda *args: calls.append(1) or call(*args))
    v = tf.Variable(tf.ones([1 << 18]))

    tf.function(lambda: v.assign(2 * v, read_value=False))()

    assert calls and float(v[0]) == 2


def lowered(fn, platform, *args):
    with tf2jax_ctrl.runtime_checks(False):  # a callback can be lowered only for a device that is there
        return jax.jit(fn).trace(*args).lower(lowering_platforms=(platform,)).as_text()


def test_tensor_float_32_can_be_turned_off(tf):
    def text():
        return lowered(lambda x: tf.matmul(x, x), "cuda", np.ones((2, 2), "float32"))

    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        exact = text()
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)

    assert "HIGHEST" in exact and "HIGHEST" not in text()


def test_a_float32_step_lowers_for_a_tpu_with_no_64_bit_arithmetic(tf):
    def step(w, x, labels):
        with tf.GradientTape() as tape:
            tape.watch(w := tf.convert_to_tensor(w))
            logits = tf.nn.experimental.stateless_dropout(tf.nn.gelu(tf.matmul(x, w)), 0.5, labels)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return w - 0.1 * tape.gradient(loss, w) + tf.random.stateless_normal([2, 2], labels)

    x = np.ones((2, 2), "float32")

    assert re.findall(r".*[<x](?:f|u?i)64>.*", lowered(step, "tpu", x, x, np.int32([0, 1]))) == []


@pytest.fixture
def joins(monkeypatch):
    """What `jax.distributed.initialize` is asked. Nothing is joined."""
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *args, **kwargs: calls.append((args, kwargs)))
    monkeypatch.setattr(devices, "require_unstarted", lambda *args: None)
    monkeypatch.setattr("tf2jax_ctrl._library.distribute.workers._leave", lambda: None)
    return calls


def test_tf_config_names_the_first_worker_and_jax_looks_for_nothing(tf, joins, monkeypatch):
    cluster = {"worker": ["127.0.0.1:2", "127.0.0.1:3"], "chief": ["127.0.0.1:1"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 1}}))
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()

    assert resolver._join() == (3, 2) and resolver.cluster_spec() == tf.train.ClusterSpec(cluster)
    assert [(args, kwargs["cluster_detection_method"]) for args, kwargs in joins] == [
        (("127.0.0.1:1", 3, 2), "deactivate")
    ]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{", "must be JSON"),
        ('{"cluster": {"ps": ["127.0.0.1:1"]}}', "Parameter servers"),
        ('{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}', "lacks"),
    ],
)
def test_a_bad_tf_config(tf, joins, monkeypatch, config, words):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(ValueError, match=words):
        tf.distribute.MultiWorkerMirroredStrategy()


def test_only_the_slurm_resolver_asks_slurm(tf, joins, monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "2")

    assert tf.distribute.MultiWorkerMirroredStrategy().num_replicas_in_sync == 1 and not joins
    assert tf.distribute.cluster_resolver.SlurmClusterResolver()._join() == (2, 1)
    assert joins[0][1]["cluster_detection_method"] == "slurm"


def test_the_tpu_resolver(tf, joins, monkeypatch):
    resolvers = tf.distribute.cluster_resolver
    monkeypatch.setattr(devices, "has_tpu_library", lambda: False)
    with pytest.raises(ValueError, match="no TPU"):  # which programs catch, to go on without one
        resolvers.TPUClusterResolver()
    monkeypatch.setattr(devices, "has_tpu_library", lambda: True)
    tf.config.experimental_connect_to_cluster(resolver := resolvers.TPUClusterResolver("local"))
    with pytest.raises(RuntimeError, match="no TPU"):
        tf.tpu.experimental.initialize_tpu_system(resolver)
    monkeypatch.setattr(devices, "logical", lambda kind: [f"/device:{kind}:{k}" for k in range(8)])

    assert tf.distribute.TPUStrategy(resolver).num_replicas_in_sync == 8 and not joins


def test_a_strategy_can_be_set_for_good(tf, strategy):
    tf.distribute.experimental_set_strategy(strategy)
    try:
        v = tf.Variable(1.0)
    finally:
        tf.distribute.experimental_set_strategy(None)

    assert isinstance(v, tf.distribute.DistributedValues) and not tf.distribute.has_strategy()
