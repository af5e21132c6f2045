"""The transformations that call a function on each element."""

import builtins
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import elements, threads
from tf2jax_ctrl._library.data.base import AUTOTUNE, DatasetBase, Pipeline, build, integer, positive, stream
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import Element, Layout, Stream
from tf2jax_ctrl._library.data.functions import ElementFunction, with_state

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

Function = Callable[..., Any]


def _calls(op: str, num_parallel_calls: Any) -> Tensor:
    return integer(op, "num_parallel_calls", 1 if num_parallel_calls is None else num_parallel_calls)


def map(
    self: DatasetBase,
    map_func: Function,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    synchronous: bool | None = None,
    use_unbounded_threadpool: bool = False,
    name: str | None = None,
) -> "DatasetV2":
    """Applies `map_func`, which is traced once, to each element. Results always keep their order."""
    if synchronous and num_parallel_calls is not None:
        raise ValueError("map: synchronous=True rules out num_parallel_calls. Pass only one of them.")
    traced = ElementFunction("map", map_func, self._layout)

    def make(source: Pipeline, fn: Any, calls: Any) -> Pipeline:
        workers = positive("map", "num_parallel_calls", calls, AUTOTUNE)
        if workers == 1 or fn.draws:  # threads would draw in an order of their own
            return Pipeline(lambda: builtins.map(fn.start(), source.open()), source.size)
        return Pipeline(lambda: threads.mapped(fn.start(), source.open(), workers), source.size)

    kind = "Map" if num_parallel_calls is None else "ParallelMap"
    return build(kind, traced.result, make, self, traced.handle, _calls("map", num_parallel_calls))


def _tested(kind: str, op: str, dataset: DatasetBase, predicate: Function, keep: Function) -> "DatasetV2":
    def make(source: Pipeline, fn: Any) -> Pipeline:
        def open() -> Stream:
            test = fn.start()
            return keep(lambda element: test(element)[0], source.open())

        return Pipeline(open)

    handle = ElementFunction(op, predicate, dataset._layout).returning_scalar(dtypes.bool)
    return build(kind, dataset._layout, make, dataset, handle)


def filter(self: DatasetBase, predicate: Function, name: str | None = None) -> "DatasetV2":
    """The elements for which `predicate` is true."""
    return _tested("Filter", "filter", self, predicate, builtins.filter)


def take_while(self: DatasetBase, predicate: Function, name: str | None = None) -> "DatasetV2":
    """The elements before the first for which `predicate` is false."""
    return _tested("TakeWhile", "take_while", self, predicate, itertools.takewhile)


def flattened(streams: Iterator[Stream]) -> Stream:
    """The elements of each of an iterator's streams in turn."""
    current: Stream = iter(())

    def step() -> Element:
        nonlocal current
        while (element := next(current, None)) is None:
            current = next(streams)
        return element

    return stream(step)


def _open(result: Element) -> Stream:
    return result[0].open()


def opened(source: Stream, fn: Any) -> Iterator[Stream]:
    """A pass over each of the datasets that a function makes of the elements."""
    return builtins.map(_open, builtins.map(fn.start(), source))


def flat_map(self: DatasetBase, map_func: Function, name: str | None = None) -> "DatasetV2":
    """The elements of the datasets that `map_func` makes, one dataset after another."""
    traced = ElementFunction("flat_map", map_func, self._layout)

    def make(source: Pipeline, fn: Any) -> Pipeline:
        return Pipeline(lambda: flattened(opened(source.open(), fn)))

    return build("FlatMap", traced.inner_layout(), make, self, traced.handle)


