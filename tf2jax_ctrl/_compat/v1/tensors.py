"""Array and math ops."""

from typing import Any

import numpy as np

from tf2jax_ctrl._compat.v1.respelling import Function, respelled
from tf2jax_ctrl._core import convert, dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.array import blocks
from tf2jax_ctrl._ops.linalg import norms
from tf2jax_ctrl._ops.math import counting
from tf2jax_ctrl._ops.ragged.broadcasting import map_flat_values
from tf2jax_ctrl._ops.ragged.tensor import is_ragged, nrows_of
from tf2jax_ctrl._ops.random import stateful, stateless

_REDUCTION = "input_tensor axis keepdims name reduction_indices>axis keep_dims>keepdims"

argmax = respelled(math.argmax, "input axis name dimension>axis output_type")
argmin = respelled(math.argmin, "input axis name dimension>axis output_type")
bincount = respelled(counting.bincount, "arr weights minlength maxlength dtype")
boolean_mask = respelled(array.boolean_mask, "tensor mask name axis")
confusion_matrix = respelled(counting.confusion_matrix, "labels predictions num_classes dtype name weights")
convert_to_tensor = respelled(
    convert.convert_to_tensor, "value dtype name preferred_dtype>dtype_hint dtype_hint"
)
count_nonzero = respelled(
    math.count_nonzero,
    "input_tensor>input axis keepdims dtype name reduction_indices>axis keep_dims>keepdims input",
)
depth_to_space = respelled(blocks.depth_to_space, "input block_size name data_format")
expand_dims = respelled(array.expand_dims, "input axis name dim>axis")
gather = respelled(array.gather, "params indices validate_indices name axis batch_dims")
gather_nd = respelled(array.gather_nd, "params indices name batch_dims bad_indices_policy")
in_top_k = respelled(math.in_top_k, "predictions targets k name")
log_softmax = respelled(math.log_softmax, "logits axis name dim>axis")
multinomial = respelled(stateful.categorical, "logits num_samples seed name output_dtype>dtype")
norm = respelled(norms.norm, "tensor ord axis keepdims name keep_dims>keepdims")
ones_like = respelled(array.ones_like, "tensor>input dtype name optimize>")
pad = respelled(array.pad, "tensor paddings mode name constant_values")
random_poisson = respelled(stateful.poisson, "lam shape dtype seed name")
reduce_all = respelled(math.reduce_all, _REDUCTION)
reduce_any = respelled(math.reduce_any, _REDUCTION)
reduce_logsumexp = respelled(math.reduce_logsumexp, _REDUCTION)
reduce_max = respelled(math.reduce_max, _REDUCTION)
reduce_mean = respelled(math.reduce_mean, _REDUCTION)
reduce_min = respelled(math.reduce_min, _REDUCTION)
reduce_prod = respelled(math.reduce_prod, _REDUCTION)
reduce_sum = respelled(math.reduce_sum, _REDUCTION)
reverse_sequence = respelled(
    array.reverse_sequence, "input seq_lengths seq_axis batch_axis name seq_dim>seq_axis batch_dim>batch_axis"
)
shape = respelled(array.shape, "input name out_type")
size = respelled(array.size, "input name out_type")
softmax = respelled(math.softmax, "logits axis name dim>axis")
space_to_depth = respelled(blocks.space_to_depth, "input block_size name data_format")
squeeze = respelled(array.squeeze, "input axis name squeeze_dims>axis")
stateless_multinomial = respelled(
    stateless.stateless_categorical, "logits num_samples seed output_dtype>dtype name"
)
transpose = respelled(array.transpose, "a perm name conjugate")
zeros_like = respelled(array.zeros_like, "tensor>input dtype name optimize>")


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    """With `verify_shape`, `value` must have `shape` already."""
    if verify_shape and shape is not None and np.shape(value) != tuple(shape):
        raise TypeError(f"constant: the value has shape {np.shape(value)}, not {tuple(shape)}.")
    return array.constant(value, dtype, shape)


def _ragged_where(condition: Any, x: Any, y: Any) -> Any:
    if is_ragged(condition):
        return map_flat_values(where, condition, x, y)
    rows = sizes.iota(nrows_of(x))
    return array.gather(
        array.concat([x, y], 0), where(condition, rows, sizes.iota(nrows_of(y)) + nrows_of(x))
    )


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """Nothing broadcasts, but a vector `condition` picks whole rows, and a scalar one a whole tensor."""
    if x is None or y is None:
        return array.where(condition, x, y)
    if any(map(is_ragged, (condition, x, y))):
        return _ragged_where(condition, x, y)
    return _where_rows(condition, x, y)


def _where_shape(condition: TensorLike, x: TensorLike, y: TensorLike) -> TensorSpec:
    mask, (x, y) = convert.convert_to_tensor(condition), convert.convert_alike("where", x, y)
    shape = x.shape.merge_with(y.shape)
    if mask.ndim == 1 and shape.rank:
        shape = shape.merge_with(mask.shape + shape[1:])
    elif mask.ndim and mask.ndim > 1:
        shape = shape.merge_with(mask.shape)
    return TensorSpec(shape, x.dtype)


@operation("tensors.where_rows", shape=_where_shape)
def _where_rows(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    mask, (x, y) = convert.convert_to_tensor(condition), convert.convert_alike("where", x, y)
    if x.shape != y.shape or mask.shape not in (x.shape, x.shape[:1], ()):
        raise invalid_argument(
            f"compat.v1.where does not broadcast, and has a condition of shape {mask.shape} for values of "
            f"shapes {x.shape} and {y.shape}. Use tf.compat.v1.where_v2."
        )
    return array.where(array.reshape(mask, [*mask.shape, *[1] * (x.ndim - mask.ndim)]), x, y)


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divides as Python 2 did: integers are floored."""
    x, y = convert.convert_alike("div", x, y)
    return math.floordiv(x, y) if x.dtype.is_integer else math.truediv(x, y)


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """`gather`, with all but the last dimension of `indices` as batch dimensions."""
    if convert.convert_to_tensor(indices).ndim is None:
        raise ValueError("batch_gather must know the rank of its indices. Use tf.ensure_shape first.")
    indices = convert.convert_to_tensor(indices)
    return array.gather(params, indices, batch_dims=indices.ndim - 1)


def _cast_to(dtype: dtypes.DType) -> Function:
    def cast(x: TensorLike, name: str | None = None) -> Tensor:
        return math.cast(x, dtype)

    return cast


to_double, to_float, to_int32, to_int64 = map(
    _cast_to, [dtypes.float64, dtypes.float32, dtypes.int32, dtypes.int64]
)
to_bfloat16, to_complex64, to_complex128 = map(
    _cast_to, [dtypes.bfloat16, dtypes.complex64, dtypes.complex128]
)
