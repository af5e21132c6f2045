"""The loss of connectionist temporal classification, for dense labels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, logaddexp
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.creation import sequence_mask
from tf2jax_ctrl._ops.array.reshaping import transpose
from tf2jax_ctrl._ops.array.selection import where
from tf2jax_ctrl._ops.math._common import FLOAT, operand, widened
from tf2jax_ctrl._ops.math.reductions import log_probabilities
from tf2jax_ctrl._ops.shape_rules import same_size

# TensorFlow's logarithm of an impossible start, which keeps the loss of an impossible label finite.
_IMPOSSIBLE = float(np.log(1e-307))


def _fold(xp: Namespace, step: Callable[[Array, Any], Array], state: Array, *rows: Array) -> Array:
    if xp is np:
        return functools.reduce(step, zip(*rows), state)
    return lax().scan(lambda state, row: (step(state, row), None), state, rows)[0]


@widened
def _ctc_loss(
    xp: Namespace, logits: Array, labels: Array, lengths: Array, frames: Array, *, blank: int
) -> Array:
    # The states are a blank, the first label, a blank, and so on.
    states = np.arange(2 * labels.shape[1] + 1)
    padded = xp.pad(xp.clip(labels, 0, logits.shape[-1] - 1), [(0, 0), (0, 1)])
    classes = xp.where(states % 2 == 1, padded[:, states // 2], blank)
    may_skip = (states % 2 == 1) & (states > 1) & (classes != xp.roll(classes, 2, 1))
    emissions = xp.take_along_axis(log_probabilities(xp, logits, axis=(2,)), classes[None], 2)

    def step(reach: Array, frame: Any) -> Array:
        emission, running = frame
        arrived = logaddexp(xp, reach, xp.where(states > 0, xp.roll(reach, 1, 1), -np.inf))
        arrived = logaddexp(xp, arrived, xp.where(may_skip, xp.roll(reach, 2, 1), -np.inf))
        return xp.where(running[:, None], arrived + emission, reach)

    start = xp.broadcast_to(np.where(states, _IMPOSSIBLE, 0).astype(logits.dtype), classes.shape)
    reach = _fold(xp, step, start, emissions, xp.arange(len(logits))[:, None] < frames)
    on_blank, on_label = (
        xp.take_along_axis(reach, xp.maximum(2 * lengths[:, None] - i, 0), 1) for i in (0, 1)
    )
    return -logaddexp(xp, on_blank[:, 0], xp.where(lengths > 0, on_label[:, 0], -np.inf))


def _ctc_loss_shape(
    labels: TensorLike,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    *_: Any,
    **__: Any,
) -> TensorSpec:
    logits = operand("ctc_loss", logits, FLOAT)
    given = zip((labels, label_length, logit_length), (2, 1, 1))
    sizes = [index_tensor("ctc_loss", x).shape.with_rank(rank)[0] for x, rank in given]
    batch = logits.shape.with_rank(3)[1 if logits_time_major else 0]
    return TensorSpec([same_size("ctc_loss", batch, *sizes)], logits.dtype)


@operation("nn.ctc_loss", shape=_ctc_loss_shape)
def ctc_loss(
    labels: TensorLike,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each row of `labels`. `unique` is a hint with no effect."""
    op = "ctc_loss"
    logits = operand(op, logits, FLOAT)
    labels, lengths, frames = (index_tensor(op, x) for x in (labels, label_length, logit_length))
    if logits.ndim == 3 and not logits_time_major:
        logits = transpose(logits, (1, 0, 2))
    if (logits.ndim, labels.ndim) != (3, 2) or len(
        {logits.shape[1:2], labels.shape[:1], lengths.shape, frames.shape}
    ) > 1:
        raise invalid_argument(
            f"{op} needs labels [batch, length], logits [time, batch, classes] and two lengths [batch], not "
            f"{labels.shape}, {logits.shape}, {lengths.shape} and {frames.shape}."
        )
    blank, count = 0 if blank_index is None else static_int(op, "blank_index", blank_index), logits.shape[2]
    if not -count <= blank < count:
        raise invalid_argument(f"{op}: blank_index {blank} is not one of {count} classes.")
    check_indices(f"{op} (label_length)", lengths, labels.shape[1] + 1)
    check_indices(op, where(sequence_mask(lengths, labels.shape[1]), labels, 0), count)
    return apply(_ctc_loss, logits, labels, lengths, frames, blank=blank % count)
