"""Where the largest and smallest elements are."""

from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_axis, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, stop_gradient
from tf2jax_ctrl._ops.array.sorting import stable_order
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import (
    BOOL,
    FLOAT,
    INDEX,
    REAL,
    is_exact,
    is_half,
    operand,
    result_dtype,
    zero_where,
)
from tf2jax_ctrl._ops.shape_rules import (
    packed,
)

_WORTH_PARTITIONING = 1024  # elements


def _position(xp: Namespace, x: Array, *, axis: int, largest: bool, dtype: DType) -> Array:
    if not is_exact(x):  # TensorFlow passes over NaN, which NumPy and JAX would pick
        x = xp.where(xp.isnan(x), xp.asarray(-np.inf if largest else np.inf, x.dtype), x)
    return (xp.argmax if largest else xp.argmin)(x, axis).astype(dtype._numpy)


def _find(op: str, x: TensorLike, axis: TensorLike, output_type: Any, largest: bool) -> Tensor:
    x = operand(op, x, REAL | BOOL)
    dtype = shape_rules.position_dtype(op, output_type)
    axis = static_axis(op, 0 if axis is None else axis, x.ndim)
    if not x.shape[axis]:
        raise invalid_argument(f"{op}: axis {axis} is empty in shape {x.shape}.")
    return apply(_position, x, axis=axis, largest=largest, dtype=dtype)


@operation("math.argmax", shape=shape_rules.position("argmax"), tf="ArgMax")
def argmax(
    input: TensorLike, axis: TensorLike = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first largest element along `axis`, by default the first axis."""
    return _find("argmax", input, axis, output_type, largest=True)


@operation("math.argmin", shape=shape_rules.position("argmin"), tf="ArgMin")
def argmin(
    input: TensorLike, axis: TensorLike = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first smallest element along `axis`, by default the first axis."""
    return _find("argmin", input, axis, output_type, largest=False)


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


class ApproxTopK(NamedTuple):
    values: Tensor
    indices: Tensor


def _best_by_sorting(keys: Array, k: int) -> Array:
    """On NumPy, the places of each row's `k` largest keys. NaN is the largest, and of equals the first."""
    if is_exact(keys):
        return stable_order(np, ~keys, keys.ndim - 1)[..., :k]
    return keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1][..., :k]


def _best_by_partition(keys: Array, k: int) -> Array:
    """The same, sorting only the keys that reach each row's k-th largest."""
    rows = keys.reshape(-1, keys.shape[-1])
    least = np.partition(rows, -k)[:, -k, None]
    row, column = np.divmod(np.flatnonzero(~(rows < least)), rows.shape[1])
    counts = np.bincount(row)
    # Ties make some rows longer. The others end in copies of `least`, which lose to the keys before them.
    is_real = np.arange(counts.max()) < counts[:, None]
    candidates, columns = least.repeat(is_real.shape[1], 1), np.zeros(is_real.shape, np.intp)
    candidates[is_real], columns[is_real] = rows[row, column], column
    return np.take_along_axis(columns, _best_by_sorting(candidates, k), 1).reshape(*keys.shape[:-1], k)


def _top_k(xp: Namespace, x: Array, *, k: int, axis: int, largest: bool, dtype: DType) -> tuple[Array, Array]:
    keys = xp.moveaxis(stop_gradient(xp, x if largest else -x), axis, -1)
    keys = keys.astype(np.float32) if is_half(keys) else keys
    if xp is np:
        drops_most = k and keys.size > _WORTH_PARTITIONING and 4 * k <= keys.shape[-1]
        indices = (_best_by_partition if drops_most else _best_by_sorting)(keys, k)
    elif is_exact(keys):  # XLA's own top_k is quick for float32 alone
        indices = stable_order(xp, ~keys, keys.ndim - 1)[..., :k]
    else:
        # XLA orders by the bits, which would put 0.0 before -0.0 and a NaN at either end.
        indices = lax().top_k(xp.where(xp.isnan(keys), np.nan, zero_where(xp, keys == 0, keys)), k)[1]
    indices = xp.moveaxis(indices, -1, axis)
    return xp.take_along_axis(x, indices, axis), indices.astype(dtype._numpy)


