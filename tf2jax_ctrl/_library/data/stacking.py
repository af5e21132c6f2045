"""Many elements into one, and one into many, on the host."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._library.data.base import DatasetSpec, invalid
from tf2jax_ctrl._library.data.elements import Element, ElementLayout, NoneTensorSpec
from tf2jax_ctrl._library.data.pipeline import DatasetBatch, Indexed, Listed, Pipeline
from tf2jax_ctrl._ops import batching
from tf2jax_ctrl._ops.ragged.spec import RaggedTensorSpec
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec

Stack = Callable[[Sequence[Element]], Element]


def _batchable(op: str, layout: ElementLayout) -> list[BatchableTypeSpec]:
    for leaf in layout.leaves:
        if not hasattr(leaf, "_batch"):
            raise TypeError(f"{op} cannot take elements that hold a {leaf}. Map them to tensors first.")
    return layout.leaves


def batched(op: str, layout: ElementLayout, size: int | None) -> ElementLayout:
    return layout.with_leaves([leaf._batch(size) for leaf in _batchable(op, layout)])


def unbatched(op: str, layout: ElementLayout) -> ElementLayout:
    row = layout.with_leaves([leaf._unbatch() for leaf in _batchable(op, layout)])
    if not row.specs:
        raise ValueError(f"{op} needs at least one tensor, and {layout.spec} has none.")
    if len(sizes := _leading_sizes(layout)) > 1:
        raise ValueError(f"{op}: the first axes must be of one size, not of {sorted(sizes)}.")
    return row


def _leading_sizes(layout: ElementLayout) -> set[int]:
    shapes = [leaf.shape for leaf in layout.leaves if hasattr(leaf, "shape")]
    return {shape[0] for shape in shapes if shape.rank and shape[0] is not None}


def leading_size(layout: ElementLayout) -> int | None:
    """The size of the first axis, where the specs tell it."""
    return next(iter(_leading_sizes(layout)), None)


def stack_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
    try:
        return np.stack(arrays) if arrays[0].dtype == object else np.array(arrays)
    except ValueError:
        other = next(array for array in arrays if array.shape != arrays[0].shape)
        raise invalid(
            f"Cannot batch tensors with different shapes: {list(arrays[0].shape)} and {list(other.shape)}. "
            "Use padded_batch or ragged_batch."
        ) from None


def _stack_dense(rows: Sequence[Element]) -> Element:
    return [stack_arrays(column) for column in zip(*rows)]


def stacker(row: ElementLayout, batch: ElementLayout) -> Stack:
    """The function that makes one element of `batch` from several of `row`."""
    if row.is_dense:
        return _stack_dense
    pairs = [(ElementLayout(one), ElementLayout(many)) for one, many in zip(row.leaves, batch.leaves)]

    def stack(rows: Sequence[Element]) -> Element:
        leaves = [_stack_leaf(*pair, [x[span] for x in rows]) for pair, span in zip(pairs, row.spans)]
        return list(itertools.chain(*leaves))

    return stack


def _splits(lengths: Any, dtype: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(dtype)


def _stack_ragged(rows: Sequence[Element], dtype: Any) -> Element:
    """A ragged tensor's components are its flat values, and then the row splits from the outside in."""
    values, *levels = zip(*rows)
    if len({array.shape[1:] for array in values}) > 1:
        raise invalid("Cannot batch ragged tensors whose dense inner axes differ in size.")
    counts = [len(splits) - 1 for splits in levels[0]] if levels else list(map(len, values))
    inner = [np.concatenate(list(map(np.diff, level))) for level in levels]
    return [np.concatenate(values), *(_splits(lengths, dtype) for lengths in (counts, *inner))]


def _stack_leaf(one: ElementLayout, many: ElementLayout, rows: Sequence[Element]) -> Element:
    if one.is_dense or not one.specs:
        return _stack_dense(rows)
    if isinstance(one.spec, DatasetSpec):
        return [DatasetBatch([dataset for [dataset] in rows])]
    if isinstance(one.spec, RaggedTensorSpec):
        return _stack_ragged(rows, many.specs[1].dtype._numpy)
    with _config.use_backend("numpy"):
        return many.element([batching.stack(one.spec, [one.value(row) for row in rows])])


def _dense_row(arrays: Element, at: int) -> Element:
    return [array[at, ...] for array in arrays]


def _ragged_row(components: Element, at: int) -> Element:
    values, outer, *levels = components
    start, end, inner = outer[at], outer[at + 1], []
    for splits in levels:
        inner.append(splits[start : end + 1] - splits[start])
        start, end = splits[start], splits[end]
    return [values[start:end], *inner]


def _slicer(many: TypeSpec, one: TypeSpec, parts: Element) -> tuple[list[Any], Callable[[int], Element]]:
    """The sizes of a leaf's first axes, and the function that gives one of its rows."""
    if isinstance(many, TensorSpec | NoneTensorSpec):
        return [len(array) if array.ndim else None for array in parts], functools.partial(_dense_row, parts)
    if isinstance(many, DatasetSpec):
        return [parts[0].size], parts[0].elements.__getitem__
    if isinstance(many, RaggedTensorSpec) and many.ragged_rank > 0:
        return [len(parts[1]) - 1], functools.partial(_ragged_row, parts)
    value, row = ElementLayout(many).value(parts), ElementLayout(one)

    def row_at(at: int) -> Element:
        with _config.use_backend("numpy"):
            return row.element([batching.element(value, at)])

    return [int(batching.count(value))], row_at


@dataclasses.dataclass(eq=False)
class _DenseRows(Indexed):
    arrays: Element

    def at(self, index: int) -> Element:
        return [array[index, ...] for array in self.arrays]


@dataclasses.dataclass(eq=False)
class _Rows(Indexed):
    getters: list[Callable[[int], Element]]

    def at(self, index: int) -> Element:
        return [part for get in self.getters for part in get(index)]


def no_rows(batch: ElementLayout) -> Element:
    """A batch of size 0. Its other unknown sizes are 0 too."""
    parts: Element = []
    for leaf, span in zip(batch.leaves, batch.spans):
        if isinstance(leaf, DatasetSpec):
            parts.append(DatasetBatch([]))
            continue
        shapes = [[0] if x.shape.rank is None else [n or 0 for n in x.shape] for x in batch.specs[span]]
        arrays = [np.zeros([0, *shape[1:]], x.dtype._numpy) for shape, x in zip(shapes, batch.specs[span])]
        if isinstance(leaf, RaggedTensorSpec):
            arrays[1:] = [np.zeros(1, splits.dtype) for splits in arrays[1:]]
        elif isinstance(leaf, SparseTensorSpec):
            arrays[2] = np.array([0, *(n or 0 for n in leaf.shape[1:])], arrays[2].dtype)
        parts += arrays
    return parts


def rows_of(batch: ElementLayout, row: ElementLayout, element: Element) -> Pipeline:
    """The slices of an element along its first axis."""
    slicers = [
        _slicer(many, one, element[span]) for many, one, span in zip(batch.leaves, row.leaves, batch.spans)
    ]
    count, *others = sizes = [size for own, _ in slicers for size in own]
    if count is None or any(size != count for size in others):
        raise invalid(f"Tensors that are sliced need first axes of one size, not of {sizes}.")
    if batch.is_dense:
        return Pipeline(f"{count} slices", lambda: _DenseRows(element), [], count)
    getters = [get for _, get in slicers]
    if batch.has_handles:
        return Listed(list(map(_Rows(getters).at, range(count))))
    return Pipeline(f"{count} slices", lambda: _Rows(getters), [], count)
