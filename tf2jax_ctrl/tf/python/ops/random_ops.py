"""`tensorflow.python.ops.random_ops`."""

from tf2jax_ctrl._compat.absent import private_placeholder as _private_placeholder

parameterized_truncated_normal = _private_placeholder(__name__, "parameterized_truncated_normal")

__all__ = ["parameterized_truncated_normal"]
