"""`tensorflow.compiler.tf2xla.python.xla`."""

from tf2jax_ctrl._compat.private.flow import variadic_reduce
from tf2jax_ctrl._library.raw_ops.library_kernels import dynamic_update_slice

__all__ = ["dynamic_update_slice", "variadic_reduce"]
