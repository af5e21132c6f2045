"""Many elements into one, and one into many, on the host."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tf2jax_ctrl import _config
from tf2jax_ctrl._data.base import Pipeline, invalid
from tf2jax_ctrl._data.elements import Element, Layout, NoneTensorSpec
from tf2jax_ctrl._ops import batching
from tf2jax_ctrl._structure.specs import BatchableTypeSpec, TensorSpec

Stack = Callable[[Sequence[Element]], Element]


def _batchable(op: str, layout: Layout) -> list[BatchableTypeSpec]:
    for leaf in layout.leaves:
        if not hasattr(leaf, "_batch"):
            raise TypeError(f"{op} cannot take elements that hold a {leaf}. Map them to tensors first.")
    return layout.leaves


def batched(op: str, layout: Layout, size: int | None) -> Layout:
    return layout.with_leaves([leaf._batch(size) for leaf in _batchable(op, layout)])


def unbatched(op: str, layout: Layout) -> Layout:
    row = layout.with_leaves([leaf._unbatch() for leaf in _batchable(op, layout)])
    if not row.specs:
        raise ValueError(f"{op} needs at least one tensor, and {layout.spec} has none.")
    if len(sizes := _leading_sizes(layout)) > 1:
        raise ValueError(f"{op}: the first axes must be of one size, not of {sorted(sizes)}.")
    return row


def _leading_sizes(layout: Layout) -> set[int]:
    shapes = [leaf.shape for leaf in layout.leaves if hasattr(leaf, "shape")]
    return {shape[0] for shape in shapes if shape.rank and shape[0] is not None}


def leading_size(layout: Layout) -> int | None:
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


def stacker(row: Layout, batch: Layout) -> Stack:
    """The function that makes one element of `batch` from several of `row`."""
    if row.is_dense:
        return _stack_dense
    pairs = [(Layout(one), Layout(many)) for one, many in zip(row.leaves, batch.leaves)]

    def stack(rows: Sequence[Element]) -> Element:
        leaves = [_stack_leaf(*pair, [x[span] for x in rows]) for pair, span in zip(pairs, row.spans)]
        return list(itertools.chain(*leaves))

    return stack


def _stack_leaf(one: Layout, many: Layout, rows: Sequence[Element]) -> Element:
    if one.is_dense or not one.specs:
        return _stack_dense(rows)
    with _config.use_backend("numpy"):
        return many.element([batching.stack(one.spec, [one.value(row) for row in rows])])


def _common_size(sizes: list[int | None]) -> int:
    if len(set(sizes)) > 1 or sizes[0] is None:
        raise invalid(f"Tensors that are sliced need first axes of one size, not of {sizes}.")
    return sizes[0]


def rows_of(batch: Layout, row: Layout, element: Element) -> Pipeline:
    """The slices of an element along its first axis."""
    if all(isinstance(leaf, TensorSpec | NoneTensorSpec) for leaf in batch.leaves):
        count = _common_size([array.shape[0] if array.ndim else None for array in element])
        return Pipeline(lambda: ([array[at, ...] for array in element] for at in range(count)), count)
    leaves = batch.rebuild_leaves(batch.tensors(element))
    count = _common_size([int(batching.count(leaf)) for leaf in leaves if leaf is not None])

    def row_at(at: int) -> Element:
        with _config.use_backend("numpy"):
            return row.element([None if leaf is None else batching.element(leaf, at) for leaf in leaves])

    return Pipeline(lambda: map(row_at, range(count)), count)
