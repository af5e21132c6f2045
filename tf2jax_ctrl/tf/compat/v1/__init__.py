"""`tf.compat.v1`."""

# ruff: noqa: F403
from tf2jax_ctrl._ops.absent import explain_absences as _explain_absences
from tf2jax_ctrl.tf import *

_explain_absences(__name__, "tf.compat.v1")
