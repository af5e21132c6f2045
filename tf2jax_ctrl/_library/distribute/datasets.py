"""Datasets whose elements are PerReplica. They are pipelines like any other, with the same iterators."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base._public import known_in
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._library.data import sharding, stacking, threads
from tf2jax_ctrl._library.data.base import DatasetBase, DatasetSpec, build, check_dataset, invalid
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import Element, ElementLayout, NoneTensorSpec
from tf2jax_ctrl._library.data.iterator import Iterator
from tf2jax_ctrl._library.data.options import AutoShardPolicy
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Pipeline, Stream
from tf2jax_ctrl._library.distribute import values
from tf2jax_ctrl._library.distribute.group import Group

_AHEAD = 2  # steps whose input is on the devices before it is asked for


class DistributedIterator(Iterator):
    """One pass over a distributed dataset."""


@known_in("distribute.input_lib")  # Keras knows it by this and its name
class DistributedDataset(DatasetBase):
    """Gives a nest of PerReplica for each step. A replica that has run out of rows gets an empty batch."""

    def __init__(self, dataset: DatasetV2) -> None:
        self._become(dataset)
        self._dataset = dataset

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(iter(self._dataset)._handle, self._layout)

    @property
    def cardinality(self) -> Tensor:
        """The number of steps, where that is known."""
        return self._dataset.cardinality()

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any]) -> Any:
        from tf2jax_ctrl._program.control.while_loop import while_loop

        steps = iter(self)

        def body(element: Any, state: Any) -> tuple[Any, Any]:
            state = reduce_func(state, element.get_value())
            return steps.get_next_as_optional(), state

        return while_loop(lambda x, _: x.has_value(), body, (steps.get_next_as_optional(), initial_state))[1]

    def _graph_loop(self) -> Any:
        return self._dataset._graph_loop()

    def _graph_builtin(self, builtin: Any, *args: Any, **kwargs: Any) -> Any:
        given = [x._dataset if isinstance(x, DistributedDataset) else x for x in args]
        return self._dataset._graph_builtin(builtin, *given, **kwargs)


@dataclasses.dataclass(eq=False)
class _Pieces(Stream):
    """Each batch in `count` pieces, the last of them short or empty: 6 rows in 4 are 2, 2, 2 and 0."""

    saved = ("source", "waiting")
    count: int
    layout: ElementLayout
    waiting: list[Element] = dataclasses.field(default_factory=list)

    def __next__(self) -> Element:
        if not self.waiting:
            self.waiting = self._divided(next(self.source))
        return self.waiting.pop(0)

    def _divided(self, batch: Element) -> list[Element]:
        layout = self.layout
        if layout.is_dense:
            if not all(part.ndim for part in batch):
                raise invalid("A scalar cannot be divided among replicas. Call batch on the dataset first.")
            return [list(piece) for piece in zip(*(self._cut(part) for part in batch))]
        row = stacking.unbatched("experimental_distribute_dataset", layout)
        rows, stack = list(Cursor(stacking.rows_of(layout, row, batch))), stacking.stacker(row, layout)
        return [stack(piece) if piece else stacking.no_rows(layout) for piece in self._cut(rows)]

    def _cut(self, rows: Any) -> list[Any]:
        size = -(-len(rows) // self.count)
        return [rows[k * size : (k + 1) * size] for k in range(self.count)]


@dataclasses.dataclass(eq=False)
class _Dealt(Stream):
    """One element for each of this worker's replicas, as the parts of PerReplica values on their devices."""

    group: Group
    layout: ElementLayout

    def __next__(self) -> Element:
        elements = list(itertools.islice(self.source, self.group.local))
        if len(elements) < (self.group.local if _has_whole_steps(self.group, self.layout) else 1):
            raise StopIteration
        return _step_of(self.group, self.layout, elements)


def _has_whole_steps(group: Group, layout: ElementLayout) -> bool:
    """Whether a last step that some replica has no element for is dropped, so that shapes stay static."""
    return group.workers == 1 and all(spec.shape.is_fully_defined() for spec in layout.specs)


def _step_of(group: Group, layout: ElementLayout, elements: list[Element]) -> Element:
    if missing := group.local - len(elements):
        if any(leaf.shape.rank == 0 for leaf in layout.leaves if hasattr(leaf, "shape")):
            raise invalid(
                "The dataset has run out for some replicas, and a scalar cannot be empty. Batch it."
            )
        empty = stacking.no_rows(layout)
        if layout.is_dense and elements:
            empty = [part[:0] for part in elements[0]]
        elements = [*elements, *[empty] * missing]
    return [part for rows in zip(*elements) for part in values.packed(group, list(map(np.asarray, rows)))]


