"""Workers: how processes join through `jax.distributed`, and how their hosts exchange arrays."""

import atexit
import contextlib
import functools
import ipaddress
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import devices, dtypes
from tf2jax_ctrl._core.context import runtime

_HEARTBEAT_S = 30  # a worker that is silent for so long counts as dead
_FIRST_PART = 512  # the bytes of a message that travel with its length
_LONGEST_WAIT_S = 24 * 3600  # of a worker that has ended, for another that is still saving or evaluating
FAILED, _ENDED = "a failure", "the end of its program"
_STOPPED = "Another worker has stopped. Start all of them again, from the last checkpoint."
_has_lost_one = False


def join(address: str | None, count: int, index: int) -> None:
    """Meets the other workers at the first one's address, or with None where Slurm says.

    JAX is never left to look for a cluster in any other way.
    """
    jax = runtime().jax
    if jax.distributed.is_initialized():
        if (jax.process_count(), jax.process_index()) != (count, index):
            raise RuntimeError(
                f"JAX runs as process {jax.process_index()} of {jax.process_count()}, but the cluster makes "
                f"this worker {index} of {count}. Leave jax.distributed.initialize to the strategy."
            )
        return
    devices.require_unstarted("A cluster of workers cannot be joined", "Make the strategy first")
    host = (address or "").rpartition(":")[0]
    jax.distributed.initialize(
        address,
        count,
        index,
        cluster_detection_method="deactivate" if address else "slurm",
        coordinator_bind_address=address if _is_loopback(host) else None,
        heartbeat_timeout_seconds=_HEARTBEAT_S,
        shutdown_timeout_seconds=_LONGEST_WAIT_S,
    )
    with _collectives_on(host) if _is_loopback(host) else contextlib.nullcontext():
        jax.devices()
    atexit.register(_leave)


def _leave() -> None:
    """JAX keeps an ending process alive until all end, so one that waits for this one must be told."""
    with contextlib.suppress(_errors.UnavailableError):
        exchange(_ENDED, [])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@contextlib.contextmanager
def _collectives_on(host: str) -> Iterator[None]:
    """Keeps a cluster on loopback there. JAX has no option for it, and would use the machine's name."""
    import jaxlib

    module: Any = getattr(jaxlib, "_jax", None)
    if (make := getattr(module, "make_gloo_tcp_collectives", None)) is None:
        yield
        return
    module.make_gloo_tcp_collectives = functools.partial(make, hostname=host.strip("[]"))
    try:
        yield
    finally:
        module.make_gloo_tcp_collectives = make


@contextlib.contextmanager
def communicating() -> Iterator[None]:
    """A block that waits for other workers."""
    global _has_lost_one
    if _has_lost_one:
        raise _errors.UnavailableError(None, None, _STOPPED)
    try:
        yield
    except (runtime().jax.errors.JaxRuntimeError, ValueError) as error:
        if not any(word in str(error) for word in ("Gloo", "gloo", "NCCL", "UNAVAILABLE", "DEADLINE")):
            raise
        _has_lost_one = True
        raise _errors.UnavailableError(None, None, f"{_STOPPED} {error}") from error


def exchange(purpose: str, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The arrays of every worker, in order, whatever their shapes."""
    global _has_lost_one
    messages = [_decoded(data) for data in _all_bytes(_encoded(purpose, arrays))]
    if any(other == _ENDED for other, _ in messages):
        _has_lost_one = True
        raise _errors.UnavailableError(None, None, _STOPPED)
    for worker, (other, _) in enumerate(messages):
        if other != purpose and purpose != FAILED:
            raise WorkersApartError(
                None,
                None,
                f"This worker is at {purpose}, but worker {worker} is at {other}. Every worker must make "
                "the same calls of the strategy, in the same order.",
            )
    return [array for _, own in messages for array in own]


@_errors.shown_as_base
class WorkersApartError(_errors.AbortedError):
    """Every worker has seen it, in the same exchange."""


def _encoded(purpose: str, arrays: Sequence[np.ndarray]) -> bytes:
    """A line of JSON with the types and any strings, and then the bytes of the numbers."""
    entries = [
        [dtypes.BY_NUMPY[x.dtype].name, x.shape, [s.hex() for s in x.flat] if x.dtype.hasobject else None]
        for x in arrays
    ]
    numbers = (x.tobytes() for x in arrays if not x.dtype.hasobject)
    return b"".join([json.dumps([purpose, entries]).encode(), b"\n", *numbers])


def _decoded(data: bytes) -> tuple[str, list[np.ndarray]]:
    offset = data.index(b"\n") + 1
    purpose, entries = json.loads(data[:offset])
    arrays = []
    for name, shape, strings in entries:
        if strings is None:
            array = np.frombuffer(data, dtypes.as_dtype(name)._numpy, math.prod(shape), offset).copy()
            offset += array.nbytes
        else:
            array = np.array([*map(bytes.fromhex, strings)], object)
        arrays.append(array.reshape(shape))
    return purpose, arrays


def _all_bytes(data: bytes) -> list[bytes]:
    """Sizes go up by powers of two, since each costs a compile."""
    heads = _gathered(len(data).to_bytes(8) + data[:_FIRST_PART], 8 + _FIRST_PART)
    lengths = [int.from_bytes(head[:8]) for head in heads]
    rest = max(lengths) - _FIRST_PART
    tails = _gathered(data[_FIRST_PART:], 1 << rest.bit_length()) if rest > 0 else [b""] * len(heads)
    return [(head[8:] + tail)[:length] for head, tail, length in zip(heads, tails, lengths)]


def _gathered(data: bytes, size: int) -> list[bytes]:
    from jax.experimental.multihost_utils import process_allgather

    with runtime().evaluating(), communicating():
        return [row.tobytes() for row in process_allgather(np.frombuffer(data.ljust(size, b"\0"), np.uint8))]
