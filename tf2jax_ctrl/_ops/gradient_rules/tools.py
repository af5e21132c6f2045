"""Steps that many rules take, with no checks of their arguments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.funnel import apply, apply_many, call
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.op import sized_op
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace
from tf2jax_ctrl._ops.array import joining
from tf2jax_ctrl._ops.array.arguments import Shape, concatenate, dims_of
from tf2jax_ctrl._ops.gradient_rules.table import Rows, each, joint, slopes
from tf2jax_ctrl._ops.math import reductions
from tf2jax_ctrl._ops.math._common import one_where, zero_where
from tf2jax_ctrl._ops.math.segments import segment_total


@kernel(cost=1)
def _only_where(xp: Namespace, mask: Array, x: Array) -> Array:
    return xp.where(mask, x, xp.zeros((), x.dtype))


def only(mask: Tensor, x: Tensor) -> Tensor:
    """`x` where `mask` holds, and 0 elsewhere."""
    return apply(_only_where, mask, x)


def unless(mask: Tensor, x: Tensor) -> Tensor:
    """0 where `mask` holds, and `x` elsewhere."""
    return apply(zero_where, mask, x)


def one_if(mask: Tensor, x: Tensor) -> Tensor:
    """1 where `mask` holds, and `x` elsewhere."""
    return apply(one_where, mask, x)


@kernel(cost=1)
def _scaled(xp: Namespace, g: Array, slope: Array) -> Array:
    return xp.where(g == 0, g, g * slope)


def scaled(g: Tensor, slope: Tensor) -> Tensor:
    """`g * slope`, and 0 where `g` is, even if the slope is not finite."""
    return apply(_scaled, g, slope)


slopes(_only_where, None, lambda g, z, mask, x: only(mask, g))
slopes(zero_where, None, lambda g, z, mask, x: unless(mask, g))
slopes(one_where, None, lambda g, z, mask, x: unless(mask, g))
slopes(_scaled, lambda g, z, t, slope: scaled(g, slope), lambda g, z, t, slope: scaled(t, g))


def constant(x: Tensor) -> Tensor:
    return apply(kernels.stop_gradient, x)


def like(value: Any, x: Tensor) -> Tensor:
    """A NumPy value as a tensor of the dtype of `x`."""
    return Tensor(np.asarray(value).astype(x.dtype._numpy))


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x._value.shape == shape else apply(kernels.reshape, x, shape=tuple(shape))


def spread(x: Tensor, shape: Shape) -> Tensor:
    return x if x._value.shape == shape else apply(kernels.broadcast_to, x, shape=shape)


def total(x: Tensor, axis: Sequence[int], keepdims: bool = False) -> Tensor:
    return apply(reductions._sum, x, axis=tuple(axis), keepdims=keepdims)


def summed_to(g: Tensor, shape: Shape) -> Tensor:
    """Undoes broadcasting from `shape`."""
    have = g._value.shape
    if have == shape:
        return g
    extra = len(have) - len(shape)
    return reshaped(total(g, [k for k, n in enumerate(have) if k < extra or n != shape[k - extra]]), shape)


def rows_added(values: Tensor, ids: Tensor, count: int) -> Tensor:
    """`count` rows, each the sum of the rows of `values` that have its id. A negative id is left out."""
    size = count * math.prod(dims_of(values)[ids.ndim :])
    return call(sized_op(segment_total, size, count=count), [values, ids])[0]


def dense(parts: Sequence[Rows], shape: Shape) -> Tensor:
    """The sum of gradients that are given by rows."""
    rows = [reshaped(part.values, (part.indices.size, *shape[1:])) for part in parts]
    ids = Tensor(np.concatenate([part.indices.ravel() for part in parts]))
    return rows_added(apply(concatenate, *rows, axis=0) if len(rows) > 1 else rows[0], ids, shape[0])


def numbered(x: Tensor, first: int = 0) -> Tensor:
    """Each element's place in row-major order."""
    numbers = np.arange(first, first + x._value.size, dtype=np.int64 if dtypes.X64 else np.int32)
    return Tensor(numbers.reshape(dims_of(x)))


def sent_back(g: Tensor, places: Tensor, x: Tensor) -> Tensor:
    """The gradient of `x`, where each element of the result is the one of `x` at that place."""
    return reshaped(rows_added(g, places, x._value.size), dims_of(x))


def moves(kernel: Kernel, *sources: int) -> None:
    """The rule for a kernel that only copies elements of the inputs `sources`, or puts zeros.

    Run on the elements' numbers, the kernel itself tells where each came from.
    """
    sources = sources or (0,)

    @joint(kernel)
    def _(g: Tensor, z: Tensor, *inputs: Tensor, **options: Any) -> list[Any]:
        sizes = tuple(inputs[i]._value.size for i in sources)
        numbers = {i: numbered(inputs[i], 1 + sum(sizes[:k])) for k, i in enumerate(sources)}
        places = apply(kernel, *(numbers.get(i, x) for i, x in enumerate(inputs)), **options)
        parts = apply_many(joining._split, rows_added(g, places - 1, sum(sizes)), sizes=sizes, axis=0)
        found = {i: reshaped(part, dims_of(inputs[i])) for i, part in zip(sources, parts)}
        return [found.get(i) for i in range(len(inputs))]


def _along(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take_along_axis(x, indices, axis)


def along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take_along_axis`."""
    return apply(_along, x, indices, axis=axis)


moves(_along)


def piece(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, stop),)]


def own_adjoint(kernel: Kernel) -> None:
    """The rule for a kernel that is linear in its first input, with a symmetric matrix."""
    each(kernel, lambda g, z, x, *rest, **options: apply(kernel, g, *rest, **options))
