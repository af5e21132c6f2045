"""The forms that dense ops take for a ragged tensor, or for its shape."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import dispatch
from tf2jax_ctrl._core.structure import dispatching
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.linalg.products import matmul
from tf2jax_ctrl._ops.math import counting, segments
from tf2jax_ctrl._ops.nn import dropout
from tf2jax_ctrl._ops.nn.embeddings import embedding_lookup
from tf2jax_ctrl._ops.ragged import broadcasting, gathering, joining, reductions, spec  # noqa: F401
from tf2jax_ctrl._ops.ragged.padding import coordinates
from tf2jax_ctrl._ops.ragged.shape import DynamicRaggedShape
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, Values, as_values, is_ragged, partitioned
from tf2jax_ctrl._ops.sparse import arithmetic

Function = Callable[..., Any]

dispatching.dispatch_for_unary_elementwise_apis(RaggedTensor)(broadcasting.unary)
dispatching.dispatch_for_binary_elementwise_apis(RaggedTensor | object, object)(broadcasting.binary)
dispatching.dispatch_for_binary_elementwise_assert_apis(RaggedTensor | object, object)(broadcasting.assertion)

_FORMS: dict[Function, Function] = {
    array.concat: joining.concat,
    array.expand_dims: joining.expand_dims,
    array.gather: gathering.gather,
    array.gather_nd: gathering.gather_nd,
    array.reverse: joining.reverse,
    array.split: joining.split,
    array.squeeze: joining.squeeze,
    array.stack: joining.stack,
    array.tile: joining.tile,
    math.cumsum: reductions.cumsum,
    math.reduce_all: reductions.reduce_all,
    math.reduce_any: reductions.reduce_any,
    math.reduce_max: reductions.reduce_max,
    math.reduce_mean: reductions.reduce_mean,
    math.reduce_min: reductions.reduce_min,
    math.reduce_prod: reductions.reduce_prod,
    math.reduce_std: reductions.reduce_std,
    math.reduce_sum: reductions.reduce_sum,
    math.reduce_variance: reductions.reduce_variance,
    math.softmax: reductions.softmax,
    matmul: reductions.matmul,
    segments.unsorted_segment_max: reductions.unsorted_segment(segments.unsorted_segment_max),
    segments.unsorted_segment_mean: reductions.unsorted_segment(
        segments.unsorted_segment_sum, array.identity
    ),
    segments.unsorted_segment_min: reductions.unsorted_segment(segments.unsorted_segment_min),
    segments.unsorted_segment_prod: reductions.unsorted_segment(segments.unsorted_segment_prod),
    segments.unsorted_segment_sqrt_n: reductions.unsorted_segment(segments.unsorted_segment_sum, math.sqrt),
    segments.unsorted_segment_sum: reductions.unsorted_segment(segments.unsorted_segment_sum),
}
for _op, _form in _FORMS.items():
    dispatch(_op, RaggedTensor)(_form)


def _adapting(op: Function, cls: type = RaggedTensor) -> Callable[[Function], None]:
    """Registers a form that takes the call's arguments by name, with the defaults filled in."""

    signature = functools.cache(lambda: inspect.signature(op))

    def register(form: Function) -> None:
        @dispatch(op, cls)
        def by_name(*args: Any, **kwargs: Any) -> Any:
            bound = signature().bind(*args, **kwargs)
            bound.apply_defaults()
            return form(**bound.arguments)

    return register


def _dropout(op: Function) -> None:
    @_adapting(op)
    def form(x: RaggedTensor, noise_shape: Any, **options: Any) -> Values:
        if noise_shape is not None:
            raise ValueError(f"{op.__name__}: a RaggedTensor cannot have a noise_shape.")
        return x.with_flat_values(op(x.flat_values, **options))


_dropout(dropout.dropout)
_dropout(dropout.stateless_dropout)


@_adapting(math.add_n)
def _add_n(inputs: Any, name: Any) -> Values:
    return broadcasting.map_flat_values(math.add_n, inputs)


@_adapting(embedding_lookup)
def _embedding_lookup(params: Any, ids: RaggedTensor, **options: Any) -> Values:
    return ids.with_flat_values(embedding_lookup(params, ids.flat_values, **options))


@_adapting(math.bitcast)
def _bitcast(input: RaggedTensor, type: Any, name: Any) -> Values:
    if input.dtype.size < dtypes.as_dtype(type).size and input.flat_values.shape.rank == 1:
        raise ValueError("bitcast: a wider dtype needs a last axis that is not ragged.")
    return input.with_flat_values(math.bitcast(input.flat_values, type))


