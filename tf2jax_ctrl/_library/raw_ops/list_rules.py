"""The rules for tensor lists, which become TensorArrays, and for TensorFlow 1's TensorArrays."""

import copy
import dataclasses
from typing import Any, NamedTuple

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops.array_rules import known_shape
from tf2jax_ctrl._library.raw_ops.table import rule, rules
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._program.control.graph_array import GraphArray
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.function import modes


class Stack(NamedTuple):
    """A list that is pushed to and popped from. An array cannot shrink, so its length is kept beside it."""

    items: TensorArray
    length: Tensor
    most: Tensor  # or -1 for no limit


def _new(dtype: Any, size: Any, shape: TensorShape, grows: bool) -> TensorArray:
    return TensorArray(dtype, size, grows, False, infer_shape=False, element_shape=shape)


def _own(items: Any) -> TensorArray:
    """An array that can be written without changing `items`, as an eager write would."""
    if isinstance(items, Stack):
        raise NotImplementedError("A tensor list that is pushed to or popped from cannot also be written to.")
    return copy.copy(items) if modes.executing_eagerly() else items  # type: ignore[no-any-return]


def _items(items: Any, shape: Tensor, indices: Any = None) -> TensorArray:
    """The array, which now knows what `shape` says of the elements that were never written."""
    if isinstance(items, Stack):
        if indices is not None:
            sizes.require(indices < items.length, "An index is past the end of a tensor list.")
        items = items.items
    return _knowing(items, known_shape(shape))


def _knowing(items: TensorArray, shape: TensorShape) -> TensorArray:
    if not isinstance(items, GraphArray):
        return items._knowing(shape)
    lineage = dataclasses.replace(items._lineage, element_shape=items.element_shape.merge_with(shape))
    twin = copy.copy(items)
    twin._lineage = lineage
    return twin


def _as_stack(items: Any) -> Stack:
    return items if isinstance(items, Stack) else Stack(items, items.size(), convert_to_tensor(-1))


# In TensorFlow each write says whether a list may grow. A graph looks ahead, and passes `grows`.
@rule("TensorListReserve")
def _reserve(shape: Tensor, size: Tensor, *, element_dtype: Any, grows: bool = False) -> TensorArray:
    return _new(element_dtype, size, known_shape(shape), grows)


@rule("TensorListFromTensor")
def _from_tensor(x: Tensor, shape: Tensor, *, grows: bool = False) -> TensorArray:
    return _new(x.dtype, array.shape(x)[0], x.shape[1:].merge_with(known_shape(shape)), grows).unstack(x)


@rule("TensorListScatterV2")
def _scatter(x: Tensor, indices: Tensor, shape: Tensor, size: Tensor, *, grows: bool = False) -> TensorArray:
    size = math.maximum(size, math.reduce_max(array.concat([indices, [-1]], 0)) + 1)
    return _new(x.dtype, size, known_shape(shape), grows).scatter(indices, x)


@rule("EmptyTensorList")
def _empty(shape: Tensor, most: Tensor, *, element_dtype: Any) -> Stack:
    return Stack(_new(element_dtype, 0, known_shape(shape), True), convert_to_tensor(0), most)


@rule("TensorListSetItem")
def _set_item(items: Any, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool) -> TensorArray:
    items = _own(items)
    if items.dynamic_size and not resize_if_index_out_of_bounds:
        sizes.require(index < items.size(), "TensorListSetItem: the index is past the end of the list.")
    elif resize_if_index_out_of_bounds and modes.executing_eagerly():
        items.dynamic_size = True
    return items.write(index, item)  # type: ignore[no-any-return]


@rule("TensorListPushBack")
def _push(items: Any, item: Tensor) -> Stack:
    items, length, most = _as_stack(items)
    sizes.require((most < 0) | (length < most), "TensorListPushBack: the list is full.")
    return Stack(_set_item(items, length, item, resize_if_index_out_of_bounds=True), length + 1, most)


@rule("TensorListPopBack")
def _pop(items: Any, shape: Tensor) -> tuple[Stack, Tensor]:
    items, length, most = _as_stack(items)
    return Stack(items, length - 1, most), _shaped(_items(items, shape).read(length - 1), known_shape(shape))


def _shaped(x: Tensor, shape: TensorShape) -> Tensor:
    return x if x.shape.is_subtype_of(shape) else array.ensure_shape(x, shape)


@rule("TensorListStack")
def _stack(items: Any, shape: Tensor, *, num_elements: int) -> Tensor:
    stacked = _items(items, shape).stack()
    stacked = stacked[: items.length] if isinstance(items, Stack) else stacked
    return _shaped(stacked, TensorShape([None if num_elements < 0 else num_elements]) + known_shape(shape))


@rule("TensorListGetItem")
def _get_item(items: Any, index: Tensor, shape: Tensor) -> Tensor:
    return _shaped(_items(items, shape, index).read(index), known_shape(shape))


@rule("TensorListElementShape")
def _element_shape(items: Any, *, shape_type: Any) -> Tensor:
    shape = _as_stack(items).items.element_shape
    return convert_to_tensor(
        -1 if shape.rank is None else [-1 if n is None else n for n in shape], shape_type
    )


@rule("TensorListConcatV2")
def _concat(items: Any, shape: Tensor, leading_dims: Tensor) -> tuple[Tensor, None]:
    """Only a gradient reads the lengths."""
    return _own(items).concat(), None


rules(
    TensorListGather=lambda items, indices, shape: _items(items, shape, indices).gather(indices),
    TensorListLength=lambda items: _as_stack(items).length,
    TensorListScatterIntoExistingList=lambda items, x, indices: _own(items).scatter(indices, x),
    # In TensorFlow 1 an array is a handle, and a flow that orders its uses. Here the flow is the array.
    TensorArrayWriteV3=lambda handle, index, x, flow: _own(flow).write(index, x),
    TensorArrayReadV3=lambda handle, index, flow: flow.read(index),
    TensorArrayScatterV3=lambda handle, indices, x, flow: _own(flow).scatter(indices, x),
    TensorArraySizeV3=lambda handle, flow: flow.size(),
    TensorArrayGatherV3=lambda handle, indices, flow, *, element_shape: _shaped(
        _knowing(flow, element_shape).gather(indices), TensorShape([None]) + element_shape
    ),
)


@rule("TensorArrayV3", hints="clear_after_read")
def _array(
    size: Tensor, *, dtype: Any, element_shape: Any, dynamic_size: bool, identical_element_shapes: bool
) -> Any:
    return None, TensorArray(
        dtype, size, dynamic_size, False, infer_shape=identical_element_shapes, element_shape=element_shape
    )
