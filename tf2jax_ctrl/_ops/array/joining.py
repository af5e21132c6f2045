"""Joining tensors along an axis, and cutting one apart."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_axis, static_int, static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import Shape, concatenate, convert_all, dims_of


def _on_tensors(values: Any, axis: Any = 0, name: Any = None) -> bool:
    """Whether each part is a tensor, and nothing else is."""
    return type(axis) is int and type(values) in (list, tuple) and all(isinstance(x, Tensor) for x in values)


@operation("concat", shape=shape_rules.concat, tf="ConcatV2", kernel=concatenate, kernel_applies=_on_tensors)
def concat(values: TensorLike, axis: TensorLike, name: str | None = "concat") -> Tensor:
    """Joins tensors along an axis that they have."""
    tensors = convert_all("concat", values if isinstance(values, list | tuple) else [values])
    if len(tensors) == 1:
        return apply(kernels.identity, tensors[0])
    if not tensors or not tensors[0].ndim:
        raise invalid_argument("concat: needs tensors that have an axis. For scalars, use tf.stack.")
    at, shapes = static_axis("concat", axis, tensors[0].ndim), [dims_of(t) for t in tensors]
    if len({(len(dims), dims[:at], dims[at + 1 :]) for dims in shapes}) > 1:
        raise invalid_argument(f"concat: shapes {shapes} must be the same, except along axis {at}.")
    return apply(concatenate, *tensors, axis=at)


def _new_axis(op: str, axis: TensorLike, rank: int) -> int:
    found = static_int(op, "the axis", axis)
    if not -rank <= found < rank:
        raise ValueError(f"{op}: axis {found} is not in [{-rank}, {rank}).")
    return found % rank


@operation("stack", shape=shape_rules.stack, tf="Pack", kernel=kernels.stack, kernel_applies=_on_tensors)
def stack(values: TensorLike, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if axis == 0 and (not isinstance(values, list | tuple) or not any(isinstance(v, Tensor) for v in values)):
        return convert_to_tensor(values)
    tensors = convert_all("stack", list(values))
    shapes = {dims_of(t) for t in tensors}
    if len(shapes) != 1:
        raise invalid_argument(f"stack: needs tensors of one shape, but the shapes are {sorted(shapes)}.")
    return apply(kernels.stack, *tensors, axis=_new_axis("stack", axis, tensors[0].ndim + 1))


@operation("parallel_stack", shape=FROM_PARTS)
def parallel_stack(values: Sequence[TensorLike], name: str | None = "parallel_stack") -> Tensor:
    """`stack` along the first axis. TensorFlow has it in graphs only, and without a gradient."""
    return stack(values)


@operation("unstack", shape=shape_rules.unstack, tf="Unpack", kernel=kernels.unstack)
def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The slices along an axis, each without that axis."""
    value = convert_to_tensor(value)
    at = (_new_axis if num is None else static_axis)("unstack", axis, value.ndim)
    if num is not None and static_int("unstack", "num", num) != dims_of(value)[at]:
        raise invalid_argument(f"unstack: num is {num}, but axis {at} has size {dims_of(value)[at]}.")
    return apply_many(kernels.unstack, value, axis=at)


@kernel(cost=0, linear=Linearity.JOINT)
def _split(xp: Namespace, x: Array, *, sizes: Shape, axis: int) -> list[Array]:
    return xp.split(x, list(itertools.accumulate(sizes[:-1])), axis)


@operation("split", shape=shape_rules.split, tf="SplitV", kernel=_split)
def split(
    value: TensorLike,
    num_or_size_splits: TensorLike,
    axis: TensorLike = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts an axis into so many equal parts, or into parts of given sizes, one of which may be -1."""
    value = convert_to_tensor(value)
    at = static_axis("split", axis, value.ndim)
    length = dims_of(value)[at]
    if isinstance(num_or_size_splits, numbers.Integral):
        count = int(num_or_size_splits)
        if count < 1 or length % count:
            raise invalid_argument(
                f"split: an axis of size {length} does not divide into {count} equal parts."
            )
        return apply_many(_split, value, sizes=(length // count,) * count, axis=at)
    if not convert_to_tensor(num_or_size_splits).ndim:
        raise ValueError("split: num_or_size_splits must be a Python integer or a vector of sizes.")
    asked = static_ints("split", "the sizes", num_or_size_splits)
    sizes = tuple(length - sum(asked) - 1 if size == -1 else size for size in asked)
    if asked.count(-1) > 1 or min(sizes, default=-1) < 0 or sum(sizes) != length:
        raise invalid_argument(f"split: sizes {list(asked)} must add up to {length}. One of them may be -1.")
    if num is not None and num != len(sizes):
        raise invalid_argument(f"split: num is {num}, but there are {len(sizes)} sizes.")
    return apply_many(_split, value, sizes=sizes, axis=at)
