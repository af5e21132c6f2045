"""Making one string of several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.joining import unstack
from tf2jax_ctrl._ops.strings.common import as_bytes, bad_value, computed, items, shaped, strings
from tf2jax_ctrl._ops.strings.display import summarized


def _joined_shape(shapes: Sequence[TensorShape]) -> TensorShape:
    """The one shape of all that are not scalars."""
    known = [shape for shape in shapes if shape.rank]
    if not known:
        return TensorShape([] if all(shape.rank == 0 for shape in shapes) else None)
    for shape in known[1:]:
        if not known[0].is_compatible_with(shape):
            raise invalid_argument(
                f"join: needs scalars and tensors of one shape, not {known[0]} and {shape}."
            )
        known[0] = known[0].merge_with(shape)
    return known[0]


@operation("strings.join", shape=FROM_PARTS, tf="StringJoin")
def join(inputs: Sequence[TensorLike], separator: str = "", name: str | None = None) -> Tensor:
    """Joins tensors element by element. They have one shape, or are scalars."""
    glue = as_bytes("join", "separator", separator)
    parts = [strings("join", x) for x in (unstack(inputs) if isinstance(inputs, Tensor) else inputs)]

    def joined(*arrays: np.ndarray) -> np.ndarray:
        shape = tuple(_joined_shape([TensorShape(array.shape) for array in arrays]))
        columns = [items(array) if array.ndim else items(array) * math.prod(shape) for array in arrays]
        return shaped([*map(glue.join, zip(*columns))] if arrays else [b""], shape)

    return computed("join", joined, *parts, shape=_joined_shape([part.shape for part in parts]))


def _axes(axis: np.ndarray, rank: int) -> list[int]:
    if not all(-rank <= each < rank for each in items(axis)):
        message = f"reduce_join: axis {axis} is not in [{-rank}, {rank})."
        raise ValueError(message) if context.in_function else _errors.OutOfRangeError(None, None, message)
    axes = [each % rank for each in items(axis)]
    if len(set(axes)) < len(axes):
        raise invalid_argument(f"reduce_join: axis {axis} names a dimension twice.")
    return axes


def _reduced(shape: Sequence[Any], axes: Sequence[int], keepdims: bool) -> tuple[Any, ...]:
    return tuple(1 if i in axes else size for i, size in enumerate(shape) if keepdims or i not in axes)


@operation("strings.reduce_join", shape=FROM_PARTS, tf="ReduceJoin")
def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """Joins along each axis in turn, or with no `axis` all the strings in row-major order."""
    x, glue = strings("reduce_join", inputs), as_bytes("reduce_join", "separator", separator)
    given = [] if axis is None else [index_tensor("reduce_join", axis)]

    def joined(array: np.ndarray, *axis: np.ndarray) -> np.ndarray:
        axes = _axes(axis[0], array.ndim) if axis else [*range(array.ndim)][::-1]
        shape = _reduced(array.shape, axes, keepdims)
        rows = np.moveaxis(array, axes[::-1], range(-len(axes), 0))
        rows = rows.reshape(math.prod(shape), math.prod(array.shape[i] for i in axes))
        return shaped([*map(glue.join, rows.tolist())], shape)

    rank, known = x.shape.rank, static_value(given[0]) if given else None
    shape = () if axis is None and not keepdims else None
    if rank is not None and (axis is None or known is not None):
        shape = _reduced(x.shape.as_list(), range(rank) if known is None else _axes(known, rank), keepdims)
    return computed("reduce_join", joined, x, *given, shape=shape)


@operation("strings.unsorted_segment_join", shape=FROM_PARTS, tf="UnsortedSegmentJoin")
def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """For each number below `num_segments`, the slices with that id, joined in order."""
    op = "unsorted_segment_join"
    x, ids, count = strings(op, inputs), index_tensor(op, segment_ids), index_tensor(op, num_segments)
    glue = as_bytes(op, "separator", separator)

    def joined(x: np.ndarray, ids: np.ndarray, count: np.ndarray) -> np.ndarray:
        if not ids.ndim or x.shape[: ids.ndim] != ids.shape or count.ndim or count < 0:
            raise invalid_argument(f"{op}: needs one count, and inputs {x.shape} to start with {ids.shape}.")
        if ((ids < 0) | (ids >= count)).any():
            raise bad_value(f"{op}: every id must be in [0, {count}).")
        rest = x.shape[ids.ndim :]
        width = math.prod(rest)
        groups: list[list[bytes]] = [[] for _ in range(count * width)]
        for place, item in zip(items(ids.reshape(-1, 1) * width + np.arange(width)), items(x)):
            groups[place].append(item)
        return shaped([*map(glue.join, groups)], (int(count), *rest))

    known, rank = static_value(count), ids.shape.rank
    if rank and not x.shape[:rank].is_compatible_with(ids.shape):
        raise invalid_argument(f"{op}: inputs {x.shape} must start with the shape of the ids, {ids.shape}.")
    first = TensorShape([None if known is None or known.ndim or known < 0 else int(known)])
    return computed(op, joined, x, ids, count, shape=None if rank is None else first + x.shape[rank:])


def template_pieces(template: str, placeholder: str, count: int) -> list[str]:
    pieces = template.split(placeholder)
    if len(pieces) != count + 1:
        raise ValueError(f"format: the template has {len(pieces) - 1} placeholders, for {count} tensors.")
    return pieces


@operation("strings.format", shape=FROM_PARTS, tf="StringFormat")
def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template`, with each tensor in a placeholder's place as `tf.print` writes it."""
    tensors = [convert_to_tensor(x) for x in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    first, *pieces = template_pieces(template, placeholder, len(tensors))

    def filled(*arrays: np.ndarray) -> str:
        return first + "".join(summarized(array, summarize) + piece for array, piece in zip(arrays, pieces))

    return computed("format", filled, *tensors, shape=[])
