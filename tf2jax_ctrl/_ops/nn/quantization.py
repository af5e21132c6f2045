"""Fake quantization: floats are rounded to the levels that an integer model will have, and stay floats."""

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math


def _float32(value: TensorLike) -> Tensor:
    tensor = convert_to_tensor(value, dtype_hint=dtypes.float32)
    if tensor.dtype is not dtypes.float32:
        raise invalid_dtype(f"Fake quantization takes float32, not {tensor.dtype.name}. Use tf.cast.")
    return tensor


def _product(x: Tensor, y: Tensor) -> Tensor:
    """`x * y`, rounded by itself. XLA would fuse it with a sum that follows, and move a tie by a level."""
    return math.minimum(x * y, dtypes.float32.max)


def _fake_quant(
    x: Tensor, low: Tensor, high: Tensor, num_bits: int, narrow_range: bool, divides: bool = False
) -> Tensor:
    """One of TensorFlow's kernels `divides` by the step, and so rounds some ties unlike the others."""
    if not 2 <= num_bits <= 16:
        raise invalid_argument(f"Fake quantization: num_bits must be between 2 and 16, not {num_bits}.")
    first, last = float(narrow_range), 2.0**num_bits - 1
    value, start, width = map(array.stop_gradient, (x, low, high - low))
    step, per_step = width / (last - first), (last - first) / width
    # The range is nudged, so that zero is one of the levels.
    zero = math.floor(math.minimum(math.maximum(first - start / step, first), last) + 0.5)
    lowest, highest = _product(first - zero, step), _product(last - zero, step)
    shifted = math.maximum(math.minimum(value, highest), lowest) - lowest
    steps = shifted / step if divides else _product(shifted, per_step)
    rounded = math.floor(steps - math.floor(0.5 - _product(lowest, per_step)) + 0.5) * step
    # The gradient goes straight through to `x` inside the range, and to the nearer end outside it.
    source = array.where(value < lowest, low, array.where(value > highest, high, x))
    return rounded + (source - array.stop_gradient(source))


@operation("quantization.fake_quant_with_min_max_args", shape=FROM_PARTS, tf="FakeQuantWithMinMaxArgs")
def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`inputs`, clipped to about `[min, max]` and rounded to `2**num_bits` levels, or one fewer if narrow."""
    if min >= max:
        raise invalid_argument(f"fake_quant_with_min_max_args: min must be below max, not {min} and {max}.")
    return _fake_quant(_float32(inputs), _float32(min), _float32(max), num_bits, narrow_range)


@operation("quantization.fake_quant_with_min_max_vars", shape=FROM_PARTS, tf="FakeQuantWithMinMaxVars")
def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `fake_quant_with_min_max_args`, between two scalars that have gradients.

    While both are zero, as before the range has been learned, the result is zero and passes its gradient on.
    """
    x, low, high = map(_float32, (inputs, min, max))
    if low.ndim or high.ndim:
        raise invalid_argument(
            f"fake_quant_with_min_max_vars: min and max must be scalars, not {low.shape} and {high.shape}."
        )
    return _unless_unset(x, low, high, _fake_quant(x, low, high, num_bits, narrow_range, divides=True))


@operation(
    "quantization.fake_quant_with_min_max_vars_per_channel",
    shape=FROM_PARTS,
    tf="FakeQuantWithMinMaxVarsPerChannel",
)
def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `fake_quant_with_min_max_vars`, with a range for each index of the last axis."""
    x, low, high = map(_float32, (inputs, min, max))
    if x.ndim == 0 or not all(end.shape.is_compatible_with(x.shape[-1:]) for end in (low, high)):
        raise invalid_argument(
            "fake_quant_with_min_max_vars_per_channel: min and max must be vectors as long as the last "
            f"axis of {x.shape}, not {low.shape} and {high.shape}."
        )
    return _unless_unset(x, low, high, _fake_quant(x, low, high, num_bits, narrow_range))


def _unless_unset(x: Tensor, low: Tensor, high: Tensor, quantized: Tensor) -> Tensor:
    is_unset = math.equal(low, 0) & math.equal(high, 0)
    return array.where(is_unset, x - array.stop_gradient(x), quantized)
