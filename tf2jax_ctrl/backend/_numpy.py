"""The reference backend: Python loops over NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl.backend import _memory
from tf2jax_ctrl.backend._protocol import Array, Flat


def while_loop(
    cond: Callable[[Flat], Array],
    body: Callable[[Flat], Flat],
    init: Flat,
    bound: Array | None = None,
    healthy: Callable[[Flat], Array] | None = None,
) -> Flat:
    carry, steps = list(init), 0
    while (bound is None or steps < bound) and (healthy is None or healthy(carry)) and cond(carry):
        carry, steps = list(body(carry)), steps + 1
    return carry


def scan(
    step: Callable[[Flat, Flat], tuple[Flat, Flat]], init: Flat, xs: Flat, length: int, reverse: bool = False
) -> tuple[Flat, Flat]:
    carry, stacked = list(init), []
    if length == 0:
        # Only a call can tell the outputs' shapes and dtypes, so make one on zeros and drop its values.
        with np.errstate(all="ignore"):
            _, ys = step(carry, [np.zeros(x.shape[1:], x.dtype) for x in xs])
        return carry, [_unfilled(y, 0) for y in ys]
    order = range(length)[::-1] if reverse else range(length)
    for t in order:
        carry, ys = step(carry, [x[t, ...] for x in xs])
        if t == order[0]:
            stacked = [_unfilled(y, length) for y in ys]
        for rows, y in zip(stacked, ys):
            rows[t, ...] = y
    return list(carry), stacked


def switch(index: Array, branches: Sequence[Callable[[], Flat]]) -> Flat:
    return list(branches[int(index)]())


def pfor(lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
    return scan(lambda _, x: ([], lane(x)), [], xs, length)[1]


def _unfilled(row: Array, length: int) -> Array:
    row = np.asarray(row)
    _memory.require_for_stack(length * row.nbytes, length)
    return np.empty((length, *row.shape), row.dtype)
