"""What shape rules are made of. Each family's own rules are in its folder.

A rule takes an op's arguments and gives the specs of its results. Any size, rank or integer argument may be
unknown, which is None here. A rule may rely on what the op checks: where sizes must agree, one known is all.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_axis, static_ints, static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._graph.abstract import entries_of
from tf2jax_ctrl._graph.tensors import broadcast_shapes, is_static

Dim = int | None

# Arguments


def partial(vector: TensorLike) -> list[Dim] | None:
    """The entries of a shape or the like, with None for each unknown one. None if their number is too."""
    tensor = convert_to_tensor(vector, dtype_hint=dtypes.int64)
    return entries_of(tensor) if is_static(tensor) and tensor.dtype.is_integer else None


def integers(op: str, what: str, value: TensorLike) -> list[Dim] | None:
    """`partial`, with the checks of `static_ints`."""
    if isinstance(value, list | tuple) and any(isinstance(item, Operand) for item in value):
        items = [convert_to_tensor(item) for item in value]
        if not any(item.ndim for item in items):
            return [None if known is None else int(known) for known in map(static_value, items)]
    tensor = convert_to_tensor(value)
    if static_value(tensor) is not None:
        return list(static_ints(op, what, value))
    if not tensor.dtype.is_integer:
        raise invalid_dtype(f"{op}: {what} must hold integers, not {tensor.dtype.name}. Use tf.cast.")
    if (tensor.ndim or 0) > 1:
        raise invalid_argument(f"{op}: {what} must be a scalar or a vector, not of shape {tensor.shape}.")
    return partial(tensor)


def integer(op: str, what: str, value: TensorLike) -> Dim:
    entries = integers(op, what, value)
    if entries is not None and len(entries) != 1:
        raise invalid_argument(f"{op}: {what} must be one integer, not {entries}.")
    return None if entries is None else entries[0]


def axis_in(op: str, axis: TensorLike, rank: Dim) -> Dim:
    """An axis in `range(rank)`, if both are known."""
    known = None if axis is None else integer(op, "the axis", axis)
    return None if known is None or rank is None else static_axis(op, known, rank)


def shape_from(op: str, value: TensorLike, what: str = "the shape") -> TensorShape:
    """The shape that an argument spells out."""
    sizes = integers(op, what, value)
    if any(size is not None and size < 0 for size in sizes or ()):
        raise invalid_argument(f"{op}: {what} must have no negative entry, but is {sizes}.")
    return TensorShape(sizes)


def size_from(op: str, what: str, value: TensorLike) -> Dim:
    return shape_from(op, [size], what)[0] if (size := integer(op, what, value)) is not None else None


# Sizes


def computed(formula: Callable[..., int], *sizes: Dim) -> Dim:
    """`formula(*sizes)`, if they are all known."""
    return None if None in sizes else formula(*sizes)


def total(sizes: Iterable[Dim]) -> Dim:
    return computed(lambda *known: sum(known), *sizes)


def product(sizes: Iterable[Dim]) -> Dim:
    sizes = list(sizes)
    return 0 if 0 in sizes else computed(lambda *known: math.prod(known), *sizes)


def count_of(shape: TensorShape) -> Dim:
    """The number of elements."""
    return None if shape.rank is None else product(shape)


def same_size(op: str, *sizes: Dim) -> Dim:
    """The size that all of these must be."""
    known = set(sizes) - {None}
    if len(known) > 1:
        raise invalid_argument(f"{op}: Dimensions must be equal, but are {' and '.join(map(str, sizes))}.")
    return known.pop() if known else None


# Shapes


def of_rank(rank: Dim) -> TensorShape:
    """A shape of which nothing else is known."""
    return TensorShape(None if rank is None else [None] * rank)


def same_shape(op: str, *shapes: Any) -> TensorShape:
    """The shape that all of these must be."""
    merged = TensorShape(None)
    for shape in map(TensorShape, shapes):
        if not merged.is_compatible_with(shape):
            raise invalid_argument(f"{op}: Shapes must be equal, but are {merged} and {shape}.")
        merged = merged.merge_with(shape)
    return merged


def ranked(op: str, shape: TensorShape, rank: Dim) -> TensorShape:
    """A shape that must have this rank."""
    if rank is not None and shape.rank not in (None, rank):
        raise invalid_argument(f"{op}: Shape must be rank {rank}, but is {shape}.")
    return shape.merge_with(of_rank(rank))


def at_least(op: str, shape: TensorShape, rank: int) -> TensorShape:
    if shape.rank is not None and shape.rank < rank:
        raise invalid_argument(f"{op}: Shape must be at least rank {rank}, but is {shape}.")
    return shape


def broadcast(op: str, *shapes: Any) -> TensorShape:
    return broadcast_shapes(op, *map(TensorShape, shapes))


def stretched(op: str, shape: TensorShape, target: TensorShape) -> TensorShape:
    """A shape to which `shape` must broadcast."""
    if target.rank is None or shape.rank is None:
        return target
    settled = [None if size == 1 else size for size in shape]
    return same_shape(op, target, [None] * (target.rank - shape.rank) + settled)


def replaced(shape: TensorShape, axis: Dim, *sizes: Dim) -> TensorShape:
    """`shape` with any number of sizes in place of one axis, as `axis_in` gives it."""
    if shape.rank is None or axis is None:
        return of_rank(computed(lambda rank: rank - 1 + len(sizes), shape.rank))
    return shape[:axis] + sizes + shape[axis + 1 :]


def inserted(op: str, shape: TensorShape, axis: TensorLike, size: Dim) -> TensorShape:
    """`shape` with a new axis, which may be counted from the end."""
    rank = total([shape.rank, 1])
    at = axis_in(op, axis, rank)
    return of_rank(rank) if at is None else shape[:at] + [size] + shape[at:]


def after(op: str, shape: TensorShape, start: TensorShape) -> TensorShape:
    """The rest of a shape that must begin with `start`."""
    if start.rank is None:
        return TensorShape(None)
    same_shape(op, shape[: start.rank], start)
    return shape[start.rank :]


def reduced(op: str, shape: TensorShape, axis: TensorLike, keepdims: Any = False) -> TensorShape:
    """What is left after a reduction over distinct axes, or over all for None."""
    if axis is None:
        return TensorShape(None if shape.rank is None else [1] * shape.rank) if keepdims else TensorShape([])
    given = integers(op, "the axis", axis)
    if shape.rank is None:
        return shape
    if given is None or None in given:
        if keepdims:
            return TensorShape([1 if size == 1 else None for size in shape])
        return of_rank(None if given is None else at_least(op, shape, len(given))[len(given) :].rank)
    axes = {axis_in(op, each, shape.rank) for each in given}
    if len(axes) != len(given):
        raise invalid_argument(f"{op}: axis {given} names a dimension twice.")
    return TensorShape(
        [1 if i in axes else size for i, size in enumerate(shape) if keepdims or i not in axes]
    )


# Rules


def like(value: TensorLike, dtype: DType | None = None) -> TensorSpec:
    tensor = convert_to_tensor(value)
    return TensorSpec(tensor.shape, dtype or tensor.dtype)


def no_result(*args: Any, **kwargs: Any) -> None:
    """The rule of an op that is run for its effect."""


def of_first(parameter: str, rule: Callable[[Any], Any]) -> ShapeRule:
    """The rule of an op whose results follow from its first argument alone, which has this name."""
    return lambda *args, **kwargs: rule(args[0] if args else kwargs[parameter])


def packed(cls: Callable[..., Any], rule: ShapeRule) -> ShapeRule:
    """The rule of an op that gives its results as a named tuple."""
    return lambda *args, **kwargs: cls(*rule(*args, **kwargs))
