"""Top-level names."""

from tf2jax_ctrl._ops.debugging import Assert, assert_equal, assert_greater, assert_less, assert_rank
from tf2jax_ctrl.tf import debugging, random

__all__ = ["Assert", "assert_equal", "assert_greater", "assert_less", "assert_rank", "debugging", "random"]
