"""`tf.compat.v1.lookup`."""

# ruff: noqa: F403
from tf2jax_ctrl.tf.lookup import *
