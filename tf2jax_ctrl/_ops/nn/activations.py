"""Activation functions, and the bias that comes before one."""

import math

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, Slices, kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE, FROM_PARTS, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, scipy
from tf2jax_ctrl._ops.array.joining import concat
from tf2jax_ctrl._ops.math._common import (
    FLOAT,
    INEXACT,
    NUMERIC,
    REAL,
    operand,
    operands,
    partials,
    widened,
    zero_where,
)
from tf2jax_ctrl._ops.math.casts import cast
from tf2jax_ctrl._ops.math.elementwise import sigmoid


@kernel(cost=1)
@partials(lambda xp, t, z, x: zero_where(xp, ~(z > 0), t))
def _relu(xp: Namespace, x: Array) -> Array:
    return xp.maximum(x, xp.zeros((), x.dtype))


@operation("nn.relu", shape=ELEMENTWISE, tf="Relu")
def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """`max(features, 0)`. The slope at 0 is 0."""
    return apply(_relu, operand("relu", features, REAL))


@partials(lambda xp, t, z, x: zero_where(xp, ~((z > 0) & (z < 6)), t))
def _relu6(xp: Namespace, x: Array) -> Array:
    return xp.minimum(_relu(xp, x), xp.asarray(6, x.dtype))


@operation("nn.relu6", shape=ELEMENTWISE, tf="Relu6")
def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """`features`, limited to `[0, 6]`. The slope at both ends is 0."""
    return apply(_relu6, operand("relu6", features, REAL))


@operation("nn.crelu", shape=FROM_PARTS)
def crelu(features: TensorLike, axis: TensorLike = -1, name: str | None = None) -> Tensor:
    """`relu` of `features` and of their negation, joined along `axis`."""
    x = convert_to_tensor(features)
    return relu(concat([x, -x], axis))


def _leaky_relu(xp: Namespace, x: Array, alpha: Array) -> Array:
    return xp.where(x > 0, x, x * alpha)


@operation("nn.leaky_relu", shape=ELEMENTWISE, tf="LeakyRelu")
def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    """`features` where they are positive, and `alpha` times them elsewhere. Integers become float32."""
    x = convert_to_tensor(features)
    x = operand("leaky_relu", cast(x, dtypes.float32) if x.dtype.is_integer else x, FLOAT)
    return apply(_leaky_relu, x, cast(alpha, x.dtype))


@partials(lambda xp, t, z, x: t * xp.where(z > 0, 1, z + 1))
@widened
def _elu(xp: Namespace, x: Array) -> Array:
    return xp.where(x < 0, xp.expm1(x), x)


@operation("nn.elu", shape=ELEMENTWISE, tf="Elu")
def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """`exp(features) - 1` below 0, and `features` elsewhere."""
    return apply(_elu, operand("elu", features, FLOAT))


# The constants that keep activations at mean 0 and variance 1 (Klambauer et al., 2017).
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@widened
def _selu(xp: Namespace, x: Array) -> Array:
    return _SELU_SCALE * xp.where(x < 0, _SELU_ALPHA * _elu(xp, x), x)


@operation("nn.selu", shape=ELEMENTWISE, tf="Selu")
def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """The scaled `elu` of self-normalising networks."""
    return apply(_selu, operand("selu", features, FLOAT))


# TensorFlow rounds these to float32 whatever the dtype, which shows in the eighth digit of a float64.
_ROOT_HALF, _CUBIC = (float(np.float32(value)) for value in (math.sqrt(0.5), 0.044715))


@kernel(cost=32)
@widened
def _gelu(xp: Namespace, x: Array, *, approximate: bool) -> Array:
    if approximate:
        return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / np.pi) * (x + _CUBIC * x**3)))
    return 0.5 * x * scipy(xp, "special").erfc(-x * _ROOT_HALF)


@operation("nn.gelu", shape=ELEMENTWISE)
def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """`features` times the normal distribution function of them, or its approximation by `tanh`."""
    x = convert_to_tensor(features)
    if not x.dtype.is_floating:
        raise ValueError(f"gelu takes floats, not {x.dtype.name}. Use tf.cast.")
    return apply(_gelu, x, approximate=bool(approximate))


@operation("nn.silu", shape=ELEMENTWISE)
def silu(features: TensorLike, beta: TensorLike = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`, also called swish."""
    x = operand("silu", features, INEXACT)
    return x * sigmoid(x if type(beta) is float and beta == 1 else cast(beta, x.dtype) * x)


@kernel(cost=1, linear=Linearity.JOINT, slices=Slices.UNLESS_BROADCAST)
def _bias_add(xp: Namespace, x: Array, bias: Array, *, axis: int) -> Array:
    return x + bias.reshape(bias.shape + (1,) * (x.ndim - axis - 1))


def _bias_operands(
    value: TensorLike, bias: TensorLike, data_format: str | None
) -> tuple[Tensor, Tensor, int]:
    """Both as tensors, and the axis of the channels: 1 or -1."""
    first = data_format is not None and data_format.startswith("NC")
    if data_format is not None and not (first or (data_format[:1], data_format[-1:]) == ("N", "C")):
        raise ValueError(f'bias_add: data_format must look like "N...C" or "NC...", not {data_format!r}.')
    (x, bias), axis = operands("bias_add", value, bias, NUMERIC), 1 if first else -1
    if x.ndim in (0, 1) or not bias.shape.is_compatible_with([x.shape[axis]]):
        raise invalid_argument(
            f"bias_add needs a value of rank 2 or more and one bias for each channel, not shapes {x.shape} "
            f"and {bias.shape}."
        )
    return x, bias, axis


def _bias_add_shape(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> TensorSpec:
    x, bias, axis = _bias_operands(value, bias, data_format)
    if x.ndim is None:
        return TensorSpec(None, x.dtype)
    channels = [bias.shape[0] if i == axis % x.ndim else None for i in range(x.ndim)]
    return TensorSpec(x.shape.merge_with(channels), x.dtype)


@operation("nn.bias_add", shape=_bias_add_shape, tf="BiasAdd", kernel=_bias_add)
def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channels: the last axis, or axis 1 for a format such as "NCHW"."""
    x, bias, axis = _bias_operands(value, bias, data_format)
    return apply(_bias_add, x, bias, axis=axis % x.ndim)
