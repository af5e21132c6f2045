"""Questions about the lanes of every enclosing `vmap`."""

import jax
import jax.numpy as jnp

from tf2jax_ctrl.backend._protocol import Array


@jax.custom_batching.custom_vmap
def any_lane(pred: Array) -> Array:
    """Whether `pred` holds in any lane: a scalar that no `vmap` batches."""
    return pred


@any_lane.def_vmap
def _(size, batched, pred):  # noqa
    return any_lane(jnp.any(pred)), False
