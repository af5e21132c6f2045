"""The backend that this thread runs on."""

from tf2jax_ctrl._base import _config
from tf2jax_ctrl.backend import _numpy
from tf2jax_ctrl.backend._protocol import Backend


def current() -> Backend:
    """The JAX or the NumPy backend. JAX is imported the first time that it is chosen."""
    if not _config.on_jax():
        return _numpy
    from tf2jax_ctrl.backend import _jax

    return _jax
