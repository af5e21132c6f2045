"""Which of eight CPU devices holds which block of an array."""

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from tf2jax_ctrl import show_sharding

jax.config.update("jax_num_cpu_devices", 8)
mesh = jax.make_mesh((2, 2, 2), ("a", "b", "c"), devices=jax.devices("cpu"))


def spread(shape, *axes):
    return jax.device_put(jnp.ones(shape), NamedSharding(mesh, PartitionSpec(*axes)))


show_sharding(spread((8, 6), "a", "b"))
jax.jit(show_sharding)(spread((16, 5, 32), "a", None, ("b", "c")))
show_sharding(spread((2, 2, 4), "a", "b", "c"))
