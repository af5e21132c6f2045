"""Trains a recurrent model on every device that there is. With no accelerator, the CPU is divided in four."""

import numpy as np

from tf2jax_ctrl import tf

if len(physical := tf.config.list_physical_devices()) == 1:
    tf.config.set_logical_device_configuration(physical[0], [tf.config.LogicalDeviceConfiguration()] * 4)
everything = tf.config.list_logical_devices()
accelerators = [device for device in everything if device.device_type != "CPU"]
strategy = tf.distribute.MirroredStrategy(accelerators or everything)

# The task is to add up a sequence.
BATCH, LENGTH, WIDTH = 16 * strategy.num_replicas_in_sync, 8, 16
sequences = np.random.default_rng(0).uniform(-0.5, 0.5, (8 * BATCH, LENGTH, 1)).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices((sequences, sequences.sum(1))).batch(BATCH)
batches = strategy.experimental_distribute_dataset(dataset)

tf.random.set_seed(0)
with strategy.scope():
    entry = tf.Variable(tf.random.normal([1, WIDTH], stddev=0.3))
    recurrent = tf.Variable(0.8 * tf.eye(WIDTH))
    readout = tf.Variable(tf.zeros([WIDTH, 1]))
weights = [entry, recurrent, readout]


def step(x, y):
    with tf.GradientTape() as tape:
        state = tf.zeros([tf.shape(x)[0], WIDTH])
        for t in tf.range(LENGTH):
            state = tf.tanh(x[:, t] @ entry + state @ recurrent)
        loss = tf.nn.compute_average_loss(tf.square(state @ readout - y)[:, 0])
    gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
    for weight, gradient in zip(weights, gradients):
        weight.assign_sub(0.02 * gradient)
    return loss


@tf.function
def train(batch):
    return strategy.reduce("SUM", strategy.run(step, batch), axis=None)


losses = [np.mean([train(batch) for batch in batches]) for _ in range(20)]
print(f"On {strategy.num_replicas_in_sync} replicas the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")
assert losses[-1] < losses[0] / 10
