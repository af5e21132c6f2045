"""Settings that TensorFlow has for debugging."""

from typing import NoReturn

from tf2jax_ctrl._base import _moved

_switches = {"log_device_placement": False}


def set_log_device_placement(enabled: bool) -> None:
    """A hint with no effect: JAX places the ops."""
    _switches["log_device_placement"] = enabled


def get_log_device_placement() -> bool:
    """The last value given to `set_log_device_placement`."""
    return _switches["log_device_placement"]


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> NoReturn:
    """Refused, since JAX has its own switches for this."""
    raise NotImplementedError(
        "enable_check_numerics: set JAX's options jax_debug_nans and jax_debug_infs instead, or call "
        "tf.debugging.check_numerics on the tensors in question."
    )


def disable_check_numerics() -> None:
    """Nothing: the check of every op is never on."""


__getattr__ = _moved.forwarding(
    __name__,
    "tf2jax_ctrl._core.tracebacks",
    "disable_traceback_filtering",
    "enable_traceback_filtering",
    "is_traceback_filtering_enabled",
)
