"""`tf.sysconfig`."""

from tf2jax_ctrl._library.raw_ops.library_kernels import get_build_info

__all__ = ["get_build_info"]
