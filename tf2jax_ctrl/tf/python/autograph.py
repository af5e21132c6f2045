"""`tensorflow.python.autograph`."""

from tf2jax_ctrl._compat.absent import private_placeholder as _private_placeholder

converters = _private_placeholder(__name__, "converters")
core = _private_placeholder(__name__, "core")
pyct = _private_placeholder(__name__, "pyct")

__all__ = ["converters", "core", "pyct"]
