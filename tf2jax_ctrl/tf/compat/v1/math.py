"""`tf.compat.v1.math`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.math import *

# isort: split
from tf2jax_ctrl._compat.v1.tensors import (
    argmax,
    argmin,
    bincount,
    confusion_matrix,
    count_nonzero,
    in_top_k,
    log_softmax,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    softmax,
)
