"""Non-max suppression: keeping the best of each group of overlapping boxes `[y1, x1, y2, x2]`.

The padded form compiles. The others keep as many boxes as the data decides, and run on the host.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply_many
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, no_gradient
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.image.arguments import known, require_rank
from tf2jax_ctrl._ops.image.sampling import floats
from tf2jax_ctrl._ops.math._common import FLOAT, operand

_INDICES = TensorSpec([None], dtypes.int32)


class CombinedNonMaxSuppression(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def _expect(ok: Any, message: str) -> None:
    if not ok:
        raise InvalidArgumentError(None, None, message)


def _areas(xp: Namespace, box: Array, boxes: Array) -> tuple[Array, Array]:
    """The intersection and the union of `box` with each of `boxes`."""
    sides = xp.maximum(xp.minimum(box[..., 2:], boxes[..., 2:]) - xp.maximum(box[..., :2], boxes[..., :2]), 0)
    shared = sides[..., 0] * sides[..., 1]
    own, others = ((b[..., 2] - b[..., 0]) * (b[..., 3] - b[..., 1]) for b in (box, boxes))
    return shared, own + others - shared


def _overlaps_of(boxes: np.ndarray) -> Callable[[int, np.ndarray], np.ndarray]:
    corners = np.sort(boxes.astype(np.float32).reshape(-1, 2, 2), 1).reshape(-1, 4)

    def overlaps(best: int, others: np.ndarray) -> np.ndarray:
        shared, union = _areas(np, corners[best], corners[others])
        return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)

    return overlaps


def _greedy(
    overlaps: Callable[[int, np.ndarray], np.ndarray],
    scores: np.ndarray,
    limit: Any,
    threshold: Any,
    least_score: Any,
    sigma: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The kept boxes and their scores. With a `sigma`, overlap lowers a score and removes nothing."""
    _expect(limit >= 0, f"Non-max suppression cannot keep {limit} boxes.")
    scores, kept = scores.copy(), list[int]()
    left = np.flatnonzero(scores > least_score)
    while left.size and len(kept) < limit:
        kept.append(left[scores[left].argmax()])
        left = left[left != kept[-1]]
        found = overlaps(kept[-1], left)
        if sigma > 0:
            scores[left] *= np.exp(-0.5 / sigma * found * found)
        left = left[scores[left] > least_score if sigma > 0 else ~(found > threshold)]
    return np.array(kept, np.int32), scores[kept]


def _suppress(op: str, boxes: np.ndarray, scores: np.ndarray, *options: Any) -> tuple[np.ndarray, np.ndarray]:
    _, threshold, _, sigma = options
    _expect(boxes.shape == (len(scores), 4), f"{op}: boxes {boxes.shape} need shape ({len(scores)}, 4).")
    _expect(0 <= threshold <= 1, f"{op}: iou_threshold must be in [0, 1], not {threshold}.")
    _expect(sigma >= 0, f"{op}: soft_nms_sigma must not be negative, and is {sigma}.")
    return _greedy(_overlaps_of(boxes), scores, *options)


def _arguments(op: str, matrix: TensorLike, scores: TensorLike, limit: Any, *levels: Any) -> list[Tensor]:
    matrix, scores = (
        operand(op, convert_to_tensor(x, dtype_hint="float32"), FLOAT) for x in (matrix, scores)
    )
    require_rank(op, "the first argument", matrix, 2)
    require_rank(op, "scores", scores, 1)
    scalars = [
        convert_to_tensor(limit, dtypes.int32),
        *(convert_to_tensor(x, None, "float32") for x in levels),
    ]
    for scalar in scalars:
        require_rank(op, "a size or a threshold", scalar, 0)
    return [matrix, scores, *scalars]


def _select(op: str, *arguments: Any) -> list[Tensor]:
    inputs = _arguments(op, *arguments)
    if not inputs[0].shape.is_compatible_with([*inputs[1].shape.with_rank(1), 4]):
        raise invalid_argument(
            f"{op} needs boxes [n, 4] and scores [n], not {inputs[0].shape}, {inputs[1].shape}."
        )
    specs = [_INDICES, TensorSpec([None], inputs[1].dtype)]
    return on_host(op, functools.partial(_suppress, op), inputs, specs)


