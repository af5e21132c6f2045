"""What every way of asking for a gradient shares: seeds, and the answer for an unconnected source."""

import enum
from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor


class UnconnectedGradients(enum.Enum):
    """The gradient for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class AggregationMethod(enum.IntEnum):
    """Hints for how `tf.gradients` adds up contributions. They have no effect."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def wants_zeros(unconnected_gradients: Any) -> bool:
    try:
        return UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    except ValueError:
        raise ValueError(
            f'unconnected_gradients must be "none" or "zero", not {unconnected_gradients!r}.'
        ) from None


def zeros_for(source: Any, *leading: int) -> Tensor:
    """Zeros like a tensor or Variable, under any leading dimensions."""
    shape = source.shape if source.shape.is_fully_defined() else source._cell.value.shape
    return filled((*leading, *shape), 0, source.dtype)


def derivative_for(what: str, value: Any, like: Any) -> Tensor:
    """A gradient or tangent from the user, with the dtype and shape of `like`. None stands for ones."""
    if value is None:
        return filled(like.shape, 1, like.dtype)
    tensor = convert_to_tensor(value, dtype_hint=like.dtype)
    if tensor.dtype is not like.dtype:
        raise invalid_dtype(f"{what} is {tensor.dtype.name} for a {like.dtype.name} tensor. Use tf.cast.")
    if tensor.shape == like.shape:
        return tensor
    if tensor.ndim > like.shape.rank or any(
        m not in (1, n) for m, n in zip(tensor.shape[::-1], like.shape[::-1])
    ):
        raise invalid_argument(f"{what} has shape {tensor.shape} for a tensor of shape {like.shape}.")
    return apply(kernels.broadcast_to, tensor, shape=tuple(like.shape))
