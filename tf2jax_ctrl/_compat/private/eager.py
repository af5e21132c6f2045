"""The eager context."""

import types

from tf2jax_ctrl._program.function.modes import executing_eagerly


class Context:
    """No block is ever pinned to a device, and every op has finished, or raised, when it returns."""

    device_name = ""
    device_spec = types.SimpleNamespace(device_type=None, device_index=None)

    def num_gpus(self) -> int:
        return 0

    def executing_eagerly(self) -> bool:
        return executing_eagerly()

    def clear_kernel_cache(self) -> None:
        """A hint: compiled code is dropped with the function that it belongs to."""


def context() -> Context:
    return Context()


def num_gpus() -> int:
    return 0


def async_wait() -> None:
    """There is nothing to wait for: reading a tensor waits for it."""