@dataclasses.dataclass(eq=False)
class _InStep(Stream):
    """Goes on with empty batches for as long as any worker has data."""

    group: Group
    layout: ElementLayout

    def __next__(self) -> Element:
        element = next(self.source, None)
        if not any(self.group.from_all("the next batch", [np.array(element is not None)])):
            raise StopIteration
        return _step_of(self.group, self.layout, []) if element is None else element


def _distributed(
    group: Group, dataset: DatasetBase, piece: ElementLayout, pieces: Callable[[Pipeline], Pipeline]
) -> DistributedDataset:
    if piece.has_handles:
        raise TypeError(f"A dataset of {piece.spec} cannot be distributed. Make its elements tensors first.")

    def make(source: Pipeline) -> Pipeline:
        source = pieces(source)
        spare = 0 if _has_whole_steps(group, piece) else group.local - 1
        size = source.size if source.size < 0 else (source.size + spare) // group.local
        steps = source.then(f"steps of {group.local} replicas", lambda: _Dealt(group, piece), size)
        steps = threads.prefetched(steps, _AHEAD) if group.has_mesh else steps
        if group.workers == 1:
            return steps
        return steps.then("in step", lambda: _InStep(group, piece), INFINITE if size == INFINITE else UNKNOWN)

    specs = [x if isinstance(x, NoneTensorSpec) else values.PerReplicaSpec(group, x) for x in piece.leaves]
    return DistributedDataset(build("Distributed", piece.with_leaves(specs), make, dataset))


def _any_batch(layout: ElementLayout) -> ElementLayout:
    """The layout with first axes of any size."""

    def relaxed(leaf: Any) -> Any:
        is_batch = hasattr(leaf, "_unbatch") and hasattr(leaf, "shape") and leaf.shape.rank
        return leaf._unbatch()._batch(None) if is_batch else leaf

    return layout.with_leaves(list(map(relaxed, layout.leaves)))


def dealt(group: Group, dataset: DatasetBase) -> DistributedDataset:
    """Each element goes to one replica."""
    check_dataset("distribute_datasets_from_function", "the function's result", dataset)
    handle = dataset._handle
    is_endless = isinstance(handle, Handle) and handle.target.size == INFINITE
    keeps_shapes = is_endless or _has_whole_steps(group, dataset._layout)
    return _distributed(
        group, dataset, dataset._layout if keeps_shapes else _any_batch(dataset._layout), lambda x: x
    )


def divided(group: Group, dataset: DatasetV2) -> DistributedDataset:
    """Each element is a batch for all replicas together."""
    check_dataset("experimental_distribute_dataset", "the argument", dataset)
    layout, count = dataset._layout, group.count
    if any(leaf.shape.rank == 0 for leaf in layout.leaves if hasattr(leaf, "shape")):
        raise ValueError(
            f"Call the `batch` method on the input Dataset, so that it can be split across {count} replicas. "
            f"Its elements are {layout.spec}."
        )
    policy, piece = dataset.options().experimental_distribute.auto_shard_policy, _any_batch(layout)
    sizes = {leaf.shape[0] for leaf in layout.leaves if hasattr(leaf, "shape")}
    static = sizes.pop() if len(sizes) == 1 else None
    if static and static % count == 0 and group.workers == 1:
        piece = stacking.batched("distribute", stacking.unbatched("distribute", layout), static // count)

    def pieces(source: Pipeline) -> Pipeline:
        own = sharding.share_of(source, policy, group.workers, group.worker)
        if own is not None and (size := static or sharding.batch_size_of(source)):
            whole = DatasetSpec(layout.spec)._from_components(Handle(own))
            rebatched = whole.rebatch(_piece_sizes(group, size))._handle.target  # type: ignore[attr-defined]
            return dataclasses.replace(rebatched, size=INFINITE) if source.size == INFINITE else rebatched  # type: ignore[no-any-return]
        batches = source if own is None else own
        total = batches.size if batches.size < 0 else batches.size * count
        cut = batches.then(f"{count} pieces", lambda: _Pieces(count, _any_batch(layout)), total)
        return cut if own is not None else sharding.strided(cut, group.workers, group.worker)

    if policy is AutoShardPolicy.HINT:
        raise NotImplementedError(
            "AutoShardPolicy.HINT is not offered. Use distribute_datasets_from_function."
        )
    return _distributed(group, dataset, piece, pieces)


def _piece_sizes(group: Group, batch_size: int) -> list[int]:
    """The sizes of a worker's pieces in turn. Workers start apart, so every step has a whole batch."""
    floor, larger = divmod(batch_size, group.count)
    sizes = [floor + (k < larger) for k in range(group.count)]
    return sizes[group.numbers.start :] + sizes[: group.numbers.start]
