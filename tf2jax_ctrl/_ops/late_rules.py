"""Static shapes for the ops whose results probing cannot find, would get wrong, or would be slow to."""

import builtins
import math
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.probing import shape_rule
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array import indexing, ranges
from tf2jax_ctrl._ops.array.arguments import convert_all
from tf2jax_ctrl._ops.linalg import diagonals, solvers
from tf2jax_ctrl._ops.nn import convolution, sampled_losses
from tf2jax_ctrl._ops.shape_rules import partial


@shape_rule(array.reshape)
def _reshape(tensor: Any, shape: Any, name: Any = None) -> TensorSpec:
    tensor, dims = convert_to_tensor(tensor), partial(shape)
    if dims is None:
        return TensorSpec(None, tensor.dtype)
    count, rest = tensor.shape.num_elements(), [size for size in dims if size not in (None, -1)]
    settled = count is not None and len(rest) == len(dims) - 1 and all(rest)
    missing = count // math.prod(rest) if settled else None  # type: ignore[operator, arg-type]
    return TensorSpec([missing if size in (None, -1) else size for size in dims], tensor.dtype)


@shape_rule(array.concat)
def _concat(values: Any, axis: Any, name: Any = None) -> Any:
    tensors, at = (
        convert_all("concat", values if isinstance(values, list | tuple) else [values]),
        static_value(axis),
    )
    rank = next((t.ndim for t in tensors if t.ndim is not None), None)
    if rank is None or at is None:
        return TensorSpec(rank and [None] * rank, tensors[0].dtype)
    if not -rank <= at < rank:
        return NotImplemented
    along, others = int(at) % rank, TensorShape([None] * rank)
    for tensor in tensors:
        shape = tensor.shape.with_rank(rank)
        others = others.merge_with([*shape[:along], None, *shape[along + 1 :]])
    sizes = [tensor.shape[along] for tensor in tensors]
    return TensorSpec(
        [*others[:along], None if None in sizes else sum(sizes), *others[along + 1 :]], tensors[0].dtype
    )


@shape_rule(array.squeeze)
def _squeeze(input: Any, axis: Any = None, name: Any = None) -> Any:
    tensor = convert_to_tensor(input)
    return TensorSpec(None, tensor.dtype) if axis is None or tensor.ndim is None else NotImplemented


def _sliced(size: int | None, item: builtins.slice) -> int | None:
    bounds = [x if x is None else static_value(x) for x in (item.start, item.stop, item.step)]
    if size is None or any(
        x is None and given is not None for x, given in zip(bounds, (item.start, item.stop, item.step))
    ):
        return None
    return len(range(size)[builtins.slice(*(x if x is None else int(x) for x in bounds))])


@shape_rule(indexing.indexed)
def _indexed(operand: Any, key: Any) -> Any:
    tensor = convert_to_tensor(operand)
    if indexing.is_mask(key):
        return NotImplemented
    items = indexing.checked_items(key if isinstance(key, tuple | list) else [key])
    if tensor.ndim is None:
        return TensorSpec(None, tensor.dtype)
    spare, sizes = indexing.spare_axes(tuple(tensor.shape), items), iter(tensor.shape)
    dims: list[int | None] = []
    for item in items:
        if item is None:
            dims.append(1)
        elif item is ...:
            dims += [next(sizes) for _ in range(spare)]
        elif isinstance(item, builtins.slice):
            dims.append(_sliced(next(sizes), item))
        else:
            next(sizes)
    return TensorSpec([*dims, *sizes], tensor.dtype)


@shape_rule(array.strided_slice)
def _strided_slice(input_: Any, begin: Any, *args: Any, **kwargs: Any) -> Any:
    tensor = convert_to_tensor(input_)
    try:
        return _indexed(tensor, indexing.strided_items(begin, *args, **kwargs))
    except Exception:
        return TensorSpec(None, tensor.dtype)


