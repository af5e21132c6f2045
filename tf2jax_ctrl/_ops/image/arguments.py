"""Conversions and checks that the image ops share."""

from typing import Any

from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.shape_rules import (
    no_result,
    shape_from,
    size_from,
)


def as_images(op: str, value: TensorLike, ranks: tuple[int, ...] | None = (3, 4)) -> Tensor:
    """`value` as a tensor with pixels in it, and with one of `ranks`. None stands for 3 or more."""
    images = convert_to_tensor(value)
    if (rank := images.shape.rank) is None:
        return images
    if rank < 3 or (ranks and rank not in ranks):
        wanted = " or ".join(map(str, ranks)) if ranks else "3 or more"
        raise ValueError(
            f"{op} takes a tensor of rank {wanted} that ends in height, width and channels, not shape "
            f"{images.shape}. Add a missing axis with tf.newaxis."
        )
    if 0 in images.shape.as_list()[-3:]:
        raise ValueError(f"{op}: an image of shape {images.shape} has no pixels.")
    return images


def ranked_images(op: str, value: TensorLike) -> Tensor:
    """`as_images`. As in TensorFlow, a tensor of unknown rank must turn out to be one image."""
    images = as_images(op, value)
    return ensure_shape(images, [None] * 3) if images.ndim is None else images


def require_rank(op: str, what: str, tensor: Tensor, rank: int) -> None:
    if tensor.shape.rank not in (rank, None):
        raise invalid_argument(f"{op}: {what} must have rank {rank}, not shape {tensor.shape}.")


def positive_size(op: str, what: str, size: TensorLike) -> tuple[int, int]:
    found = static_ints(op, what, size)
    if len(found) != 2 or min(found) < 1:
        raise invalid_argument(f"{op}: {what} must be a positive height and width, not {list(found)}.")
    return found[0], found[1]


@operation("image.check", shape=no_result, effects=Effects.CHECKS)
def _check(condition: TensorLike, message: str) -> None:
    check(convert_to_tensor(condition), message)


def require(condition: Any, message: str) -> None:
    """As in TensorFlow, a false Python condition raises ValueError, and a tensor InvalidArgumentError."""
    if isinstance(condition, AnyTensor) or hasattr(condition, "aval"):
        _check(condition, message)
    elif not condition:
        raise ValueError(message)


def known(size: Any) -> int | None:
    """An entry for a static shape."""
    return None if size is None else size_from("tf.image", "a size", size)


def known_size(op: str, what: str, size: TensorLike) -> list[int | None]:
    """What a graph knows of a height and a width."""
    entries = shape_from(op, size, what)
    if entries.rank not in (2, None):
        raise invalid_argument(f"{op}: {what} must be a height and a width, not {entries}.")
    return entries.with_rank(2).as_list()


def resized_shape(images: Tensor, height: Any = None, width: Any = None) -> TensorShape:
    """The static shape of `images` at another size."""
    return images.shape[:-3] + [known(height), known(width), images.shape[-1]]
