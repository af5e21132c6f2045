"""The eager context."""

import contextlib
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from tf2jax_ctrl._compat import config
from tf2jax_ctrl._core import context as state
from tf2jax_ctrl._core import devices
from tf2jax_ctrl._ops.random.state import global_key
from tf2jax_ctrl._program.function.modes import executing_eagerly


class Context:
    """It names no device, and every op has finished, or raised, when it returns."""

    device_name = ""
    device_spec = types.SimpleNamespace(device_type=None, device_index=None)

    def num_gpus(self) -> int:
        return num_gpus()

    def executing_eagerly(self) -> bool:
        return executing_eagerly()

    def clear_kernel_cache(self) -> None:
        """A hint: compiled code is dropped with the function that it belongs to."""


def context() -> Context:
    return Context()


def get_device_name() -> str:
    """Callers choose one of TensorFlow's kernels by this. Every device here has a CPU's, and so no cuDNN."""
    return "/device:CPU:0"


def num_gpus() -> int:
    return len(devices.logical("GPU"))


def global_seed() -> int | None:
    key, is_set = global_key()
    return key if is_set else None


def async_wait() -> None:
    """There is nothing to wait for: reading a tensor waits for it."""


def should_record_backprop(tensors: Iterable[Any]) -> bool:
    """Whether an active tape is following any of these."""
    tapes = [recorder for recorder in state.context.recorders if hasattr(recorder, "gradient")]
    return any(tape._tracks(x) for x in tensors for tape in tapes)


def stop_recording() -> contextlib.AbstractContextManager[None]:
    """A block that no tape sees."""
    return state.setting(recorders=())


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit: int = 2**28  # the nominal figure that TensorFlow gives for a CPU
    physical_device_desc: str = ""


def list_local_devices(session_config: Any = None) -> list[DeviceAttributes]:
    return [DeviceAttributes(device.name, device.device_type) for device in config.list_logical_devices()]
