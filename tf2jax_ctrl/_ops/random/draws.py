"""Each distribution's conversions and checks, written once for the stateless, stateful and Generator ops.

A source is asked for a stream, with the number of elements to be drawn, once the arguments are known to
be good. So an op that fails, or at which a graph is cut, uses up no random state.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Kernel
from tf2jax_ctrl._ops import math as ops
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, static_shape
from tf2jax_ctrl._ops.math._common import FLOAT, INDEX, operand, result_dtype
from tf2jax_ctrl._ops.random import philox, samplers

Source = Callable[[Any], Tensor]

WORDS = INDEX | {"uint32", "uint64"}
COUNTS = FLOAT | INDEX


def require_vector(op: str, shape: TensorLike) -> None:
    if not isinstance(shape, list | tuple) and convert_to_tensor(shape).ndim not in (1, None):
        raise invalid_argument(f"{op}: the shape must be a vector, such as [3] or []. Got {shape!r}.")


def _shape(op: str, shape: TensorLike) -> Shape:
    require_vector(op, shape)
    return static_shape(op, shape)


def _draw(op: str, source: Source, kernel: Kernel, shape: Shape, dtype: DType, *parameters: Tensor) -> Tensor:
    size = math.prod(shape)
    if size >= 2**32:
        message = f"{op}: one draw gives fewer than 2**32 numbers, not {size:,}. Draw them in parts."
        raise _errors.ResourceExhaustedError(None, None, message)
    return build(op, shape, dtype, kernel, source(size), *parameters, shape=shape, dtype=dtype)


def _joint_shape(op: str, *parameters: Tensor, within: Shape | None = None) -> Shape:
    """The shape that the parameters broadcast to, which `within` must end with if it is given."""
    shapes = [dims_of(parameter) for parameter in parameters]
    try:
        joint = np.broadcast_shapes(*shapes)
        if within is None or np.broadcast_shapes(joint, within) == within:
            return joint
    except ValueError:
        pass
    target = "one shape" if within is None else f"the result's shape {list(within)}"
    raise invalid_argument(f"{op}: parameters of shapes {shapes} do not broadcast to {target}.")


def _is(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


def full_integers(op: str, source: Source, shape: TensorLike, dtype: Any) -> Tensor:
    return _draw(op, source, philox.bits, _shape(op, shape), result_dtype(op, dtype, WORDS))


def uniform_dtype(op: str, dtype: Any) -> DType:
    dtype = dtypes.as_dtype(dtype)
    if dtype.name not in FLOAT | WORDS:
        raise ValueError(f"{op} cannot give {dtype.name}. Draw floats, int32 or int64, and use tf.cast.")
    return dtype


def stretched(draw: Callable[[], Tensor], minval: Any, maxval: Any, dtype: Any) -> Tensor:
    """A draw from [0, 1), taken to the range between the bounds."""
    maxval = 1 if maxval is None else maxval
    if _is(minval, 0) and _is(maxval, 1):
        return draw()
    low, high = convert_to_tensor(minval, dtype), convert_to_tensor(maxval, dtype)
    return draw() * (high - low) + low


def uniform(op: str, source: Source, shape: TensorLike, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    dtype = uniform_dtype(op, dtype)
    if dtype.is_integer:
        return _integers(op, source, shape, minval, maxval, dtype)
    shape, dtype = _shape(op, shape), result_dtype(op, dtype, FLOAT)
    return stretched(lambda: _draw(op, source, philox.uniform, shape, dtype), minval, maxval, dtype)


def integer_bounds(op: str, minval: Any, maxval: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    if minval is None or maxval is None:
        raise ValueError(f"{op}: integers need both minval and maxval, not {minval} and {maxval}.")
    dtype = result_dtype(op, dtype, INDEX)
    low, high = convert_to_tensor(minval, dtype), convert_to_tensor(maxval, dtype)
    if low.ndim or high.ndim:
        raise invalid_argument(f"{op}: integer bounds must be scalars, not {low.shape} and {high.shape}.")
    return low, high


def _integers(op: str, source: Source, shape: TensorLike, minval: Any, maxval: Any, dtype: DType) -> Tensor:
    if minval is None and maxval is None:
        return full_integers(op, source, shape, dtype)
    (low, high), shape = integer_bounds(op, minval, maxval, dtype), _shape(op, shape)
    if math.prod(shape):
        check(ops.less(low, high), f"{op}: need minval < maxval, but maxval is {{detail}}.", high)
    return _draw(op, source, philox.integers, shape, low.dtype, low, high)


def shifted(draw: Callable[[], Tensor], mean: Any, stddev: Any, dtype: Any) -> Tensor:
    """A standard normal draw, given this mean and standard deviation."""
    if _is(mean, 0) and _is(stddev, 1):
        return draw()
    mean, stddev = convert_to_tensor(mean, dtype), convert_to_tensor(stddev, dtype)
    return draw() * stddev + mean


def normal(
    op: str, source: Source, shape: TensorLike, mean: Any, stddev: Any, dtype: Any, truncated: bool = False
) -> Tensor:
    shape, dtype = _shape(op, shape), result_dtype(op, dtype, FLOAT)
    kernel = philox.truncated_normal if truncated else philox.normal
    return shifted(lambda: _draw(op, source, kernel, shape, dtype), mean, stddev, dtype)


def bounded_normal(op: str, source: Source, shape: TensorLike, *parameters: TensorLike) -> Tensor:
    shape, (mean, stddev, low, high) = _shape(op, shape), convert_alike(op, *parameters)
    _joint_shape(op, operand(op, mean, FLOAT), stddev, low, high, within=shape)
    check(ops.logical_and(stddev > 0, low < high), f"{op}: need stddevs > 0 and minvals < maxvals.")
    return _draw(op, source, samplers.bounded_normal, shape, mean.dtype, mean, stddev, low, high)


def _whole_shape(op: str, shape: TensorLike, leading: bool, *parameters: Tensor) -> Shape:
    """Stateful ops take the dimensions before the parameters' own, and stateless ones take all."""
    shape = _shape(op, shape)
    joint = _joint_shape(op, *parameters, within=None if leading else shape)
    return shape + joint if leading else shape


