"""The fused kernels that libraries call by name, written with ordinary ops."""

from typing import Any, NamedTuple

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.nn.normalization import batch_normalization, moments
from tf2jax_ctrl._program.control.functional import scan


class _BatchNorm(NamedTuple):
    y: Tensor
    batch_mean: Tensor
    batch_variance: Tensor
    reserve_space_1: Tensor
    reserve_space_2: Tensor


@operation("fused.FusedBatchNormV2", shape=FROM_PARTS, tf="FusedBatchNormV2")
def FusedBatchNormV2(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> _BatchNorm:
    """Batch normalization. The variance that training returns is the unbiased one, blended into the old."""
    x = convert_to_tensor(x)
    if x.ndim not in (4, None) or data_format not in ("NHWC", "NCHW"):
        raise invalid_argument(
            f"FusedBatchNormV2 needs rank 4, NHWC or NCHW, not {x.shape} and {data_format!r}."
        )
    x = x if x.ndim else array.ensure_shape(x, [None] * 4)
    axes, shape = ([0, 1, 2], [-1]) if data_format == "NHWC" else ([0, 2, 3], [-1, 1, 1])
    wide = math.cast(x, dtypes.float32) if x.dtype.size == 2 else x
    if is_training:
        used = list(moments(wide, axes))
        count = math.cast(math.reduce_prod(array.gather(array.shape(x), axes)), wide.dtype)
        reported = [used[0], used[1] * (count / math.maximum(count - 1, 1))]
        if (share := exponential_avg_factor) != 1:
            olds = (convert_to_tensor(old, wide.dtype) for old in (mean, variance))
            reported = [(1 - share) * old + share * new for old, new in zip(olds, reported)]
    else:
        used = reported = [
            array.stop_gradient(array.ensure_shape(convert_to_tensor(t, wide.dtype), [None]))
            for t in (mean, variance)
        ]
    mean, variance, offset, scale = (
        array.reshape(convert_to_tensor(t, wide.dtype), shape) for t in (*used, offset, scale)
    )
    y = math.cast(batch_normalization(wide, mean, variance, offset, scale, epsilon), x.dtype)
    return _BatchNorm(y, *map(array.stop_gradient, (*reported, *used)))


def batch_norm_v3(
    x: Tensor,
    *parameters: TensorLike,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> Any:
    """Volumes are normalized as images, with two of their axes as one."""
    images, layout = x, {"NDHWC": "NHWC", "NCDHW": "NCHW"}.get(data_format, data_format)
    if layout != data_format:
        images = sizes.merged(x, *((1, 2) if layout == "NHWC" else (2, 3)))
    scale, offset, mean, variance = parameters
    options = epsilon, exponential_avg_factor, layout, is_training
    y, *rest = FusedBatchNormV2(images, scale, offset, mean, variance, *options)
    return (y if images is x else sizes.reshaped(y, sizes.dims(x))), *rest, array.zeros([], rest[0].dtype)


class _Gates(NamedTuple):
    i: Tensor
    cs: Tensor
    f: Tensor
    o: Tensor
    ci: Tensor
    co: Tensor
    h: Tensor


def BlockLSTMV2(
    seq_len_max: TensorLike,
    x: TensorLike,
    cs_prev: TensorLike,
    h_prev: TensorLike,
    w: TensorLike,
    wci: TensorLike,
    wcf: TensorLike,
    wco: TensorLike,
    b: TensorLike,
    cell_clip: float = 0,
    use_peephole: bool = False,
    name: str | None = None,
) -> _Gates:
    """An LSTM over the first axis of `x`, as one scan. Steps from `seq_len_max` on give zeros."""

    def step(before: _Gates, inputs: Tensor) -> _Gates:
        i, f, ci, o = array.split(array.concat([inputs, before.h], 1) @ w + b, 4, 1)
        if use_peephole:
            i, f = i + before.cs * wci, f + before.cs * wcf
        i, f, ci = math.sigmoid(i), math.sigmoid(f), math.tanh(ci)
        cs = ci * i + before.cs * f
        if cell_clip > 0:  # TensorFlow's gradient passes through the clip
            cs += array.stop_gradient(math.clip_by_value(cs, -cell_clip, cell_clip) - cs)
        o, co = math.sigmoid(o + cs * wco if use_peephole else o), math.tanh(cs)
        return _Gates(i, cs, f, o, ci, co, co * o)

    x, zeros = convert_to_tensor(x), array.zeros_like(h_prev)
    start: Any = _Gates(*[zeros] * 7)._replace(cs=convert_to_tensor(cs_prev), h=convert_to_tensor(h_prev))
    taken = array.reshape(array.sequence_mask(seq_len_max, array.shape(x)[0]), [-1, 1, 1])
    return _Gates(*(array.where(taken, each, zeros) for each in scan(step, x, start)))
