"""JAX's devices under TensorFlow's names, and the block that places work on one.

JAX reads its options for devices as it starts, and starts when it is first asked for one. A program may list
the devices and then configure them, so a start that only made a list is undone.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import tier
from tf2jax_ctrl._core.context import Reusable, context, runtime, setting
from tf2jax_ctrl._core.device_spec import DeviceSpec

HOST = "/job:localhost/replica:0/task:0"
CPU = "/device:CPU:0"

parts: dict[
    tuple[str, int], int
] = {}  # the number of logical devices, for each physical one that has several
hidden: set[tuple[str, int]] = set()
soft_placement = True
_has_only_listed = False


def _kind(device: Any) -> str:
    return {"cpu": "CPU", "tpu": "TPU"}.get(device.platform, "GPU")


def has_tpu_library() -> bool:
    return importlib.util.find_spec("libtpu") is not None


def _is_started() -> bool:
    """JAX tells only by refusing to change an option that it has read."""
    if "jax" not in sys.modules:
        return False
    config = runtime().jax.config
    count = config.jax_num_cpu_devices
    try:
        config.update("jax_num_cpu_devices", abs(count) + 1)
    except RuntimeError:
        return True
    config.update("jax_num_cpu_devices", count)
    return False


def has_cpus(count: int) -> bool:
    """Whether JAX has started, with at least so many."""
    return _is_started() and len(runtime().jax.local_devices(backend="cpu")) >= count


def require_unstarted(what: str, advice: str = "Configure the devices first") -> None:
    global _has_only_listed
    if _has_only_listed and not runtime().jax.live_arrays():
        runtime().restart()
    _has_only_listed = False
    if _is_started():
        raise RuntimeError(f"{what} after being initialized. {advice}, before any op runs.")


@functools.cache
def _physical_accelerators() -> list[tuple[str, int]]:
    global _has_only_listed
    _has_only_listed = not _is_started()
    kinds = [_kind(device) for device in runtime().jax.local_devices()]
    return [(kind, k) for k, kind in enumerate(kinds) if kind != "CPU"]


def accelerators() -> list[tuple[str, int]]:
    """The type and the number of each physical one, hidden or not. NumPy has none."""
    return _physical_accelerators() if _config.on_jax() else []


def _on_jax(kind: str) -> list[Any]:
    """JAX's device for each logical one of this type."""
    global _has_only_listed
    visible = [each for each in accelerators() if each[0] == kind and each not in hidden]
    _has_only_listed = False
    if kind == "CPU":
        return list(runtime().jax.local_devices(backend="cpu"))
    own = [device for device in runtime().jax.local_devices() if _kind(device) == kind]
    return [device for each, device in zip(visible, own) for _ in range(parts.get(each, 1))]


def logical(kind: str) -> list[str]:
    """The names of the logical devices of one type."""
    count = len(_on_jax(kind)) if _config.on_jax() else int(kind == "CPU")
    return [f"/device:{kind}:{k}" for k in range(parts.get(("CPU", 0), count) if kind == "CPU" else count)]


def _spec(device: Any) -> DeviceSpec:
    name = device.to_string() if isinstance(device, DeviceSpec) else getattr(device, "name", device)
    if not isinstance(name, str):
        raise ValueError(f'{device!r} names no device. Pass a name such as "/CPU:0".')
    return DeviceSpec.from_string(name)


def full_name(device: Any) -> str:
    spec = _spec(device)
    return f"{HOST}/device:{spec.device_type or 'CPU'}:{spec.device_index or 0}"


def find(device: Any) -> Any:
    """JAX's device of that name, or None if there is no such."""
    spec = _spec(device)
    own, index = _on_jax(spec.device_type or "CPU"), spec.device_index or 0
    return own[index] if index < len(own) else None


def name_of(array: Any) -> str:
    """Where an array is. Of one that is on several devices, the first."""
    if isinstance(array, np.ndarray):
        return HOST + CPU
    if runtime().is_tracer(array):
        return ""
    device = min(array.sharding.addressable_devices, key=lambda each: each.id)
    return f"{HOST}/device:{_kind(device)}:{_on_jax(_kind(device)).index(device)}"


def placing(device: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose eager ops and calls of functions run on a device. Inside a function it is a hint."""
    spec = _spec("" if device is None else device)
    if spec.device_type is None or context.in_function:
        return contextlib.nullcontext()
    name = f"/device:{spec.device_type}:{spec.device_index or 0}"
    if not soft_placement and name not in logical(spec.device_type):
        raise RuntimeError(f"There is no device {name}. See tf.config.list_logical_devices().")
    found = find(name) if _config.on_jax() else None
    if found is None or (name == CPU and _is_on_the_cpu()):
        return contextlib.nullcontext()
    return Reusable(functools.partial(_placed_on, found, name == CPU))


def _is_on_the_cpu() -> bool:
    return runtime().on_cpu() and not context.leaves_host


def on_the_cpu() -> contextlib.AbstractContextManager[None]:
    """A block for work on input, which would otherwise wait for an accelerator's training step."""
    return contextlib.nullcontext() if _is_on_the_cpu() else _placed_on(_on_jax("CPU")[0], True)


@contextlib.contextmanager
def _placed_on(device: Any, is_host: bool) -> Iterator[None]:
    with runtime().jax.default_device(device), setting(leaves_host=False) if is_host else tier.closed():
        yield
