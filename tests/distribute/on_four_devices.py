"""Tests that need four of JAX's devices. `test_mesh.py` runs them in a process that has those."""

import collections
import re

import jax
import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl._library.distribute import turns
from tf2jax_ctrl._runtime import compiled

pytestmark = pytest.mark.jax_only


@pytest.fixture
def last_program(monkeypatch):
    """The lowering of the latest compiled call."""
    calls, call = [], compiled.Compiled._call

    def noted(self, tensors, instead):
        calls.append((self, tensors))
        return call(self, tensors, instead)

    def traced():
        self, tensors = calls[-1]
        return self._alone.trace(
            *(x._value for x in tensors), *self._captured, *(x.value for x in self._read)
        )

    monkeypatch.setattr(compiled.Compiled, "_call", noted)
    return traced


@pytest.fixture
def in_turn(monkeypatch):
    """Gets an item whenever replicas take turns."""
    runs, run = [], turns.on_this_worker
    monkeypatch.setattr(turns, "on_this_worker", lambda *args: runs.append(1) or run(*args))
    return runs


def collectives(traced):
    names = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
    return collections.Counter(re.findall(rf" ({names})(?:-start)?\(", traced.lower().compile().as_text()))


def training(tf, strategy, **options):
    with strategy.scope():
        layers = [tf.Variable(tf.fill([3, 3], 0.1)) for _ in range(2)]

    def step(x):
        with tf.GradientTape() as tape:
            logits = tf.nn.dropout(tf.tanh(x @ layers[0]), 0.1) @ layers[1]
            loss = tf.nn.compute_average_loss(tf.reduce_sum(logits**2, 1))
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, layers))
        for layer, gradient in zip(layers, gradients):
            layer.assign_sub(0.1 * gradient)
        return loss

    return tf.function(lambda x: strategy.run(step, (x,)), **options), layers


def batches(tf, strategy, rows):
    dataset = tf.data.Dataset.from_tensor_slices(np.ones((rows, 3), "float32"))
    return strategy.experimental_distribute_dataset(dataset.batch(8))


def test_a_step_has_one_all_reduce_and_finds_its_batch_on_the_devices(tf, strategy, last_program, in_turn):
    train, layers = training(tf, strategy)
    first, *rest = batches(tf, strategy, 32)
    train(first), train(first), train(first)
    with jax.transfer_guard_host_to_device("disallow"):
        for batch in rest:
            train(batch)

    assert collectives(last_program()) == {"all-reduce": 1} and not in_turn
    assert len(layers[0]._cell.copies.value.sharding.device_set) == 4
    assert "compiles for a mesh of 4 devices" in str(tf2jax_ctrl.explain(train, first))


def test_a_step_overwrites_large_copies_unless_something_holds_them(tf, strategy, parts, monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._core.ownership.HUGE", 1 << 20)
    with strategy.scope():
        v = tf.Variable(tf.zeros([1 << 18]))
    bump = tf.function(lambda: strategy.run(lambda: v.assign_add(tf.ones_like(v), read_value=False)))
    bump()
    before, copies = v.read_value(), v._cell.copies
    addresses = [shard.data.unsafe_buffer_pointer() for shard in copies.value.addressable_shards]
    bump(), bump()

    assert [shard.data.unsafe_buffer_pointer() for shard in copies.value.addressable_shards] == addresses
    assert (float(before[0]), [row[0] for row in parts(v)]) == (1, [3] * 4)


def test_a_short_batch_alone_takes_turns(tf, strategy, in_turn, monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._runtime.policy.compiles_everything", lambda: True)
    dataset = batches(tf, strategy, 21)
    train, _ = training(tf, strategy, input_signature=[dataset.element_spec])
    for _ in range(2):
        for batch in dataset:
            train(batch)

    assert len(in_turn) == 2
    assert "in turn, as the replicas' values differ in shape" in str(tf2jax_ctrl.explain(train, batch))


def test_what_a_step_gives_can_be_printed_and_used_on_other_devices(tf, strategy, in_turn, capsys):
    two = tf.distribute.MirroredStrategy(["CPU:2", "CPU:3"])

    @tf.function
    def total(strategy, x):
        result = strategy.reduce("SUM", strategy.run(lambda: x + 0 * tf.random.normal([])), None)
        tf.print(result)
        return result

    assert float(total(strategy, tf.constant(1.0)) + total(two, total(strategy, tf.constant(1.0)))) == 12
    assert capsys.readouterr().err.split() == ["4", "4", "8"]


def test_keras_with_loss_scaling_gathers_nothing(tf, strategy, last_program, in_turn, monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._runtime.policy.compiles_everything", lambda: True)
    keras = tf.keras
    x, y = np.linspace(-1, 1, 48, dtype="float32").reshape(16, 3), np.arange(16) % 2

    def fitted(strategy):
        with strategy.scope():
            dense = keras.layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=1))
            model = keras.Sequential([keras.Input((3,)), dense])
            optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, momentum=0.5))
            model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(x, y, batch_size=8, shuffle=False, verbose=0)
        return dense.kernel.numpy()

    kernel = fitted(strategy)

    assert "all-gather" not in (found := collectives(last_program())) and found["all-reduce"] and not in_turn
    np.testing.assert_allclose(kernel, fitted(tf.distribute.get_strategy()), rtol=1e-4)


def test_tf_device_places_and_a_tensor_says_where_it_is(tf):
    with tf.device("/CPU:2"):
        x, v = tf.constant([1.0, 2.0]) + 1, tf.Variable(1.0)
        doubled = tf.function(lambda x: 2 * x)(x)
        with tf.device("/CPU:0"):
            back = x + 1

    assert [each.device[-5:] for each in (x, v, doubled, back)] == ["CPU:2"] * 3 + ["CPU:0"]
    assert x._value.devices() == {jax.devices()[2]}


def test_prefetch_to_device_uploads(tf):
    [x] = tf.data.Dataset.from_tensors([1.0]).apply(tf.data.experimental.prefetch_to_device("/CPU:3"))

    assert x._value.devices() == {jax.devices()[3]}


def test_print_takes_a_sharded_tensor(tf, capsys):
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
    x = tf.convert_to_tensor(jax.device_put(np.arange(4.0), sharding))

    tf.function(lambda x: tf.print(x + 1))(x)

    assert capsys.readouterr().err == "[1 2 3 4]\n"
