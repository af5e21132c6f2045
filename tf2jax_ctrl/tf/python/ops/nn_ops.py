"""`tensorflow.python.ops.nn_ops`."""

from tf2jax_ctrl._compat.absent import private_placeholder as _private_placeholder

Convolution = _private_placeholder(__name__, "Convolution")

__all__ = ["Convolution"]
