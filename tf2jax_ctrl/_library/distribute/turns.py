"""Replicas that take turns. Each has a thread, so that it can wait for the others in mid-function.

Only one runs at a time, in the order of their numbers, so a program does the same on every run.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.replicas import REPLICA
from tf2jax_ctrl._library.distribute import workers
from tf2jax_ctrl._library.distribute.group import Group, Replica


class _Abandoned(BaseException):
    """Ends the thread of a replica that would wait for ever."""


@contextlib.contextmanager
def running_as(replica: Replica) -> Iterator[None]:
    outer, REPLICA.value = REPLICA.value, np.array(replica.group.numbers[replica.index], np.int32)
    try:
        with setting(replica=replica):
            yield
    finally:
        REPLICA.value = outer


class Turn(Replica):
    def __init__(self, group: Group, index: int) -> None:
        super().__init__(group, index)
        self.outer_journal = context.journal
        self.journal: dict[Cell, Any] = {}
        self.go, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        self.is_abandoned = False
        self.waits_at: str | None = None
        self.value: Any = None  # what it brings to a meeting, then what it takes away, and last its result
        self.combine: Callable[[list[Any]], Any] = list
        self.error: BaseException | None = None

    def meet(self, purpose: str, value: Any, combine: Callable[[list[Any]], Any]) -> Any:
        self.waits_at, self.value, self.combine = purpose, value, combine
        self.paused.release()
        self._wait()
        return self.value

    def _wait(self) -> None:
        if not self.is_abandoned:
            self.go.acquire()
        if self.is_abandoned:
            raise _Abandoned

    def main(self, fn: Callable[[int], Any], inherited: dict[str, Any], backend: str) -> None:
        vars(context).update(inherited, journal=self.journal)
        try:
            self._wait()
            with _config.use_backend(backend), running_as(self):
                self.value = fn(self.index)
        except BaseException as error:
            self.error = error
        self.waits_at = None
        self.paused.release()


def in_turn(group: Group, fn: Callable[[int], Any]) -> list[Any]:
    """`fn(index)` for each of this worker's replicas. If one fails, on any worker, all raise."""
    try:
        results = on_this_worker(group, fn)
    except Exception as error:
        if not isinstance(error, workers.WorkersApartError | _errors.UnavailableError):
            group.from_all(workers.FAILED, [])
        raise
    group.from_all("the end of a step", [])
    return results


def on_this_worker(group: Group, fn: Callable[[int], Any]) -> list[Any]:
    """The same, for code that needs no other worker."""
    turns = [Turn(group, index) for index in range(group.local)]
    arguments = fn, dict(vars(context)), "jax" if _config.on_jax() else "numpy"
    threads = [threading.Thread(None, turn.main, "replica", arguments, daemon=True) for turn in turns]
    try:
        for thread in threads:
            thread.start()
        while (purpose := _round(turns)) is not None:
            if any(turn.waits_at != purpose for turn in turns):
                places = ", ".join(turn.waits_at or "the end" for turn in turns)
                raise RuntimeError(
                    f"The replicas have come to different places: {places}. Each must make the same calls of "
                    "all_reduce, all_gather and merge_call, so take those out of loops and branches."
                )
            result = turns[0].combine([turn.value for turn in turns])
            for turn in turns:
                turn.value = result
        return [turn.value for turn in turns]
    finally:
        for turn in turns:
            turn.is_abandoned = True
            turn.go.release()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def _round(turns: list[Turn]) -> str | None:
    """Runs each replica up to its next meeting or its end, and says at what meeting some wait."""
    ends: dict[Cell, dict[int, Any]] = {}  # the random state, which every replica starts afresh
    for turn in turns:
        turn.go.release()
        turn.paused.acquire()
        for cell, start in turn.journal.items():
            if turn.outer_journal is not None and not cell.is_distributed:
                turn.outer_journal.setdefault(cell, start)
            if cell.merge and cell.owner is None:
                ends.setdefault(cell, {})[turn.index], cell.value = cell.value, start
        turn.journal.clear()
    for cell, states in ends.items():
        assert cell.merge
        last: list[Any] = [states.get(k, cell.value) for k in range(len(turns))]
        cell.value = cell.merge(np, np.stack(last))
    for turn in turns:
        if turn.error is not None:
            raise turn.error
    return next((turn.waits_at for turn in turns if turn.waits_at), None)