@operation("image.non_max_suppression", shape=FROM_PARTS, tf="NonMaxSuppressionV3")
def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the boxes, best first, that overlap no better one by more than `iou_threshold`."""
    return _select("non_max_suppression", boxes, scores, max_output_size, iou_threshold, score_threshold, 0)[
        0
    ]


@operation("image.non_max_suppression_with_scores", shape=FROM_PARTS, tf="NonMaxSuppressionV5")
def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Also the scores. With a positive sigma, overlap lowers them instead (Bodla et al., 2017)."""
    options = max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    indices, kept = _select("non_max_suppression_with_scores", boxes, scores, *options)
    return indices, kept


def non_max_suppression_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    overlap_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, for a square matrix of overlaps."""
    op = "non_max_suppression_overlaps"

    def select(matrix: np.ndarray, scores: np.ndarray, *options: Any) -> tuple[np.ndarray]:
        _expect(matrix.shape == scores.shape * 2, f"{op}: overlaps {matrix.shape} need {scores.shape * 2}.")
        return _greedy(lambda best, others: matrix[others, best], scores, *options)[:1]

    inputs = _arguments(op, overlaps, scores, max_output_size, overlap_threshold, score_threshold)
    return on_host(op, select, inputs, [_INDICES])[0]


def _combine(
    boxes: np.ndarray,
    scores: np.ndarray,
    each: Any,
    total: Any,
    *levels: Any,
    pad_per_class: bool,
    clip: bool,
) -> list[np.ndarray]:
    op, (batch, count, classes) = "combined_non_max_suppression", scores.shape
    _expect(
        boxes.shape in ((batch, count, 1, 4), (batch, count, classes, 4)),
        f"{op}: boxes {boxes.shape} need shape ({batch}, {count}, 1 or {classes}, 4).",
    )
    _expect(each > 0 and total > 0, f"{op}: the two sizes must be positive, not {each} and {total}.")
    boxes, size = (
        np.broadcast_to(boxes, (*scores.shape, 4)),
        min(total, each * classes) if pad_per_class else total,
    )
    found = [np.zeros((batch, size, *tail), np.float32) for tail in ((4,), (), ())]
    counts = np.zeros(batch, np.int32)
    for i in range(batch):
        kept = [_suppress(op, boxes[i, :, c], scores[i, :, c], each, *levels, 0)[0] for c in range(classes)]
        pairs = np.array([(box, c) for c in range(classes) for box in kept[c]], int).reshape(-1, 2)
        box, label = pairs[np.argsort(-scores[i, *pairs.T], kind="stable")[:size]].T
        counts[i] = len(box)
        for result, values in zip(found, (boxes[i, box, label], scores[i, box, label], label)):
            result[i, : len(box)] = values
    return [found[0].clip(0, 1) if clip else found[0], *found[1:], counts]


@operation("image.combined_non_max_suppression", shape=FROM_PARTS, tf="CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: TensorLike,
    max_total_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> CombinedNonMaxSuppression:
    """Suppresses within each class of each image, and gives the best boxes of all classes, padded."""
    op = "combined_non_max_suppression"
    boxes, scores = floats(op, boxes), floats(op, scores)
    require_rank(op, "boxes", boxes, 4)
    require_rank(op, "scores", scores, 3)
    sizes = [convert_to_tensor(size, dtypes.int32) for size in (max_output_size_per_class, max_total_size)]
    (batch, _, classes), each, size = (
        scores.shape.with_rank(3),
        *map(known, (max_output_size_per_class, max_total_size)),
    )
    if pad_per_class:
        size = size and each and classes and min(size, each * classes)
    specs = [TensorSpec([batch, size, *tail], dtypes.float32) for tail in ((4,), (), ())]
    run = functools.partial(_combine, pad_per_class=pad_per_class, clip=clip_boxes)
    inputs = [boxes, scores, *sizes, floats(op, iou_threshold), floats(op, score_threshold)]
    return CombinedNonMaxSuppression(*on_host(op, run, inputs, [*specs, TensorSpec([batch], dtypes.int32)]))


@no_gradient
def _suppress_padded(
    xp: Namespace,
    boxes: Array,
    scores: Array,
    threshold: Array,
    least_score: Array,
    *,
    size: int,
    ranked: bool,
    ordered: bool,
) -> tuple[Array, Array]:
    *batch, count, _ = boxes.shape
    if not (size and boxes.size):
        return xp.zeros((*batch, size), np.int32), xp.zeros(batch, np.int32)
    boxes, scores = boxes.reshape(-1, count, 4).astype(np.float32), scores.reshape(-1, count)
    if not ordered:
        boxes = xp.concatenate([f(boxes[..., :2], boxes[..., 2:]) for f in (xp.minimum, xp.maximum)], -1)
    places, rows = xp.arange(count), xp.arange(len(boxes))
    ranks = xp.broadcast_to(places, scores.shape) if ranked else xp.argsort(xp.argsort(-scores, stable=True))

    def step(left: Array, _: Any) -> tuple[Array, Array]:
        best = xp.argmin(xp.where(left, ranks, count), -1)
        shared, union = _areas(xp, boxes[rows, best][:, None], boxes)
        beaten = (shared > 0) & (shared / (union + 1e-8) >= threshold)
        return left & ~beaten & (places != best[:, None]), xp.where(left.any(-1), best, -1)

    # As in TensorFlow, a box with no positive coordinate is padding.
    left = (boxes > 0).any(-1) & ((scores > least_score) | (least_score == -np.inf))
    if xp is np:
        kept = np.empty((size, len(boxes)), np.int32)
        for i in range(size):
            left, kept[i] = step(left, None)
    else:
        kept = lax().scan(step, left, length=size)[1]
    kept = kept.T.reshape(*batch, size)
    return xp.maximum(kept, 0).astype(np.int32), (kept >= 0).sum(-1, dtype=np.int32)


def _padded_shape(boxes: Tensor, scores: Tensor, size: Any, *_: Any, **__: Any) -> list[TensorSpec]:
    batch = boxes.shape.merge_with(scores.shape + [4])[:-2]
    return [TensorSpec(batch + [known(size)], dtypes.int32), TensorSpec(batch, dtypes.int32)]


@operation("image.padded", shape=_padded_shape, no_gradient=True)
def _padded(boxes: Tensor, scores: Tensor, size: Any, levels: list[Tensor], **options: bool) -> list[Tensor]:
    op, size = "non_max_suppression_padded", static_int("non_max_suppression_padded", "the size", size)
    wanted = (*dims_of(scores), 4)
    _expect(scores.ndim and dims_of(boxes) == wanted, f"{op}: boxes {boxes.shape} need shape {wanted}.")
    _expect(size >= 0, f"{op} cannot keep {size} boxes.")
    return apply_many(_suppress_padded, boxes, scores, *levels, size=size, **options)


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """The kept indices and their number, for any batch axes. An overlap of `iou_threshold` removes a box.

    With `pad_to_max_output_size`, zeros fill the rest and the call compiles. `tile_size` is a hint.
    """
    op = "non_max_suppression_padded"
    boxes, scores = operand(op, boxes, FLOAT), operand(op, scores, FLOAT)
    if not pad_to_max_output_size and boxes.ndim is None:
        boxes = ensure_shape(boxes, [None, 4])
    if not pad_to_max_output_size and (boxes.shape.rank or 0) > 2:
        raise ValueError(f"{op}: a batch of shape {boxes.shape} needs pad_to_max_output_size=True.")
    levels = [convert_to_tensor(x, dtype_hint=dtypes.float32) for x in (iou_threshold, score_threshold)]
    options = {"ranked": bool(sorted_input), "ordered": bool(canonicalized_coordinates)}
    indices, count = _padded(boxes, scores, max_output_size, levels, **options)
    return indices if pad_to_max_output_size else indices[:count], count
