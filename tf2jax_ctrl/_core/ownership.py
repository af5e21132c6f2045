"""When a cell's array may be overwritten, and how to do so without anyone seeing it.

Tensors are immutable, and a read of a Variable is a tensor that shares its array. So an array is changed in
place only if nothing but the cell can reach it. Whatever shares it in Python, such as a tensor, a tape or a
NumPy view, shows in its reference count. JAX can share a buffer with no such reference, as `device_put` does,
so a JAX array must also have been made here and never have been lent to the user's JAX code. Any other array
is copied first, once, and the copy is the cell's own.
"""

import contextlib
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.xp import Array

# Copying fewer bytes than this costs less than avoiding it does.
LARGE = 1 << 20
# A change to every element saves only the allocation, which is cheap until the allocator asks the system.
HUGE = 32 << 20

_unlent: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def worth_donating() -> int:
    """The least bytes of an array that compiled code overwrites whole. An accelerator has less memory."""
    return HUGE if runtime().on_cpu() else LARGE


def keep(array: Array) -> None:
    """Notes that only this package has seen a JAX array."""
    if type(array) is not np.ndarray:
        _unlent[id(array)] = array


def lend(array: Array) -> None:
    """Notes that the user's JAX code may see an array, which therefore keeps its value for good."""
    if id(array) in _unlent:
        _unlent.pop(id(array), None)


def can_hold(array: Array) -> bool:
    """Whether it is of a kind that is ever changed in place."""
    if type(array) is np.ndarray:
        return not array.dtype.hasobject
    return runtime().is_plain(array) or runtime().is_on_replicas(array)


def is_sole(arrays: list[Array], k: int) -> bool:
    """Whether the list is the only way to reach `arrays[k]`."""
    control = [object()]  # how references are counted depends on the version of Python
    if sys.getrefcount(arrays[k]) != sys.getrefcount(control[0]):
        return False
    if type(arrays[k]) is np.ndarray:
        return all(arrays[k].flags[flag] for flag in ("OWNDATA", "WRITEABLE", "C_CONTIGUOUS"))
    return id(arrays[k]) in _unlent


def copy(array: Array, on_device: bool) -> Array:
    return runtime().wide(runtime().jnp.array)(array, copy=True) if on_device else np.array(array, order="C")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block ends. Python handles signals in the main thread alone."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *args: held.append(args))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
