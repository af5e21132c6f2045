"""Losses that are computed from logits, and the scaling of losses."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.replicas import replicas_in_sync
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, logaddexp
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.reshaping import broadcast_to, expand_dims, reshape, squeeze
from tf2jax_ctrl._ops.math._common import FLOAT, one_where, operand, partials, widened, zero_where
from tf2jax_ctrl._ops.math.arithmetic import divide_no_nan
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.reductions import log_probabilities, reduce_sum
from tf2jax_ctrl._ops.shape_rules import (
    integer,
)


def _same_shape(op: str, logits: TensorLike, labels: TensorLike, *others: TensorLike) -> list[Tensor]:
    if logits is None or labels is None:
        raise ValueError(f"{op} needs both labels and logits.")
    tensors = convert_alike(op, logits, labels, *others)
    if not operand(op, tensors[0], FLOAT).shape.is_compatible_with(tensors[1].shape):
        raise ValueError(f"{op}: shapes {tensors[0].shape} and {tensors[1].shape} must be the same.")
    return tensors


def _loss_of_each(op: str, *arguments: TensorLike) -> TensorSpec:
    x, labels, *others = _same_shape(op, *arguments)
    shape = broadcast_shapes(op, x.shape.merge_with(labels.shape), *(other.shape for other in others))
    return TensorSpec(shape, x.dtype)


@widened
def _sigmoid_cross_entropy(xp: Namespace, x: Array, labels: Array) -> Array:
    # `where`, since the slopes of `maximum` and `abs` at 0 would not add up to that of the whole.
    positive = x >= 0
    return zero_where(xp, ~positive, x) - x * labels + xp.log1p(xp.exp(xp.where(positive, -x, x)))


def _sigmoid_shape(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> TensorSpec:
    return _loss_of_each("sigmoid_cross_entropy_with_logits", logits, labels)


@operation("nn.sigmoid_cross_entropy_with_logits", shape=_sigmoid_shape)
def sigmoid_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The logistic loss of each element, without overflow."""
    return apply(_sigmoid_cross_entropy, *_same_shape("sigmoid_cross_entropy_with_logits", logits, labels))


@widened
def _weighted_cross_entropy(xp: Namespace, x: Array, labels: Array, weight: Array) -> Array:
    return (1 - labels) * x + (1 + (weight - 1) * labels) * logaddexp(xp, -x, 0)


def _weighted_shape(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: str | None = None
) -> TensorSpec:
    return _loss_of_each("weighted_cross_entropy_with_logits", logits, labels, pos_weight)


@operation("nn.weighted_cross_entropy_with_logits", shape=_weighted_shape)
def weighted_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: str | None = None
) -> Tensor:
    """The logistic loss, with the term for positive labels multiplied by `pos_weight`."""
    op = "weighted_cross_entropy_with_logits"
    return apply(_weighted_cross_entropy, *_same_shape(op, logits, labels, pos_weight))


def _logit_slope(xp: Namespace, t: Array, z: Array, x: Array, labels: Array, *, axis: int) -> Array:
    # TensorFlow's slope takes the labels to sum to 1, whether they do or not.
    return xp.sum(t * (xp.exp(log_probabilities(xp, x, axis=(axis,))) - labels), axis)


def _label_slope(xp: Namespace, t: Array, z: Array, x: Array, labels: Array, *, axis: int) -> Array:
    return xp.sum(t * -log_probabilities(xp, x, axis=(axis,)), axis)


@partials(_logit_slope, _label_slope)
@widened
def _softmax_cross_entropy(xp: Namespace, x: Array, labels: Array, *, axis: int) -> Array:
    return -xp.sum(labels * log_probabilities(xp, x, axis=(axis,)), axis)


def _softmax_shape(
    labels: TensorLike, logits: TensorLike, axis: Any = -1, name: str | None = None
) -> TensorSpec:
    op = "softmax_cross_entropy_with_logits"
    x, labels, at = (
        operand(op, logits, FLOAT),
        convert_to_tensor(labels),
        integer(op, "the axis", -1 if axis is None else axis),
    )
    if x.ndim is None or at is None:
        return TensorSpec(x.ndim and [None] * (x.ndim - 1), x.dtype)
    at, dims = static_axis(op, at, x.ndim), x.shape.as_list()
    if labels.ndim == x.ndim:
        broadcast_shapes(op, x.shape[at : at + 1], labels.shape[at : at + 1])
    if labels.ndim == x.ndim == 2:
        dims = broadcast_shapes(op, x.shape, labels.shape).as_list()
    return TensorSpec(dims[:at] + dims[at + 1 :], x.dtype)


@operation("nn.softmax_cross_entropy_with_logits", shape=_softmax_shape, tf="SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: int = -1, name: str | None = None
) -> Tensor:
    """The cross entropy from each distribution in `labels` to the softmax of `logits`."""
    op = "softmax_cross_entropy_with_logits"
    x = operand(op, logits, FLOAT)
    labels = cast(labels, x.dtype)
    at = static_axis(op, -1 if axis is None else axis, x.ndim)
    if labels.shape != x.shape:
        labels = _in_rows(op, labels, x, at)
    return apply(_softmax_cross_entropy, x, labels, axis=at)


