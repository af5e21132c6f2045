"""Rules for the ops that rearrange, gather and scatter elements, and for the buffer of a TensorArray."""

import math as pymath
from typing import Any

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import (
    buffers,
    creation,
    gathering,
    indexing,
    joining,
    ranges,
    rearranging,
    reshaping,
    scattering,
    selection,
    sorting,
    windows,
)
from tf2jax_ctrl._ops.array.arguments import Shape, concatenate, dims_of
from tf2jax_ctrl._ops.gradient_rules.table import Rows, each, joint, restated, slopes
from tf2jax_ctrl._ops.gradient_rules.tools import (
    along,
    like,
    moves,
    numbered,
    only,
    own_adjoint,
    piece,
    reshaped,
    rows_added,
    sent_back,
    spread,
    total,
    unless,
)
from tf2jax_ctrl._ops.math import ranking


def _transpose(g: Tensor, z: Tensor, x: Tensor, *, perm: Shape, conjugate: bool) -> Tensor:
    inverse = tuple(sorted(range(len(perm)), key=perm.__getitem__))
    return apply(reshaping._transpose, g, perm=inverse, conjugate=conjugate)


each(kernels.reshape, lambda g, z, x, shape: reshaped(g, dims_of(x)))
each(kernels.broadcast_to, lambda g, z, x, shape: g)
each(reshaping._transpose, _transpose)
slopes(selection._where, None, lambda g, z, c, x, y: only(c, g), lambda g, z, c, x, y: unless(c, g))
each(indexing._nan_unless, lambda g, z, x, *fits: apply(indexing._nan_unless, g, *fits))
own_adjoint(rearranging._reverse)
own_adjoint(rearranging._reverse_sequence)
each(rearranging._roll, lambda g, z, x, shifts, axes: apply(rearranging._roll, g, -shifts, axes=axes))
moves(rearranging._mirror_pad)
moves(creation._grid)
joint(kernels.stack)(lambda g, z, *xs, axis=0: apply_many(kernels.unstack, g, axis=axis))


@joint(concatenate, packing._concatenate)
def _concatenate(g: Tensor, z: Tensor, *xs: Tensor, axis: int = 0) -> list[Tensor]:
    return apply_many(joining._split, g, sizes=tuple(dims_of(x)[axis] for x in xs), axis=axis)


def _with_zeros(g: list[Any], z: list[Tensor]) -> list[Tensor]:
    return [zeros_like(part) if found is None else found for found, part in zip(g, z)]


@joint(kernels.unstack, several=True)
def _unstack(g: list[Any], z: list[Tensor], x: Tensor, *, axis: int = 0) -> list[Tensor]:
    return [apply(kernels.stack, *_with_zeros(g, z), axis=axis)]


@joint(joining._split, several=True)
def _split(g: list[Any], z: list[Tensor], x: Tensor, *, sizes: Shape, axis: int) -> list[Tensor]:
    return [apply(concatenate, *_with_zeros(g, z), axis=axis)]


def _tile(g: Tensor, z: Tensor, x: Tensor, *, multiples: Shape) -> Tensor:
    apart = reshaped(g, tuple(size for pair in zip(multiples, dims_of(x)) for size in pair))
    return total(apart, range(0, 2 * x.ndim, 2))


def _repeat(g: Tensor, z: Tensor, x: Tensor, *, count: int, axis: int) -> Tensor:
    return total(reshaped(g, (*dims_of(x)[: axis + 1], count, *dims_of(x)[axis + 1 :])), [axis + 1])


each(rearranging._tile, _tile)
each(rearranging._repeat, _repeat)


@joint(rearranging.padded)
def _pad(g: Tensor, z: Tensor, x: Tensor, value: Tensor, *, widths: rearranging.Pairs) -> list[Any]:
    inside = tuple(slice(low, low + size) for (low, _), size in zip(widths, dims_of(x)))
    return [g[inside], lambda: g * apply(rearranging.padded, zeros_like(x), like(1, x), widths=widths)]


