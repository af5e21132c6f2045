"""Reading at a tensor of indices. Where checks are dropped, an index out of range reads a valid element."""

import math
from typing import Any

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.kernel import Linearity, Slices, kernel
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, dynamic_slice
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, index_tensor, static_shape, widened
from tf2jax_ctrl._ops.shape_rules import integer


@kernel(reads_rows=True, linear=Linearity.JOINT)
def take(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    """The slices of `x` along `axis`, for indices that the caller checks."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if not x.size:
        return xp.zeros((*before, *indices.shape, *after), x.dtype)
    if indices.size != 1:
        return xp.take(x, widened(indices), axis, mode="clip")
    starts = [indices.reshape(()) if i == axis else 0 for i in range(x.ndim)]
    return dynamic_slice(xp, x, starts, (*before, 1, *after)).reshape((*before, *indices.shape, *after))


@kernel(reads_rows=True, linear=Linearity.JOINT, moves=1, slices=Slices.MAKES)
def gather_rows(xp: Namespace, x: Array, indices: Array) -> Array:
    """A kernel of its own, since a tape gives its gradient as IndexedSlices."""
    return take(xp, x, indices, axis=0) if indices.ndim else kernels.row(xp, x, indices)


def _take_batched(xp: Namespace, x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if not x.size or not indices.size:
        return xp.zeros(shape, x.dtype)
    batch, size = math.prod(x.shape[:batch_dims]), x.shape[axis]
    x = x.reshape(batch, math.prod(x.shape[batch_dims:axis]), size, -1)
    indices = xp.clip(widened(indices), 0, size - 1).reshape(batch, -1)
    return xp.swapaxes(x[xp.arange(batch)[:, None], :, indices], 1, 2).reshape(shape)


def _check_batch(op: str, params: Tensor, indices: Tensor, batch_dims: int) -> None:
    if dims_of(params)[:batch_dims] != dims_of(indices)[:batch_dims]:
        raise invalid_argument(
            f"{op}: params {params.shape} and indices {indices.shape} must share {batch_dims} batch sizes."
        )


def _of_rows(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: Any = 0,
    name: Any = None,
) -> bool:
    """Whether a call of `gather` comes to `gather_rows`."""
    return integer("gather", "the axis", batch_dims if axis is None else axis) == 0


@operation("gather", shape=shape_rules.gather, tf="GatherV2", kernel=gather_rows, kernel_applies=_of_rows)
def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: Any = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`. The first `batch_dims` axes are shared.

    Indices are always checked, whatever `validate_indices` says.
    """
    params, indices = convert_to_tensor(params), index_tensor("gather", indices)
    batch = static_int("gather", "batch_dims", batch_dims)
    at = static_axis("gather", batch if axis is None else axis, params.ndim)
    if batch < 0:
        batch += indices.ndim
    if at == 0 and axis is not None and static_int("gather", "the axis", axis) == 0:
        batch = 0  # TensorFlow sets batch_dims aside for an explicit axis 0.
    if not 0 <= batch <= min(at, indices.ndim):
        raise invalid_argument(
            f"gather: batch_dims is {batch_dims}, and must not pass axis {at} or the rank of {indices.shape}."
        )
    _check_batch("gather", params, indices, batch)
    check_indices("gather", indices, dims_of(params)[at])
    if batch:
        return apply(_take_batched, params, indices, axis=at, batch_dims=batch)
    if at or not _of_rows(params, indices, axis=axis):
        return apply(take, params, indices, axis=at)
    return apply(gather_rows, params, indices)


def picked(params: Any, indices: TensorLike, axis: int | None = None) -> Any:
    """`gather`, as a part of an op whose gradient is dense."""
    if isinstance(params, Operand) and params.dtype._differentiable:
        params = apply(kernels.dense_identity, convert_to_tensor(params))
    return gather(params, indices, axis=axis)


def _locate(xp: Namespace, indices: Array, *, dims: Shape, batch_dims: int) -> tuple[Array, Array, Array]:
    count = math.prod(dims)
    dtype = np.int32 if count < 2**31 else np.int64
    shape, batch = indices.shape[:-1], dims[:batch_dims]
    rows = xp.arange(math.prod(batch), dtype=dtype).reshape(batch + (1,) * (len(shape) - batch_dims))
    rows, ok = xp.broadcast_to(rows, shape), xp.ones(shape, bool)
    for i, size in enumerate(dims[batch_dims:]):
        index = widened(indices[..., i])
        rows, ok = rows * size + index.astype(dtype), ok & (index >= 0) & (index < size)
    first_bad = xp.argmin(ok.ravel()) if ok.size > 1 else xp.zeros((), dtype)
    return xp.where(ok, rows, count).astype(dtype), ok, first_bad


def locate(op: str, indices: Tensor, dims: Shape, policy: str = "", batch_dims: int = 0) -> Tensor:
    """The row-major position in `dims` of each index vector. One out of range is just past the end."""
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise invalid_argument(
            f'{op}: bad_indices_policy must be "DEFAULT", "ERROR" or "IGNORE", not {policy!r}.'
        )
    rows, ok, first_bad = apply_many(_locate, indices, dims=dims, batch_dims=batch_dims)
    if policy != "IGNORE":
        check(
            ok,
            f"{op}: index vector number {{detail}} is outside the shape {list(dims[batch_dims:])}.",
            first_bad,
        )
    return rows


@kernel(reads_rows=True)
def _gather_nd(xp: Namespace, x: Array, rows: Array, *, depth: int, zero_bad: bool) -> Array:
    x = x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])
    found = take(xp, x, rows, axis=0)
    if not zero_bad:
        return found
    return xp.where((rows < len(x)).reshape(rows.shape + (1,) * (x.ndim - 1)), found, xp.zeros((), x.dtype))


