"""`tf.compat.v1.data`: the datasets of `tf.data`. Iterators that a session initializes are out of scope."""

# ruff: noqa: F401, F403
from tf2jax_ctrl.tf.data import *

# isort: split
from tf2jax_ctrl._compat.v1.data import (
    get_output_classes,
    get_output_shapes,
    get_output_types,
    make_one_shot_iterator,
)
