"""`tf.config`: JAX's devices and their options, and hints that have no effect on results."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import devices, tier
from tf2jax_ctrl._core.context import runtime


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
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_configurations: dict[PhysicalDevice, list[LogicalDeviceConfiguration]] = {}
_growth: dict[PhysicalDevice, bool] = {}


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU, and JAX's GPUs or TPU cores."""
    others = [] if device_type == "CPU" else devices.accelerators()
    listed = [_CPU, *(PhysicalDevice(f"/physical_device:{kind}:{k}", kind) for kind, k in others)]
    return [device for device in listed if device_type in (None, device.device_type)]


def _key(device: PhysicalDevice) -> tuple[str, int]:
    if device != _CPU and device not in list_physical_devices():
        raise ValueError(f"Unrecognized device: {device!r}. Pass one of tf.config.list_physical_devices().")
    return device.device_type, int(device.name.rpartition(":")[2])


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` and strategies can name."""
    kinds = [kind for kind in ("CPU", "GPU", "TPU") if device_type in (None, kind)]
    return [LogicalDevice(name, kind) for kind in kinds for name in devices.logical(kind)]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [device for device in list_physical_devices(device_type) if _key(device) not in devices.hidden]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other accelerators, or those of `device_type`, from JAX. No op may have run."""
    shown = set(map(_key, devices if isinstance(devices, list) else [devices]))
    _hide({_key(device) for device in list_physical_devices(device_type)} - shown, device_type)


def _hide(chosen: set[tuple[str, int]], device_type: str | None) -> None:
    kept = {each for each in devices.hidden if device_type not in (None, each[0])}
    if (hidden := (chosen | kept) - {_key(_CPU)}) == devices.hidden:
        return
    visible = [each for each in devices.accelerators() if each not in hidden]
    if visible and hidden and visible[0][0] == "TPU":
        raise NotImplementedError("JAX can hide all TPU cores or none. Set the variable TPU_VISIBLE_CHIPS.")
    devices.require_unstarted("Visible devices cannot be modified")
    config = runtime().jax.config
    platforms = _hints.setdefault("platforms", config.jax_platforms)
    config.update("jax_platforms", platforms if visible else "cpu")
    for option in ("jax_cuda_visible_devices", "jax_rocm_visible_devices") if visible else ():
        config.update(option, ",".join(str(k) for _, k in visible))
    devices.hidden = hidden


def get_logical_device_configuration(device: PhysicalDevice) -> Sequence[LogicalDeviceConfiguration] | None:
    _key(device)
    return _configurations.get(device)


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Divides the CPU into so many of JAX's devices. A GPU only gets more names, and its limits are hints."""
    key, count = _key(device), len(logical_devices)
    if not count:
        raise ValueError(f"{device.name} needs at least one LogicalDeviceConfiguration.")
    if device == _CPU and any(each.memory_limit is not None for each in logical_devices):
        raise ValueError("The CPU's logical devices can have no memory_limit. Leave it out.")
    if device == _CPU and _config.on_jax() and not devices.has_cpus(count):
        devices.require_unstarted("Virtual devices cannot be modified")
        runtime().jax.config.update("jax_num_cpu_devices", count)
    _configurations[device], devices.parts[key] = list(logical_devices), count


def get_soft_device_placement() -> bool:
    return devices.soft_placement


def set_soft_device_placement(enabled: bool) -> None:
    """With False, `tf.device` raises for a device that there is not."""
    devices.soft_placement = bool(enabled)


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    _key(device)
    return _growth.get(device)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Has JAX take a GPU's memory as it needs it, and not most of it at once. That holds for every GPU."""
    wish = "false" if enable else "true"
    if _key(device)[0] == "GPU" and os.environ.get(_PREALLOCATE, "true").lower() != wish:
        devices.require_unstarted("Physical devices cannot be modified")
        os.environ[_PREALLOCATE] = wish
    _growth[device] = enable


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """A visible GPU's name and compute capability."""
    if _key(device)[0] != "GPU" or device not in (visible := get_visible_devices("GPU")):
        return {}
    own = runtime().jax.local_devices()[visible.index(device)]
    capability = getattr(own, "compute_capability", "").split(".")
    details = {"compute_capability": tuple(map(int, capability))} if all(map(str.isdigit, capability)) else {}
    return {"device_name": own.device_kind, **details}


def get_memory_info(device: str) -> dict[str, int]:
    """The bytes in use on an accelerator, now and at most."""
    own = devices.find(device) if _config.on_jax() else None
    if own is None or not (stats := own.memory_stats()):
        raise ValueError(f"There are no statistics on the memory of {device!r}. Name a GPU or a TPU core.")
    return {"current": stats["bytes_in_use"], "peak": stats["peak_bytes_in_use"]}


def enable_op_determinism() -> None:
    """Has an op's shapes alone choose between NumPy and XLA, which differ in the last bits.

    On a GPU, XLA has a flag of its own for this.
    """
    tier.pin()


def disable_op_determinism() -> None:
    tier.pin(False)


def is_op_determinism_enabled() -> bool:
    return tier.is_pinned()


def tensor_float_32_execution_enabled() -> bool:
    return _hints.get("tensor_float_32", True)


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """With False, an accelerator multiplies float32 matrices at full precision."""
    if _config.on_jax():
        runtime().jax.config.update("jax_default_matmul_precision", None if enabled else "highest")
    _hints["tensor_float_32"] = enabled


def get_synchronous_execution() -> bool:
    return _hints.get("synchronous", True)


def set_synchronous_execution(enable: bool | None) -> None:
    """A hint. An op raises where it is called, and reading a tensor waits for it."""
    _hints["synchronous"] = enable is None or bool(enable)


@contextlib.contextmanager
def async_scope() -> Iterator[None]:
    """A hint, as `set_synchronous_execution` is."""
    yield


def async_clear_error() -> None:
    """No error is ever left waiting."""


def sync_devices() -> None:
    """Waits until the devices have finished what they were given."""
    if _config.on_jax():
        jax = runtime().jax
        jax.block_until_ready(jax.live_arrays())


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
