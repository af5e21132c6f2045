"""The transformations that choose, repeat, join and buffer elements without looking into them."""

import builtins
import functools
import itertools
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.data import elements, threads
from tf2jax_ctrl._library.data.base import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    DatasetBase,
    Pipeline,
    build,
    check_dataset,
    integer,
    invalid,
    positive,
    stream,
)
from tf2jax_ctrl._library.data.elements import Element, Layout, Stream
from tf2jax_ctrl._library.data.mapping import flattened
from tf2jax_ctrl._library.data.shuffling import Shuffled

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


def _first(source: Stream, count: int) -> Stream:
    def step() -> Element:
        nonlocal count
        if not count:
            raise StopIteration
        element = next(source)
        count -= 1
        return element

    return stream(step)


def take(self: DatasetBase, count: Any, name: str | None = None) -> "DatasetV2":
    """At most `count` elements, or all of them for -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return source
        size = count if size == INFINITE else min(size, count)
        return Pipeline(lambda: _first(source.open(), count), size)

    return build("Take", self._layout, make, self, integer("take", "count", count))


def _where(keep: Callable[[int], bool], source: Stream) -> Stream:
    """The elements whose positions pass `keep`."""
    return itertools.compress(source, map(keep, itertools.count()))


def skip(self: DatasetBase, count: Any, name: str | None = None) -> "DatasetV2":
    """All but the first `count` elements, or none for -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return Pipeline(lambda: iter(()), min(size, 0))
        return Pipeline(
            lambda: _where(count.__le__, source.open()), size if size < 0 else max(size - count, 0)
        )

    return build("Skip", self._layout, make, self, integer("skip", "count", count))


def shard(self: DatasetBase, num_shards: Any, index: Any, name: str | None = None) -> "DatasetV2":
    """Every `num_shards`-th element, from the one at `index` on."""

    def make(source: Pipeline, shards: Any, index: Any) -> Pipeline:
        shards, index = positive("shard", "num_shards", shards), int(index)
        if not 0 <= index < shards:
            raise invalid(f"shard: index must be between 0 and {shards - 1}, not {index}.")
        size = source.size if source.size < 0 else len(range(index, source.size, shards))
        return Pipeline(lambda: _where(lambda at: at % shards == index, source.open()), size)

    arguments = integer("shard", "num_shards", num_shards), integer("shard", "index", index)
    return build("Shard", self._layout, make, self, *arguments)


def _for_ever(source: Pipeline) -> Stream:
    current: Stream = iter(())

    def step() -> Element:
        nonlocal current
        if (element := next(current, None)) is None:
            current = source.open()
            return next(current)  # an empty pass ends the stream
        return element

    return stream(step)


def _repeated(source: Pipeline, count: int) -> Stream:
    def passes(current: Stream) -> Any:
        for left in reversed(range(count)):
            yield current
            # TensorFlow opens one pass more than it reads, which uses up a shuffle's seeds. It does not
            # where the shuffle comes just before, as it fuses the two.
            if left or not isinstance(source, Shuffled):
                current = source.open()

    return flattened(passes(source.open()))


def repeat(self: DatasetBase, count: Any = None, name: str | None = None) -> "DatasetV2":
    """`count` passes over the dataset, or passes without end for None or -1."""

    def make(source: Pipeline, count: Any) -> Pipeline:
        count, size = int(count), source.size
        if count < 0:
            return Pipeline(lambda: _for_ever(source), INFINITE if size else 0)
        if count <= 1:
            return source if count else Pipeline.of([])
        return Pipeline(lambda: _repeated(source, count), size if size < 0 else size * count)

    return build(
        "Repeat", self._layout, make, self, integer("repeat", "count", -1 if count is None else count)
    )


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
        return Pipeline(lambda: flattened(iter([first.open(), second.open()])), size)

    return build("Concatenate", layout, make, self, dataset)


def _side_by_side(streams: list[Stream]) -> Stream:
    def step() -> Element:
        element, failures = [], []
        for source in streams:
            try:
                element += next(source)
            except _errors.OpError as error:  # the others must still move on, to stay in step
                failures.append(error)
        if failures:
            del failures[1:]
            raise failures.pop()
        return element

    return stream(step)