def _of_row_numbers(
    params: Any, indices: Any, batch_dims: Any = 0, name: Any = None, bad_indices_policy: str = ""
) -> bool:
    """Whether a call of `gather_nd` comes to `gather_rows`."""
    shape = convert_to_tensor(indices).shape
    return shape.rank == 2 and shape[1] == 1 and not batch_dims and bad_indices_policy != "IGNORE"


@operation(
    "gather_nd",
    shape=shape_rules.gather_nd,
    tf="GatherNd",
    kernel=gather_rows,
    kernel_applies=_of_row_numbers,
)
def gather_nd(
    params: TensorLike,
    indices: TensorLike,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The slices of `params` that the vectors along the last axis of `indices` point at."""
    params, indices = convert_to_tensor(params), index_tensor("gather_nd", indices)
    batch = static_int("gather_nd", "batch_dims", batch_dims)
    if batch and not 0 < batch < min(params.ndim, indices.ndim):
        raise ValueError(
            f"gather_nd: batch_dims is {batch}, and must be below the ranks of params and indices."
        )
    if not params.ndim or not indices.ndim or batch + dims_of(indices)[-1] > params.ndim:
        raise invalid_argument(
            f"gather_nd: indices of shape {indices.shape} do not fit params {params.shape}."
        )
    _check_batch("gather_nd", params, indices, batch)
    depth = batch + dims_of(indices)[-1]
    rows = locate("gather_nd", indices, dims_of(params)[:depth], bad_indices_policy, batch)
    if _of_row_numbers(params, indices, batch, name, bad_indices_policy):
        return apply(gather_rows, params, apply(kernels.reshape, indices, shape=dims_of(rows)))
    return apply(_gather_nd, params, rows, depth=depth, zero_bad=bad_indices_policy == "IGNORE")


def _unravel(xp: Namespace, indices: Array, *, dims: Shape) -> Array:
    return xp.stack([indices // math.prod(dims[i + 1 :]) % size for i, size in enumerate(dims)])


@operation("unravel_index", shape=shape_rules.unravel_index, tf="UnravelIndex")
def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Tensor:
    """The coordinates of row-major positions in the shape `dims`, one row for each axis."""
    op = "unravel_index"
    indices, shape = index_tensor(op, indices), static_shape(op, dims)
    if indices.ndim > 1 or not indices._value.size or not shape or 0 in shape:
        raise invalid_argument(f"{op}: needs one index or a vector of them, and a shape with no empty axis.")
    check_indices(op, indices, math.prod(shape))
    return apply(_unravel, indices, dims=shape)