def _best(op: str, x: Tensor, k: TensorLike, axis: int, largest: bool, dtype: DType) -> list[Tensor]:
    k, axis = static_int(op, "k", k), static_axis(op, axis, x.ndim)
    if not 0 <= k <= x._value.shape[axis]:
        raise invalid_argument(f"{op}: k is {k}, but axis {axis} has {x.shape[axis]} elements.")
    return apply_many(_top_k, x, k=k, axis=axis, largest=largest, dtype=dtype)


@operation("math.top_k", shape=packed(TopKV2, shape_rules.top_k), tf="TopKV2")
def top_k(
    input: TensorLike,
    k: TensorLike = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> TopKV2:
    """The `k` largest elements of the last axis and their indices. Of equal ones the first wins.

    `sorted=False` allows any order, so the results are sorted then too.
    """
    dtype = result_dtype("top_k", index_type, INDEX | {"int16"})
    return TopKV2(*_best("top_k", operand("top_k", input, REAL), k, -1, True, dtype))


@operation("approx_top_k", shape=packed(ApproxTopK, shape_rules.approx_top_k), tf="ApproxTopK")
def approx_top_k(
    input: TensorLike,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """The `k` largest or smallest elements and their indices.

    The result is exact, which meets any `recall_target`, so `reduction_input_size_override` has no effect.
    """
    if not 0 < recall_target <= 1:
        raise invalid_argument(f"approx_top_k: recall_target must be in (0, 1], not {recall_target}.")
    if not aggregate_to_topk:
        raise NotImplementedError(
            "approx_top_k: aggregate_to_topk=False gives a shape that depends on the device. Leave it true."
        )
    x = operand("approx_top_k", input, FLOAT - {"float64"})
    return ApproxTopK(*_best("approx_top_k", x, k, reduction_dimension, bool(is_max_k), dtypes.int32))


@operation("math.approx_max_k", shape=FROM_PARTS)
def approx_max_k(
    operand: TensorLike,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """`approx_top_k` of the largest elements."""
    return approx_top_k(
        operand, k, reduction_dimension, recall_target, True, reduction_input_size_override, aggregate_to_topk
    )


@operation("math.approx_min_k", shape=FROM_PARTS)
def approx_min_k(
    operand: TensorLike,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """`approx_top_k` of the smallest elements."""
    return approx_top_k(
        operand,
        k,
        reduction_dimension,
        recall_target,
        False,
        reduction_input_size_override,
        aggregate_to_topk,
    )


def _in_top_k(xp: Namespace, targets: Array, predictions: Array, k: Array) -> Array:
    classes = predictions.shape[1]
    if not classes:
        return xp.zeros(targets.shape, bool)
    score = xp.take_along_axis(predictions, xp.clip(targets, 0, classes - 1)[:, None], 1)
    above = xp.sum(predictions > score, 1, np.int32)
    return (targets >= 0) & (targets < classes) & xp.isfinite(predictions).all(1) & (above < k)


@operation("math.in_top_k", shape=shape_rules.in_top_k, tf="InTopKV2")
def in_top_k(targets: TensorLike, predictions: TensorLike, k: TensorLike, name: str | None = None) -> Tensor:
    """For each row, whether fewer than `k` classes score above the target.

    It is false for a target out of range, and for a row with a score that is not finite.
    """
    targets, k = operand("in_top_k", targets, INDEX), operand("in_top_k", k, INDEX)
    predictions = operand("in_top_k", convert_to_tensor(predictions, None, dtypes.float32), FLOAT)
    if predictions.ndim != 2 or targets.shape != predictions.shape[:1] or k.ndim:
        raise invalid_argument(
            "in_top_k needs targets of shape [batch], predictions of shape [batch, classes] and a scalar k, "
            f"not {targets.shape}, {predictions.shape} and {k.shape}."
        )
    return apply(_in_top_k, targets, predictions, k)


def _invert_permutation(xp: Namespace, x: Array) -> tuple[Array, Array]:
    order = xp.argsort(x)
    return order.astype(x.dtype), x[order] == xp.arange(x.size)


@operation("math.invert_permutation", shape=shape_rules.invert_permutation, tf="InvertPermutation")
def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """The vector `y` with `y[x[i]] == i`."""
    x = operand("invert_permutation", x, INDEX)
    if x.ndim != 1:
        raise invalid_argument(f"invert_permutation needs a vector, not shape {x.shape}.")
    inverse, ok = apply_many(_invert_permutation, x)
    check(ok, f"invert_permutation: x must hold each number in [0, {len(x)}) once.")
    return inverse
