"""The shape rules of the NumPy functions that are not recorded as the ops that they call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.linalg.shape_rules import contracted, diagonal_length, matrices, matrix_product
from tf2jax_ctrl._ops.numpy.promotion import asarray, promoted
from tf2jax_ctrl._ops.shape_rules import (
    Dim,
    at_least,
    axis_in,
    broadcast,
    computed,
    count_of,
    inserted,
    integer,
    integers,
    like,
    of_rank,
    product,
    ranked,
    replaced,
    same_shape,
    same_size,
    shape_from,
    size_from,
    total,
)


def _with_rank(shape: TensorShape, rank: Dim) -> TensorShape:
    return TensorShape(None) if rank is None or shape.rank is None else [1] * (rank - shape.rank) + shape


def _moved(shape: TensorShape, source: Any, destination: Any) -> TensorShape:
    old, new = (integers("moveaxis", "an axis", axes) for axes in (source, destination))
    if shape.rank is None or old is None or new is None or None in old + new:
        return of_rank(shape.rank)
    starts, ends = ([axis_in("moveaxis", axis, shape.rank) or 0 for axis in axes] for axes in (old, new))
    sizes = [size for i, size in enumerate(shape) if i not in starts]
    for place, axis in sorted(zip(ends, starts, strict=True)):
        sizes.insert(place, shape[axis])
    return TensorShape(sizes)


def _flat_unless(a: Any, axis: Any) -> tuple[TensorSpec, Dim]:
    """An array and an axis of it. No axis stands for that of the flattened array."""
    a = asarray(a)
    return (
        (TensorSpec([count_of(a.shape)], a.dtype), 0)
        if axis is None
        else (like(a), axis_in("take", axis, a.ndim))
    )


# Shaping


def swapaxes(a: Any, axis1: Any, axis2: Any) -> TensorSpec:
    a = asarray(a)
    first, second = (axis_in("swapaxes", axis, a.ndim) for axis in (axis1, axis2))
    if first is None or second is None:
        return TensorSpec(of_rank(a.ndim), a.dtype)
    return TensorSpec(replaced(replaced(a.shape, first, a.shape[second]), second, a.shape[first]), a.dtype)


def moveaxis(a: Any, source: Any, destination: Any) -> TensorSpec:
    a = asarray(a)
    return TensorSpec(_moved(a.shape, source, destination), a.dtype)


def with_rank(a: Tensor, rank: Any) -> TensorSpec:
    return TensorSpec(_with_rank(a.shape, integer("array", "ndmin", rank)), a.dtype)


def with_depth(a: Tensor) -> TensorSpec:
    return TensorSpec(a.shape + [1] * (a.ndim == 2), a.dtype)


def broadcast_with(a: Tensor, others: Sequence[Tensor]) -> TensorSpec:
    return TensorSpec(broadcast("broadcast_arrays", a.shape, *(x.shape for x in others)), a.dtype)


def hstack(tup: Sequence[Any]) -> TensorSpec:
    arrays = promoted(*tup)
    shapes = [_with_rank(a.shape, 1) for a in arrays]
    rank = same_size("hstack", *(shape.rank for shape in shapes))
    at = None if rank is None else int(rank > 1)
    others = same_shape("hstack", *(replaced(shape, at, None) for shape in shapes))
    return TensorSpec(replaced(others, at, total(shape[at or 0] for shape in shapes)), arrays[0].dtype)


def _pairwise_product(one: TensorShape, other: TensorShape) -> list[Dim] | None:
    one, other = _with_rank(one, other.rank), _with_rank(other, one.rank)
    return None if one.rank is None else [product(pair) for pair in zip(one, other)]


def tile(a: Any, reps: Any) -> TensorSpec:
    a = asarray(a)
    return TensorSpec(_pairwise_product(a.shape, shape_from("tile", reps, "reps")), a.dtype)


def pad(array: Any, pad_width: Any, mode: str, **kwargs: Any) -> TensorSpec:
    array, widths = asarray(array), static_value(pad_width)
    if widths is None or array.ndim is None:
        return TensorSpec(of_rank(array.ndim), array.dtype)
    added = np.broadcast_to(widths, (array.ndim, 2)).sum(1).tolist()
    return TensorSpec([total(pair) for pair in zip(array.shape, added)], array.dtype)


def flip(m: Any, axis: Any = None) -> TensorSpec:
    return like(asarray(m))


def diff(a: Any, n: Any = 1, axis: Any = -1) -> TensorSpec:
    a = asarray(a)
    at, order = axis_in("diff", axis, a.ndim), size_from("diff", "n", n)
    size = None if at is None else computed(lambda size, n: max(size - n, 0), a.shape[at], order)
    return TensorSpec(replaced(a.shape, at, size), a.dtype)


def weights_like(a: Tensor, weights: Tensor, axis: Any) -> TensorSpec:
    return like(a)


def array_equal(a1: Any, a2: Any) -> TensorSpec:
    return TensorSpec([], dtypes.bool)


# Making


def triangle(m: Tensor, k: Any, lower: bool) -> TensorSpec:
    return TensorSpec(at_least("tril and triu", m.shape, 2), m.dtype)


def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> TensorSpec:
    a, k = asarray(a), integer("diagonal", "k", offset)
    batch, rows, columns = matrices("diagonal", _moved(a.shape, [axis1, axis2], [-2, -1]))
    return TensorSpec(batch + [diagonal_length(rows, columns, k, k)], a.dtype)


def diag(v: Any, k: Any = 0) -> TensorSpec:
    v = asarray(v)
    if v.ndim != 1:
        return diagonal(v, k)
    return TensorSpec([computed(lambda n, k: n + abs(k), v.shape[0], integer("diag", "k", k))] * 2, v.dtype)


def spaced(start: Tensor, stop: Tensor, num: Any, endpoint: Any) -> TensorSpec:
    ends = broadcast("linspace", start.shape, stop.shape)
    return TensorSpec([size_from("linspace", "num", num)] + ends, start.dtype)


def spacing(start: Tensor, stop: Tensor, num: Any, endpoint: Any) -> TensorSpec:
    """With no gap between the values, the step is a scalar NaN."""
    count, ends = size_from("linspace", "num", num), broadcast("linspace", start.shape, stop.shape)
    if count is None:
        return TensorSpec(ends.most_specific_compatible_shape([]), start.dtype)
    return TensorSpec(ends if count > bool(endpoint) else [], start.dtype)


def vander(x: Any, N: Any = None, increasing: Any = False) -> TensorSpec:
    x = asarray(x)
    (length,) = ranked("vander", x.shape, 1)
    return TensorSpec([length, length if N is None else size_from("vander", "N", N)], x.dtype)


# Indexing


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = None) -> TensorSpec:
    (spec, at), places = _flat_unless(a, axis), asarray(indices).shape
    return TensorSpec(None if places.rank is None else replaced(spec.shape, at, *places), spec.dtype)


def gather(a: Tensor, axes: list[int], indices: list[Tensor]) -> TensorSpec:
    places = broadcast("indexing", *(at.shape for at in indices))
    if a.ndim is None:
        return TensorSpec(None, a.dtype)
    rest = [size for i, size in enumerate(a.shape) if i not in axes]
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return TensorSpec(rest[:start] + places + rest[start:], a.dtype)


def take_along_axis(arr: Any, indices: Any, axis: Any) -> TensorSpec:
    op, (spec, at) = "take_along_axis", _flat_unless(arr, axis)
    places = ranked(op, asarray(indices).shape, spec.shape.rank)
    shape = of_rank(places.rank) if at is None else broadcast(op, replaced(spec.shape, at, 1), places)
    return TensorSpec(shape, spec.dtype)


# Products


def _over_axes(a: Tensor, b: Tensor, axis_of_b: int) -> TensorSpec:
    if 0 in (a.ndim, b.ndim):
        return TensorSpec(a.shape + b.shape, a.dtype)
    return TensorSpec(contracted(a.shape, b.shape, [-1], [axis_of_b]), a.dtype)


def dot(a: Any, b: Any) -> TensorSpec:
    a, b = promoted(a, b)
    return _over_axes(a, b, -1 if b.ndim == 1 else -2)


def inner(a: Any, b: Any) -> TensorSpec:
    a, b = promoted(a, b)
    return _over_axes(a, b, -1)


def matmul(x1: Any, x2: Any) -> TensorSpec:
    a, b = promoted(x1, x2)
    if 1 in (a.ndim, b.ndim):
        return dot(a, b)
    return TensorSpec(
        matrix_product("matmul", matrices("matmul", a.shape), matrices("matmul", b.shape)), a.dtype
    )


def kron(a: Any, b: Any) -> TensorSpec:
    a, b = promoted(a, b)
    return TensorSpec(_pairwise_product(a.shape, b.shape), a.dtype)


def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> TensorSpec:
    *axes, last = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = promoted(a, b)
    u, v = (_moved(x.shape, along, -1) for x, along in zip((a, b), axes))
    batch = broadcast("cross", u[:-1], v[:-1])
    if 3 in (u[-1], v[-1]):
        return TensorSpec(inserted("cross", batch, last, 3), a.dtype)
    return TensorSpec(batch if u[-1] == v[-1] == 2 else None, a.dtype)
