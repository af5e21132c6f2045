"""The host's side of an iterator."""

import contextvars
import itertools
import threading
from collections.abc import Iterator

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.data import states, threads
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.evaluation import Evaluation, running
from tf2jax_ctrl._library.data.pipeline import Pipeline, Place, Stream


def is_reading() -> bool:
    return running.get() is not None


def _own_context() -> contextvars.Context:
    """A pass is no part of the call of a function of elements that started it."""
    own = contextvars.copy_context()
    own.run(running.set, Evaluation({}))
    return own


def element_at(pipeline: Pipeline, index: int) -> Element:
    return _own_context().run(lambda: Place(pipeline, {}, None, None).stream().at(index))


class Cursor:
    """One pass over a pipeline, which threads may share."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._lock, self._context = pipeline, threading.RLock(), _own_context()
        self._shared_at_first = [(x.shared, x.shared.save()) for x in pipeline.stages() if x.shared]
        self._start()

    def _start(self) -> None:
        self._root, self.position = Place(self._pipeline, {}, None, None), 0
        self._stream: Stream | None = self._context.run(self._root.open)

    def next_or_none(self) -> Element | None:
        with self._lock:
            element = None if self._stream is None else self._context.run(next, self._stream, None)
            if element is None:
                self._stream = None  # frees the stages, and ends their threads
            else:
                self.position += 1
            return element

    def next(self) -> Element:
        element = self.next_or_none()
        if element is None:
            raise _errors.OutOfRangeError(None, None, "End of sequence")
        return element

    def __iter__(self) -> Iterator[Element]:
        return iter(self.next_or_none, None)

    def save(self, types: str) -> np.ndarray:
        """The state of every stage, as a vector of strings. `types` describes the elements."""
        with self._lock:
            return states.encoded(self._root, self._stream, self.position, types)

    def _pause(self) -> None:
        """Or a thread of the old pass could change what the dataset shares, after that is restored."""
        if self._stream is not None:
            threads.pause_all(self._stream)

    def restore(self, state: np.ndarray, types: str) -> None:
        """Goes on from what `save` gave. If that does not fit, nothing changes."""
        with self._lock:
            self._pause()
            self._root, self._stream, self.position = self._context.run(
                states.decoded, state, self._pipeline, types
            )

    def seek(self, position: int) -> None:
        """Makes and drops the elements before a position, which is all that older checkpoints hold."""
        with self._lock:
            if position < self.position:
                self._pause()
                for shared, state in self._shared_at_first:
                    shared.restore(state)
                self._start()
            for _ in itertools.islice(self, position - self.position):
                pass
