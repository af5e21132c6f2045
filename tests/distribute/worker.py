"""What each worker of `test_workers.py` runs. It has two devices, and prints one line of JSON a stage."""

import json
import os
import sys

from tf2jax_ctrl import tf
from tf2jax_ctrl._library.distribute import turns

folder, dying = sys.argv[1], int(sys.argv[2])
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
if dying:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
else:  # a replica on each of the devices
    strategy = tf.distribute.TPUStrategy(tf.distribute.cluster_resolver.TFConfigClusterResolver())
worker = strategy.cluster_resolver.task_id
in_turn, take_turns = [], turns.on_this_worker
turns.on_this_worker = lambda *args: in_turn.append(1) or take_turns(*args)

with strategy.scope():
    total = tf.Variable(100.0 * worker)  # the first worker's value wins
    rows = tf.Variable(0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=1)


def step(x):
    tf.debugging.assert_non_negative(x)
    total.assign_add(tf.distribute.get_replica_context().all_reduce("SUM", tf.reduce_sum(x)))
    rows.assign_add(tf.size(x))
    return x


@tf.function
def train(batch):
    return strategy.gather(strategy.run(step, (batch,)), 0)


lines = tf.data.TextLineDataset([f"{folder}/{k}.txt" for k in range(2)])
batches = strategy.experimental_distribute_dataset(lines.map(tf.strings.to_number).batch(4))
report = {"steps": [train(batch).numpy().tolist() for batch in batches], "in_turn": len(in_turn)}
try:
    train(
        strategy.experimental_distribute_values_from_function(
            lambda at: tf.constant([-float(at.replica_id_in_sync_group == 1)])
        )
    )
except tf.errors.OpError as error:
    report["raised"] = type(error).__name__
print(json.dumps({**report, "total": float(total), "rows": int(rows)}), flush=True)

manager = tf.train.CheckpointManager(tf.train.Checkpoint(total=total, rows=rows), f"{folder}/{worker}", 1)
manager.save()
ones = strategy.experimental_distribute_values_from_function(lambda _: tf.ones([1]))
train(ones)
if worker == dying:
    sys.exit(1) if dying else os._exit(1)  # the one leaves as Python does, and the other says nothing
try:
    train(ones)
    manager.save()
except tf.errors.UnavailableError as error:
    print(json.dumps(error.message), flush=True)
    raise
