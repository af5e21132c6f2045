"""Dropout."""

import numbers
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType, int32
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import ShapeRule, kernel
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import ELEMENTWISE, Effects, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array import shape as shape_of
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.math._common import exact_quotient, zero_where
from tf2jax_ctrl._ops.random.stateful import uniform
from tf2jax_ctrl._ops.random.stateless import stateless_uniform
from tf2jax_ctrl._ops.shape_rules import like


@kernel(shape=ELEMENTWISE)
def _dropout(xp: Namespace, x: Array, rate: Array, noise: Array) -> Array:
    return zero_where(xp, noise < rate, exact_quotient(xp, x, xp.ones((), x.dtype) - rate))


def _checked(op: str, x: TensorLike, rate: Any) -> Tensor:
    x = convert_to_tensor(x)
    if not x.dtype.is_floating:
        raise ValueError(f"{op} takes floats, not {x.dtype.name}. Use tf.cast.")
    if isinstance(rate, AnyTensor) or hasattr(rate, "aval"):
        valid = not convert_to_tensor(rate, x.dtype).ndim
    else:
        valid = isinstance(rate, numbers.Real) and 0 <= float(rate) < 1
    if not valid:
        raise ValueError(f"{op}: rate must be a scalar tensor or a number in [0, 1), not {rate!r}.")
    return x


def _dropped(op: str) -> ShapeRule:
    return lambda x, rate, *_, **__: like(_checked(op, x, rate))


def _drop(
    op: str,
    x: TensorLike,
    rate: Any,
    noise_shape: Any,
    draw: Callable[[Any, DType], Tensor],
    sizes_of: Callable[[Tensor], Any] = dims_of,
) -> Tensor:
    x = _checked(op, x, rate)
    if isinstance(rate, numbers.Real) and rate == 0:
        return x
    sizes = sizes_of(x)
    if noise_shape is None:
        noise_shape = sizes
    elif isinstance(noise_shape, list | tuple | TensorShape) and len(noise_shape) == x.ndim:
        noise_shape = [sizes[axis] if asked is None else asked for axis, asked in enumerate(noise_shape)]
    result = apply(_dropout, x, convert_to_tensor(rate, x.dtype), draw(noise_shape, x.dtype))
    if context.in_function:  # only eager TensorFlow lets the noise be larger than `x`
        result.set_shape(x.shape)
    return result


@operation("nn.dropout", shape=_dropped("dropout"), effects=Effects.RANDOM)
def dropout(
    x: TensorLike, rate: TensorLike, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zeros each element with probability `rate`, and scales the others by `1 / (1 - rate)`.

    Elements share their fate along the axes where `noise_shape` is 1.
    """
    if seed is None and isinstance(rate, numbers.Real) and rate == 0 and not context.in_function:
        uniform([])  # TensorFlow takes an op seed all the same, and later draws depend on that
    return _drop("dropout", x, rate, noise_shape, lambda shape, dtype: uniform(shape, dtype=dtype, seed=seed))


@operation("nn.experimental.stateless_dropout", shape=_dropped("stateless_dropout"))
def stateless_dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, with the numbers that `stateless_uniform` gives for `seed`."""

    def draw(shape: Any, dtype: DType) -> Tensor:
        return stateless_uniform(shape, seed, dtype=dtype, alg=rng_alg or "auto_select")

    return _drop("stateless_dropout", x, rate, noise_shape, draw)


def general_dropout(
    x: TensorLike,
    rate: TensorLike,
    uniform_sampler: Callable[..., Tensor],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, with the numbers that `uniform_sampler(shape=..., dtype=...)` gives."""

    def draw(shape: Any, dtype: DType) -> Tensor:
        return uniform_sampler(shape=convert_to_tensor(shape, dtype_hint=int32), dtype=dtype)

    return _drop("general_dropout", x, rate, noise_shape, draw, shape_of)
