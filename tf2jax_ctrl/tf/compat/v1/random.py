"""`tf.compat.v1.random`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.random import *

# isort: split
from tf2jax_ctrl._compat.v1.tensors import multinomial, stateless_multinomial
from tf2jax_ctrl._compat.v1.tensors import random_poisson as poisson
from tf2jax_ctrl.tf.random import set_seed as set_random_seed
