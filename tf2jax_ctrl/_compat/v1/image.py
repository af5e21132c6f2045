"""The v1 forms of resizing, whose grids meet at the first pixel's corner unless told otherwise."""

from typing import Any

from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.image import boxes as _boxes
from tf2jax_ctrl._ops.image import geometry, resizing, sampling
from tf2jax_ctrl._ops.image.arguments import require_rank

_NAMES = ("bilinear", "nearest", "bicubic", "area")


class ResizeMethod:
    """The numbers of the methods."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def _name_of(method: int | str) -> str:
    if method not in (*range(4), *_NAMES):
        raise ValueError(f"resize: the method must be one of {', '.join(_NAMES)}, not {method!r}.")
    return method if isinstance(method, str) else _NAMES[method]


def resize(
    images: TensorLike,
    size: TensorLike,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Images that already have the size are returned as they are."""
    method = _name_of(method)
    images, size = resizing.resize_arguments(images, size)
    if (found := static_value(size)) is not None and found.tolist() == images.shape.as_list()[-3:-1]:
        return images
    return resizing.resample(images, size, method, preserve_aspect_ratio, False, False, align_corners)


def _batch(images: TensorLike, size: TensorLike, method: str, corners: bool, half_pixel: bool) -> Tensor:
    images = convert_to_tensor(images)
    images, size = resizing.resize_arguments(
        ensure_shape(images, [None] * 4) if images.ndim is None else images, size
    )
    require_rank(f"resize_{method}", "images", images, 4)
    if corners and half_pixel:
        raise invalid_argument(f"resize_{method}: pass align_corners or half_pixel_centers, not both.")
    return resizing.resample(images, size, method, half_pixel=half_pixel, align_corners=corners)


def _by_method(method: str) -> Any:
    def resize_batch(
        images: TensorLike,
        size: TensorLike,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return _batch(images, size, method, align_corners, half_pixel_centers)

    return resize_batch


resize_bilinear, resize_nearest_neighbor, resize_bicubic = map(_by_method, _NAMES[:3])


def resize_area(
    images: TensorLike, size: TensorLike, align_corners: bool = False, name: str | None = None
) -> Tensor:
    return _batch(images, size, "area", align_corners, False)


def resize_image_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    # In a graph, TensorFlow cannot tell that the image has the size already.
    options = {"keep_if_same": not context.in_function, "half_pixel": False, "align_corners": align_corners}
    return resizing.resized_with_pad(image, target_height, target_width, _name_of(method), **options)


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike = None,
    crop_size: TensorLike = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: TensorLike = None,
) -> Tensor:
    which = box_indices if box_ind is None else box_ind
    return sampling.crop_and_resize(image, boxes, which, crop_size, method, extrapolation_value)


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: str | None = None, colors: TensorLike = None
) -> Tensor:
    return _boxes.draw_bounding_boxes(images, boxes, colors)


def extract_image_patches(
    images: TensorLike,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    return geometry.extract_patches(images, sizes if ksizes is None else ksizes, strides, rates, padding)
