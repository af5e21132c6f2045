"""The shape rules of the math ops that do not work element by element."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.arguments import index_dtype, index_tensor
from tf2jax_ctrl._ops.math._common import (
    ANY,
    BOOL,
    FLOAT,
    FULL_FLOAT,
    INDEX,
    INEXACT,
    NUMERIC,
    REAL,
    Family,
    operand,
    result_dtype,
)
from tf2jax_ctrl._ops.shape_rules import (
    after,
    at_least,
    axis_in,
    broadcast,
    like,
    ranked,
    reduced,
    replaced,
    same_shape,
    same_size,
    size_from,
    stretched,
)

# Reductions


def reduction(op: str, family: Family, is_real: bool = False) -> ShapeRule:
    def rule(input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None) -> TensorSpec:
        x = operand(op, input_tensor, family)
        return TensorSpec(reduced(op, x.shape, axis, keepdims), x.dtype.real_dtype if is_real else x.dtype)

    return rule


def count_nonzero(
    input: Any, axis: Any = None, keepdims: Any = None, dtype: Any = dtypes.int64, name: Any = None
) -> TensorSpec:
    op = "count_nonzero"
    return TensorSpec(
        reduced(op, convert_to_tensor(input).shape, axis, keepdims), result_dtype(op, dtype, ANY)
    )


def zero_fraction(value: Any, name: Any = None) -> TensorSpec:
    return TensorSpec([], dtypes.float32)


def is_increasing(x: Any, name: Any = None) -> TensorSpec:
    operand("A test of order", x, REAL)
    return TensorSpec([], dtypes.bool)


def global_norm(*xs: Tensor) -> TensorSpec:
    return TensorSpec([], xs[0].dtype)


def lbeta(x: Any, name: Any = None) -> TensorSpec:
    x = operand("lbeta", x, FLOAT)
    return TensorSpec(x.shape[:-1], x.dtype)


def add_n(terms: list[Tensor]) -> TensorSpec:
    return TensorSpec(same_shape("add_n", *(term.shape for term in terms)), terms[0].dtype)


def sorted_segments(op: str, family: Family) -> ShapeRule:
    def rule(data: Any, segment_ids: Any, name: Any = None) -> TensorSpec:
        data, ids = operand(op, data, family), index_tensor(op, segment_ids)
        count = None if (known := static_value(ids)) is None else int(known.max(initial=-1)) + 1
        return TensorSpec([count] + after(op, data.shape, ranked(op, ids.shape, 1)), data.dtype)

    return rule


def unsorted_segments(op: str, family: Family) -> ShapeRule:
    def rule(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> TensorSpec:
        data, count = operand(op, data, family), size_from(op, "num_segments", num_segments)
        return TensorSpec([count] + after(op, data.shape, index_tensor(op, segment_ids).shape), data.dtype)

    return rule


# Ops that keep the shape


def cumulative(op: str, family: Family) -> ShapeRule:
    def rule(
        x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False, name: Any = None
    ) -> TensorSpec:
        x = operand(op, x, family)
        axis_in(op, axis, x.ndim)
        return like(x)

    return rule


def softmax(logits: Any, axis: Any = None, name: Any = None) -> TensorSpec:
    x = operand("softmax", logits, FLOAT)
    axis_in("softmax", axis, at_least("softmax", x.shape, 1).rank)
    return like(x)


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: Any = None, dim: Any = None
) -> TensorSpec:
    op = "l2_normalize"
    x = operand(op, x, INEXACT)
    reduced(op, x.shape, axis if dim is None else dim)
    return TensorSpec(broadcast(op, x.shape, convert_to_tensor(epsilon, x.dtype.real_dtype).shape), x.dtype)


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: Any = None) -> TensorSpec:
    op = "clip_by_value"
    t, low, high = convert_alike(op, operand(op, t, REAL), clip_value_min, clip_value_max)
    return TensorSpec(stretched(op, low.shape, stretched(op, high.shape, t.shape)), t.dtype)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: Any = None) -> TensorSpec:
    t = operand("clip_by_norm", t, FLOAT)
    reduced("clip_by_norm", t.shape, axes)
    return TensorSpec(stretched("clip_by_norm", convert_to_tensor(clip_norm).shape, t.shape), t.dtype)


def bitcast(input: Any, type: Any, name: Any = None) -> TensorSpec:
    x, dtype = operand("bitcast", input, NUMERIC), result_dtype("bitcast", type, NUMERIC)
    if dtype.size <= x.dtype.size:
        return TensorSpec(x.shape + [x.dtype.size // dtype.size] * (dtype.size < x.dtype.size), dtype)
    same_size("bitcast", at_least("bitcast", x.shape, 1)[-1], dtype.size // x.dtype.size)
    return TensorSpec(x.shape[:-1], dtype)


# Ranking


def position_dtype(op: str, output_type: Any) -> DType:
    family = INDEX | {"int16", "uint16"} if op == "argmax" else INDEX
    return result_dtype(op, dtypes.int64 if output_type is None else output_type, family)


def position(op: str) -> ShapeRule:
    def rule(input: Any, axis: Any = None, output_type: Any = None, name: Any = None) -> TensorSpec:
        shape = at_least(op, operand(op, input, REAL | BOOL).shape, 1)
        at = axis_in(op, 0 if axis is None else axis, shape.rank)
        return TensorSpec(replaced(shape, at), position_dtype(op, output_type))

    return rule


def _best(op: str, x: Tensor, k: Any, axis: Any, dtype: DType) -> list[TensorSpec]:
    count, at = size_from(op, "k", k), axis_in(op, axis, x.ndim)
    if at is not None and x.shape[at] is not None and (count or 0) > x.shape[at]:
        raise invalid_argument(f"{op}: k is {count}, but axis {at} has {x.shape[at]} elements.")
    return [TensorSpec(replaced(x.shape, at, count), each) for each in (x.dtype, dtype)]


def top_k(
    input: Any, k: Any = 1, sorted: Any = True, index_type: Any = dtypes.int32, name: Any = None
) -> list[TensorSpec]:
    dtype = result_dtype("top_k", index_type, INDEX | {"int16"})
    return _best("top_k", operand("top_k", input, REAL), k, -1, dtype)


def approx_top_k(
    input: Any, k: Any, reduction_dimension: Any = -1, *options: Any, **named: Any
) -> list[TensorSpec]:
    x = operand("approx_top_k", input, FLOAT - {"float64"})
    return _best("approx_top_k", x, k, reduction_dimension, dtypes.int32)


def in_top_k(targets: Any, predictions: Any, k: Any, name: Any = None) -> TensorSpec:
    op = "in_top_k"
    scores = ranked(op, operand(op, convert_to_tensor(predictions, None, dtypes.float32), FLOAT).shape, 2)
    return TensorSpec(same_shape(op, scores[:1], operand(op, targets, INDEX).shape), dtypes.bool)


def invert_permutation(x: Any, name: Any = None) -> TensorSpec:
    x = operand("invert_permutation", x, INDEX)
    return TensorSpec(ranked("invert_permutation", x.shape, 1), x.dtype)


# Counting


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: Any = None,
    axis: Any = None,
    binary_output: Any = False,
) -> TensorSpec:
    op, shape = "bincount", convert_to_tensor(arr).shape
    if weights is not None:
        weights = convert_to_tensor(weights)
        shape, dtype = same_shape(op, shape, weights.shape), weights.dtype
    least = 0 if minlength is None else size_from(op, "minlength", minlength)
    most = None if maxlength is None else size_from(op, "maxlength", maxlength)
    rows = shape[:-1] if axis == -1 else []
    return TensorSpec(rows + [least if least == most else None], result_dtype(op, dtype, ANY))


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: Any = None,
) -> TensorSpec:
    known = None if num_classes is None else static_value(num_classes)
    size = None if known is None else size_from("confusion_matrix", "num_classes", known.astype(int))
    return TensorSpec([size, size], result_dtype("confusion_matrix", dtype, ANY))


def histogram_bins(values: Any, value_range: Any, *options: Any, **named: Any) -> TensorSpec:
    op = "histogram_fixed_width"
    values, limits = convert_alike(op, operand(op, values, REAL), value_range)
    same_size(op, *ranked(op, limits.shape, 1), 2)
    return like(values, dtypes.int32)


def histogram(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: Any = None
) -> TensorSpec:
    op = "histogram_fixed_width"
    histogram_bins(values, value_range)
    return TensorSpec([size_from(op, "nbins", nbins)], index_dtype(op, dtype))


def sobol_sample(
    dim: Any, num_results: Any, skip: Any = 0, dtype: Any = dtypes.float32, name: Any = None
) -> TensorSpec:
    op = "sobol_sample"
    return TensorSpec(
        [size_from(op, "each size", n) for n in (num_results, dim)], result_dtype(op, dtype, FULL_FLOAT)
    )
