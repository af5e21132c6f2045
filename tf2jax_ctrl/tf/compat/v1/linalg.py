"""`tf.compat.v1.linalg`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.linalg import *

# isort: split
from tf2jax_ctrl._compat.v1.tensors import norm
from tf2jax_ctrl.tf.linalg import matrix_transpose as transpose
