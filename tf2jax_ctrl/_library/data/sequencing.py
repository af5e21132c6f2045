"""The transformations that choose, repeat, join and buffer elements without looking into them."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.data import elements, threads
from tf2jax_ctrl._library.data.base import (
    AUTOTUNE,
    DatasetBase,
    build,
    check_dataset,
    integer,
    invalid,
    positive,
)
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Listed, Pipeline, Stream

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


_MOST_EMPTY_PASSES = 10_000  # in a row, of a shuffled dataset that repeats without end


@dataclasses.dataclass(eq=False)
class _Taken(Stream):
    saved = ("source", "taken")
    count: int
    taken: int = 0

    def __next__(self) -> Element:
        if self.taken >= self.count:
            raise StopIteration
        element = next(self.source)
        self.taken += 1
        return element

    def at(self, index: int) -> Element:
        return self.source_at(index)


def take(self: DatasetBase, count: Any, name: str | None = None) -> "DatasetV2":
    """At most `count` elements, or all of them for -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return source
        size = count if size == INFINITE else min(size, count)
        return source.then("take", lambda: _Taken(count), size)

    return build("Take", self._layout, make, self, integer("take", "count", count))


@dataclasses.dataclass(eq=False)
class _Strided(Stream):
    """The elements at `first`, `first + step` and so on."""

    saved = ("source", "seen")
    first: int
    step: int
    seen: int = 0

    def __next__(self) -> Element:
        for element in self.source:
            past, self.seen = self.seen - self.first, self.seen + 1
            if past >= 0 and past % self.step == 0:
                return element
        raise StopIteration

    def at(self, index: int) -> Element:
        return self.source_at(self.first + index * self.step)


def skip(self: DatasetBase, count: Any, name: str | None = None) -> "DatasetV2":
    """All but the first `count` elements, or none for -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return source.then("take", lambda: _Taken(0), min(size, 0))
        return source.then("skip", lambda: _Strided(count, 1), size if size < 0 else max(size - count, 0))

    return build("Skip", self._layout, make, self, integer("skip", "count", count))


def sharded(source: Pipeline, shards: int, index: int) -> Pipeline:
    size = source.size if source.size < 0 else len(range(index, source.size, shards))
    return source.then("shard", lambda: _Strided(index, shards), size)


def shard(self: DatasetBase, num_shards: Any, index: Any, name: str | None = None) -> "DatasetV2":
    """Every `num_shards`-th element, from the one at `index` on."""

    def make(source: Pipeline, shards: Any, index: Any) -> Pipeline:
        shards, index = positive("shard", "num_shards", shards), int(index)
        if not 0 <= index < shards:
            raise invalid(f"shard: index must be between 0 and {shards - 1}, not {index}.")
        return sharded(source, shards, index)

    arguments = integer("shard", "num_shards", num_shards), integer("shard", "index", index)
    return build("Shard", self._layout, make, self, *arguments)


def _is_shuffled(source: Pipeline) -> bool:
    """TensorFlow fuses such a source with a `repeat` that follows, which changes how the passes end."""
    return source.name == "shuffle"


class _Endless(Stream):
    saved = ("current", "has_given", "has_ended")
    current: Stream | None = None
    has_given = has_ended = False

    def __next__(self) -> Element:
        empty_passes = 0
        while not self.has_ended:
            if is_new := self.current is None:
                self.current = self.place.source(0).open()
            if (element := next(self.current, None)) is not None:
                self.has_given = True
                return element
            self.current = None
            empty_passes += is_new
            # An empty pass ends the stream. After a shuffle, only an empty first pass does.
            self.has_ended = is_new and not (self.has_given and _is_shuffled(self.place.pipeline.sources[0]))
            if empty_passes == _MOST_EMPTY_PASSES:
                message = (
                    f"repeat: the shuffled dataset was empty {empty_passes} times in a row. If it comes "
                    "from_generator, pass a function that starts anew each time."
                )
                raise _errors.FailedPreconditionError(None, None, message)
        raise StopIteration


@dataclasses.dataclass(eq=False)
class _Repeated(Stream):
    saved = ("source", "passes")
    count: int
    passes: int = 0

    def __next__(self) -> Element:
        while self.passes < self.count:
            if (element := next(self.source, None)) is not None:
                return element
            # TensorFlow opens one pass more than it reads, which uses up a shuffle's seeds.
            if self.passes + 1 < self.count or not _is_shuffled(self.place.pipeline.sources[0]):
                self.start()
            self.passes += 1
        raise StopIteration

    def at(self, index: int) -> Element:
        return self.source_at(index % self.place.pipeline.sources[0].size)


def repeat(self: DatasetBase, count: Any = None, name: str | None = None) -> "DatasetV2":
    """`count` passes over the dataset, or passes without end for None or -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return source.then("endless repeat", _Endless, INFINITE if size else 0)
        if count <= 1:
            return source if count else Listed([])
        return source.then("repeat", lambda: _Repeated(count), size if size < 0 else size * count)

    return build(
        "Repeat", self._layout, make, self, integer("repeat", "count", -1 if count is None else count)
    )


