"""The threads behind `prefetch` and `num_parallel_calls`.

Workers take elements from the source in turn, each reserving the next slot in a bounded queue, so the
order never depends on timing. An error takes the slot of its element. Workers refer to the queue and not
to the stream that reads it, so dropping that stream ends them, and then frees the stages upstream.

Ctrl-C can stop the reader between any two calls. So it uses only locks and queues that are written in C,
which cannot be left half entered, and a wake-up means no more than "look again".
"""

import atexit
import collections
import contextvars
import dataclasses
import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.ownership import uninterrupted
from tf2jax_ctrl._library.data.base import AUTOTUNE
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.pipeline import Pipeline, Stream

Transform = Callable[[Element], Element]

# With AUTOTUNE, prefetching stops at either limit.
MOST_ELEMENTS = 32
MOST_BYTES = 64 << 20
_PENDING = object()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _wake(waiter: SimpleQueue[Any]) -> None:
    if waiter.empty():
        waiter.put(None)


class _Queue:
    """Results in order, in lists of one item: `_PENDING`, an element, an error, or None at the end."""

    def __init__(self, reader: "Ahead") -> None:
        self._source, self._transform, self._slots = reader.source, reader.transform, reader.slots
        self._is_tuned = reader.capacity == AUTOTUNE
        self._capacity = 2 if self._is_tuned else reader.capacity
        self._turn, self._reserving = threading.Lock(), threading.Lock()
        self._for_workers: SimpleQueue[Any] = SimpleQueue()
        self._for_reader: SimpleQueue[Any] = SimpleQueue()
        # Python drops a KeyboardInterrupt that is raised in a callback, so this one is a C method.
        self._reader = weakref.ref(reader, self._for_workers.put)
        self._is_closed = self._is_paused = False

    def work(self, backend: str) -> None:
        with _config.use_backend(backend):
            while self._fill_a_slot():
                _wake(self._for_reader)
        if self._reader() is None:
            self._slots.clear()  # an error's traceback refers back to this queue

    def _reserve(self) -> list[Any] | None:
        while not self._is_closed and self._reader() is not None:
            with self._reserving:
                if len(self._slots) < self._capacity and not self._is_paused:
                    self._slots.append(slot := [_PENDING])
                    return slot
            self._for_workers.get()
        return None

    def _fill_a_slot(self) -> bool:
        slot: Any = None
        try:
            with self._turn:
                if (slot := self._reserve()) is None:
                    return False
                element = next(self._source, None)
                self._is_closed |= element is None
            if element is not None and self._is_tuned:
                size = sum(getattr(part, "nbytes", 0) for part in element)
                self._capacity = max(2, min(MOST_ELEMENTS, MOST_BYTES // max(size, 1)))
            slot[0] = element if element is None or self._transform is None else self._transform(element)
        except BaseException as error:
            slot[0] = error
            del slot  # or the error's traceback would hold it, through this frame
        return True

    def take(self) -> Element:
        slots, self._is_paused = self._slots, False
        while not slots or slots[0][0] is _PENDING:
            if self._is_closed and not slots:
                raise StopIteration
            _wake(self._for_workers)
            self._for_reader.get()
        if slots[0][0] is None:
            raise StopIteration
        slot = slots.popleft()
        _wake(self._for_workers)
        if isinstance(slot[0], BaseException):
            raise slot.pop()  # a variable that held it would make a cycle with its traceback
        return slot[0]

    def pause(self) -> None:
        """Waits for the elements that are under way. No other is begun until the next `take`."""
        with self._reserving:
            self._is_paused = True
        while any(slot[0] is _PENDING for slot in self._slots):
            self._for_reader.get()

    def close(self) -> None:
        self._is_closed = True
        self._for_workers.put(None)


class _Worker(threading.Thread):
    def __init__(self, queue: _Queue) -> None:
        backend = "jax" if _config.on_jax() else "numpy"
        super().__init__(None, contextvars.copy_context().run, "tf.data", [queue.work, backend], daemon=True)
        self.queue = weakref.ref(queue)


@atexit.register
def _finish() -> None:
    """A thread that is inside compiled code when the interpreter shuts down would abort the process."""
    workers = [thread for thread in threading.enumerate() if isinstance(thread, _Worker)]
    deadline = time.monotonic() + 5
    for worker in workers:
        if queue := worker.queue():
            queue.close()
    for worker in filter(_Worker.is_alive, workers):
        worker.join(max(0, deadline - time.monotonic()))


@dataclasses.dataclass(eq=False)
class Ahead(Stream):
    """The source, read by threads that keep up to `capacity` elements ready from the first read on."""

    capacity: int
    workers: int = 1
    starts_at_once: bool = False
    transform: Transform | None = None

    def prepare(self) -> None:
        self.slots: collections.deque[list[Any]] = collections.deque()
        self._queue: _Queue | None = None
        self._started = 0

    def start(self) -> None:
        super().start()
        if self.starts_at_once:
            self._running_queue()

    def _running_queue(self) -> _Queue:
        self._queue = self._queue or _Queue(self)
        while self._started < self.workers:
            with uninterrupted():  # `start` waits on a lock that is written in Python
                _Worker(self._queue).start()
                self._started += 1
        return self._queue

    def __next__(self) -> Element:
        return self._running_queue().take()

    def pause(self) -> None:
        if self._queue:
            self._queue.pause()

    def save(self) -> dict[str, Any]:
        self.pause()
        return {"source": self.source, "ready": [result for [result] in self.slots]}

    def restore(self, state: dict[str, Any]) -> None:
        self.source = state["source"]
        self.slots.extend([result] for result in state["ready"])

    def at(self, index: int) -> Element:
        return self.source_at(index)


def pause_all(last: Stream) -> None:
    """Stops the threads of a stream and of all that it reads, until it is read again."""
    streams = [last]
    for stream in streams:  # readers first, since a read would start its source again
        if isinstance(stream, Ahead):
            stream.pause()
        for name in stream.saved:
            value = getattr(stream, name)
            streams += [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, Stream)]


def prefetched(source: Pipeline, capacity: int, at_once: bool = False) -> Pipeline:
    return source.then("prefetch", lambda: Ahead(capacity, 1, at_once), source.size)