def _in_rows(op: str, labels: Tensor, x: Tensor, axis: int) -> Tensor:
    """Labels in the shape of the logits, if they have as many rows or broadcast to them."""
    if axis == x.ndim - 1 and labels.shape[-1:] == x.shape[-1:] and labels._value.size == x._value.size:
        return reshape(labels, x.shape)
    if labels.ndim > x.ndim or any(m not in (1, n) for m, n in zip(labels.shape[::-1], x.shape[::-1])):
        raise invalid_argument(f"{op}: labels {labels.shape} do not broadcast to logits {x.shape}.")
    return broadcast_to(labels, x.shape)


@widened
def _sparse_cross_entropy(xp: Namespace, x: Array, labels: Array) -> Array:
    chosen = labels[..., None] == xp.arange(x.shape[-1], dtype=np.promote_types(labels.dtype, np.int32))
    loss = -xp.sum(zero_where(xp, ~chosen, log_probabilities(xp, x, axis=(x.ndim - 1,))), -1)
    # Where the check of the labels is dropped, a bad one gives NaN, as on TensorFlow's GPU.
    return loss * xp.where(chosen.any(-1), *np.array([1, np.nan], x.dtype))


def _sparse_operands(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    op = "sparse_softmax_cross_entropy_with_logits"
    x, labels = operand(op, logits, FLOAT), index_tensor(op, labels)
    if x.ndim == 0 or not labels.shape.is_compatible_with(x.shape[:-1]):
        raise ValueError(
            f"{op}: labels {labels.shape} need the shape of logits {x.shape} less its last axis."
        )
    return labels, x


def _sparse_shape(labels: TensorLike, logits: TensorLike, name: str | None = None) -> TensorSpec:
    labels, x = _sparse_operands(labels, logits)
    return TensorSpec(labels.shape.merge_with(x.shape[:-1]), x.dtype)


@operation(
    "nn.sparse_softmax_cross_entropy_with_logits",
    shape=_sparse_shape,
    tf="SparseSoftmaxCrossEntropyWithLogits",
)
def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> Tensor:
    """Minus the log-softmax of `logits` at the class that each label names."""
    labels, x = _sparse_operands(labels, logits)
    check_indices("sparse_softmax_cross_entropy_with_logits", labels, x.shape[-1])
    return apply(_sparse_cross_entropy, x, labels)


@widened
def _log_poisson_loss(xp: Namespace, x: Array, counts: Array, *, full: bool) -> Array:
    loss = xp.exp(x) - x * counts
    if not full:
        return loss
    small = (counts >= 0) & (counts <= 1)
    counts = one_where(xp, small, counts)
    return loss + zero_where(xp, small, counts * xp.log(counts) - counts + 0.5 * xp.log(2 * np.pi * counts))


def _poisson_shape(targets: TensorLike, log_input: TensorLike, *_: Any, **__: Any) -> TensorSpec:
    return _loss_of_each("log_poisson_loss", log_input, targets)


@operation("nn.log_poisson_loss", shape=_poisson_shape)
def log_poisson_loss(
    targets: TensorLike, log_input: TensorLike, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Poisson's negative log-likelihood. The full loss adds Stirling's form of `log(targets!)`."""
    pair = _same_shape("log_poisson_loss", log_input, targets)
    return apply(_log_poisson_loss, *pair, full=bool(compute_full_loss))


@widened
def _l2_loss(xp: Namespace, x: Array) -> Array:
    return xp.sum(x * x) / 2


def _l2_shape(t: TensorLike, name: str | None = None) -> TensorSpec:
    return TensorSpec([], operand("l2_loss", t, FLOAT).dtype)


@operation("nn.l2_loss", shape=_l2_shape, tf="L2Loss")
def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of squares."""
    return apply(_l2_loss, operand("l2_loss", t, FLOAT))


def _batch_size(size: TensorLike) -> Tensor:
    size = convert_to_tensor(size)
    if size.ndim or not size.dtype.is_integer:
        error = ValueError if size.ndim else TypeError
        raise error("compute_average_loss: global_batch_size must be one integer.")
    return size


def _average_shape(
    per_example_loss: TensorLike, sample_weight: TensorLike = None, global_batch_size: Any = None
) -> TensorSpec:
    if global_batch_size is not None:
        _batch_size(global_batch_size)
    return TensorSpec([], convert_to_tensor(per_example_loss).dtype)


@operation("nn.compute_average_loss", shape=_average_shape)
def compute_average_loss(
    per_example_loss: TensorLike, sample_weight: TensorLike = None, global_batch_size: Any = None
) -> Tensor:
    """The sum of the weighted losses over the batch size, by default that of all replicas together."""
    op, losses = "compute_average_loss", convert_to_tensor(per_example_loss)
    dtype = losses.dtype
    if sample_weight is not None:
        losses, weights = cast(losses, dtypes.float32), cast(sample_weight, dtypes.float32)
        if weights.ndim and abs(gap := weights.ndim - losses.ndim) == 1:
            weights = squeeze(weights, -1) if gap > 0 else expand_dims(weights, -1)
        losses = cast(losses * weights, dtype)
    size = _batch_size(len(losses) * replicas_in_sync() if global_batch_size is None else global_batch_size)
    check(size >= 0, f"{op}: global_batch_size must not be negative.")
    return divide_no_nan(reduce_sum(losses), cast(size, dtype))


@operation("nn.scale_regularization_loss", shape=FROM_PARTS)
def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of the losses over the number of replicas."""
    return reduce_sum(regularization_loss) / replicas_in_sync()
