"""`tf.compat.v1.strings`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.strings import *

# isort: split
from tf2jax_ctrl._compat.v1.text import length, reduce_join, split, substr, to_hash_bucket, to_number
