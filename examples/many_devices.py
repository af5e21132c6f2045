"""Collatz loops of very unequal length, split over four CPU devices that each stop on their own."""

import jax

from tf2jax_ctrl import show_sharding, tf

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((4,), ("lanes",), devices=jax.devices("cpu"))


def collatz_steps(n):
    def body(n, steps):
        return tf.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return tf.while_loop(lambda n, _: n > 1, body, (n, 0))[1]


starts = tf.range(1, 1001)
steps = tf.vectorized_map(collatz_steps, starts, mesh=mesh)
show_sharding(steps)

counts = steps.numpy()
assert (counts == tf.vectorized_map(collatz_steps, starts).numpy()).all()
print(f"{counts.argmax() + 1} takes the most steps: {counts.max()}")
