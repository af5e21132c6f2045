"""`tf.compat.v1.sparse`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.sparse import *

# isort: split
from tf2jax_ctrl._compat.v1.sparse import (
    add,
    concat,
    reduce_max,
    reduce_max_sparse,
    reduce_sum,
    reduce_sum_sparse,
    segment_mean,
    segment_sqrt_n,
    segment_sum,
    split,
)
from tf2jax_ctrl.tf.sparse import sparse_dense_matmul as matmul
