"""Checks of a loop's arguments, with TensorFlow's exception classes."""

import contextlib
import numbers
import os
import sys
from typing import Any

from tf2jax_ctrl import _errors


def require_callable(op: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(
                f"{op}: {name} must be callable, but is {type(function).__name__}. Pass the function "
                "itself, or a lambda, and not its result."
            )


def require_parallel_iterations(op: str, value: Any) -> None:
    if value is not None and (not isinstance(value, numbers.Integral) or int(value) < 1):
        raise TypeError(f"{op}: parallel_iterations must be a positive integer, not {value!r}.")


def require_mesh(mesh: Any) -> None:
    sharding = sys.modules.get("jax.sharding")
    if mesh is not None and not (sharding and isinstance(mesh, sharding.Mesh) and not mesh.empty):
        raise TypeError(
            f"mesh must be a jax.sharding.Mesh with devices, as from jax.make_mesh, not {mesh!r}."
        )


def host_bytes() -> int:
    """The most memory that this process could get."""
    limits = [1 << 46]
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system tells
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limit for limit in limits if limit > 0)


def fits(nbytes: int) -> bool:
    return nbytes < 1 << 26 or nbytes <= host_bytes()


def require_memory(nbytes: int, length: Any) -> None:
    """Refuses to stack `length` results if they would not fit in this machine's memory."""
    if not fits(nbytes):
        raise _errors.ResourceExhaustedError(
            None,
            None,
            f"Stacking the results of {length} steps or lanes needs {nbytes / 2**30:,.1f} GiB, and this "
            f"process can have {host_bytes() / 2**30:,.1f} GiB. Work in batches, or reduce the results as "
            "they come with foldl or while_loop.",
        )
