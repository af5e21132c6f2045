"""Runs the ops whose results can be far larger than their inputs."""

import functools
import math
import numbers
import os
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl import _config, _errors
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import SMALL, apply, never_folded
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Kernel


@functools.cache
def _memory(on_jax: bool) -> int:
    """The most bytes that one tensor could take: the host's memory, or that of all devices together."""
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**40
    if not on_jax:
        return host
    jax = runtime().jax
    local = sum((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    return max(host, local) * jax.process_count()


def _exceeds(size: Any, limit: int) -> bool:
    """False for a symbolic size of `jax.export`."""
    return isinstance(size, numbers.Integral) and int(size) > limit


def require_room(op: str, shape: Sequence[int], dtype: DType) -> None:
    """Refuses a tensor that cannot fit, before the system starts to swap or ends the process."""
    needed = math.prod(shape) * dtype.size
    if _exceeds(needed, _memory(_config.on_jax())):
        raise _errors.ResourceExhaustedError(
            None,
            None,
            f"{op}: a {dtype.name} tensor of shape {list(shape)} needs {needed:,} bytes, which is more "
            "memory than there is. Check the shape, or work in parts.",
        )


@functools.cache
def _unfolded(kernel: Kernel) -> Kernel:
    return never_folded(functools.wraps(kernel)(functools.partial(kernel)))


def build(
    op: str, shape: Sequence[int], dtype: DType, kernel: Kernel, /, *inputs: Tensor, **options: Any
) -> Tensor:
    """`apply`, for a result of this shape and dtype. On JAX, NumPy never computes a large one."""
    if not isinstance(size := math.prod(shape), int) or size > SMALL:
        require_room(op, shape, dtype)
        kernel = _unfolded(kernel)
    return apply(kernel, *inputs, **options)
