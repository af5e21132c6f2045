"""`x[...]`, `slice` and `strided_slice`: from what was asked for to a checked window."""

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import in_place, kernels
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import context, invalid_argument, setting, tracing
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.registry import Effects, composed, operation
from tf2jax_ctrl._core.static import static_difference, static_int, static_ints, static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array import shape_rules, subscripts, windows
from tf2jax_ctrl._ops.array.arguments import INDEX_DTYPES, Shape, dims_of, entries, index_tensor, widened
from tf2jax_ctrl._ops.array.selection import boolean_mask
from tf2jax_ctrl._ops.array.subscripts import checked_items, integer_index, is_mask, masked_items, spare_axes
from tf2jax_ctrl._ops.array.windows import Extent, Window

newaxis = None


def _settled(index: Any) -> Any:
    """A Python int in place of a tensor whose value is known."""
    value = static_value(index) if isinstance(index, Tensor) else None
    return index if value is None else int(value)


def _wrap(xp: Namespace, index: Array, *, size: int) -> tuple[Array, Array]:
    index = widened(index)
    position = xp.where(index < 0, index + size, index)
    # As an unsigned number a negative position is huge, so one comparison covers both ends.
    return position, position.astype(f"u{index.dtype.itemsize}") < size


def _position(index: int | Tensor, size: int, axis: int) -> int | Tensor:
    known = _settled(index)
    if isinstance(known, int) and -size <= known < size:
        return known % size
    message = f"strided_slice: index {{detail}} is out of bounds for axis {axis}, of size {size}."
    if isinstance(index, int):
        raise invalid_argument(message.format(detail=index))
    position, ok = apply_many(_wrap, index, size=size)
    check(ok, message, index)
    return position


def _place(xp: Namespace, start: Array, stop: Array, *, size: int, extent: Extent) -> tuple[Array, Array]:
    """The lowest position of Python's slice, and whether that slice has as many entries as `extent`."""
    first = 0 if extent.step > 0 else -1
    start, stop = (
        xp.clip(xp.where(i < 0, i + size, i), first, first + size) for i in map(widened, (start, stop))
    )
    reach = stop - start if extent.step > 0 else start - stop
    if not extent.length:
        return xp.zeros_like(start), reach <= 0
    # The ends of the axis can only bring the bounds closer, unless one alone counts from the end.
    return (start if extent.step > 0 else start - (extent.span - 1)), (reach >= extent.span) & (
        reach < extent.span + abs(extent.step)
    )


def _range_extent(item: builtins.slice, size: int, fits: list[Tensor]) -> Extent:
    """The extent for `start:stop:step`. For traced bounds, adds to `fits` whether its length is right."""
    start, stop, step = (
        i if i is None else _settled(integer_index(i)) for i in (item.start, item.stop, item.step)
    )
    step = 1 if step is None else static_int("a slice", "the step", step)
    if not step:
        raise invalid_argument("strided_slice: the step of a slice must not be 0.")
    if not isinstance(start, Tensor) and not isinstance(stop, Tensor):
        picked = range(size)[start:stop:step]
        return Extent(min(picked[0], picked[-1]), len(picked), step) if picked else Extent(0, 0)
    distance = None if start is None or stop is None else static_difference(stop, start)
    if distance is None or (extent := Extent(0, len(range(0, distance, step)), step)).span > size:
        raise DynamicShapeError("the length of a slice depends on data")
    low, ok = apply_many(_place, convert_to_tensor(start), convert_to_tensor(stop), size=size, extent=extent)
    check(
        ok,
        "a slice is cut short by the end of its axis, so its length depends on data",
        error=DynamicShapeError,
    )
    fits.append(ok)
    return extent._replace(low=low)


def _window(dims: Shape, items: Sequence[Any]) -> tuple[Window, list[Tensor]]:
    items = checked_items(items)
    spare, ellipses = spare_axes(dims, items), any(item is ... for item in items)
    extents: list[Extent] = []
    shape: list[int] = []
    fits: list[Tensor] = []
    for item in items if ellipses else [*items, ...]:
        axis = len(extents)
        if item is None:
            shape.append(1)
        elif item is ...:
            shape += dims[axis : axis + spare]
            extents += [Extent(0, size) for size in dims[axis : axis + spare]]
        elif isinstance(item, builtins.slice):
            extents.append(_range_extent(item, dims[axis], fits))
            shape.append(extents[-1].length)
        else:
            extents.append(Extent(_position(item, dims[axis], axis), 1))
    return Window(dims, extents, shape), fits


def _nan_unless(xp: Namespace, x: Array, *fits: Array) -> Array:
    # A product, so that the gradient is NaN as well.
    ok = functools.reduce(xp.logical_and, fits)
    return xp.where(ok, x, x * xp.where(ok, 1, np.nan).astype(x.dtype))


def _guarded(value: Tensor, fits: Sequence[Tensor]) -> Tensor:
    """Where the user has dropped the checks, NaN is the only sign that a window does not fit."""
    return apply(_nan_unless, value, *fits) if fits and value.dtype._differentiable else value


@operation(
    "array.assign_window",
    effects=Effects.WRITES,
    resource="variable",
    shape=subscripts.assignment,
    tf="ResourceStridedSliceAssign",
)
def _assign_window(variable: Variable, items: Sequence[Any], val: TensorLike) -> None:
    with LOCK, setting(recorders=()):
        dims, value = dims_of(variable.read_value()), convert_alike("assign", variable.read_value(), val)[1]
        window, fits = _window_for(dims, items)
        in_place.write(variable._cell, window.filled_with(_guarded(value, fits)))


