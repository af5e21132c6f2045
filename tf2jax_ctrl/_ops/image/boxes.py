"""Drawing boxes `[y1, x1, y2, x2]`, and choosing a random crop that covers one. Both run on the host."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.image.arguments import require_rank
from tf2jax_ctrl._ops.image.sampling import floats
from tf2jax_ctrl._ops.math._common import FLOAT, INTEGER, operand
from tf2jax_ctrl._ops.random import philox
from tf2jax_ctrl._ops.random.shape_rules import STREAM, require_seed
from tf2jax_ctrl._ops.random.state import source

_f32 = np.float32
_COLOURS = np.array(
    [
        *([1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0.5, 0, 0.5, 1]),
        *([0.5, 0.5, 0, 1], [0.5, 0, 0, 1], [0, 0, 0.5, 1], [0, 1, 1, 1], [1, 0, 1, 1]),
    ],
    _f32,
)


def _draw(images: np.ndarray, boxes: np.ndarray, colours: np.ndarray) -> list[np.ndarray]:
    batch, height, width, channels = images.shape
    if channels not in (1, 3, 4) or boxes.shape[::2] != (batch, 4):
        raise invalid_argument(
            f"draw_bounding_boxes needs 1, 3 or 4 channels and boxes [{batch}, n, 4], not the shapes "
            f"{images.shape} and {boxes.shape}."
        )
    if colours.ndim != 2 or colours.shape[1] < channels:
        raise invalid_argument(f"draw_bounding_boxes needs colors [n, {channels}], not {colours.shape}.")
    images, (y, x) = images.copy(), np.ogrid[:height, :width]
    for image, corners in zip(images, np.trunc(boxes * np.array([height - 1, width - 1] * 2, _f32))):
        for (top, left, bottom, right), colour in zip(
            corners, itertools.cycle(colours if colours.size else _COLOURS)
        ):
            inside = (top <= y) & (y <= bottom) & (left <= x) & (x <= right)
            image[inside & ((y == top) | (y == bottom) | (x == left) | (x == right))] = colour[:channels]
    return [images]


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, colors: TensorLike, name: str | None = None
) -> Tensor:
    """A batch with the outline of each box on it, in the next of `colors`."""
    op = "draw_bounding_boxes"
    inputs = [
        operand(op, images, FLOAT),
        floats(op, boxes),
        floats(op, _COLOURS if colors is None else colors),
    ]
    require_rank(op, "images", inputs[0], 4)
    require_rank(op, "boxes", inputs[1], 3)
    return on_host(op, _draw, inputs, [TensorSpec(inputs[0].shape, inputs[0].dtype)])[0]


class SampleDistortedBoundingBox(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


class _Dice:
    """The words of a Philox stream, one at a time."""

    def __init__(self, stream: np.ndarray) -> None:
        self._words = self._generate(stream)

    @staticmethod
    def _generate(stream: np.ndarray) -> Iterator[int]:
        for start in itertools.count(0, 16):
            with np.errstate(over="ignore"):
                blocks = philox.blocks(stream, np.arange(start, start + 16, dtype=np.uint32))
            yield from np.stack(blocks, -1).ravel().tolist()

    def fraction(self) -> np.float32:
        return _f32(next(self._words) % 2**23 / 2**23)

    def below(self, n: int) -> int:
        """Unbiased: the lowest words, which would favour some results, are passed over."""
        return next(word for word in self._words if word >= 2**32 % n) % n


def _attempt(
    dice: _Dice, height: int, width: int, ratios: np.ndarray, shares: np.ndarray
) -> tuple[int, int, int, int] | None:
    """The corners of a crop with a random aspect ratio, if one of an allowed area fits."""
    ratio = dice.fraction() * (ratios[1] - ratios[0]) + ratios[0]
    least, most = shares * _f32(width) * _f32(height)

    def across(rows: int) -> int:
        return round(_f32(rows) * ratio)

    shortest, tallest = (round(np.sqrt(area / ratio)) for area in (least, most))
    if across(tallest) > width:
        tallest = math.floor((width + 0.5 - 1e-7) / float(ratio))
        tallest -= across(tallest) > width
    rows = tallest = min(tallest, height)
    if shortest < tallest:
        rows = shortest + dice.below(tallest - shortest + 1)
    rows += int(rows * across(rows) < least)
    rows -= int(rows * across(rows) > most)
    columns = across(rows)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top, left = (dice.below(spare) if spare else 0 for spare in (height - rows, width - columns))
    return top, left, top + rows, left + columns


def _covers(crop: Sequence[int], boxes: np.ndarray, share: Any) -> bool:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1).astype(_f32)
    shared = (np.minimum(boxes[:, 2:], crop[2:]) - np.maximum(boxes[:, :2], crop[:2])).clip(0).prod(-1)
    return bool((shared[areas >= 1].astype(_f32) / areas[areas >= 1] >= share).any())


class _Options(NamedTuple):
    op: str
    aspect_ratio_range: Any
    area_range: Any
    max_attempts: int | None
    use_image: bool | None

    @property
    def attempts(self) -> int:
        return 100 if self.max_attempts is None else self.max_attempts

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        ratios = np.array([0.75, 1.33] if self.aspect_ratio_range is None else self.aspect_ratio_range, _f32)
        shares = np.array([0.05, 1] if self.area_range is None else self.area_range, _f32)
        if not (ratios.shape == shares.shape == (2,) and min(*ratios, *shares) > 0 and max(shares) <= 1):
            raise invalid_argument(
                f"{self.op} needs two positive aspect ratios and two areas in (0, 1], not {ratios}, {shares}."
            )
        if self.attempts < 1:
            raise invalid_argument(f"{self.op}: max_attempts must be positive, not {self.attempts}.")
        return ratios, shares


def _sample(
    options: _Options, stream: np.ndarray, shape: np.ndarray, boxes: np.ndarray, share: np.ndarray
) -> list[np.ndarray]:
    op, ranges, dice = options.op, options.ranges(), _Dice(stream)
    if shape.shape != (3,) or shape[:2].min() < 1 or boxes.shape[2] != 4 or share < 0:
        raise invalid_argument(
            f"{op} needs a positive [height, width, channels], boxes [batch, n, 4] and a min_object_covered "
            f"of 0 or more, not {shape}, shape {boxes.shape} and {share}."
        )
    if not ((boxes >= 0) & (boxes <= 1)).all():
        raise invalid_argument(f"{op}: the boxes' coordinates must be in [0, 1].")
    if not (boxes.size or options.use_image):
        raise invalid_argument(f"{op} was given no box. Pass use_image_if_no_bounding_boxes=True.")
    height, width = shape[:2].tolist()
    scale = np.array([height, width] * 2, _f32)
    objects = ((boxes.reshape(-1, 4) if boxes.size else np.array([[0, 0, 1, 1]], _f32)) * scale).astype(int)
    crops = (_attempt(dice, height, width, *ranges) for _ in range(options.attempts))
    crop = next((c for c in crops if c and _covers(c, objects, share)), (0, 0, height, width))
    begin, size = [*crop[:2], 0], [crop[2] - crop[0], crop[3] - crop[1], -1]
    return [np.array(begin), np.array(size), (np.array(crop, _f32) / scale).reshape(1, 1, 4)]


def _distorted(
    options: _Options, stream: Tensor, shape: TensorLike, boxes: TensorLike, share: TensorLike
) -> SampleDistortedBoundingBox:
    op = options.op
    inputs = [stream, operand(op, shape, INTEGER), floats(op, boxes), floats(op, share)]
    require_rank(op, "bounding_boxes", inputs[2], 3)
    specs = [*[TensorSpec([3], inputs[1].dtype)] * 2, TensorSpec([1, 1, 4], dtypes.float32)]
    return SampleDistortedBoundingBox(*on_host(op, functools.partial(_sample, options), inputs, specs))


@operation("image.next_stream", shape=lambda *_: STREAM, effects=Effects.RANDOM)
def _next_stream(seed: int | None, attempts: int, options: str) -> Tensor:
    """As in TensorFlow, each set of options has a stream, which moves on by one block for each attempt."""
    return source(seed, "sample_distorted_bounding_box", options)(attempts / philox.BLOCKS_PER_ELEMENT)


@operation("image.stream_of", shape=lambda seed: STREAM)
def _stream_of(seed: Tensor) -> Tensor:
    return apply(philox.from_seed, require_seed("stateless_sample_distorted_bounding_box", seed))


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int = 0,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """A random crop that covers enough of one of the boxes, for `tf.slice`; or else the whole image."""
    op = "sample_distorted_bounding_box"
    options = _Options(op, aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes)
    described = [each.tolist() for each in options.ranges()], options.attempts, bool(options.use_image)
    stream = _next_stream(seed or None, options.attempts, repr(described))
    return _distorted(options, stream, image_size, bounding_boxes, min_object_covered)


def stateless_sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: TensorLike,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """`sample_distorted_bounding_box`, decided by two integers."""
    op = "stateless_sample_distorted_bounding_box"
    options = _Options(op, aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes)
    stream = _stream_of(require_seed(op, seed))
    return _distorted(options, stream, image_size, bounding_boxes, min_object_covered)
