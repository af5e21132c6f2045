"""Choosing elements by value. Where that decides the result's shape, compiled code needs a constant."""

from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import convert_all, dims_of, index_dtype, index_tensor, selector
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.shape_rules import (
    packed,
)


@kernel(cost=1)
def _where(xp: Namespace, condition: Array, x: Array, y: Array) -> Array:
    if xp is np and not condition.ndim and x.shape == y.shape:
        return x if condition else y
    return xp.where(condition, x, y)


@operation("where", shape=shape_rules.where, no_gradient=("condition",))
def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere, or without them the coordinates where it holds."""
    if x is None and y is None:
        found = np.argwhere(require_static("where", "the number of results", condition))
        return convert_to_tensor(found, dtypes.int64)
    return apply(_where, selector(condition, x, y), *convert_all("where", (x, y)))


def _masked(tensor: Tensor, mask: np.ndarray, axis: int) -> Tensor:
    dims = dims_of(tensor)
    if mask.ndim != 1:
        tensor = apply(kernels.reshape, tensor, shape=(*dims[:axis], mask.size, *dims[axis + mask.ndim :]))
    return apply(take, tensor, convert_to_tensor(np.flatnonzero(mask)), axis=axis)


@operation("boolean_mask", shape=shape_rules.boolean_mask, no_gradient=("mask",))
def boolean_mask(
    tensor: TensorLike, mask: TensorLike, axis: TensorLike = None, name: str | None = "boolean_mask"
) -> Tensor:
    """The slices where `mask` holds. The mask covers as many axes as it has, from `axis` on."""
    tensor, mask = convert_to_tensor(tensor), convert_to_tensor(mask)
    at = 0 if axis is None else static_int("boolean_mask", "the axis", axis)
    if not mask.ndim or dims_of(tensor)[at : at + mask.ndim] != dims_of(mask):
        raise ValueError(
            f"boolean_mask: a mask of shape {mask.shape} does not match shape {tensor.shape} from axis {at}. "
            "The mask needs at least one axis."
        )
    return _masked(tensor, require_static("boolean_mask", "the number of results", mask), at % tensor.ndim)


@operation("dynamic_partition", shape=shape_rules.dynamic_partition, tf="DynamicPartition")
def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """For each number below `num_partitions`, the slices of `data` that `partitions` gives that number."""
    op = "dynamic_partition"
    data, partitions = convert_to_tensor(data), index_tensor(op, partitions)
    count = static_int(op, "num_partitions", num_partitions)
    if count < 1 or dims_of(data)[: partitions.ndim] != dims_of(partitions):
        raise invalid_argument(
            f"{op}: needs num_partitions > 0, and data {data.shape} to start with {partitions.shape}."
        )
    numbers = require_static(op, "the size of each part", partitions)
    check_indices(op, partitions, count)
    return [_masked(data, numbers == number, 0) for number in range(count)]


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def _unique(op: str, x: TensorLike, out_idx: Any) -> UniqueWithCounts:
    x, dtype = convert_to_tensor(x), index_dtype(op, out_idx)
    if x.ndim != 1:
        raise invalid_argument(f"{op}: x must be a vector, not of shape {x.shape}.")
    values = require_static(op, "the number of results", x)
    keys = values.astype(np.float32) if x.dtype is dtypes.bfloat16 else values
    found = np.unique_all(keys)
    order = np.argsort(found.indices)
    return UniqueWithCounts(
        convert_to_tensor(values[found.indices[order]]),
        convert_to_tensor(np.argsort(order)[found.inverse_indices], dtype),
        convert_to_tensor(found.counts[order], dtype),
    )


@operation("unique", shape=packed(Unique, shape_rules.unique), tf="Unique", no_gradient=True)
def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct values `y` in order of first appearance, and `idx` such that `x[i] == y[idx[i]]`."""
    return Unique(*_unique("unique", x, out_idx)[:2])


@operation(
    "unique_with_counts",
    shape=packed(UniqueWithCounts, shape_rules.unique_with_counts),
    tf="UniqueWithCounts",
    no_gradient=True,
)
def unique_with_counts(
    x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """`unique`, and how often each value appears."""
    return _unique("unique_with_counts", x, out_idx)
