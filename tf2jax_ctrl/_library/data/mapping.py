"""The transformations that call a function on each element."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import elements, threads
from tf2jax_ctrl._library.data.applying import Applying, Plain, mapped
from tf2jax_ctrl._library.data.base import AUTOTUNE, DatasetBase, build, integer, invalid, positive
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.flattening import flattened, interleaved
from tf2jax_ctrl._library.data.functions import ElementFunction, with_state
from tf2jax_ctrl._library.data.pipeline import Pipeline, with_origins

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
    makes_datasets = traced.result.has_handles

    def make(source: Pipeline, fn: Any, calls: Any) -> Pipeline:
        workers = positive("map", "num_parallel_calls", calls, AUTOTUNE)
        return mapped(source, fn, makes_datasets, workers)

    kind = "Map" if num_parallel_calls is None else "ParallelMap"
    return build(kind, traced.result, make, self, traced.handle, _calls("map", num_parallel_calls))


def _is_true(result: Any) -> bool:
    if result.size != 1:
        raise invalid(f"A dataset's predicate must return a scalar, not a tensor of shape {result.shape}.")
    return bool(result)


class _Filtered(Applying):
    def __next__(self) -> Element:
        for element in self.source:
            if _is_true(self.call(element)[0]):
                return element
        raise StopIteration


class _TakenWhile(Applying):
    saved = ("source", "has_ended")
    has_ended = False

    def __next__(self) -> Element:
        if not self.has_ended and _is_true(self.call(element := next(self.source))[0]):
            return element
        self.has_ended = True
        raise StopIteration


def _tested(kind: str, op: str, dataset: DatasetBase, predicate: Function, stream: Function) -> "DatasetV2":
    def make(source: Pipeline, fn: Any) -> Pipeline:
        return Pipeline(op, lambda: stream(fn), [source], draws=fn.draws)

    handle = ElementFunction(op, predicate, dataset._layout).returning_scalar(dtypes.bool)
    return build(kind, dataset._layout, make, dataset, handle)


def filter(self: DatasetBase, predicate: Function, name: str | None = None) -> "DatasetV2":
    """The elements for which `predicate` is true."""
    return _tested("Filter", "filter", self, predicate, _Filtered)


def take_while(self: DatasetBase, predicate: Function, name: str | None = None) -> "DatasetV2":
    """The elements before the first for which `predicate` is false."""
    return _tested("TakeWhile", "take_while", self, predicate, _TakenWhile)


def flat_map(self: DatasetBase, map_func: Function, name: str | None = None) -> "DatasetV2":
    """The elements of the datasets that `map_func` makes, one dataset after another."""
    traced = ElementFunction("flat_map", map_func, self._layout)
    opens_files = traced.opens_files

    def make(source: Pipeline, fn: Any) -> Pipeline:
        datasets = mapped(source, fn, makes_datasets=True)
        datasets.opens_files = opens_files
        return flattened(datasets)

    return build("FlatMap", traced.inner_layout(), make, self, traced.handle, opens_files=opens_files)


def _with_a_thread(made: Element, capacity: int) -> Element:
    """The inner datasets of a stage share their random streams, so those that draw must take turns."""
    [inner] = made
    return made if inner.draws else [threads.prefetched(inner, capacity, at_once=True)]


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
    opens_files = traced.opens_files

    def make(source: Pipeline, fn: Any, cycle: Any, block: Any, calls: Any) -> Pipeline:
        cycle = positive("interleave", "cycle_length", cycle, AUTOTUNE)
        block = positive("interleave", "block_length", block)
        calls = positive("interleave", "num_parallel_calls", calls, AUTOTUNE)
        if cycle == AUTOTUNE:
            cycle = calls if calls > 0 and num_parallel_calls is not None else threads.cores()
        if calls > cycle:
            raise invalid(f"interleave: num_parallel_calls is {calls}, above the cycle_length of {cycle}.")
        datasets = mapped(source, fn, makes_datasets=True)
        datasets.opens_files = opens_files
        if calls != 1:
            datasets = mapped(datasets, Plain(lambda made: _with_a_thread(made, 2 * block)), True)
        return interleaved(datasets, cycle, block, num_parallel_calls is not None)

    return build(
        "Interleave" if num_parallel_calls is None else "ParallelInterleave",
        traced.inner_layout(),
        make,
        self,
        traced.handle,
        integer("interleave", "cycle_length", AUTOTUNE if cycle_length is None else cycle_length),
        integer("interleave", "block_length", 1 if block_length is None else block_length),
        _calls("interleave", num_parallel_calls),
        opens_files=opens_files,
    )


def _state_of_pair(result: ElementLayout) -> ElementLayout:
    if not (isinstance(result.spec, tuple) and len(result.spec) == 2):
        raise TypeError(f"scan: the function must return the new state and an output, not {result.spec}.")
    return ElementLayout(result.spec[0])


class _Scanned(Applying):
    saved = ("source", "state")

    def __init__(self, fn: Any, makes_datasets: bool, initial: Element) -> None:
        super().__init__(fn, makes_datasets)
        self._initial = initial

    def start(self) -> None:
        super().start()
        self.state = self.remake(None)

    def __next__(self) -> Element:
        result, count = self.call(self.state + next(self.source)), len(self._initial)
        self.state = result[:count]
        return result[count:]

    def remake(self, clue: Any) -> Element:
        return with_origins(self._initial, self.place, None) if clue is None else super().remake(clue)


def scan(self: DatasetBase, initial_state: Any, scan_func: Function, name: str | None = None) -> "DatasetV2":
    """The outputs of `state, output = scan_func(state, element)`."""
    layout, leaves = elements.describe(initial_state)
    traced, layout = with_state("scan", scan_func, layout, self._layout, _state_of_pair)
    makes_datasets = traced.result.has_handles

    def make(source: Pipeline, fn: Any, *initial: Any) -> Pipeline:
        new_stream = functools.partial(_Scanned, fn, makes_datasets, list(initial))
        return Pipeline("scan", new_stream, [source], source.size, draws=fn.draws)

    return build(
        "Scan", ElementLayout(traced.result.spec[1]), make, self, traced.handle, *layout.components(leaves)
    )


class _Reduced(_Scanned):
    def __next__(self) -> Element:
        return functools.reduce(lambda state, element: self.call(state + element), self.source, self.state)


def reduce(self: DatasetBase, initial_state: Any, reduce_func: Function, name: str | None = None) -> Any:
    """The state after `state = reduce_func(state, element)` for every element. It has no gradient."""
    layout, leaves = elements.describe(initial_state)
    traced, layout = with_state("reduce", reduce_func, layout, self._layout, lambda result: result)

    def fold(source: Pipeline, fn: Any, *initial: Any) -> Element:
        return Cursor(source.then("reduce", lambda: _Reduced(fn, False, list(initial)))).next()

    inputs = [self._handle, traced.handle, *layout.components(leaves)]
    return layout.rebuild(on_host("Dataset.reduce", fold, inputs, layout.specs, stateful=True))
