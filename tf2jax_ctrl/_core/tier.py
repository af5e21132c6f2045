"""Which eager ops run their NumPy kernel on the JAX backend, so that a new shape costs no compile.

XLA takes some 30 ms to compile one op for one shape, and NumPy runs a small op faster than XLA can start
it. So an op's work is reckoned from its sizes and its kernel. Up to `_LIGHT` it always runs on NumPy. Past
that it runs there until its work at these shapes adds up to about one compile, and on XLA from then on.
No clock is read, so a program gives the same numbers on every run. The two differ in the last bits, and
`pin` makes the sizes alone decide. Sharded arrays and tracers are never brought to the host. Nor is an
accelerator's array, and there NumPy takes only the light ops on arrays that are on the host already.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.op import Flat, KernelOp

# Work is counted in the time that NumPy takes to add one pair of floats.
_LIGHT = 1 << 20
_ONE_COMPILE = 1 << 25

_MOST_COST, _HALF_PRECISION = 32, 8  # of a kernel for each element, and how many times that for 16-bit floats
TINY = _LIGHT // _MOST_COST // _HALF_PRECISION  # on so few elements, any op is light
_SHAPE = 8  # so few integers are likely to be a shape or an axis

_pinned = False
takes_tiny = False  # JAX has started, and no thread has placed its ops: any tiny op may run on NumPy
placements = 0  # the blocks of `closed` that are open, in all threads
_lock = threading.Lock()


@contextlib.contextmanager
def closed() -> Iterator[None]:
    """A block in which this thread's ops go to XLA, since they are to run on a chosen device."""
    global placements, takes_tiny
    with _lock:
        placements, takes_tiny = placements + 1, False
    try:
        with setting(leaves_host=True):
            yield
    finally:
        with _lock:
            placements -= 1


def pin(is_on: bool = True) -> None:
    """While this is on, an op runs the same way each time that it meets the same shapes."""
    global _pinned
    _pinned = is_on


def is_pinned() -> bool:
    return _pinned


def is_open() -> bool:
    """Whether ops run at once and on a CPU, where NumPy may take them."""
    return not _config.on_jax() or (
        context.trace is None and not context.leaves_host and runtime().eager_on_cpu()
    )


def keeps(array: np.ndarray) -> bool:
    """Whether a new tensor's array stays on the host, since NumPy is likely to be what reads it."""
    if array.dtype.hasobject or (context.leaves_host and context.trace is None):
        return array.dtype.hasobject or (array.dtype.kind in "biu" and array.size <= _SHAPE)
    return array.size <= (_LIGHT if runtime().on_cpu() else TINY)


def host_arrays(op: KernelOp, values: Flat) -> Flat | None:
    """The inputs as NumPy arrays if `op` is to run on them, or None if it goes to XLA."""
    global takes_tiny
    if context.trace is not None or runtime().transforming() or (placements and context.leaves_host):
        return None
    largest, on_host, on_cpu, takes_tiny = op.result_size, True, runtime().on_cpu(), not placements
    for value in values:
        if type(value) is not np.ndarray:
            if not (on_cpu and (runtime().is_plain(value) or runtime().is_from_replicas(value))):
                return None
            on_host = False
        if value.size > largest:
            largest = value.size
    if largest > TINY and _is_worth_compiling(op, values, largest, on_cpu):
        return None
    return values if on_host else [np.asarray(value) for value in values]


def _work(op: KernelOp, values: Flat, largest: int) -> int:
    if op.facts.reads_rows and values[0].size:
        table, indices = values
        axis = op.options.get("axis", 0)
        return indices.size * table.size // math.prod(table.shape[axis : axis + op.options.get("depth", 1)])
    halves = any(value.dtype.itemsize == 2 and value.dtype.kind in "fV" for value in values)
    return largest * op.facts.cost * (_HALF_PRECISION if halves else 1)


@functools.lru_cache(maxsize=4096)
def _account(op: KernelOp, shapes: tuple[tuple[int, ...], ...]) -> list[int]:
    return [0]


def _is_worth_compiling(op: KernelOp, values: Flat, largest: int, on_cpu: bool) -> bool:
    work = _work(op, values, largest)
    if work <= _LIGHT or _pinned or not on_cpu:
        return work > _LIGHT
    spent = _account(op, tuple(value.shape for value in values))
    spent[0] += work
    return spent[0] > _ONE_COMPILE
