"""Progress bars on compiled loops: a running loss, an early exit, and lanes under vmap."""

import jax
import jax.numpy as jnp

from tf2jax_ctrl import ProgressBar, backend


def descend(x, rate):
    return x - rate * 2 * (x - 3)


def count_down(n, bar):
    (n,) = backend.while_loop(
        lambda n: n > 0, lambda n: (n - 1,), (n,), maximum_iterations=1000, progress=bar
    )
    return n


loss = ProgressBar(count=4, desc=("loss {:.4f}", lambda step: (step["carry"] - 3) ** 2))
backend.foldl(descend, jnp.full(2000, 1e-3), jnp.zeros(()), progress=loss).block_until_ready()

count_down(500, ProgressBar(count=4, desc="early exit")).block_until_ready()

starts = jnp.array([1000, 750, 250])
jax.vmap(lambda n: count_down(n, ProgressBar(count=4, desc="all lanes")))(starts).block_until_ready()
ends = jax.vmap(lambda n: count_down(n, ProgressBar(count=4, per_lane=True)))(starts)

jax.effects_barrier()
assert ends.tolist() == [0, 0, 0]
