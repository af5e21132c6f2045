"""`tf.sysconfig`."""

from tf2jax_ctrl._compat.raw import get_build_info

__all__ = ["get_build_info"]