def _assignable(result: Tensor, variable: Variable, items: Callable[[], Sequence[Any]]) -> Tensor:
    def assign(val: TensorLike, name: str | None = None) -> Variable:
        _assign_window(variable, items(), convert_to_tensor(val, dtype_hint=variable.dtype))
        return variable

    vars(result)["assign"] = assign
    return result


@functools.lru_cache(maxsize=4096)
def _plain_window(dims: Shape, items: tuple[Any, ...]) -> tuple[Window, list[Tensor]]:
    return _window(dims, [builtins.slice(*item) if type(item) is tuple else item for item in items])


_PLAIN = {int, type(None), type(...)}


def _window_for(dims: Shape, items: Sequence[Any]) -> tuple[Window, list[Tensor]]:
    """Eagerly, a window that Python's own integers give is worked out only once."""
    key = tuple([(i.start, i.stop, i.step) if type(i) is builtins.slice else i for i in items])
    parts = (part for i, k in zip(items, key) for part in (k if type(i) is builtins.slice else [k]))
    if _PLAIN.issuperset(map(type, parts)) and context.graph is None and not tracing():
        return _plain_window(dims, key)
    return _window(dims, items)


def _subscript(tensor: Tensor, items: Sequence[Any]) -> Tensor:
    window, fits = _window_for(dims_of(tensor), items)
    return _guarded(window.read(tensor), fits)


def _row_number(tensor: Tensor, key: Any) -> list[Tensor]:
    """The position of the one row that `key` names, if it is at hand and in range."""
    if type(key) is Tensor and not key._traced and key.dtype in INDEX_DTYPES and not key.ndim:
        key = int(np.asarray(key._value))
    if type(key) is not int or not tensor.ndim or tracing() or not -len(tensor) <= key < len(tensor) < 2**31:
        return []
    return [Tensor(np.asarray(key % len(tensor), np.int32))]


def getitem(operand: Tensor | Variable, key: Any) -> Tensor:
    """`operand[key]`. A slice of a Variable has a method `assign`."""
    result = indexed(operand, key)
    if type(operand) is Tensor or not isinstance(operand, Variable) or is_mask(key):
        return result
    return _assignable(result, operand, lambda: key if isinstance(key, tuple | list) else [key])


@operation(
    "array.indexed",
    shape=subscripts.indexed_spec,
    kernel=windows._slice,
    kernel_applies=lambda operand, key: not is_mask(key),
)
def indexed(operand: Tensor | Variable, key: Any) -> Tensor:
    tensor = convert_to_tensor(operand)
    if is_mask(key):
        return boolean_mask(tensor, key)
    if isinstance(key, Tensor) and key._traced and tensor.ndim:
        position = _position(integer_index(key), len(tensor), 0)
        return apply(kernels.row, tensor, convert_to_tensor(position))
    if tensor is operand and not tensor._traced and (row := _row_number(tensor, key)):
        return apply(kernels.row, tensor, *row)
    return _subscript(tensor, key if isinstance(key, tuple | list) else [key])


OPERATORS["getitem"] = getitem


def _strided_items(
    begin: TensorLike, end: TensorLike, strides: TensorLike, masks: Sequence[int]
) -> list[Any]:
    op = "strided_slice"
    starts, stops = entries(op, "begin", begin), entries(op, "end", end)
    steps = (1,) * len(starts) if strides is None else static_ints(op, "strides", strides)
    return masked_items(starts, stops, steps, masks)


@operation("array.strided_slice", shape=subscripts.strided_spec, tf="StridedSlice", kernel=windows._slice)
def _strided(
    input_: TensorLike, begin: TensorLike, end: TensorLike, strides: TensorLike, masks: Sequence[int]
) -> Tensor:
    return _subscript(convert_to_tensor(input_), _strided_items(begin, end, strides, masks))


@composed("strided_slice")
def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: TensorLike = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Variable | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_[...]`, with item `i` given by `begin[i]`, `end[i]`, `strides[i]` and bit `i` of each mask."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    result = _strided(input_, begin, end, strides, masks)
    if not isinstance(var, Variable):
        return result
    return _assignable(result, var, lambda: _strided_items(begin, end, strides, masks))


@operation("slice", shape=shape_rules.slice, tf="Slice", kernel=windows._slice)
def slice(input_: TensorLike, begin: TensorLike, size: TensorLike, name: str | None = None) -> Tensor:
    """`size[i]` entries from `begin[i]` along each axis; -1 means all the rest. `begin` may be traced."""
    tensor, sizes = convert_to_tensor(input_), static_ints("slice", "the size", size)
    dims, starts = dims_of(tensor), [index_tensor("slice", i) for i in entries("slice", "begin", begin)]
    if not len(dims) == len(starts) == len(sizes):
        raise invalid_argument(f"slice: begin and size need one entry for each axis of the shape {dims}.")
    extents = []
    for axis, (dim, start, length) in enumerate(zip(dims, starts, sizes)):
        if length == -1:
            length = dim - static_int("slice", "the size", start)
        if not 0 <= length <= dim:
            raise invalid_argument(f"slice: axis {axis} of the shape {dims} cannot give {length} entries.")
        low = _settled(start)
        if isinstance(low, Tensor) or not 0 <= low <= dim - length:
            check_indices(f"slice (where axis {axis} begins)", start, dim - length + 1)
            low = start
        extents.append(Extent(low, length))
    return Window(dims, extents, [extent.length for extent in extents]).read(tensor)
