"""Losses that are computed from logits, and the scaling of losses."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, logaddexp
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.reshaping import broadcast_to, expand_dims, reshape, squeeze
from tf2jax_ctrl._ops.math._common import FLOAT, one_where, operand, partials, widened, zero_where
from tf2jax_ctrl._ops.math.arithmetic import divide_no_nan
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.reductions import log_probabilities, reduce_sum


def _same_shape(op: str, logits: TensorLike, labels: TensorLike, *others: TensorLike) -> list[Tensor]:
    if logits is None or labels is None:
        raise ValueError(f"{op} needs both labels and logits.")
    tensors = convert_alike(op, logits, labels, *others)
    if operand(op, tensors[0], FLOAT).shape != tensors[1].shape:
        raise ValueError(f"{op}: shapes {tensors[0].shape} and {tensors[1].shape} must be the same.")
    return tensors


@widened
def _sigmoid_cross_entropy(xp: Namespace, x: Array, labels: Array) -> Array:
    # `where`, since the slopes of `maximum` and `abs` at 0 would not add up to that of the whole.
    positive = x >= 0
    return zero_where(xp, ~positive, x) - x * labels + xp.log1p(xp.exp(xp.where(positive, -x, x)))


@operation("nn.sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The logistic loss of each element, without overflow."""
    return apply(_sigmoid_cross_entropy, *_same_shape("sigmoid_cross_entropy_with_logits", logits, labels))


@widened
def _weighted_cross_entropy(xp: Namespace, x: Array, labels: Array, weight: Array) -> Array:
    return (1 - labels) * x + (1 + (weight - 1) * labels) * logaddexp(xp, -x, 0)


@operation("nn.weighted_cross_entropy_with_logits")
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


@operation("nn.softmax_cross_entropy_with_logits")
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
    chosen = labels[..., None] == xp.arange(x.shape[-1])
    loss = -xp.sum(zero_where(xp, ~chosen, log_probabilities(xp, x, axis=(x.ndim - 1,))), -1)
    # Where the check of the labels is dropped, a bad one gives NaN, as on TensorFlow's GPU.
    return loss * xp.where(chosen.any(-1), 1, np.nan).astype(x.dtype)


@operation("nn.sparse_softmax_cross_entropy_with_logits")
def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> Tensor:
    """Minus the log-softmax of `logits` at the class that each label names."""
    op = "sparse_softmax_cross_entropy_with_logits"
    x, labels = operand(op, logits, FLOAT), index_tensor(op, labels)
    if not x.ndim or labels.shape != x.shape[:-1]:
        raise ValueError(
            f"{op}: labels {labels.shape} need the shape of logits {x.shape} less its last axis."
        )
    check_indices(op, labels, x.shape[-1])
    return apply(_sparse_cross_entropy, x, labels)


@widened
def _log_poisson_loss(xp: Namespace, x: Array, counts: Array, *, full: bool) -> Array:
    loss = xp.exp(x) - x * counts
    if not full:
        return loss
    small = (counts >= 0) & (counts <= 1)
    counts = one_where(xp, small, counts)
    return loss + zero_where(xp, small, counts * xp.log(counts) - counts + 0.5 * xp.log(2 * np.pi * counts))


@operation("nn.log_poisson_loss")
def log_poisson_loss(
    targets: TensorLike, log_input: TensorLike, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Poisson's negative log-likelihood. The full loss adds Stirling's form of `log(targets!)`."""
    pair = _same_shape("log_poisson_loss", log_input, targets)
    return apply(_log_poisson_loss, *pair, full=bool(compute_full_loss))


@widened
def _l2_loss(xp: Namespace, x: Array) -> Array:
    return xp.sum(x * x) / 2


@operation("nn.l2_loss")
def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of squares."""
    return apply(_l2_loss, operand("l2_loss", t, FLOAT))


@operation("nn.compute_average_loss")
def compute_average_loss(
    per_example_loss: TensorLike, sample_weight: TensorLike = None, global_batch_size: Any = None
) -> Tensor:
    """The sum of the weighted losses over the batch size, by default the length of the first axis."""
    op, losses = "compute_average_loss", convert_to_tensor(per_example_loss)
    dtype = losses.dtype
    if sample_weight is not None:
        losses, weights = cast(losses, dtypes.float32), cast(sample_weight, dtypes.float32)
        if weights.ndim and abs(gap := weights.ndim - losses.ndim) == 1:
            weights = squeeze(weights, -1) if gap > 0 else expand_dims(weights, -1)
        losses = cast(losses * weights, dtype)
    size = convert_to_tensor(len(losses) if global_batch_size is None else global_batch_size)
    if size.ndim or not size.dtype.is_integer:
        raise (ValueError if size.ndim else TypeError)(f"{op}: global_batch_size must be one integer.")
    check(size >= 0, f"{op}: global_batch_size must not be negative.")
    return divide_no_nan(reduce_sum(losses), cast(size, dtype))


@operation("nn.scale_regularization_loss")
def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of the losses over the number of replicas, which is 1."""
    return reduce_sum(regularization_loss) / 1
