"""The threads behind `prefetch` and `num_parallel_calls`.

Workers take elements from the source in turn, each reserving the next place in a bounded queue, so the
order never depends on timing. An error takes the place of its element. Workers refer to the queue and not
to the stream that reads it, so dropping that stream ends them, and then frees the stages upstream.
"""

import atexit
import collections
import contextvars
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._library.data.base import AUTOTUNE, stream
from tf2jax_ctrl._library.data.elements import Element, Stream

Transform = Callable[[Element], Element]

# With AUTOTUNE, prefetching stops at either limit.
MOST_ELEMENTS = 32
MOST_BYTES = 64 << 20
# Seconds. A quicker function loses more to the interpreter's lock than it gains from threads.
WORTH_A_THREAD = 1e-3
_PENDING = object()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Queue:
    """Results in order, each in a list of one item: `_PENDING`, an element or an exception."""

    def __init__(self, source: Stream, transform: Transform | None, capacity: int) -> None:
        self._source, self._transform = source, transform
        self._capacity, self._tuned = (2, True) if capacity == AUTOTUNE else (capacity, False)
        self._places: collections.deque[list[Any]] = collections.deque()
        self._changed, self._turn = threading.Condition(), threading.Lock()
        self._closed = False
        self.workers: list[threading.Thread] = []

    def start(self, workers: int) -> None:
        _running.add(self)
        backend = "jax" if _config.on_jax() else "numpy"
        for _ in range(workers):
            worker = threading.Thread(
                None, contextvars.copy_context().run, "tf.data", [self._work, backend], daemon=True
            )
            worker.start()
            self.workers.append(worker)

    def _work(self, backend: str) -> None:
        with _config.use_backend(backend):
            while self._fill_a_place():
                pass

    def _fill_a_place(self) -> bool:
        place: list[Any] = [_PENDING]
        try:
            with self._turn:
                with self._changed:
                    while len(self._places) >= self._capacity and not self._closed:
                        self._changed.wait()
                    if self._closed:
                        return False
                    self._places.append(place)
                element = next(self._source)
            place[0] = element if self._transform is None else self._transform(element)
            if self._tuned:
                size = sum(getattr(part, "nbytes", 0) for part in element)
                self._capacity = max(2, min(MOST_ELEMENTS, MOST_BYTES // max(size, 1)))
        except StopIteration:
            place[0] = None
            self.close()
        except BaseException as error:
            place[0] = error
        with self._changed:
            self._changed.notify_all()
        return True

    def take(self) -> Element:
        with self._changed:
            while not self._places or self._places[0][0] is _PENDING:
                if self._closed and not self._places:
                    raise StopIteration
                self._changed.wait()
            place = self._places.popleft()
            self._changed.notify_all()
        if place[0] is None:
            raise StopIteration
        if isinstance(place[0], BaseException):
            raise place.pop()  # a variable that held it would make a cycle with its traceback
        return place[0]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


_running: weakref.WeakSet[_Queue] = weakref.WeakSet()


@atexit.register
def _finish() -> None:
    """A thread that is inside compiled code when the interpreter shuts down would abort the process."""
    queues, deadline = list(_running), time.monotonic() + 5
    for queue in queues:
        queue.close()
    for queue in queues:
        for worker in queue.workers:
            worker.join(max(0, deadline - time.monotonic()))


class _Ahead:
    """The reading end of a queue. Its workers start with the first read."""

    def __init__(self, queue: _Queue, workers: int) -> None:
        self._queue, self._unstarted = queue, workers
        weakref.finalize(self, queue.close).atexit = False

    def start(self) -> "_Ahead":
        workers, self._unstarted = self._unstarted, 0
        self._queue.start(workers)
        return self

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Element:
        if self._unstarted:
            self.start()
        return self._queue.take()


def prefetched(source: Stream, capacity: int, at_once: bool = False) -> Stream:
    """`source`, read by a thread that keeps up to `capacity` elements ready."""
    ahead = _Ahead(_Queue(source, None, capacity), 1)
    return ahead.start() if at_once else ahead


def mapped(transform: Transform, source: Stream, workers: int) -> Stream:
    """`map(transform, source)` on that many threads. AUTOTUNE starts them once calls prove slow."""
    if workers != AUTOTUNE:
        return _Ahead(_Queue(source, transform, 2 * workers), workers)
    parallel: Stream | None = None
    slow_calls = 0

    def step() -> Element:
        nonlocal parallel, slow_calls
        if parallel is not None:
            return next(parallel)
        element = next(source)
        start = time.perf_counter()
        result = transform(element)
        slow_calls = slow_calls + 1 if time.perf_counter() - start > WORTH_A_THREAD else 0
        if slow_calls == 4:
            parallel = mapped(transform, source, max(2, min(cores(), 16)))
        return result

    return stream(step)
