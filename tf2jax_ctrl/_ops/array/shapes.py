"""Reading and checking a tensor's shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _moved
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import context, graph_being_recorded, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import composed, definition_of
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike, resolve
from tf2jax_ctrl._graph.abstract import with_entries
from tf2jax_ctrl._graph.tensors import is_static
from tf2jax_ctrl._ops.array.arguments import (
    convert_all,
    index_dtype,
)


def _sizes(op: str, sizes: Any, out_type: Any) -> Tensor:
    dtype = index_dtype(op, out_type)
    try:
        return Tensor(np.array(sizes, dtype._numpy))
    except OverflowError:
        raise invalid_argument(
            f"{op}: {sizes} does not fit in {dtype.name}. Pass out_type=tf.int64."
        ) from None


def _add_node(op: Any, arguments: dict[str, Any], shape: TensorShape, dtype: dtypes.DType) -> list[Any]:
    """These ops are constants, or no more than checks, unless a size is unknown."""
    definition = definition_of(op)
    assert definition
    return graph_being_recorded().add(definition, arguments, [(shape, dtype)])


def _measured(op: Any, tensor: Tensor, dims: Any, dtype: dtypes.DType) -> Any:
    """The node of a graph for what it cannot tell of a tensor's shape until it runs."""
    options = {} if op is rank else {"out_type": dtype}
    if context.graph is None:
        resolve(tensor)  # it has left its graph, so this raises
    (result,) = _add_node(op, {"input": tensor, **options}, TensorShape(dims), dtype)
    result._from_shapes = True
    return result


@composed("shape")
def shape(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes of the axes, as a vector. It is a constant even in compiled code."""
    tensor = convert_to_tensor(input)
    if is_static(tensor):
        return _sizes("shape", tensor.shape._dims, out_type)
    sizes = _measured(shape, tensor, [tensor.ndim], index_dtype("shape", out_type))
    return sizes if tensor.ndim is None else with_entries(sizes, tensor.shape.as_list())


@composed("shape_n")
def shape_n(
    input: Sequence[TensorLike], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    """The shape of each tensor."""
    return [shape(x, out_type) for x in convert_all("shape_n", input)]


@composed("size")
def size(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    tensor = convert_to_tensor(input)
    if not is_static(tensor):
        return _measured(
            size, tensor, [], dtypes.int32 if out_type is None else convert_to_tensor(0, out_type).dtype
        )
    count = tensor._value.size
    if out_type is not None and dtypes.as_dtype(out_type).is_floating:
        return convert_to_tensor(count, out_type)
    return _sizes("size", count, out_type)


@composed("rank")
def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    tensor = convert_to_tensor(input)
    return (
        _measured(rank, tensor, [], dtypes.int32)
        if tensor.ndim is None
        else _sizes("rank", tensor.ndim, None)
    )


@_errors.shown_as_base
class _ShapeError(_errors.InvalidArgumentError, ValueError):
    """TensorFlow raises one or the other, by whether it knew the shape while it built the graph."""


@composed("ensure_shape")
def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`x`, after a check that it has `shape`, in which None matches anything."""
    x, expected = convert_to_tensor(x), TensorShape(shape)
    if not expected.is_compatible_with(x.shape):
        raise _ShapeError(None, None, f"ensure_shape: the shape is {x.shape}, but {expected} is expected.")
    if is_static(x):
        return apply(kernels.identity, x)
    return _add_node(ensure_shape, {"x": x, "shape": expected}, x.shape.merge_with(expected), x.dtype)[0]  # type: ignore[no-any-return]


_RESHAPING = (
    "broadcast_dynamic_shape broadcast_static_shape broadcast_to expand_dims reshape squeeze transpose"
)
__getattr__ = _moved.forwarding(__name__, "tf2jax_ctrl._ops.array.reshaping", *_RESHAPING.split())