@_adapting(array.one_hot)
def _one_hot(indices: RaggedTensor, axis: int | None, **options: Any) -> Values:
    if axis not in (None, -1):
        axis = (
            sizes.positive_axis("one_hot", axis, sizes.rank_of("one_hot", indices) + 1) - indices.ragged_rank
        )
        if axis <= 0:
            raise ValueError(f"one_hot: the new axis must come after the {indices.ragged_rank} ragged ones.")
    return indices.with_flat_values(array.one_hot(indices.flat_values, axis=axis, **options))


@_adapting(array.size)
def _size(input: RaggedTensor, **options: Any) -> Tensor:
    return array.size(input.flat_values, **options)


@_adapting(array.rank)
def _rank(input: RaggedTensor, name: Any) -> Tensor:
    return array.rank(input.flat_values) + input.ragged_rank


@dispatch(array.shape, RaggedTensor)
def _shape(input: RaggedTensor, out_type: Any = None, name: Any = None) -> DynamicRaggedShape:
    return DynamicRaggedShape.from_tensor(input, out_type or dtypes.int32)


@_adapting(array.dynamic_partition)
def _dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: Any) -> list[Values]:
    return list(gathering.stack_dynamic_partitions(data, partitions, num_partitions))


@dispatch(array.where, RaggedTensor)
def _where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> Values:
    if (x is None) != (y is None):
        raise ValueError("where: pass both x and y, or neither.")
    if x is not None:
        (mask, x, y), partitions = broadcasting.aligned(as_values(condition), *broadcasting.alike(x, y))
        return partitioned(array.where(mask, x, y), partitions)
    found = array.where(condition.flat_values)
    outer = array.gather(coordinates(condition.flat_values, condition._nested_row_partitions), found[:, 0])
    return array.concat([outer, found[:, 1:]], 1)


def _counting(op: Function, argument: str) -> None:
    @_adapting(op)
    def form(weights: Any, axis: Any, **options: Any) -> Any:
        values = options.pop(argument)
        if weights is not None:
            if not is_ragged(weights):
                raise ValueError("bincount: the weights of a RaggedTensor must be one too.")
            broadcasting.shared_partitions("bincount", [values, weights])
        pair = [x if x is None else x.to_sparse() if axis == -1 else x.flat_values for x in (values, weights)]
        return op(*pair, axis=axis, **options)


_counting(counting.bincount, "arr")
_counting(arithmetic.bincount, "values")


def _filling(op: Function, argument: str) -> None:
    @_adapting(op, DynamicRaggedShape)
    def form(**options: Any) -> Values:
        shape = options.pop(argument)
        return partitioned(op(shape._inner(), **options), shape.row_partitions)


_filling(array.zeros, "shape")
_filling(array.ones, "shape")
_filling(array.fill, "dims")


def _blank(shape: Any) -> Values:
    return array.zeros(shape, dtypes.bool)


@dispatch(array.reshape, RaggedTensor, DynamicRaggedShape)
def _reshape(tensor: Any, shape: Any, name: Any = None) -> Values:
    flat = tensor.flat_values if is_ragged(tensor) else tensor
    if isinstance(shape, DynamicRaggedShape):
        return partitioned(sizes.reshaped(flat, shape._inner()), shape.row_partitions)
    return array.reshape(flat, shape)


@dispatch(array.broadcast_to, RaggedTensor, DynamicRaggedShape)
def _broadcast_to(input: Any, shape: Any, name: Any = None) -> Values:
    value, blank = as_values(input), _blank(shape)
    if not (is_ragged(value) or is_ragged(blank)):
        return array.broadcast_to(value, sizes.dims(blank))
    if is_ragged(value) and is_ragged(blank):
        value = value.with_row_splits_dtype(blank.row_splits.dtype)
    result: Values = array.where(blank, value, value)
    fits = result.shape.rank == blank.shape.rank and array.size(result) == array.size(blank)
    sizes.require(fits, f"broadcast_to: the shape {value.shape} does not broadcast to {blank.shape}.")
    return result if is_ragged(blank) else result.to_tensor()


@dispatch(array.broadcast_dynamic_shape, DynamicRaggedShape)
def _broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> DynamicRaggedShape:
    return DynamicRaggedShape.from_tensor(math.logical_or(_blank(shape_x), _blank(shape_y)))
