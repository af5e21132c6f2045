"""The rules for ops that make, move and select elements."""

from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops import library_kernels
from tf2jax_ctrl._library.raw_ops.table import direct, rule, rules, whole
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.array import blocks
from tf2jax_ctrl._ops.debugging import values as debugging
from tf2jax_ctrl._program.autodiff.tape import GradientTape

# fmt: off
direct(
    array.zeros_like, array.ones_like, array.fill, array.gather_nd, array.reshape, array.expand_dims,
    array.transpose, array.broadcast_to, array.broadcast_dynamic_shape, array.concat, array.stack,
    array.unstack, array.scatter_nd, array.tensor_scatter_nd_update, array.tensor_scatter_nd_add,
    array.tensor_scatter_nd_sub, array.tensor_scatter_nd_min, array.tensor_scatter_nd_max,
    array.dynamic_stitch, array.dynamic_partition, array.identity, array.stop_gradient, array.unique,
    array.unique_with_counts, array.slice, array.tile, array.roll, array.reverse, array.one_hot,
    array.unravel_index, blocks.space_to_batch_nd, blocks.batch_to_space, blocks.space_to_depth,
    blocks.depth_to_space, library_kernels.UniqueWithCountsV2, debugging.Assert,
)
# fmt: on
direct(array.gather, inputs="params indices axis")
direct(array.reverse_sequence, seq_dim="seq_axis", batch_dim="batch_axis")
whole(library_kernels.UniqueV2)

rules(
    Const=lambda *, value, dtype: convert_to_tensor(value, dtype),
    NoOp=lambda: None,
    IdentityN=lambda inputs: array.identity_n(inputs),
    Snapshot=lambda x: array.identity(x),
    EnsureShape=lambda x, *, shape: array.ensure_shape(x, shape),
    CheckNumerics=lambda x, *, message: debugging.check_numerics(x, message),
    Shape=lambda x, *, out_type: array.shape(x, out_type),
    ShapeN=lambda inputs, *, out_type: array.shape_n(inputs, out_type),
    Size=lambda x, *, out_type: array.size(x, out_type),
    Rank=lambda x: array.rank(x),
    Range=lambda start, limit, delta: array.range(start, limit, delta),
    LinSpace=lambda start, stop, num: array.linspace(start, stop, num),
    Squeeze=lambda x, *, squeeze_dims: array.squeeze(x, squeeze_dims or None),
    Concat=lambda axis, inputs: array.concat(inputs, axis),
    Split=lambda axis, x, *, num_split: array.split(x, num_split, axis),
    SplitV=lambda x, lengths, axis, *, num_split: array.split(x, lengths, axis, num_split),
    ConjugateTranspose=lambda x, perm: array.transpose(x, perm, conjugate=True),
    Pad=lambda x, paddings: array.pad(x, paddings),
    PadV2=lambda x, paddings, value: array.pad(x, paddings, constant_values=value),
    MirrorPad=lambda x, paddings, *, mode: array.pad(x, paddings, mode),
    Where=lambda condition: array.where(condition),
    SelectV2=lambda condition, x, y: array.where(condition, x, y),
    LowerBound=lambda rows, x, *, out_type: array.searchsorted(rows, x, "left", out_type),
    UpperBound=lambda rows, x, *, out_type: array.searchsorted(rows, x, "right", out_type),
)
rule("Gather", hints="validate_indices")(lambda params, indices: array.gather(params, indices))
rule("PlaceholderWithDefault", hints="shape")(lambda x: array.identity(x))


@rule("Select")
def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Nothing broadcasts, but a vector picks whole rows."""
    x.shape.assert_is_compatible_with(y.shape)
    if rank := sizes.rank_of("Select", condition):
        condition.shape.assert_is_compatible_with(x.shape if rank > 1 else x.shape[:1])
    if rank == 1:
        condition = array.reshape(condition, [-1] + [1] * (sizes.rank_of("Select", x) - 1))
    return array.where(condition, x, y)


@rule("StridedSlice")
def _strided_slice(
    *inputs: Tensor,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    x, begin, end, strides = inputs
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return array.strided_slice(x, begin, end, strides, *masks)


def pulled_back(fn: Callable[[Tensor], Tensor], x: Tensor, upstream: Tensor) -> Tensor:
    """The gradient of `fn` at `x`. That is what each of TensorFlow's ops for a gradient comes to."""
    with GradientTape() as tape:
        tape.watch(x)
        y = fn(x)
    return convert_to_tensor(tape.gradient(y, x, upstream, unconnected_gradients="zero"))


@rule("StridedSliceGrad")
def _strided_slice_grad(
    *inputs: Tensor,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    shape, begin, end, strides, dy = inputs
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return pulled_back(
        lambda x: array.strided_slice(x, begin, end, strides, *masks), array.zeros(shape, dy.dtype), dy
    )


@rule("ConcatOffset")
def _concat_offset(axis: Tensor, shapes: Sequence[Tensor]) -> Any:
    count = array.size(shapes[0])
    along = array.one_hot(axis % count, count, dtype=shapes[0].dtype)
    return array.unstack(math.cumsum(array.stack(shapes) * along, exclusive=True), len(shapes))


def known_shape(vector: Tensor) -> TensorShape:
    """What a graph knows of a shape in which -1 is an unknown size, and a scalar an unknown rank."""
    if vector.ndim != 1 or vector.shape[0] is None:
        return TensorShape(None)
    entries = array.get_static_value(vector, partial=True)
    entries = [None] * len(vector) if entries is None else entries
    return TensorShape([None if size is None or size < 0 else int(size) for size in entries])