class _Concatenated(Stream):
    saved = ("left",)

    def start(self) -> None:
        count = len(self.place.pipeline.sources)
        self.left = [self.place.source(index).open() for index in range(count)][::-1]

    def __next__(self) -> Element:
        while self.left:
            if (element := next(self.left[-1], None)) is not None:
                return element
            self.left.pop()
        raise StopIteration

    def at(self, index: int) -> Element:
        sources, part = self.place.pipeline.sources, 0
        while index >= sources[part].size:
            index, part = index - sources[part].size, part + 1
        return self.source_at(index, part)


def _parts(pipeline: Pipeline) -> Sequence[Pipeline]:
    """A chain of concatenations is one stage, so that its length does not add to the depth of the stack."""
    return pipeline.sources if pipeline.new_stream is _Concatenated else [pipeline]


def concatenate(self: DatasetBase, dataset: DatasetBase, name: str | None = None) -> "DatasetV2":
    """The elements of this dataset, and then those of `dataset`."""
    check_dataset("concatenate", "the argument", dataset)
    layout = self._layout.joined(dataset._layout)
    if layout is None:
        raise TypeError(
            f"concatenate: elements of {self.element_spec} and of {dataset.element_spec} cannot be in one "
            "dataset. Map one of them to the other's structure and dtypes."
        )

    def make(first: Pipeline, second: Pipeline) -> Pipeline:
        sizes = first.size, second.size
        size = INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)
        return Pipeline("concatenate", _Concatenated, [*_parts(first), *_parts(second)], size)

    return build("Concatenate", layout, make, self, dataset)


class _Zipped(Stream):
    saved = ("sources", "is_in_step")
    is_in_step = True

    def start(self) -> None:
        self.sources = [self.place.source(index).open() for index in range(len(self.place.pipeline.sources))]

    def __next__(self) -> Element:
        if not self.is_in_step:
            message = (
                "zip was interrupted between two of its datasets, so it would pair the wrong elements. Make "
                "a new iterator. With prefetch after zip, an interrupt leaves it in step."
            )
            raise _errors.FailedPreconditionError(None, None, message)
        element: Element = []
        failures: list[Exception] = []
        has_ended, self.is_in_step = not self.sources, False
        # Each source moves on whatever the others do, to stay in step and so that a cache sees its end.
        for source in self.sources:
            try:
                element += next(source)
            except StopIteration:
                has_ended = True
            except Exception as error:
                if not (failures or has_ended):
                    failures.append(error)
        self.is_in_step = True
        if has_ended:
            self.sources = []
        if failures:
            raise failures.pop()
        if has_ended:
            raise StopIteration
        return element

    def at(self, index: int) -> Element:
        return [part for at in range(len(self.place.pipeline.sources)) for part in self.source_at(index, at)]


def zip(*args: Any, datasets: Any = None, name: str | None = None) -> "DatasetV2":
    """Elements in the structure of a nest of datasets, until the shortest ends."""
    if bool(args) == (datasets is not None):
        raise TypeError("zip: pass the datasets either as arguments or as datasets=.")
    sources, structure = elements.flatten(datasets if not args else args[0] if len(args) == 1 else args)
    if not sources:
        raise invalid("zip needs at least one dataset.")
    for source in sources:
        check_dataset("zip", "each leaf of the tuples and dicts", source)

    def make(*pipelines: Pipeline) -> Pipeline:
        size = min((each.size for each in pipelines if each.size != INFINITE), default=INFINITE)
        return Pipeline(f"zip of {len(pipelines)}", _Zipped, pipelines, size)

    return build(
        "Zip", ElementLayout(structure.unflatten([each.element_spec for each in sources])), make, *sources
    )