def zip(*args: Any, datasets: Any = None, name: str | None = None) -> "DatasetV2":
    """Elements in the structure of a nest of datasets, until the shortest ends."""
    if bool(args) == (datasets is not None):
        raise TypeError("zip: pass the datasets either as arguments or as datasets=.")
    sources, structure = elements.flatten(datasets if not args else args[0] if len(args) == 1 else args)
    for source in sources:
        check_dataset("zip", "each leaf of the tuples and dicts", source)

    def make(*pipelines: Pipeline) -> Pipeline:
        size = min((each.size for each in pipelines if each.size != INFINITE), default=INFINITE)
        return Pipeline(lambda: _side_by_side([each.open() for each in pipelines]), size)

    return build("Zip", Layout(structure.unflatten([each.element_spec for each in sources])), make, *sources)


def enumerate(self: DatasetBase, start: Any = 0, name: str | None = None) -> "DatasetV2":
    """Pairs of an int64 that counts from `start`, and an element."""

    def make(source: Pipeline, start: Any) -> Pipeline:
        def open() -> Stream:
            pairs = builtins.zip(itertools.count(int(start)), source.open())
            return itertools.starmap(lambda at, element: [np.array(at, start.dtype), *element], pairs)

        return Pipeline(open, source.size)

    first = integer("enumerate", "start", start)
    return build("Zip", Layout((TensorSpec([], first.dtype), self.element_spec)), make, self, first)


def prefetch(self: DatasetBase, buffer_size: Any, name: str | None = None) -> "DatasetV2":
    """Has a thread keep up to `buffer_size` elements ready. AUTOTUNE is 32 of them, or 64 MiB."""

    def make(source: Pipeline, capacity: Any) -> Pipeline:
        capacity = positive("prefetch", "buffer_size", capacity, 0, AUTOTUNE)
        return (
            Pipeline(lambda: threads.prefetched(source.open(), capacity), source.size) if capacity else source
        )

    capacity = integer("prefetch", "buffer_size", AUTOTUNE if buffer_size is None else buffer_size)
    return build("Prefetch", self._layout, make, self, capacity)


def unique(self: DatasetBase, name: str | None = None) -> "DatasetV2":
    """Each distinct element, where it first occurs. Elements are single int32, int64 or string tensors."""
    if getattr(self.element_spec, "dtype", None) not in (dtypes.int32, dtypes.int64, dtypes.string):
        raise TypeError(f"unique needs int32, int64 or string tensors as elements, not {self.element_spec}.")

    def open(source: Pipeline) -> Stream:
        seen: set[tuple[Any, ...]] = set()

        def is_new(element: Element) -> bool:
            before = len(seen)
            seen.add((element[0].shape, *element[0].ravel().tolist()))
            return len(seen) > before

        return filter(is_new, source.open())

    return build("Unique", self._layout, lambda source: Pipeline(functools.partial(open, source)), self)


def ignore_errors(self: DatasetBase, log_warning: bool = False, name: str | None = None) -> "DatasetV2":
    """Leaves out each element whose making raises an OpError."""

    def step(source: Stream) -> Element:
        while True:
            try:
                return next(source)
            except _errors.OpError as error:
                if log_warning:
                    logging.getLogger("tensorflow").warning("ignore_errors dropped an element: %s", error)

    def make(source: Pipeline) -> Pipeline:
        return Pipeline(lambda: stream(functools.partial(step, source.open())))

    return build("IgnoreErrors", self._layout, make, self)


def _counted(source: Stream, expected: int) -> Stream:
    count, failed = 0, False

    def step() -> Element:
        nonlocal count, failed
        if failed:
            raise StopIteration
        element = next(source, None)
        count += element is not None
        if failed := (count != expected if element is None else 0 <= expected < count):
            found = count if element is None else f"at least {count}"
            wanted = "no end of" if expected == INFINITE else expected
            message = f"assert_cardinality: expected {wanted} elements, but the dataset has {found}."
            raise _errors.FailedPreconditionError(None, None, message)
        if element is None:
            raise StopIteration
        return element

    return stream(step)


def assert_cardinality(dataset: DatasetBase, expected: Any) -> "DatasetV2":
    def make(source: Pipeline, size: Any) -> Pipeline:
        return Pipeline(lambda: _counted(source.open(), int(size)), int(size))

    size = integer("assert_cardinality", "expected_cardinality", expected)
    return build("AssertCardinality", dataset._layout, make, dataset, size)
