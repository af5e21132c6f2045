"""How the ops on images are written."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._library.raw_ops.nn_rules import RESIZES
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writes
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.linalg.products import tensordot


@writes("image.resample")
def _resample(
    images: Any, size: Any, method: str, antialias: bool, half_pixel: bool, align_corners: bool
) -> Any:
    if method not in RESIZES or (antialias and method not in ("nearest", "area")):
        raise NotImplementedError(f"it has method={method!r} and antialias={antialias}")
    is_one = sizes.rank_of("resize", images) == 3
    attrs = {"align_corners": align_corners} | (
        {} if method == "area" else {"half_pixel_centers": half_pixel}
    )
    resized = raw(RESIZES[method], images[None] if is_one else images, size, **attrs)
    return resized[0] if is_one else resized


@writes("image.crop")
def _crop(image: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
    batch = sizes.rank_of("crop", image) - 3
    return array.slice(image, [*[0] * batch, top, left, 0], [*[-1] * batch, height, width, -1])


@writes("projective.transform")
def _transform(images: Any, transforms: Any, size: Any, fill: Any, options: dict[str, Any]) -> Any:
    attrs = {
        "interpolation": "BILINEAR" if options["bilinear"] else "NEAREST",
        "fill_mode": options["fill_mode"],
    }
    return raw("ImageProjectiveTransformV3", images, transforms, size, fill, **attrs)


writes("image.grayscale_to_rgb")(lambda images: array.concat([images] * 3, -1))


@writes("image.non_max_suppression_with_scores")
def _suppress(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any,
    score_threshold: Any,
    soft_nms_sigma: Any,
) -> Any:
    return raw(
        "NonMaxSuppressionV5", boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    )[:2]


@writes("image.pad")
def _pad(image: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
    batch, shape = sizes.rank_of("pad_to_bounding_box", image) - 3, array.shape(image)
    top, left, height, width = (math.cast(x, dtypes.int32) for x in (top, left, height, width))
    margins = [[top, height - top - shape[-3]], [left, width - left - shape[-2]]]
    return array.pad(image, [*[[0, 0]] * batch, *margins, [0, 0]])


@writes("image.crop_or_pad")
def _crop_or_pad(image: Any, height: Any, width: Any) -> Any:
    old, new = array.shape(image)[-3:-1], array.stack([math.cast(x, dtypes.int32) for x in (height, width)])
    kept = math.minimum(old, new)
    middle = _crop(image, *array.unstack((old - kept) // 2, 2), *array.unstack(kept, 2))
    return _pad(middle, *array.unstack((new - kept) // 2, 2), *array.unstack(new, 2))


@writes("image.per_image_standardization")
def _standardize(image: Any) -> Any:
    image, axes = math.cast(image, dtypes.float32), [-3, -2, -1]
    least = math.rsqrt(math.cast(math.reduce_prod(array.shape(image)[-3:]), dtypes.float32))
    return (image - math.reduce_mean(image, axes, True)) / math.maximum(
        math.reduce_std(image, axes, True), least
    )


@writes("image.mix_channels")
def _mix_channels(op: str, images: Any, matrix: Any) -> Any:
    return tensordot(images, convert_to_tensor(matrix, images.dtype), 1)


@writes("image.transpose")
def _transpose(image: Any) -> Any:
    return array.transpose(image, [1, 0, 2] if sizes.rank_of("transpose", image) == 3 else [0, 2, 1, 3])
