"""Reductions over the rows that share an id."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import require_static, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import dims_of, index_tensor
from tf2jax_ctrl._ops.array.arguments import widened as widened_indices
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.array.scattering import scatter
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import (
    INEXACT,
    NUMERIC,
    REAL,
    Family,
    exact_quotient,
    is_exact,
    named,
    operand,
    partials,
    widened,
    zero_where,
)


def _merge(xp: Namespace, x: Array, ids: Array, count: int, how: str, start: Array) -> Array:
    """Rows with a negative id go past the end, where a scatter drops them."""
    blank, ids = xp.full((count, *x.shape[ids.ndim :]), start, x.dtype), widened_indices(ids)
    return scatter(xp, blank, xp.where(ids < 0, count, ids), x, depth=1, how=how)


@kernel(cost=8)
@widened
def segment_total(xp: Namespace, x: Array, ids: Array, *, count: int) -> Array:
    return _merge(xp, x, ids, count, "add", 0)


def _sizes(xp: Namespace, x: Array, ids: Array, count: int) -> Array:
    """How many rows each segment has, in a shape that broadcasts against the result."""
    sizes = segment_total(xp, xp.ones(ids.shape, np.int32), ids, count=count)
    return sizes.reshape(count, *[1] * (x.ndim - ids.ndim))


@kernel(cost=8, linear=Linearity.JOINT)
@widened
def _mean(xp: Namespace, x: Array, ids: Array, *, count: int) -> Array:
    total, sizes = segment_total(xp, x, ids, count=count), xp.maximum(_sizes(xp, x, ids, count), 1)
    if is_exact(x):
        return (total - xp.fmod(total, sizes)) // sizes
    return exact_quotient(xp, total, sizes.astype(x.dtype))


@widened
def _sqrt_n(xp: Namespace, x: Array, ids: Array, *, count: int) -> Array:
    sizes = xp.maximum(_sizes(xp, x, ids, count), 1).astype(x.dtype)
    return exact_quotient(xp, segment_total(xp, x, ids, count=count), xp.sqrt(sizes))


def neighbours(xp: Namespace, ids: Array) -> tuple[Array, Array]:
    """For each row, and for one past the end, the row before it in its segment and the row after.

    Where there is none, it is the one past the end.
    """
    ids, end = ids.ravel(), xp.full(1, ids.size)
    order = xp.argsort(ids)
    joined, places = (ids[order[1:]] == ids[order[:-1]]) & (ids[order[1:]] >= 0), xp.argsort(order)
    before = xp.concatenate([end, xp.where(joined, order[:-1], end)])
    after = xp.concatenate([xp.where(joined, order[1:], end), end])
    return xp.concatenate([before[places], end]), xp.concatenate([after[places], end])


def product_beyond(rows: Any, links: Any, longest: int, gather: Callable[[Any, Any], Any]) -> Any:
    """For each row, the product of those that `links` lead to from it. The last row must be ones.

    Each pass doubles the reach. Nothing is divided, so a derivative of any order is right at zeros.
    """
    product = gather(rows, links)
    for _ in range(max(longest - 2, 0).bit_length()):
        product, links = product * gather(product, links), gather(links, links)
    return product


def _product_slope(xp: Namespace, t: Array, z: Array, x: Array, ids: Array, *, count: int) -> Array:
    tail = x.shape[ids.ndim :]
    rows = xp.concatenate([x.reshape(ids.size, *tail), xp.ones((1, *tail), x.dtype)])
    before, after = (product_beyond(rows, links, ids.size, operator.getitem) for links in neighbours(xp, ids))
    return segment_total(xp, t * (before * after)[:-1].reshape(x.shape), ids, count=count)


@partials(_product_slope)
@widened
def _product(xp: Namespace, x: Array, ids: Array, *, count: int) -> Array:
    return _merge(xp, x, ids, count, "multiply", 1)


@functools.cache
def _extreme(how: str, zero_if_empty: bool) -> Kernel:
    def slope(xp: Namespace, t: Array, z: Array, x: Array, ids: Array, *, count: int) -> Array:
        chosen = x == take(xp, z, ids, axis=0)
        ties = xp.maximum(segment_total(xp, chosen.astype(x.dtype), ids, count=count), 1)
        return segment_total(xp, zero_where(xp, ~chosen, t), ids, count=count) / ties

    def kernel(xp: Namespace, x: Array, ids: Array, *, count: int) -> Array:
        dtype = dtypes.as_dtype(x.dtype)
        limit = dtype.min if how == "max" else dtype.max
        if not zero_if_empty:
            return _merge(xp, x, ids, count, how, limit)
        found = _merge(xp, x, ids, count, how, limit if is_exact(x) else math.copysign(np.inf, limit))
        return zero_where(xp, _sizes(xp, x, ids, count) == 0, found)

    return partials(slope)(named(kernel, f"segment_{how}"))


def _reduce(op: str, kernel: Kernel, data: Tensor, ids: Tensor, count: int) -> Tensor:
    if dims_of(data)[: ids.ndim] != dims_of(ids):
        raise invalid_argument(
            f"{op}: data of shape {data.shape} must start with the ids' shape {ids.shape}."
        )
    return build(op, (count, *dims_of(data)[ids.ndim :]), data.dtype, kernel, data, ids, count=count)


class Sorted(Protocol):
    def __call__(self, data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor: ...


class Unsorted(Protocol):
    def __call__(
        self, data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
    ) -> Tensor: ...


def _sorted(op: str, kernel: Kernel, family: Family, doc: str, tf: str) -> Sorted:
    def function(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
        data, ids = operand(op, data, family), index_tensor(op, segment_ids)
        if ids.ndim != 1:
            raise invalid_argument(f"{op}: segment_ids must be a vector, not of shape {ids.shape}.")
        known = require_static(op, "the number of segments", ids)
        if (np.diff(known, prepend=0) < 0).any():
            message = f"{op}: segment ids must not be negative or fall. Use tf.math.unsorted_{op}."
            raise _errors.InvalidArgumentError(None, None, message)
        return _reduce(op, kernel, data, ids, int(known.max(initial=-1)) + 1)

    return operation(f"math.{op}", shape=shape_rules.sorted_segments(op, family), tf=tf)(
        named(function, op, f"{doc} The ids must be sorted, and decide the length of the result.")
    )


def _unsorted(op: str, kernel: Kernel, family: Family, doc: str, tf: str | None = None) -> Unsorted:
    def function(
        data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
    ) -> Tensor:
        data, ids = operand(op, data, family), index_tensor(op, segment_ids)
        count = static_int(op, "num_segments", num_segments)
        if count < 0:
            raise invalid_argument(f"{op}: num_segments must not be negative, but is {count}.")
        check_indices(op, ids, count, low=int(ids.dtype.min))
        return _reduce(op, kernel, data, ids, count)

    return operation(f"math.{op}", shape=shape_rules.unsorted_segments(op, family), tf=tf)(
        named(function, op, f"{doc} Rows with a negative id are left out.")
    )


segment_sum = _sorted("segment_sum", segment_total, NUMERIC, "Each segment's sum.", tf="SegmentSum")
segment_mean = _sorted(
    "segment_mean", _mean, NUMERIC, "Each segment's mean, or 0 if it is empty.", tf="SegmentMean"
)
segment_prod = _sorted("segment_prod", _product, NUMERIC, "Each segment's product.", tf="SegmentProd")
segment_max = _sorted(
    "segment_max", _extreme("max", True), REAL, "Each segment's maximum, or 0 if empty.", tf="SegmentMax"
)
segment_min = _sorted(
    "segment_min", _extreme("min", True), REAL, "Each segment's minimum, or 0 if empty.", tf="SegmentMin"
)
unsorted_segment_sum = _unsorted(
    "unsorted_segment_sum", segment_total, NUMERIC, "Each segment's sum.", tf="UnsortedSegmentSum"
)
unsorted_segment_prod = _unsorted(
    "unsorted_segment_prod", _product, NUMERIC, "Each segment's product.", tf="UnsortedSegmentProd"
)
unsorted_segment_sqrt_n = _unsorted(
    "unsorted_segment_sqrt_n", _sqrt_n, INEXACT, "Each segment's sum, over the root of its size."
)
unsorted_segment_max = _unsorted(
    "unsorted_segment_max",
    _extreme("max", False),
    REAL,
    "Each segment's maximum, or `dtype.min` if empty.",
    tf="UnsortedSegmentMax",
)
unsorted_segment_min = _unsorted(
    "unsorted_segment_min",
    _extreme("min", False),
    REAL,
    "Each segment's minimum, or `dtype.max` if empty.",
    tf="UnsortedSegmentMin",
)
_unsorted_mean = _unsorted("unsorted_segment_mean_of_floats", _mean, INEXACT, "")


@operation("math.unsorted_segment_mean", shape=FROM_PARTS)
def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Each segment's mean, or 0 if it is empty. Integers divide as in `truediv`."""
    data = operand("unsorted_segment_mean", data, NUMERIC)
    return _unsorted_mean(data / 1 if data.dtype.is_integer else data, segment_ids, num_segments)
