"""Reading images at positions that tensors give: boxes, glimpses and projective maps."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import OutOfRangeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check_indices
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import dims_of, static_shape
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.image.arguments import known_size, positive_size, require_rank
from tf2jax_ctrl._ops.math._common import REAL, operand, partials
from tf2jax_ctrl._ops.random.stateful import normal, uniform
from tf2jax_ctrl._ops.shape_rules import same_size

_FLOAT32 = frozenset({"float32"})


def floats(op: str, value: TensorLike) -> Tensor:
    return operand(op, convert_to_tensor(value, dtype_hint=dtypes.float32), _FLOAT32)


def _read(images: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """For each image index, the pixels on a grid of rows and columns. Those outside read the edge."""
    batch, height, width, channels = dims_of(images)
    rows, columns = (
        math.cast(math.clip_by_value(at, 0, size - 1), dtypes.int32)
        for at, size in ((rows, height), (columns, width))
    )
    places = (which[:, None, None] * height + rows[:, :, None]) * width + columns[:, None, :]
    return apply(take, array.reshape(images, [batch * height * width, channels]), places, axis=0)


def _inside(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    down, across = ((at >= 0) & (at <= size - 1) for at, size in zip((rows, columns), dims_of(images)[1:3]))
    return down[:, :, None, None] & across[:, None, :, None]


def _grid(start: Tensor, end: Tensor, size: int, count: int) -> Tensor:
    start, end = start[:, None], end[:, None]
    if count == 1:
        return 0.5 * (start + end) * (size - 1)
    return start * (size - 1) + (end - start) * (size - 1) / (count - 1) * np.arange(count, dtype=np.float32)


def _pixels(image: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return math.cast(_read(image, which, array.stop_gradient(rows), array.stop_gradient(columns)), "float32")


def _interpolated(image: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    def across(down: Tensor) -> Tensor:
        left, right = (_pixels(image, which, down, side(columns)) for side in (math.floor, math.ceil))
        return left + (right - left) * (columns - array.stop_gradient(math.floor(columns)))[:, None, :, None]

    top, bottom = across(math.floor(rows)), across(math.ceil(rows))
    return top + (bottom - top) * (rows - array.stop_gradient(math.floor(rows)))[:, :, None, None]


@partials(lambda xp, t, *_: t, lambda xp, t, *_: t)
def with_slope_of(xp: Namespace, x: Array, other: Array) -> Array:
    """`x`, with the derivative of `x + other`."""
    return x


def _crops_shape(
    image: TensorLike, boxes: TensorLike, box_indices: TensorLike, crop_size: TensorLike, *_: Any, **__: Any
) -> TensorSpec:
    op = "crop_and_resize"
    channels = operand(op, image, REAL).shape.with_rank(4)[3]
    counts = floats(op, boxes).shape.merge_with([None, 4]), convert_to_tensor(box_indices, dtypes.int32).shape
    count = same_size(op, counts[0][0], counts[1].with_rank(1)[0])
    return TensorSpec([count, *known_size(op, "crop_size", crop_size), channels], dtypes.float32)


@operation(
    "image.crop_and_resize", shape=_crops_shape, tf="CropAndResize", no_gradient=("extrapolation_value",)
)
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """For each box `[y1, x1, y2, x2]`, in fractions of the image, a float32 crop of `crop_size`."""
    op = "crop_and_resize"
    image, boxes = operand(op, image, REAL), floats(op, boxes)
    which, size = convert_to_tensor(box_indices, dtypes.int32), positive_size(op, "crop_size", crop_size)
    require_rank(op, "the image", image, 4)
    if method not in ("bilinear", "nearest"):
        raise invalid_argument(f'{op}: the method must be "bilinear" or "nearest", not {method!r}.')
    if which.ndim != 1 or dims_of(boxes) != (*dims_of(which), 4):
        raise invalid_argument(f"{op} needs boxes [n, 4] and indices [n], not {boxes.shape}, {which.shape}.")
    check_indices(op, which, dims_of(image)[0], error=OutOfRangeError)
    rows, columns = (_grid(boxes[:, i], boxes[:, i + 2], dims_of(image)[i + 1], size[i]) for i in (0, 1))

    if method == "bilinear":
        crops = _interpolated(image, which, rows, columns)
    else:
        crops = _pixels(image, which, math.floor(rows + 0.5), math.floor(columns + 0.5))
        if context.recorders or boxes._traced:  # TensorFlow gives the boxes the gradient of "bilinear"
            crops = apply(
                with_slope_of, crops, _interpolated(array.stop_gradient(image), which, rows, columns)
            )
    return array.where(_inside(image, rows, columns), crops, float(extrapolation_value))


def _noise(kind: str, images: Tensor, shape: list[int]) -> Tensor:
    if kind == "zero":
        return array.zeros([])
    low, high = (extreme(images, [1, 2], keepdims=True) for extreme in (math.reduce_min, math.reduce_max))
    if kind == "uniform":
        return low + (high - low) * uniform(shape)
    mean, spread = (moment(images, [1, 2], keepdims=True) for moment in (math.reduce_mean, math.reduce_std))
    return math.clip_by_value(mean + spread * normal(shape), low, high)


def _glimpses_shape(
    input: TensorLike, size: TensorLike, offsets: TensorLike, *_: Any, **__: Any
) -> TensorSpec:
    op = "extract_glimpse"
    images, corners = floats(op, input).shape.with_rank(4), floats(op, offsets).shape.merge_with([None, 2])
    batch = same_size(op, images[0], corners[0])
    return TensorSpec([batch, *known_size(op, "the size", size), images[3]], dtypes.float32)


@operation(
    "image.extract_glimpse",
    shape=_glimpses_shape,
    effects=Effects.RANDOM,
    tf="ExtractGlimpseV2",
    no_gradient=True,
)
def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window of `size` from each image of a batch, with noise where it leaves the image."""
    op = "extract_glimpse"
    images, corner = array.stop_gradient(floats(op, input)), floats(op, offsets)
    require_rank(op, "the input", images, 4)
    size, (batch, *extent, channels) = static_shape(op, size, "the size"), dims_of(images)
    if len(size) != 2 or dims_of(corner) != (batch, 2):
        raise invalid_argument(f"{op} needs two sizes and offsets [{batch}, 2], not {size}, {corner.shape}.")
    if noise not in ("uniform", "gaussian", "zero"):
        raise invalid_argument(f'{op}: noise must be "uniform", "gaussian" or "zero", not {noise!r}.')
    whole, window = np.array(extent, np.float32), np.array(size, np.float32)
    if normalized:
        corner = corner * whole / 2 + whole / 2 - window / 2 if centered else corner * whole
    elif centered:
        corner = corner + whole / 2
    corner = math.cast(corner, dtypes.int32)
    rows, columns = (corner[:, i, None] + array.range(size[i]) for i in (0, 1))
    found = _read(images, array.range(batch), rows, columns)
    return array.where(_inside(images, rows, columns), found, _noise(noise, images, [batch, *size, channels]))