def gamma(
    op: str, source: Source, shape: TensorLike, alpha: Any, beta: Any, dtype: Any, leading: bool
) -> Tensor:
    dtype = result_dtype(op, dtype, FLOAT)
    alpha, beta = convert_to_tensor(alpha, dtype), convert_to_tensor(1 if beta is None else beta, dtype)
    return _draw(
        op, source, samplers.gamma, _whole_shape(op, shape, leading, alpha, beta), dtype, alpha, beta
    )


def poisson(op: str, source: Source, shape: TensorLike, lam: Any, dtype: Any, leading: bool) -> Tensor:
    lam, dtype = operand(op, lam, COUNTS), result_dtype(op, dtype, COUNTS)
    return _draw(op, source, samplers.poisson, _whole_shape(op, shape, leading, lam), dtype, lam)


def trials(op: str, counts: Any, probs: Any) -> tuple[Tensor, Tensor]:
    probs = operand(op, convert_to_tensor(probs, dtype_hint=dtypes.float32), FLOAT)
    return operand(op, convert_to_tensor(counts, dtype_hint=probs.dtype), COUNTS), probs


def binomial(op: str, source: Source, shape: TensorLike, counts: Any, probs: Any, dtype: Any) -> Tensor:
    counts, probs = trials(op, counts, probs)
    shape, dtype = _whole_shape(op, shape, False, counts, probs), result_dtype(op, dtype, COUNTS)
    return _draw(op, source, samplers.binomial, shape, dtype, counts, probs)


def class_dtype(op: str, dtype: Any) -> DType:
    dtype = dtypes.int64 if dtype is None else dtypes.as_dtype(dtype)
    if dtype.name not in INDEX:
        raise ValueError(f"{op}: dtype must be int32 or int64, not {dtype.name}.")
    return result_dtype(op, dtype, INDEX)


def categorical(op: str, source: Source, logits: TensorLike, num_samples: TensorLike, dtype: Any) -> Tensor:
    logits, count = operand(op, logits, FLOAT), static_int(op, "num_samples", num_samples)
    dtype = class_dtype(op, dtype)
    if logits.ndim != 2 or not dims_of(logits)[1] or count < 0:
        raise invalid_argument(
            f"{op} needs logits of shape [batch, classes], with a class or more, and num_samples >= 0. Got "
            f"shape {logits.shape} and {count}."
        )
    shape = (dims_of(logits)[0], count)
    # TensorFlow sets aside two words for each sample, with each row's rounded up to a multiple of four.
    reserved = 2 * shape[0] * -(-count // 4) * 4
    return _draw(op, lambda _: source(reserved), samplers.categorical, shape, dtype, logits)


def shuffle(source: Source, value: TensorLike) -> Tensor:
    rows = convert_to_tensor(value)
    # TensorFlow moves on by one word for each swap, which is a fraction of an element's usual share.
    blocks = (len(rows) + 2) // 4 if rows.ndim else 0
    stream = source(blocks / philox.BLOCKS_PER_ELEMENT)
    return apply(samplers.shuffled, stream, rows) if rows.ndim else rows
