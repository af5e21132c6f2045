"""`tf.config`: hints with no effect on results. JAX picks the devices, and `jax.devices()` lists them.

TensorFlow's code sees one CPU, since libraries that see a GPU call kernels that only TensorFlow has.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core import tier


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


_hints: dict[str, Any] = {}


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """One CPU."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The CPU, under as many names as it has been configured to have."""
    count = len(_hints.get("logical_devices") or [None]) if device_type in (None, "CPU") else 0
    return [LogicalDevice(f"/device:CPU:{i}", "CPU") for i in range(count)]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """One CPU."""
    return list_physical_devices(device_type)


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """A hint. The variable JAX_PLATFORMS hides devices from JAX."""


def get_logical_device_configuration(device: PhysicalDevice) -> Sequence[LogicalDeviceConfiguration] | None:
    return _hints.get("logical_devices")


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Gives the CPU more names, for `tf.device`. JAX places the work all the same."""
    _hints["logical_devices"] = logical_devices


def get_soft_device_placement() -> bool:
    return _hints.get("soft_placement", True)


def set_soft_device_placement(enabled: bool) -> None:
    _hints["soft_placement"] = enabled


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    return _hints.get("memory_growth")


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """A hint. The variable XLA_PYTHON_CLIENT_PREALLOCATE does this for JAX."""
    _hints["memory_growth"] = enable


def enable_op_determinism() -> None:
    """Has an op's shapes alone choose between NumPy and XLA, which differ in the last bits.

    On a GPU, XLA has a flag of its own for this.
    """
    _hints["determinism"] = True
    tier.pin()


def is_op_determinism_enabled() -> bool:
    return _hints.get("determinism", False)


def tensor_float_32_execution_enabled() -> bool:
    return _hints.get("tensor_float_32", True)


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """A hint. JAX's option jax_default_matmul_precision decides."""
    _hints["tensor_float_32"] = enabled


def get_jit() -> str:
    return _hints.get("jit", "")


def set_jit(enabled: bool | str) -> None:
    _hints["jit"] = "autoclustering" if enabled else ""


def get_experimental_options() -> dict[str, Any]:
    return dict(_hints.get("optimizer", {}))


def set_experimental_options(options: dict[str, Any]) -> None:
    _hints.setdefault("optimizer", {}).update(options)


def get_inter_op_parallelism_threads() -> int:
    return _hints.get("inter_op_threads", 0)


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    _hints["inter_op_threads"] = num_threads


def get_intra_op_parallelism_threads() -> int:
    return _hints.get("intra_op_threads", 0)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    _hints["intra_op_threads"] = num_threads
