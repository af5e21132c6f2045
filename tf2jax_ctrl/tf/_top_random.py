"""Top-level names."""

from tf2jax_ctrl.tf import debugging, random
from tf2jax_ctrl.tf.debugging import Assert, assert_equal, assert_greater, assert_less, assert_rank

__all__ = ["Assert", "assert_equal", "assert_greater", "assert_less", "assert_rank", "debugging", "random"]