@shape_rule(array.slice)
def _slice(input_: Any, begin: Any, size: Any, name: Any = None) -> TensorSpec:
    tensor, starts, sizes = convert_to_tensor(input_), partial(begin), partial(size)
    if sizes is None:
        return TensorSpec(tensor.ndim and [None] * tensor.ndim, tensor.dtype)
    rests = [
        None if a is None or b is None else a - b
        for a, b in zip(tensor.shape.with_rank(len(sizes)), starts or [None] * len(sizes))
    ]
    return TensorSpec([rest if length == -1 else length for length, rest in zip(sizes, rests)], tensor.dtype)


@shape_rule(ranges.counted)
def _counted(start: Tensor, limit: Tensor, delta: Tensor) -> TensorSpec:
    return TensorSpec([None], start.dtype)


@shape_rule(array.dynamic_partition)
def _dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: Any = None) -> Any:
    """Stand-in data may never name some part, which would then seem to be empty always."""
    data, rank = convert_to_tensor(data), convert_to_tensor(partitions).ndim
    return [TensorSpec(None if rank is None else [None] + data.shape[rank:], data.dtype)] * int(
        num_partitions
    )


@shape_rule(array.split)
def _split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: Any = None) -> Any:
    """For a vector of sizes, which must add up, so that probing cannot move one alone."""
    value, at = convert_to_tensor(value), static_value(axis)
    given = convert_to_tensor(num_or_size_splits)
    sizes = partial(given) if given.ndim == 1 else None
    if sizes is None or None not in sizes or at is None or value.ndim is None:
        return NotImplemented
    before, after = value.shape[: int(at) % value.ndim], value.shape[int(at) % value.ndim + 1 :]
    return [TensorSpec(before + [None if size == -1 else size] + after, value.dtype) for size in sizes]


@shape_rule(
    convolution.conv1d_transpose,
    convolution.conv2d_transpose,
    convolution.conv3d_transpose,
    convolution.conv_transpose,
)
def _transposed_convolution(
    input: Any, filters: Any, output_shape: Any, *args: Any, **kwargs: Any
) -> TensorSpec:
    dims = partial(output_shape)
    sizes = dims and [None if size is None or size < 0 else size for size in dims]
    return TensorSpec(sizes, convert_to_tensor(input).dtype)


@shape_rule(convolution.atrous_conv2d_transpose)
def _atrous(value: Any, filters: Any, output_shape: Any, *args: Any, **kwargs: Any) -> TensorSpec:
    return _transposed_convolution(value, filters, output_shape)


@shape_rule(sampled_losses.nce_loss, sampled_losses.sampled_softmax_loss)
def _one_for_each_input(
    weights: Any, biases: Any, labels: Any, inputs: Any, *args: Any, **kwargs: Any
) -> TensorSpec:
    inputs = convert_to_tensor(inputs)
    return TensorSpec([inputs.shape[0]], inputs.dtype)


def _unless_ranks_are_known(tensors: list[Tensor], like: Tensor) -> Any:
    """For an op that ties its arguments' ranks together, so that probing finds too few that fit."""
    return NotImplemented if all(t.ndim is not None for t in tensors) else TensorSpec(None, like.dtype)


@shape_rule(array.dynamic_stitch)
def _dynamic_stitch(indices: Any, data: Any, name: Any = None) -> Any:
    parts = convert_all("dynamic_stitch", data)
    return _unless_ranks_are_known([*map(convert_to_tensor, indices), *parts], parts[0])


@shape_rule(diagonals.set_diag)
def _set_diag(input: Any, diagonal: Any, *args: Any, **kwargs: Any) -> Any:
    tensors = convert_all("set_diag", [input, diagonal])
    return _unless_ranks_are_known(tensors, tensors[0])


@shape_rule(solvers.lu_solve)
def _lu_solve(lower_upper: Any, perm: Any, rhs: Any, *args: Any, **kwargs: Any) -> Any:
    tensors = convert_all("lu_solve", [lower_upper, rhs])
    return _unless_ranks_are_known([*tensors, convert_to_tensor(perm)], tensors[0])
