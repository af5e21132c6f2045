"""Refuses results that cannot fit, before XLA spends time on them or the system ends the process."""

import contextlib
import numbers
import os
from typing import Any

from tf2jax_ctrl._base import _config, _errors

_ALWAYS_FITS = 1 << 26


def _capacity() -> int:
    """The most bytes that one array could take: what this process can get, or all its devices together."""
    limits = [1 << 46]
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system tells
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    host = min(limit for limit in limits if limit > 0)
    if not _config.on_jax():
        return host
    import jax

    devices = sum((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    return max(host, devices) * jax.process_count()


def fits(nbytes: Any) -> bool:
    """True for a symbolic size of `jax.export`."""
    return (
        not isinstance(nbytes, numbers.Integral) or int(nbytes) < _ALWAYS_FITS or int(nbytes) <= _capacity()
    )


def refusal(what: str, nbytes: int, way_out: str) -> Exception:
    sizes = f"{nbytes / 2**30:,.1f} GiB of memory, and this process can have {_capacity() / 2**30:,.1f} GiB"
    return _errors.ResourceExhaustedError(None, None, f"{what} needs {sizes}. {way_out}")


def require_for_stack(nbytes: int, length: Any) -> None:
    if not fits(nbytes):
        way_out = "Work in batches, or reduce the results as they come with foldl or while_loop."
        raise refusal(f"Stacking the results of {length} steps or lanes", nbytes, way_out)
