"""One call of a function of elements: where its random streams stand, and what it takes to repeat it."""

import contextvars
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tf2jax_ctrl._base import _errors

T = TypeVar("T")
_moving = threading.Lock()  # inner datasets share positions, and may each have a thread


class Evaluation:
    """`positions` belong to one use of the function in one iterator, and go into its checkpoints.

    A checkpoint cannot hold a dataset, so a restore calls the function that made it again. `log` lists the
    values that chance or outside state gave the first call, and the call that `repeats` it takes those.
    """

    def __init__(
        self, positions: dict[str, Any], log: dict[str, list[Any]] | None = None, repeats: bool = False
    ) -> None:
        self._positions, self._log, self._repeats = positions, log, repeats
        self._taken: dict[str, int] = {}

    def logged(self, kind: str, compute: Callable[[], T]) -> T:
        """`compute()`, or what that gave at this point of the first call."""
        if self._log is None:
            return compute()
        values = self._log.setdefault(kind, [])
        if not self._repeats:
            values.append(compute())
            return values[-1]
        at = self._taken[kind] = self._taken.get(kind, -1) + 1
        if at >= len(values):
            message = "Cannot restore the iterator: a function makes another dataset than when it was saved."
            raise _errors.FailedPreconditionError(None, None, message)
        return values[at]

    def unseeded(self) -> np.ndarray:
        """The six words of a Philox stream that no other draw has."""
        with _moving:
            number = self._positions.get("unseeded") or int.from_bytes(os.urandom(16), "little")
            self._positions["unseeded"] = (number + 1) % 2**128
        return np.frombuffer(bytes(8) + number.to_bytes(16, "little"), "<u4")

    def advance(self, op: str, seed: int | None, blocks: int) -> tuple[int, int]:
        """An op's seed and its position, which then moves on. Ops with no seed are numbered as they come."""
        with _moving:
            if op not in self._positions and seed is None:
                seed = self._positions["numbered"] = self._positions.get("numbered", -1) + 1
            seed, position = self._positions.get(op, (seed, 0))
            self._positions[op] = seed, (position + blocks) % 2**64
        return seed, position


running: contextvars.ContextVar[Evaluation | None] = contextvars.ContextVar("evaluation", default=None)
