"""Keeps OpenBLAS on one thread while a small kernel runs on NumPy.

After a product that they shared, OpenBLAS's threads spin for about a tenth of a second. An eager program
makes small products all the time, so they never sleep, and they take the cores from Python and from XLA.

OpenBLAS has one thread count for the whole process. It is lowered while any such kernel runs, and is back
at the user's value when the last one returns. Other BLAS libraries are left alone.
"""

import ctypes
import functools
import math
import operator
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.kernel import Kernel

# NumPy and SciPy each bring a copy of OpenBLAS, whose symbols are found through these modules.
_LINKED_MODULES = ("numpy.linalg._umath_linalg", "scipy.linalg._fblas")
_NEVER_SHARED = 512  # elements, for which OpenBLAS itself uses one thread
_WORTH_SHARING = 1 << 27  # multiplications, which take a few milliseconds
_size = operator.attrgetter("size")


@functools.cache
def _exchanger(module: str) -> Callable[[int], int] | None:
    """The function that sets the thread count and returns the old one. Despite its name, it is global."""
    try:
        return ctypes.PyDLL(sys.modules[module].__file__).openblas_set_num_threads_local
    except (OSError, AttributeError):
        return None


class _OneThread:
    """A context that may be nested, and entered by several threads at once."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.RLock(), 0
        self._saved: list[tuple[Callable[[int], int], int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                for module in _LINKED_MODULES:
                    if module in sys.modules and (exchange := _exchanger(module)):
                        self._saved.append((exchange, exchange(1)))
            self._depth += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._depth -= 1
            while self._saved and not self._depth:
                exchange, count = self._saved.pop()
                if (meanwhile := exchange(count)) != 1:  # another thread of the user's has set it
                    exchange(meanwhile)


_one_thread = _OneThread()


def _multiplications(arrays: Sequence[np.ndarray]) -> int:
    """A rough count, for a product of the two largest arrays over an axis that their matrices share."""
    by_size = sorted(arrays, key=_size)[-2:]
    other, largest = by_size[0].shape[-2:], by_size[-1]
    shared = max({*other} & {*largest.shape[-2:]}, default=1)
    return largest.size * math.prod(other) // max(shared, 1)


def uses_blas(kernel: Kernel) -> Kernel:
    """Marks a kernel that multiplies or factors matrices. On NumPy only a large call gets BLAS's threads."""

    @functools.wraps(kernel)
    def limited(xp: Any, *arrays: Any, **options: Any) -> Any:
        if xp is np and max(map(_size, arrays)) > _NEVER_SHARED and _multiplications(arrays) < _WORTH_SHARING:
            with _one_thread:
                return kernel(xp, *arrays, **options)
        return kernel(xp, *arrays, **options)

    return limited
