"""Counts of values: bins, histograms and confusion matrices."""

import math
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply_many
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import dims_of, index_dtype
from tf2jax_ctrl._ops.array.creation import ones_like
from tf2jax_ctrl._ops.array.joining import stack
from tf2jax_ctrl._ops.array.reshaping import squeeze
from tf2jax_ctrl._ops.array.scattering import scatter_nd
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import REAL, exact_quotient, is_exact, operand
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.segments import segment_total


def _bincount(xp: Namespace, values: Array, weights: Array, *, size: int, rows: bool, binary: bool) -> Array:
    batch = values.shape[:1] if rows else ()
    places = values + size * xp.arange(len(values))[:, None] if rows else values
    places = xp.where((values >= 0) & (values < size), places, -1)
    counts = segment_total(xp, weights, places, count=math.prod(batch) * size).reshape(*batch, size)
    return (counts > 0).astype(counts.dtype) if binary else counts


@operation("math.bincount", shape=shape_rules.bincount, no_gradient=("arr",))
def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer appears, or the sum of its weights. `axis=-1` counts each row on its own.

    To compile, give `minlength` and `maxlength` the same value.
    """
    op, values = "bincount", cast(arr, dtypes.int64)
    if weights is not None and binary_output:
        raise ValueError(f"{op}: pass weights or binary_output, not both.")
    if axis not in (None, 0, -1):
        raise ValueError(f"{op}: axis must be None, 0 or -1, not {axis}.")
    weights = ones_like(values, dtype) if weights is None else convert_to_tensor(weights)
    if weights.shape != values.shape or (axis == -1 and values.ndim not in (1, 2)):
        raise invalid_argument(
            f"{op}: arr {values.shape} and weights {weights.shape} need one shape, of rank 2 for axis=-1."
        )
    least = 0 if minlength is None else static_int(op, "minlength", minlength)
    size = None if maxlength is None else static_int(op, "maxlength", maxlength)
    if least < 0 or (size is not None and size < least):
        raise ValueError(f"{op} needs 0 <= minlength <= maxlength, not {minlength} and {maxlength}.")
    if size is None or size > least:
        needed = max(int(require_static(op, "the length", values).max(initial=-1)) + 1, least)
        size = needed if size is None else min(size, needed)
    check(values >= 0, f"{op}: arr must hold no negative number.")
    rows = axis == -1 and values.ndim == 2
    options = {"size": size, "rows": rows, "binary": bool(binary_output)}
    shape = (*dims_of(values)[:rows], size)
    return build(op, shape, weights.dtype, _bincount, values, weights, **options)


@operation(
    "math.confusion_matrix",
    shape=shape_rules.confusion_matrix,
    no_gradient=("labels", "predictions", "num_classes"),
)
def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    weights: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Entry `[i, j]` counts the examples of label `i` and prediction `j`. To compile, give `num_classes`."""
    op = "confusion_matrix"
    pair = [cast(x, dtypes.int64) for x in (labels, predictions)]
    pair = [squeeze(x, -1) if x.ndim == y.ndim + 1 and x.shape[-1] == 1 else x for x, y in (pair, pair[::-1])]
    indices = stack(pair, axis=1)
    if num_classes is None:
        size = int(require_static(op, "the default num_classes", indices).max(initial=-1)) + 1
    else:
        size = static_int(op, "num_classes", cast(num_classes, dtypes.int64))
    check_indices(op, indices, size)
    counts = ones_like(pair[0], dtype) if weights is None else cast(weights, dtype)
    pair[0].shape.assert_is_compatible_with(counts.shape)
    return scatter_nd(indices, counts, [size, size])


@no_gradient
def _bins(xp: Namespace, x: Array, limits: Array, *, count: int, wide: bool) -> tuple[Array, Array]:
    if wide or is_exact(x):
        x, limits = x.astype(float), limits.astype(float)
    low, high = limits
    if wide:
        scaled = exact_quotient(xp, x - low, exact_quotient(xp, high - low, xp.asarray(count, x.dtype)))
    else:
        scaled = count * exact_quotient(xp, x - low, high - low)
    return xp.clip(xp.floor(scaled), 0, count - 1).astype(np.int32), ~xp.isnan(x)


def _binned(op: str, values: TensorLike, value_range: TensorLike, nbins: TensorLike, wide: bool) -> Any:
    values, limits = convert_alike(op, operand(op, values, REAL), value_range)
    count = static_int(op, "nbins", nbins)
    if limits.shape != (2,) or count < 1:
        raise invalid_argument(f"{op} needs two limits and nbins > 0, not shape {limits.shape} and {count}.")
    check(limits[0] < limits[1], f"{op}: value_range[0] must be below value_range[1].")
    return *apply_many(_bins, values, limits, count=count, wide=wide), count


@operation("histogram_fixed_width_bins", shape=shape_rules.histogram_bins)
def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The int32 bin of each value, whatever `dtype` says, as in TensorFlow. Outliers go to the ends."""
    return _binned("histogram_fixed_width_bins", values, value_range, nbins, wide=False)[0]


@operation("histogram_fixed_width", shape=shape_rules.histogram, tf="HistogramFixedWidth")
def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values fall in each of `nbins` equal bins. The end bins take the outliers."""
    op = "histogram_fixed_width"
    bins, is_number, count = _binned(op, values, value_range, nbins, wide=True)
    check(is_number, f"{op}: values must hold no NaN.")
    ones = ones_like(bins, index_dtype(op, dtype))
    return build(op, (count,), ones.dtype, segment_total, ones, bins, count=count)
