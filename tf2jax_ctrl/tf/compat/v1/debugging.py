"""`tf.compat.v1.debugging`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.debugging import *

# isort: split
from tf2jax_ctrl._compat.v1.assertions import (
    assert_all_finite,
    assert_equal,
    assert_greater,
    assert_greater_equal,
    assert_less,
    assert_less_equal,
    assert_near,
    assert_negative,
    assert_non_negative,
    assert_non_positive,
    assert_none_equal,
    assert_positive,
    assert_rank,
    assert_rank_at_least,
    assert_rank_in,
    assert_scalar,
)
from tf2jax_ctrl.tf.math import is_finite, is_inf, is_nan, is_non_decreasing, is_strictly_increasing