def _folded(xp: Namespace, at: Array, size: int, fill_mode: str) -> Array:
    """The position inside an axis that stands for one outside it."""
    if fill_mode == "CONSTANT":
        return at
    if fill_mode == "REFLECT":
        near = at - 2 * size * xp.trunc(at / (2 * size))
        below = xp.where(near < -size, near + 2 * size, -near - 1)
        at = xp.where(at < 0, below, xp.where(near >= size, 2 * size - near - 1, near))
    elif fill_mode == "WRAP" and size > 1:
        turns = xp.trunc(at / (size - 1))
        at = xp.where(at < 0, at + size * (1 - turns), xp.where(at > size - 1, at - size * turns, at))
    return xp.clip(at, 0, size - 1)


@no_gradient
def project(
    xp: Namespace,
    images: Array,
    transforms: Array,
    fill: Array,
    *,
    size: tuple[int, int],
    bilinear: bool,
    fill_mode: str,
) -> Array:
    """The kernel that reads each output pixel from where its image's eight coefficients send it."""
    batch, height, width, channels = images.shape
    y, x = xp.arange(size[0], dtype=np.float32)[:, None], xp.arange(size[1], dtype=np.float32)
    a, b, c, d, e, f, g, h = (transforms[:, i, None, None] for i in range(8))
    depth = g * x + h * y + 1
    rows = _folded(xp, (d * x + e * y + f) / depth, height, fill_mode)
    columns = _folded(xp, (a * x + b * y + c) / depth, width, fill_mode)
    pixels, fill = images.reshape(-1, channels), fill.astype(images.dtype)
    first = xp.arange(batch, dtype=np.int32)[:, None, None] * height

    def read(down: Array, across: Array) -> Array:
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        down, across = (xp.where(inside, at, 0).astype(np.int32) for at in (down, across))
        return xp.where(inside[..., None], xp.take(pixels, (first + down) * width + across, 0), fill)

    def between(at: Array, low: Array, high: Array) -> Array:
        low, high, at = low.astype(np.float32), high.astype(np.float32), at[..., None]
        return (xp.floor(at) + 1 - at) * low + (at - xp.floor(at)) * high

    if bilinear:
        top, left = xp.floor(rows), xp.floor(columns)
        found = between(
            rows, *(between(columns, read(at, left), read(at, left + 1)) for at in (top, top + 1))
        )
    else:
        found = read(*(xp.trunc(at + xp.copysign(np.float32(0.5), at)) for at in (rows, columns)))
    return xp.where(depth[..., None] == 0, fill, found.astype(images.dtype))
