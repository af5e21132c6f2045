"""What the image ops do with a ragged batch, whose images differ in size."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import dispatch, operation
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.structure.dispatching import UNARY, elementwise
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, sizes
from tf2jax_ctrl._ops.image import augmentation, colour, resizing
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, is_ragged

elementwise(UNARY, colour.adjust_brightness, colour.adjust_gamma, colour.convert_image_dtype)
elementwise(UNARY, augmentation.random_brightness, augmentation.stateless_random_brightness)


def _resized_shape(
    pixels: Tensor, splits: list[Tensor], size: Tensor, options: tuple[Any, ...]
) -> TensorSpec:
    return TensorSpec([None] * 4, resizing.resized_dtype(pixels, options[0]))


@operation("image.resize_each", shape=_resized_shape)
def _resize_each(pixels: Tensor, splits: list[Tensor], size: Tensor, options: tuple[Any, ...]) -> Tensor:
    images = RaggedTensor.from_nested_row_splits(pixels, splits, validate=False)
    resized = [resizing.resize(x.to_tensor() if is_ragged(x) else x, size, *options) for x in images]
    dtype = resizing.resized_dtype(pixels, options[0])
    empty = [0, *static_ints("resize", "the size", size), images.shape[3] or 0]
    return array.stack(resized) if resized else array.zeros(empty, dtype)


@dispatch(resizing.resize, RaggedTensor)
def _resize(
    images: RaggedTensor,
    size: TensorLike,
    method: str = resizing.ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    if images.shape.rank != 4:
        raise ValueError(f"resize: ragged images must be a batch, of rank 4, not of shape {images.shape}.")
    wanted, options = sizes.as_sizes(size), (method, preserve_aspect_ratio, antialias)
    size = sizes.as_tensor(wanted, dtypes.int32)
    result = _resize_each(images.flat_values, list(images.nested_row_splits), size, options)
    plane = [None, None] if preserve_aspect_ratio else map(sizes.known, wanted)
    result.set_shape([images.shape[0], *plane, images.shape[3]])
    return result
