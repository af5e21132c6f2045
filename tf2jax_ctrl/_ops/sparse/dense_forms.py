"""The forms that dense ops take for a sparse tensor."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import dispatch
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.math import counting, segments, special
from tf2jax_ctrl._ops.nn.ctc import ctc_loss
from tf2jax_ctrl._ops.sizes import INT64, as_size, as_tensor, larger, longest, require, reshaped
from tf2jax_ctrl._ops.sparse import arithmetic, layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor


def _on_values(op: Callable[..., Tensor]) -> None:
    @dispatch(op, SparseTensor)
    def form(x: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
        return x.with_values(op(x.values, *args, **kwargs))


# Each of these leaves a zero as it is, or is treated so by TensorFlow.
for _op in (math.abs, math.cast, math.negative, math.sign, math.sqrt, math.square, math.tanh):
    _on_values(_op)
for _op in (special.erf, special.bessel_i0e, special.bessel_i1e):
    _on_values(_op)


@dispatch(math.multiply, SparseTensor)
def _multiply(x: Any, y: Any, name: str | None = None) -> SparseTensor:
    return arithmetic.with_dense(math.multiply, *((x, y) if isinstance(x, SparseTensor) else (y, x)))


@dispatch(math.truediv, SparseTensor)
def _truediv(x: Any, y: Any, name: str | None = None) -> Any:
    return arithmetic.with_dense(math.truediv, x, y) if isinstance(x, SparseTensor) else NotImplemented


@dispatch(array.shape, SparseTensor)
def _shape(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    sizes = input.dense_shape if input.shape.rank is None else as_tensor(input._sizes("shape"))
    return math.cast(sizes, out_type or dtypes.int32)


@dispatch(array.size, SparseTensor)
def _size(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    return math.reduce_prod(_shape(input, out_type))


@dispatch(array.rank, SparseTensor)
def _rank(input: SparseTensor, name: str | None = None) -> Tensor:
    return array.size(input.dense_shape)


@dispatch(counting.bincount, SparseTensor)
def _bincount(
    arr: SparseTensor,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    values, weights, rows, nrows = arithmetic.entries_to_count("bincount", arr, weights, axis)
    if rows is None:
        return counting.bincount(values, weights, minlength, maxlength, dtype, binary_output=binary_output)
    if weights is not None and binary_output:
        raise ValueError("bincount: pass weights or binary_output, not both.")
    values = math.cast(values, INT64)
    require(values >= 0, "bincount: arr must hold no negative number.")
    size = larger(longest(values + 1), as_size(0 if minlength is None else minlength))
    size = size if maxlength is None else -larger(-size, -as_size(maxlength))
    places = array.where(values < size, rows * size + values, as_tensor(-1))
    weights = array.ones_like(values, dtype) if weights is None else weights
    counts = reshaped(segments.unsorted_segment_sum(weights, places, nrows * size), [nrows, size])
    return math.minimum(counts, 1) if binary_output else counts


@dispatch(ctc_loss, SparseTensor)
def _ctc_loss(
    labels: SparseTensor,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    if blank_index is None:
        raise ValueError("ctc_loss: blank_index must be given when the labels are a SparseTensor.")
    rows, (batch, width) = labels.indices[:, 0], labels._sizes("ctc_loss")
    require(rows[1:] >= rows[:-1], "ctc_loss: the labels are out of order. Use tf.sparse.reorder.")
    lengths = segments.unsorted_segment_sum(array.ones_like(rows), rows, batch)
    # A label counts by its place among those of its row, whatever gaps their indices have.
    places = math.cumsum(array.ones_like(rows), exclusive=True)
    places -= array.gather(math.cumsum(lengths, exclusive=True), rows)
    dense = layout.to_dense(SparseTensor(array.stack([rows, places], 1), labels.values, [batch, width]))
    return ctc_loss(dense, logits, lengths, logit_length, logits_time_major, blank_index=blank_index)
