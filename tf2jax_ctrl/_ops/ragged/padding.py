"""Between flat values with their partitions, and a dense tensor that is padded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import static_shape
from tf2jax_ctrl._ops.ragged.partition import RowPartition, rowids_of
from tf2jax_ctrl._ops.shape_rules import (
    shape_from,
)
from tf2jax_ctrl._ops.sizes import (
    INT64,
    Size,
    as_size,
    as_sizes,
    as_tensor,
    dim,
    dims,
    iota,
    rank_of,
    require_same,
)


def requested_sizes(shape: Any, depth: int, values: Tensor) -> list[Any]:
    """What `to_tensor`'s argument says of the first `depth` axes. The others must be those of `values`."""
    if shape is None or (isinstance(shape, TensorShape) and shape.rank is None):
        return [None] * depth
    given = list(shape) if isinstance(shape, list | tuple | TensorShape) else as_sizes(shape)
    inner = dims(values)[1:]
    if len(given) != depth + len(inner):
        raise ValueError(f"to_tensor: shape has {len(given)} sizes, but the rank is {depth + len(inner)}.")
    for size, own in zip(given[depth:], inner):
        require_same(
            fitted(size, None, own), own, f"to_tensor: shape can change only the first {depth} axes."
        )
    return given[:depth]


def fitted(size: Any, own: int | None, bound: Size) -> Size:
    """The size that is asked for. None and -1 ask for the axis's own size, or else its bound."""
    size, default = -1 if size is None else as_size(size), bound if own is None else own
    if isinstance(size, int):
        return default if size < 0 else size
    return array.where(size < 0, as_tensor(default), size)


def _sources(xp: Namespace, *nested_splits: Array, sizes: tuple[int, ...], blank: int) -> Array:
    """For each place in the padded tensor, the position of its value, or `blank`."""
    places = xp.arange(sizes[0])
    filled = places < len(nested_splits[0]) - 1
    for splits, size in zip(nested_splits, sizes[1:]):
        starts, limits = (splits[xp.clip(places + i, 0, len(splits) - 1)][..., None] for i in (0, 1))
        places = starts + xp.arange(size)
        filled = filled[..., None] & (places < limits)
    return xp.where(filled, places, blank).astype(nested_splits[0].dtype)


def _padded_shape(
    values: Tensor, nested_splits: Sequence[Tensor], default: Tensor, sizes: Tensor
) -> TensorSpec:
    return TensorSpec(shape_from("to_tensor", sizes) + values.shape[1:], values.dtype)


@operation("ragged.padded", shape=_padded_shape, tf="RaggedTensorToTensor")
def padded(values: Tensor, nested_splits: Sequence[Tensor], default: Tensor, sizes: Tensor) -> Tensor:
    """The dense tensor whose partitioned axes have `sizes`. Longer rows are cut short."""
    shape = static_shape("to_tensor", sizes)
    sources = build("to_tensor", shape, INT64, _sources, *nested_splits, sizes=shape, blank=values.shape[0])
    blank = array.broadcast_to(default, [1, *values.shape[1:]])
    return array.picked(array.concat([values, blank], 0), sources)


def unpadded_lengths(tensor: Tensor, padding: TensorLike) -> Tensor:
    """The length of each row without the `padding` at its end."""
    padding = convert_to_tensor(padding, tensor.dtype)
    padding.shape.assert_is_compatible_with(tensor.shape[2:])
    is_value = math.reduce_any(
        math.not_equal(tensor, padding), list(range(2, rank_of("from_tensor", tensor)))
    )
    return math.maximum(math.reduce_max(math.cast(is_value, INT64) * (iota(dim(tensor, 1)) + 1), 1), 0)


def coordinates(values: Tensor, partitions: Sequence[RowPartition]) -> Tensor:
    """A row for each of the flat values, with its index along each partitioned axis."""
    items, places, found = values, iota(dim(values)), []
    for partition in reversed(partitions):
        splits = math.cast(partition.row_splits(), INT64)
        rows = array.gather(rowids_of(splits, items), places)
        found.append(places - array.gather(splits, rows))
        items, places = splits[1:], rows
    return array.stack([places, *reversed(found)], 1)


def as_array(values: np.ndarray, splits: Sequence[int]) -> np.ndarray:
    """An ordinary array if the rows have one length, and otherwise an object array of them."""
    rows: Any = [values[start:limit] for start, limit in zip(splits, splits[1:])]
    if not rows:
        return np.zeros((0, 0, *values.shape[1:]), values.dtype)
    return np.stack(rows) if len(set(map(len, rows))) == 1 else np.fromiter(rows, object, len(rows))


def shown(item: Any) -> str:
    """The text of `as_array`'s result, or of an element."""
    if not isinstance(item, np.ndarray):
        return str(item)
    return np.array2string(item, separator=", ", formatter={"all": shown})