@dataclasses.dataclass(eq=False)
class _Enumerated(Stream):
    saved = ("source", "seen")
    first: np.ndarray
    seen: int = 0

    def _number(self, index: int) -> np.ndarray:
        return np.array(int(self.first) + index, self.first.dtype)

    def __next__(self) -> Element:
        self.seen += 1  # an element that fails has a number too
        return [self._number(self.seen - 1), *next(self.source)]

    def at(self, index: int) -> Element:
        return [self._number(index), *self.source_at(index)]


def enumerate(self: DatasetBase, start: Any = 0, name: str | None = None) -> "DatasetV2":
    """Pairs of an int64 that counts from `start`, and an element."""

    def make(source: Pipeline, start: Any) -> Pipeline:
        return source.then("enumerate", lambda: _Enumerated(start), source.size)

    first = integer("enumerate", "start", start)
    return build("Zip", ElementLayout((TensorSpec([], first.dtype), self.element_spec)), make, self, first)


def prefetch(self: DatasetBase, buffer_size: Any, name: str | None = None) -> "DatasetV2":
    """Has a thread keep up to `buffer_size` elements ready. AUTOTUNE is 32 of them, or 64 MiB."""

    def make(source: Pipeline, capacity: Any) -> Pipeline:
        capacity = positive("prefetch", "buffer_size", capacity, 0, AUTOTUNE)
        return threads.prefetched(source, capacity) if capacity else source

    capacity = integer("prefetch", "buffer_size", AUTOTUNE if buffer_size is None else buffer_size)
    return build("Prefetch", self._layout, make, self, capacity)


class _Unique(Stream):
    def prepare(self) -> None:
        self._seen: dict[tuple[Any, ...], np.ndarray] = {}

    def _is_new(self, array: np.ndarray) -> bool:
        if is_new := (key := (array.shape, *array.ravel().tolist())) not in self._seen:
            self._seen[key] = array.copy()
        return is_new

    def __next__(self) -> Element:
        for element in self.source:
            if self._is_new(element[0]):
                return element
        raise StopIteration

    def save(self) -> dict[str, Any]:
        return {**super().save(), "seen": list(self._seen.values())}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for array in state["seen"]:
            self._is_new(array)


def unique(self: DatasetBase, name: str | None = None) -> "DatasetV2":
    """Each distinct element, where it first occurs. Elements are single int32, int64 or string tensors."""
    if getattr(self.element_spec, "dtype", None) not in (dtypes.int32, dtypes.int64, dtypes.string):
        raise TypeError(f"unique needs int32, int64 or string tensors as elements, not {self.element_spec}.")
    return build("Unique", self._layout, lambda source: source.then("unique", _Unique), self)


@dataclasses.dataclass(eq=False)
class _WithoutErrors(Stream):
    logs: bool

    def __next__(self) -> Element:
        while True:
            try:
                return next(self.source)
            except _errors.OpError as error:
                if self.logs:
                    logging.getLogger("tensorflow").warning("ignore_errors dropped an element: %s", error)


def ignore_errors(self: DatasetBase, log_warning: bool = False, name: str | None = None) -> "DatasetV2":
    """Leaves out each element whose making raises an OpError."""

    def make(source: Pipeline) -> Pipeline:
        return source.then("ignore_errors", lambda: _WithoutErrors(log_warning))

    return build("IgnoreErrors", self._layout, make, self)


class _Counted(Stream):
    saved = ("source", "seen", "has_failed")
    seen, has_failed = 0, False

    def __next__(self) -> Element:
        if self.has_failed:
            raise StopIteration
        element, expected = next(self.source, None), self.place.pipeline.size
        self.seen += element is not None
        self.has_failed = self.seen != expected if element is None else 0 <= expected < self.seen
        if self.has_failed:
            count = self.seen if element is None else f"at least {self.seen}"
            wanted = "no end of" if expected == INFINITE else expected
            message = f"assert_cardinality: expected {wanted} elements, but the dataset has {count}."
            raise _errors.FailedPreconditionError(None, None, message)
        if element is None:
            raise StopIteration
        return element

    def at(self, index: int) -> Element:
        source = self.place.pipeline.sources[0]
        return self.source_at(index) if index < source.size else super().at(index)


def assert_cardinality(dataset: DatasetBase, expected: Any) -> "DatasetV2":
    def make(source: Pipeline, size: Any) -> Pipeline:
        return source.then("assert_cardinality", _Counted, int(size))

    size = integer("assert_cardinality", "expected_cardinality", expected)
    return build("AssertCardinality", dataset._layout, make, dataset, size)
