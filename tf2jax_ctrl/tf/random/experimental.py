"""`tf.random.experimental`."""

from tf2jax_ctrl._ops.random.generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from tf2jax_ctrl._ops.random.stateless import Algorithm, stateless_shuffle
from tf2jax_ctrl._ops.random.stateless import fold_in as stateless_fold_in
from tf2jax_ctrl._ops.random.stateless import split as stateless_split

__all__ = [
    "Algorithm",
    "Generator",
    "create_rng_state",
    "get_global_generator",
    "set_global_generator",
    "stateless_fold_in",
    "stateless_shuffle",
    "stateless_split",
]
