"""Elements that are kept for later passes, in memory or in a file."""

import abc
import collections
import contextlib
import functools
import os
import re
import secrets
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.data.base import DatasetBase, build
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.pipeline import Listed, Pipeline, Stream
from tf2jax_ctrl._library.data.reading import StoredElements
from tf2jax_ctrl._library.data.sources import paths
from tf2jax_ctrl._library.io import filesystem, records, tensor_protos
from tf2jax_ctrl._library.io.paths import as_text, split

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


class _Cached(Stream):
    """A pass that reads the cache if it is complete, and else reads the source and fills the cache.

    An error or an interrupt leaves out an element, so that pass fills nothing from then on.
    """

    saved: ClassVar[tuple[str, ...]] = ("source", "is_filling", "count")
    is_filling, count = False, 0

    @abc.abstractmethod
    def keep(self, element: Element) -> None: ...

    @abc.abstractmethod
    def commit(self) -> None: ...

    @abc.abstractmethod
    def drop(self) -> None:
        """Lets go of what the pass has kept."""

    def __next__(self) -> Element:
        if not self.is_filling:
            return next(self.source)
        self.is_filling = False
        try:
            if (element := next(self.source, None)) is not None:
                self.keep(element)
                self.count += 1
            if element is None or self._is_at_a_sure_end():
                self.commit()
            else:
                self.is_filling = True
        finally:
            if not self.is_filling:
                self.drop()
        if element is None:
            raise StopIteration
        return element

    def _is_at_a_sure_end(self) -> bool:
        """A reader may stop at a known length. One that is only asserted may yet prove wrong."""
        pipeline = self.place.pipeline
        if self.count != pipeline.size:
            return False
        return all(stage.name != "assert_cardinality" for stage in pipeline.stages())


class _Memory:
    complete: Listed | None = None

    def save(self) -> Listed | None:
        return self.complete

    def restore(self, state: Listed | None) -> None:
        self.complete = state


class _InMemory(_Cached):
    saved = (*_Cached.saved, "kept")

    def __init__(self, memory: _Memory) -> None:
        self._memory = memory
        self.kept: list[Element] = []

    def start(self) -> None:
        complete = self._memory.complete
        self.is_filling = complete is None
        self.source = (self.place.source(0) if complete is None else self.place.inner(complete)).open()

    def keep(self, element: Element) -> None:
        self.kept.append(element)

    def commit(self) -> None:
        self._memory.complete = self._memory.complete or Listed(self.kept)

    def drop(self) -> None:
        self.kept = []

    def at(self, index: int) -> Element:
        if self._memory.complete is None:
            self.start()
            collections.deque(self, maxlen=0)
        assert self._memory.complete is not None
        return self._memory.complete.elements[index]


def check_storable(op: str, specs: Sequence[TensorSpec]) -> None:
    if not specs or any(spec.dtype is dtypes.resource for spec in specs):
        raise TypeError(f"{op} writes elements of tensors to a file. Flatten nested datasets with flat_map.")


def write_element(writer: records.TFRecordWriter, element: Element) -> None:
    for array in element:
        writer.write(tensor_protos.serialized(array))


def _discard(path: str, writer: records.TFRecordWriter | None = None) -> None:
    with contextlib.suppress(_errors.OpError):
        try:
            if writer is not None:
                writer.close()
        finally:
            filesystem.remove(path)


class _InFile(_Cached):
    """Writes `<path>.<token>.partial`. Each checkpoint ends one such segment, and names all so far.

    The pass that completes the cache removes every segment, also those of runs that were killed.
    """

    saved = (*_Cached.saved, "segments")

    def __init__(self, path: str) -> None:
        self._path = path
        self.segments: list[str] = []
        self._writer: records.TFRecordWriter | None = None

    def start(self) -> None:
        self.is_filling = not filesystem.exists(self._path)
        self.source = self.place.source(0 if self.is_filling else 1).open()
        if self.is_filling:
            self._begin_segment()

    def _segment(self, token: str) -> str:
        return f"{self._path}.{token}.partial"

    def _begin_segment(self) -> records.TFRecordWriter:
        self._token = secrets.token_hex(4)
        self._writer = records.TFRecordWriter(path := self._segment(self._token))
        self._discard = weakref.finalize(self, _discard, path, self._writer)
        return self._writer

    def _end_segment(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._discard.detach()
            self._writer, self.segments = None, [*self.segments, self._token]

    def keep(self, element: Element) -> None:
        write_element(self._writer or self._begin_segment(), element)

    def commit(self) -> None:
        self._end_segment()
        paths = list(map(self._segment, self.segments))
        # A segment is missing if another pass has finished first, or if a checkpoint has moved without it.
        with contextlib.suppress(_errors.NotFoundError):
            if len(paths) > 1:
                with filesystem.staged(self._path, _contents(paths)) as joined:
                    filesystem.replace(joined, self._path)
            else:
                filesystem.replace(paths[0], self._path)
        if filesystem.exists(self._path):
            folder, name = split(self._path)
            for other in filesystem.listdir(folder or os.curdir):
                if match := re.fullmatch(rf"{re.escape(name)}\.([0-9a-f]{{8}})\.partial", other):
                    _discard(self._segment(match[1]))

    def drop(self) -> None:
        if self._writer is not None:
            self._writer = None
            self._discard()

    def save(self) -> dict[str, Any]:
        was_filling, self.is_filling = self.is_filling, False  # which stays so if the disk is full
        self._end_segment()
        self.is_filling = was_filling
        return {**super().save(), "sizes": self._sizes()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.is_filling = self.is_filling and self._sizes() == state["sizes"]

    def _sizes(self) -> list[int | None]:
        """A crash of the machine can leave a segment shorter than it was."""
        paths = map(self._segment, self.segments)
        return [filesystem.stat(path).length if filesystem.exists(path) else None for path in paths]


def _contents(paths: Sequence[str]) -> Iterator[bytes]:
    for path in paths:
        with filesystem.open_file(path) as file:
            yield from iter(functools.partial(file.read, 1 << 20), b"")


def in_memory(source: Pipeline) -> Pipeline:
    memory = _Memory()
    return Pipeline("cache", lambda: _InMemory(memory), [source], source.size, memory)


def cache(self: DatasetBase, filename: Any = "", name: str | None = None) -> "DatasetV2":
    """Keeps the elements of the first complete pass: in memory, or for later runs in `filename`.elements."""
    specs = self._layout.specs

    def make(source: Pipeline, filename: np.ndarray) -> Pipeline:
        if not filename.item():
            return in_memory(source)
        check_storable("cache", specs)
        path = f"{as_text(filename.item())}.elements"
        stored = Pipeline("stored elements", lambda: StoredElements(path, "", specs))
        return Pipeline("cache in a file", lambda: _InFile(path), [source, stored], source.size)

    return build("Cache", self._layout, make, self, paths(filename))
