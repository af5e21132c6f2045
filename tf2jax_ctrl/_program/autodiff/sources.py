"""What every way of asking for a gradient shares: seeds, and the answer for an unconnected source."""

import enum
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype, setting
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array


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


def gradient_parts(value: Any) -> Any:
    """The nest with each composite that has a gradient replaced by the tensors that carry it."""

    def parts(leaf: Any) -> Any:
        rule = getattr(type(leaf), "__composite_gradient__", None)
        return leaf if rule is None else gradient_parts(rule.get_gradient_components(leaf))

    return _nest.map_leaves(parts, value)


def gradient_like(source: Any, parts: Any) -> Any:
    """The gradient for one source, from those for `gradient_parts(source)`."""
    rule = getattr(type(source), "__composite_gradient__", None)
    if rule is None or parts is None:
        return parts
    leaves, structure = _nest.flatten(rule.get_gradient_components(source))
    found = map(gradient_like, leaves, structure.match(parts, shallow=True))
    return rule.replace_gradient_components(source, structure.unflatten(found))


def shape_now(source: Any) -> Any:
    """The shape of a tensor or Variable: static if it can be, and else as a tensor."""
    if source.shape.is_fully_defined():
        return source.shape.as_list()
    with setting(recorders=()):
        return array.shape(source)


def zeros_for(source: Any, *leading: Any) -> Tensor:
    """Zeros like a tensor or Variable, under any leading dimensions."""
    return array.zeros(joined_shape(list(leading), shape_now(source)), source.dtype)


def joined_shape(first: Any, second: Any) -> Any:
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return array.concat([convert_to_tensor(part, dtypes.int32) for part in (first, second)], 0)


def derivative_for(what: str, value: Any, like: Any) -> Tensor:
    """A gradient or tangent from the user, with the dtype and shape of `like`. None stands for ones."""
    if value is None:
        static = like.shape.is_fully_defined()
        return filled(like.shape, 1, like.dtype) if static else array.ones(shape_now(like), like.dtype)
    tensor = convert_to_tensor(value, dtype_hint=like.dtype)
    if tensor.dtype is not like.dtype:
        raise invalid_dtype(f"{what} is {tensor.dtype.name} for a {like.dtype.name} tensor. Use tf.cast.")
    if not (tensor.shape.is_fully_defined() and like.shape.is_fully_defined()):
        return array.broadcast_to(tensor, shape_now(like))
    if tensor.shape == like.shape:
        return tensor
    if tensor.ndim > like.shape.rank and tensor.shape.num_elements() == like.shape.num_elements():
        return apply(kernels.reshape, tensor, shape=tuple(like.shape))  # as a column for a vector
    if tensor.ndim > like.shape.rank or any(
        m not in (1, n) for m, n in zip(tensor.shape[::-1], like.shape[::-1])
    ):
        raise invalid_argument(f"{what} has shape {tensor.shape} for a tensor of shape {like.shape}.")
    return apply(kernels.broadcast_to, tensor, shape=tuple(like.shape))
