"""Many elements into one, and one into many, on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._data.base import Pipeline, invalid
from tf2jax_ctrl._data.elements import Element, Layout
from tf2jax_ctrl._structure.specs import BatchableTypeSpec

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
    return _stack_dense


def count_rows(arrays: Sequence[Any]) -> int:
    sizes = {len(array) if array.ndim else None for array in arrays}
    size = sizes.pop()
    if sizes or size is None:
        shapes = ", ".join(str(list(array.shape)) for array in arrays)
        raise invalid(f"Cannot slice tensors of shapes {shapes}: they need first axes of one size.")
    return size


def rows_of(batch: Layout, row: Layout, element: Element) -> Pipeline:
    """The slices of an element along its first axis."""
    count = count_rows(element)
    return Pipeline(lambda: ([array[at, ...] for array in element] for at in range(count)), count)
