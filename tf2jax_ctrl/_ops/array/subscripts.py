"""What may stand between the brackets of `x[...]`, and the static shape that it gives."""

import numbers
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import INDEX_DTYPES
from tf2jax_ctrl._ops.shape_rules import Dim, integer, integers, of_rank, same_size, stretched

_UNKNOWN = object()  # an index or a bound that only data gives


def integer_index(index: Any) -> int | Tensor:
    if isinstance(index, numbers.Integral) and not isinstance(index, bool):
        return int(index)
    if hasattr(index, "dtype"):
        tensor = convert_to_tensor(index)
        if tensor.dtype in INDEX_DTYPES and not tensor.ndim:
            return tensor
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar int32 or int64 "
        f"tensors are valid indices, not {index!r}. For a tensor of indices, use tf.gather."
    )


def is_mask(key: Any) -> bool:
    return isinstance(key, bool) or (hasattr(key, "dtype") and dtypes.bool == key.dtype)


def checked_items(items: Sequence[Any]) -> list[Any]:
    return [i if i is None or i is ... or isinstance(i, slice) else integer_index(i) for i in items]


def spare_axes(dims: Sequence[Any], items: Sequence[Any]) -> int:
    """How many axes an ellipsis stands for."""
    ellipses = sum(item is ... for item in items)
    spare = len(dims) - sum(item is not None for item in items) + ellipses
    if ellipses > 1 or spare < 0:
        raise invalid_argument(
            f"strided_slice: a tensor of shape {dims} takes at most {len(dims)} indices and one ellipsis."
        )
    return spare


def masked_items(
    starts: Sequence[Any], stops: Sequence[Any], steps: Sequence[Any], masks: Sequence[int]
) -> list[Any]:
    """What goes between the brackets, for the arguments of `strided_slice`."""
    op, (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask) = "strided_slice", masks
    if not len(starts) == len(stops) == len(steps):
        raise invalid_argument(f"{op}: begin, end and strides must have the same length.")
    items: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        bit = 1 << i
        if ellipsis_mask & bit:
            items.append(...)
        elif new_axis_mask & bit:
            items.append(None)
        elif shrink_axis_mask & bit:
            if step is not _UNKNOWN and step <= 0:
                raise invalid_argument(f"{op}: an axis that is dropped needs a positive stride, not {step}.")
            items.append(start)
        else:
            items.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return items


def _settled(item: Any) -> Any:
    """An item with a Python integer or `_UNKNOWN` in place of each tensor."""
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        return slice(*map(_settled, (item.start, item.stop, item.step)))
    known = integer("strided_slice", "an index", integer_index(item))
    return _UNKNOWN if known is None else known


def _length(size: Dim, item: slice) -> Dim:
    if item.step == 0:
        raise invalid_argument("strided_slice: the step of a slice must not be 0.")
    return None if size is None or _UNKNOWN in (item.start, item.stop, item.step) else len(range(size)[item])


def _subscripted(shape: TensorShape, items: Sequence[Any]) -> TensorShape:
    """The shape that settled items give."""
    if shape.rank is None:
        return shape
    spare, sizes = spare_axes(tuple(shape), items), iter(shape)
    dims: list[Dim] = []
    for item in items:
        if item is None:
            dims.append(1)
        elif item is ...:
            dims += [next(sizes) for _ in range(spare)]
        elif isinstance(item, slice):
            dims.append(_length(next(sizes), item))
        elif (size := next(sizes)) is not None and item is not _UNKNOWN and not -size <= item < size:
            raise invalid_argument(
                f"strided_slice: index {item} is out of bounds for an axis of size {size}."
            )
    return TensorShape([*dims, *sizes])


def indexed_spec(operand: Any, key: Any) -> TensorSpec:
    if is_mask(key):
        return shape_rules.boolean_mask(operand, key)
    tensor, items = convert_to_tensor(operand), key if isinstance(key, tuple | list) else [key]
    return TensorSpec(_subscripted(tensor.shape, [*map(_settled, items)]), tensor.dtype)


def strided_spec(input_: Any, begin: Any, end: Any, strides: Any, masks: Sequence[int]) -> TensorSpec:
    op, tensor = "strided_slice", convert_to_tensor(input_)
    vectors = [integers(op, "begin, end and strides", x) for x in (begin, end, strides) if x is not None]
    count = same_size(op, *(len(vector) for vector in vectors if vector is not None))
    if count is None:
        changes_rank = any(masks[3:])
        return TensorSpec(None if changes_rank else of_rank(tensor.ndim), tensor.dtype)
    bounds: list[list[Any]] = [
        [_UNKNOWN if x is None else x for x in vector or [None] * count] for vector in vectors
    ]
    starts, stops, steps = [*bounds, [1] * count][:3]
    return TensorSpec(_subscripted(tensor.shape, masked_items(starts, stops, steps, masks)), tensor.dtype)


def assignment(variable: Variable, items: Sequence[Any], val: Any) -> None:
    """The rule of `variable[...].assign(val)`, which has no result."""
    value = convert_alike("assign", convert_to_tensor([], variable.dtype), val)[1]
    window = _subscripted(variable.shape, [*map(_settled, items)])
    stretched("assign", value.shape, window)
