"""Rules for reductions over axes and segments, running totals, and what scales a tensor by one."""

import math as pymath
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import gathering
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.gradient_rules.table import each, joint, restated
from tf2jax_ctrl._ops.gradient_rules.tools import (
    constant,
    one_if,
    only,
    piece,
    reshaped,
    rows_added,
    spread,
    total,
)
from tf2jax_ctrl._ops.math import clipping, counting, cumulative, reductions, segments
from tf2jax_ctrl._ops.math.elementwise_gradients import logaddexp

Axes = tuple[int, ...]


def _kept(g: Tensor, x: Tensor, axis: Axes) -> Tensor:
    """`g` with the axes that were reduced, so that it broadcasts against `x`."""
    return reshaped(g, tuple([1 if k in axis else size for k, size in enumerate(x._value.shape)]))


def _count(x: Tensor, axis: Axes) -> int:
    return max(pymath.prod([x._value.shape[k] for k in axis]), 1)


def _sum(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return spread(_kept(g, x, axis) if g.ndim else g, x._value.shape)


def _divided(g: Tensor, count: int) -> Tensor:
    """A count may be too large for 16 bits."""
    return g / count if g.dtype.size > 2 else math.cast(math.cast(g, "float32") / count, g.dtype)


def _extreme(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    chosen = math.cast(x == _kept(z, x, axis), x.dtype)
    return chosen / total(chosen, axis, True) * _kept(g, x, axis)


def _prod(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor | None:
    if not x._value.size:
        return None
    order = [*axis, *(k for k in range(x.ndim) if k not in axis)]
    moved = array.transpose(x, order)
    table = array.reshape(moved, [_count(x, axis), -1])
    others = math.cumprod(table, exclusive=True) * math.cumprod(table, exclusive=True, reverse=True)
    others = array.transpose(reshaped(others, dims_of(moved)), np.argsort(order).tolist())
    return _kept(g, x, axis) * math.conj(others)


def _logsumexp(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    peak = constant(math.reduce_max(x, axis, True))
    weights = math.exp(x - only(math.is_finite(peak), peak))
    return _kept(g, x, axis) / total(weights, axis, True) * weights


def _real_part(g: Tensor, x: Tensor) -> Tensor:
    return math.cast(math.real(g), x.dtype)


def _euclidean_norm(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return x * _kept(math.divide_no_nan(_real_part(g, x), z), x, axis)


def _variance(g: Tensor, z: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return (
        (x - math.reduce_mean(x, axis, True))
        * _kept(_divided(_real_part(g, x), _count(x, axis)), x, axis)
        * 2
    )


each(reductions._sum, _sum)
each(reductions._mean, lambda g, z, x, **how: _sum(_divided(g, _count(x, how["axis"])), z, x, **how))
each(reductions._max, _extreme)
each(reductions._min, _extreme)
each(reductions._prod, _prod)
each(reductions._logsumexp, _logsumexp)
each(reductions._euclidean_norm, _euclidean_norm)
each(reductions._variance, _variance)
each(reductions._softmax, lambda g, z, x, axis: (g - total(g * z, axis, True)) * z)
each(reductions.log_probabilities, lambda g, z, x, axis: g - total(g, axis, True) * math.exp(z))


@restated(reductions._l2_normalize)
def _l2_normalize(x: Tensor, epsilon: Tensor, *, axis: Axes) -> Tensor:
    squares = total(math.real(x * math.conj(x)), axis, True)
    return x * math.cast(math.rsqrt(math.maximum(squares, epsilon)), x.dtype)


def _cumsum(g: Tensor, z: Tensor, x: Tensor, *, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    return math.cumsum(g, axis, exclusive, not reverse)


def _by_doubling(step: Callable[[Tensor, Tensor], Tensor], neutral: float) -> Callable[..., Tensor]:
    """A running total in logarithmically many steps. Its gradient divides by nothing, so zeros do no harm."""

    def running(x: Tensor, *, axis: int, exclusive: bool, reverse: bool) -> Tensor:
        shape, length = dims_of(x), dims_of(x)[axis]

        def shifted(x: Tensor, by: int) -> Tensor:
            edge = filled((*shape[:axis], by, *shape[axis + 1 :]), neutral, x.dtype)
            parts = [piece(x, axis, by, None), edge] if reverse else [edge, piece(x, axis, 0, length - by)]
            return array.concat(parts, axis)

        x = shifted(x, 1) if exclusive and length else x
        for level in range(max(length - 1, 0).bit_length()):
            x = step(x, shifted(x, 1 << level))
        return x

    return running


each(cumulative._cumsum, _cumsum)
restated(cumulative._cumprod)(_by_doubling(math.multiply, 1))
restated(cumulative._cumulative_logsumexp)(_by_doubling(logaddexp, -np.inf))


def _of_segment(table: Tensor, ids: Tensor) -> Tensor:
    """Each id's row, and zeros for one that names no row."""
    given = np.asarray(ids._value)
    rows = Tensor(np.where(given < 0, np.int32(len(table)), given))
    return apply(gathering._gather_nd, table, rows, depth=1, zero_bad=True)


def _sizes(x: Tensor, ids: Tensor, count: int) -> Tensor:
    sizes = math.maximum(rows_added(filled(dims_of(ids), 1, ids.dtype), ids, count), 1)
    return reshaped(math.cast(sizes, x.dtype), (count, *[1] * (x.ndim - ids.ndim)))


def _segment_product(g: Tensor, z: Tensor, x: Tensor, ids: Tensor, *, count: int) -> Tensor:
    tail, longest = dims_of(x)[ids.ndim :], int(np.unique_counts(ids._value).counts.max(initial=0))
    rows = array.concat([reshaped(x, (ids._value.size, *tail)), filled((1, *tail), 1, x.dtype)], 0)
    before, after = (
        segments.product_beyond(rows, links, longest, array.picked)
        for links in apply_many(segments.neighbours, ids)
    )
    return _of_segment(g, ids) * math.conj(reshaped((before * after)[:-1], dims_of(x)))


def _segment_extreme(g: Tensor, z: Tensor, x: Tensor, ids: Tensor, *, count: int) -> Tensor:
    chosen = x == _of_segment(z, ids)
    ties = math.maximum(rows_added(math.cast(chosen, x.dtype), ids, count), 1)
    return only(chosen, _of_segment(g / ties, ids))


each(segments.segment_total, lambda g, z, x, ids, count: _of_segment(g, ids))
each(segments._mean, lambda g, z, x, ids, count: _of_segment(g / _sizes(x, ids, count), ids))
each(segments._sqrt_n, lambda g, z, x, ids, count: _of_segment(g / math.sqrt(_sizes(x, ids, count)), ids))
each(segments._product, _segment_product)
for _largest in ("max", "min"):
    each(segments._extreme(_largest, True), _segment_extreme)
    each(segments._extreme(_largest, False), _segment_extreme)


def _bincount(
    g: Tensor, z: Tensor, values: Tensor, weights: Tensor, *, size: int, rows: bool, **_: Any
) -> Any:
    bins = np.asarray(values._value)
    places = bins + size * np.arange(len(bins), dtype=bins.dtype)[:, None] if rows else bins
    return _of_segment(array.reshape(g, [-1]), Tensor(np.where(bins < size, places, -1)))


each(counting._bincount, None, _bincount)
restated(clipping._clip_by_value)(lambda x, low, high: math.maximum(math.minimum(x, high), low))
joint(clipping._global_norm)(lambda g, z, *xs: [lambda x=x: x * (g / z) for x in xs])


@restated(clipping._clip_by_norm)
def _clip_by_norm(x: Tensor, limit: Tensor, *, axis: Axes) -> Tensor:
    limit = math.maximum(limit, 0)
    unlimited = math.is_inf(limit)
    limit, norm = one_if(unlimited, limit), math.reduce_euclidean_norm(x, axis, True)
    return array.where(unlimited, x, x * limit / math.maximum(norm, limit))


@restated(clipping._global_scale)
def _global_scale(norm: Tensor, limit: Tensor) -> Tensor:
    unlimited = math.is_inf(limit)
    limit = one_if(unlimited, limit)
    return one_if(unlimited, limit * math.minimum(1 / norm, 1 / limit))
