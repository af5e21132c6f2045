"""A training step under MirroredStrategy, beside the same step written with `jax.shard_map`."""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from loop_suite import measure, report

from tf2jax_ctrl import tf

RATE = 0.001


def loss_of(tanh, weights, x, y):
    return (tanh(tanh(x @ weights[0]) @ weights[1]) @ weights[2] - y) ** 2


def by_hand(count, start, x, y):
    mesh, rows, whole = Mesh(jax.devices("cpu")[:count], "replica"), PartitionSpec("replica"), PartitionSpec()

    def block(weights, own_x, own_y):
        loss, gradients = jax.value_and_grad(lambda w: loss_of(jnp.tanh, w, own_x, own_y).sum() / len(x))(
            weights
        )
        loss, gradients = jax.lax.psum((loss, gradients), "replica")
        return [w - RATE * g for w, g in zip(weights, gradients)], loss

    step = jax.jit(
        jax.shard_map(block, mesh=mesh, in_specs=(whole, rows, rows), out_specs=whole, check_vma=False)
    )
    weights = jax.device_put(start, NamedSharding(mesh, whole))
    batch = jax.device_put((x, y), NamedSharding(mesh, rows))

    def train():
        weights[:], loss = step(weights, *batch)
        return float(loss)

    return train


def mirrored(count, start, x, y):
    strategy = tf.distribute.MirroredStrategy([f"CPU:{k}" for k in range(count)])
    with strategy.scope():
        weights = list(map(tf.Variable, start))

    def step(own_x, own_y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(loss_of(tf.tanh, weights, own_x, own_y)) / len(x)
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
        for weight, gradient in zip(weights, gradients):
            weight.assign_sub(RATE * gradient)
        return loss

    train = tf.function(lambda batch: strategy.reduce("SUM", strategy.run(step, batch), None))
    [batch] = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensors((x, y)))
    return lambda: float(train(batch))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    parser.add_argument("--quick", action="store_true", help="the small size only: checks the results")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    watch = measure.Stopwatch(clock, rounds=1 if options.quick else 15, turn=0.1)
    jax.config.update("jax_num_cpu_devices", 4)
    rng, rows = np.random.default_rng(0), []
    for batch, width, target in [(32, 32, 2), (1024, 512, 1.15)][: 1 if options.quick else 2]:
        x, y = rng.normal(size=(2, batch, width)).astype("float32")
        start = list(rng.normal(size=(3, width, width)).astype("float32") / width**0.5)
        for count in (2, 4):
            calls = {make: make(count, start, x, y) for make in (by_hand, mirrored)}
            assert measure.agree(*(np.array([call() for _ in range(4)]) for call in calls.values()))
            floor, ours = watch.best(calls).values()
            times = [f"{floor * 1e3:.3g}", f"{ours * 1e3:.3g}", f"{ours / floor:.2f}", str(target)]
            rows.append([f"{batch:,} by {width}", str(count), *times])
    unit = "CPU ms" if options.cpu_time else "ms"
    head = ["Batch", "Devices", f"`shard_map`, {unit}", f"`MirroredStrategy`, {unit}", "Ratio", "Target"]
    report.publish(report.markdown(head, rows), "speed.md", "replicas", options.write)


if __name__ == "__main__":
    main()
