"""The host's side of an iterator."""

import contextvars
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.data.base import Pipeline
from tf2jax_ctrl._library.data.elements import Element, Stream
from tf2jax_ctrl._library.data.evaluation import Evaluation, running

T = TypeVar("T")

_memory: contextvars.ContextVar[weakref.WeakKeyDictionary[Any, Any]] = contextvars.ContextVar("memory")
# Set while a cursor goes back to its start: the memory of its first pass.
_earlier: contextvars.ContextVar[weakref.WeakKeyDictionary[Any, Any]] = contextvars.ContextVar("earlier")


def is_reading() -> bool:
    return _memory.get(None) is not None


def remembered(owner: Any, make: Callable[[Any], T]) -> T:
    """What `owner` keeps for as long as the iterator that is being read, however often `repeat` opens it.

    `make` gets None, or what was kept before a checkpoint sent the iterator back to its start.
    """
    memory = _memory.get()
    if owner not in memory:
        memory[owner] = make(_earlier.get().get(owner))
    return memory[owner]


def evaluation(owner: Any) -> Evaluation:
    """The call of a function of elements that is under way."""
    return running.get() or remembered(owner, lambda _: Evaluation({}))


class Cursor:
    """One pass over a pipeline, which threads may share."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._lock = pipeline, threading.RLock()
        self._start(weakref.WeakKeyDictionary())

    def _start(self, earlier: weakref.WeakKeyDictionary[Any, Any]) -> None:
        self._context, self.position = contextvars.copy_context(), 0
        self._context.run(_memory.set, weakref.WeakKeyDictionary())
        self._context.run(_earlier.set, earlier)
        self._stream = self._context.run(self._pipeline.open)

    def next_or_none(self) -> Element | None:
        with self._lock:
            element = self._context.run(next, self._stream, None)
            if element is None:
                self._stream = iter(())  # frees the stages, and ends their threads
            else:
                self.position += 1
            return element

    def next(self) -> Element:
        element = self.next_or_none()
        if element is None:
            raise _errors.OutOfRangeError(None, None, "End of sequence")
        return element

    def __iter__(self) -> Stream:
        return iter(self.next_or_none, None)

    def seek(self, position: int) -> None:
        """Moves to a position, by making and dropping the elements before it."""
        with self._lock:
            if position < self.position:
                self._start(self._context[_memory])
            for _ in itertools.islice(self, position - self.position):
                pass
