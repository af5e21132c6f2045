"""The stages that put each element through a function, on the reader's thread or on several others."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any, Protocol

from tf2jax_ctrl._library.data.base import AUTOTUNE
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.evaluation import Evaluation, running
from tf2jax_ctrl._library.data.pipeline import Pipeline, Place, Stream, with_origins
from tf2jax_ctrl._library.data.threads import Ahead, Transform, cores

# Seconds. A quicker function loses more to the interpreter's lock than it gains from threads.
WORTH_A_THREAD = 1e-3
_SLOW_CALLS = 4  # in a row, after which AUTOTUNE starts threads


class Function(Protocol):
    """A function of elements, as a pipeline has it."""

    @property
    def draws(self) -> bool: ...
    def start(self) -> Transform: ...


@dataclasses.dataclass(frozen=True)
class Plain:
    """A function of this package's own, whose result follows from the element alone."""

    transform: Transform
    draws = False

    def start(self) -> Transform:
        return self.transform


class Use:
    """One use of a function in an iterator, with random streams of its own, kept under `role`."""

    def __init__(self, fn: Function, place: Place, makes_datasets: bool = False, role: str = "draws") -> None:
        self._transform, self._place, self._makes_datasets = fn.start(), place, makes_datasets
        self._positions = place.memory.setdefault(role, {})
        self._evaluation = Evaluation(self._positions)

    def call(self, element: Element) -> Element:
        if self._makes_datasets:
            return self._logging(element, {}, False)
        token = running.set(self._evaluation)
        try:
            return self._transform(element)
        finally:
            running.reset(token)

    def remake(self, clue: Sequence[Any]) -> Element:
        element, log = clue
        return self._logging(element, log, True)

    def _logging(self, element: Element, log: dict[str, list[Any]], repeats: bool) -> Element:
        token = running.set(Evaluation(self._positions, log, repeats))
        try:
            return with_origins(self._transform(element), self._place, (element, log), given=element)
        finally:
            running.reset(token)


@dataclasses.dataclass(eq=False)
class Applying(Stream):
    """A stage with one function, which is `self.call`."""

    fn: Function
    makes_datasets: bool = False

    def prepare(self) -> None:
        self._use = Use(self.fn, self.place, self.makes_datasets)
        self.call = self._use.call

    def remake(self, clue: Any) -> Element:
        return self._use.remake(clue)


class _Mapped(Applying):
    def __next__(self) -> Element:
        return self.call(next(self.source))

    def at(self, index: int) -> Element:
        return self.call(self.source_at(index))


class _ParallelMapped(Ahead):
    def __init__(self, fn: Function, makes_datasets: bool, calls: int) -> None:
        workers = max(2, min(cores(), 16)) if calls == AUTOTUNE else calls
        super().__init__(2 * workers, workers)
        self._fn, self._makes_datasets = fn, makes_datasets
        self._slow_calls = 0 if calls == AUTOTUNE else _SLOW_CALLS

    def prepare(self) -> None:
        super().prepare()
        self._use = Use(self._fn, self.place, self._makes_datasets)
        self.transform = self._use.call

    def __next__(self) -> Element:
        if self._slow_calls == _SLOW_CALLS:
            return super().__next__()
        element, start = next(self.source), time.perf_counter()
        result = self._use.call(element)
        self._slow_calls = self._slow_calls + 1 if time.perf_counter() - start > WORTH_A_THREAD else 0
        return result

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.slots:
            self._slow_calls = _SLOW_CALLS

    def remake(self, clue: Any) -> Element:
        return self._use.remake(clue)

    def at(self, index: int) -> Element:
        return self._use.call(self.source_at(index))


def mapped(source: Pipeline, fn: Function, makes_datasets: bool = False, calls: int = 1) -> Pipeline:
    """`fn` of each element, on `calls` threads. AUTOTUNE starts them once calls prove slow."""
    if calls == 1 or fn.draws:  # threads would draw in an order of their own
        return Pipeline("map", lambda: _Mapped(fn, makes_datasets), [source], source.size, draws=fn.draws)
    return source.then("parallel map", lambda: _ParallelMapped(fn, makes_datasets, calls), source.size)