def interleaved(streams: Iterator[Stream], cycle_length: int, block_length: int) -> Stream:
    """Blocks from `cycle_length` of an iterator's streams in turn. The next stream replaces a spent one."""
    cycle: list[Stream | None] = [None] * cycle_length
    turn = taken = 0
    more = True

    def step() -> Element:
        nonlocal turn, taken, more
        while more or any(inner is not None for inner in cycle):
            if cycle[turn] is None and more:
                cycle[turn] = next(streams, None)
                more = cycle[turn] is not None
            element = next(cycle[turn] or iter(()), None)
            taken += 1
            if element is None:
                cycle[turn] = None
            if element is None or taken == block_length:
                turn, taken = (turn + 1) % cycle_length, 0
            if element is not None:
                return element
        raise StopIteration

    return stream(step)


def interleave(
    self: DatasetBase,
    map_func: Function,
    cycle_length: Any = None,
    block_length: Any = None,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: str | None = None,
) -> "DatasetV2":
    """Blocks of `block_length` from `cycle_length` of the datasets that `map_func` makes, in turn.

    The cycle is as long as there are cores by default. With `num_parallel_calls`, each has a thread.
    """
    traced = ElementFunction("interleave", map_func, self._layout)

    def make(source: Pipeline, fn: Any, cycle: Any, block: Any, calls: Any) -> Pipeline:
        cycle = positive("interleave", "cycle_length", cycle, AUTOTUNE)
        block = positive("interleave", "block_length", block)
        calls = positive("interleave", "num_parallel_calls", calls, AUTOTUNE)
        if cycle == AUTOTUNE:
            cycle = calls if calls > 0 and num_parallel_calls is not None else threads.cores()

        def open() -> Stream:
            streams = opened(source.open(), fn)
            if calls != 1:
                streams = builtins.map(
                    functools.partial(threads.prefetched, capacity=2 * block, at_once=True), streams
                )
            return interleaved(streams, cycle, block)

        return Pipeline(open)

    return build(
        "Interleave" if num_parallel_calls is None else "ParallelInterleave",
        traced.inner_layout(),
        make,
        self,
        traced.handle,
        integer("interleave", "cycle_length", AUTOTUNE if cycle_length is None else cycle_length),
        integer("interleave", "block_length", 1 if block_length is None else block_length),
        _calls("interleave", num_parallel_calls),
    )


def _state_of_pair(result: Layout) -> Layout:
    if not (isinstance(result.spec, tuple) and len(result.spec) == 2):
        raise TypeError(f"scan: the function must return the new state and an output, not {result.spec}.")
    return Layout(result.spec[0])


def scan(self: DatasetBase, initial_state: Any, scan_func: Function, name: str | None = None) -> "DatasetV2":
    """The outputs of `state, output = scan_func(state, element)`."""
    layout, leaves = elements.describe(initial_state)
    traced, layout = with_state("scan", scan_func, layout, self._layout, _state_of_pair)

    def make(source: Pipeline, fn: Any, *initial: Any) -> Pipeline:
        def open() -> Stream:
            call, state = fn.start(), list(initial)

            def step(element: Element) -> Element:
                result = call(state + element)
                state[:] = result[: len(state)]
                return result[len(state) :]

            return builtins.map(step, source.open())

        return Pipeline(open, source.size)

    return build("Scan", Layout(traced.result.spec[1]), make, self, traced.handle, *layout.components(leaves))


def reduce(self: DatasetBase, initial_state: Any, reduce_func: Function, name: str | None = None) -> Any:
    """The state after `state = reduce_func(state, element)` for every element. It has no gradient."""
    layout, leaves = elements.describe(initial_state)
    traced, layout = with_state("reduce", reduce_func, layout, self._layout, lambda result: result)

    def fold(source: Pipeline, fn: Any, *initial: Any) -> Element:
        def open() -> Stream:
            call = fn.start()
            return iter([functools.reduce(lambda state, x: call(state + x), source.open(), list(initial))])

        return Cursor(Pipeline(open)).next()

    inputs = [self._handle, traced.handle, *layout.components(leaves)]
    return layout.rebuild(on_host("Dataset.reduce", fold, inputs, layout.specs, stateful=True))