@restated(ranges._linspace)
def _linspace(start: Tensor, stop: Tensor, *, num: int, axis: int, dtype: DType) -> Tensor:
    shape = np.broadcast_shapes(dims_of(start), dims_of(stop))
    start, stop = (array.expand_dims(spread(x, shape), axis) for x in (start, stop))
    share = np.linspace(0, 1, num).reshape(num, *[1] * (len(shape) - axis))
    return start * like(1 - share, start) + stop * like(share, stop)


def _slice(g: Tensor, z: Tensor, x: Tensor, *offsets: Tensor, layout: Any, shape: Shape) -> Tensor | Rows:
    if layout.spans == (1, *dims_of(x)[1:]) and set(layout.steps) == {1}:
        return Rows(np.asarray(layout.starts([offset._value for offset in offsets])[0]), g)
    return apply(windows._assign_slice, zeros_like(x), g, *offsets, layout=layout)


each(windows._slice, _slice)
each(
    windows._assign_slice,
    lambda g, z, x, value, *at, layout: apply(
        windows._assign_slice, g, zeros_like(value), *at, layout=layout
    ),
    lambda g, z, x, value, *at, layout: apply(windows._slice, g, *at, layout=layout, shape=dims_of(value)),
)


def _take(g: Tensor, z: Tensor, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor | Rows:
    if not axis:
        return Rows(np.asarray(indices._value), g)
    picked = range(axis, axis + indices.ndim)
    first = array.transpose(g, [*picked, *(k for k in range(g.ndim) if k not in picked)])
    found = rows_added(first, indices, dims_of(x)[axis])
    return array.transpose(found, [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


for _kernel in (gathering.take, gathering.gather_rows, kernels.row, buffers.rows):
    each(_kernel, _take)
moves(gathering._take_batched)
each(kernels.dense_identity, lambda g, z, x: g)


def _gather_nd(g: Tensor, z: Tensor, x: Tensor, rows: Tensor, *, depth: int, zero_bad: bool) -> Tensor:
    return reshaped(rows_added(g, rows, pymath.prod(dims_of(x)[:depth])), dims_of(x))


each(gathering._gather_nd, _gather_nd)


@joint(scattering.scatter)
def _scatter(g: Tensor, z: Tensor, x: Tensor, rows: Tensor, updates: Tensor, *, depth: int, how: str) -> Any:
    def read(table: Tensor) -> Tensor:
        return reshaped(
            apply(gathering._gather_nd, table, rows, depth=depth, zero_bad=True), dims_of(updates)
        )

    def write(table: Tensor, values: Tensor, how: str) -> Tensor:
        return apply(scattering.scatter, table, rows, values, depth=depth, how=how)

    if how in ("min", "max"):
        kept, chosen = math.cast(x == z, x.dtype), math.cast(updates == read(z), x.dtype)
        share = g / write(kept, chosen, "add")
        return [share * kept, None, read(share) * chosen]
    return {
        "add": [g, None, lambda: read(g)],
        "subtract": [g, None, lambda: -read(g)],
        "set": [lambda: write(g, zeros_like(updates), "set"), None, lambda: read(g)],
    }[how]


def _sort(g: Tensor, z: Tensor, x: Tensor, *, axis: int, descending: bool) -> Tensor:
    order = apply(sorting._argsort, x, axis=axis, descending=descending)
    return sent_back(g, along(numbered(x), order, axis), x)


each(sorting._sort, _sort)


@joint(ranking._top_k, several=True)
def _top_k(g: list[Any], z: list[Tensor], x: Tensor, *, axis: int, **_: Any) -> list[Tensor]:
    return [sent_back(g[0], along(numbered(x), z[1], axis), x)]


def _between(g: Tensor, z: Tensor, x: Tensor, *, start: int, stop: int) -> Tensor:
    before = min(start, len(x))
    return array.pad(g, [(before, len(x) - before - len(g)), *[(0, 0)] * (x.ndim - 1)])


each(buffers.between, _between)
each(buffers._padded, lambda g, z, x, capacity: piece(g, 0, 0, len(x)))
each(
    buffers.with_row,
    lambda g, z, buffer, row, index: apply(buffers.with_row, g, zeros_like(row), index),
    lambda g, z, buffer, row, index: apply(kernels.row, g, index),
)
moves(buffers.with_rows, 0, 1)
