"""Draws that give new numbers each time they run."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.random import draws
from tf2jax_ctrl._ops.random.state import source


@operation("random.uniform")
def uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers in `[minval, maxval)`. For floats, `maxval` defaults to 1."""
    dtype = dtypes.as_dtype(dtype)
    if dtype.is_integer and maxval is None:
        raise ValueError(f"random.uniform: {dtype.name} needs a maxval.")
    return draws.uniform("random.uniform", source(seed, "uniform", dtype), shape, minval, maxval, dtype)


@operation("random.normal")
def normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal numbers."""
    streams = source(seed, "normal", dtypes.as_dtype(dtype))
    return draws.normal("random.normal", streams, shape, mean, stddev, dtype)


@operation("random.truncated_normal")
def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal numbers within two standard deviations of the mean."""
    streams = source(seed, "truncated_normal", dtypes.as_dtype(dtype))
    return draws.normal("random.truncated_normal", streams, shape, mean, stddev, dtype, truncated=True)


@operation("random.gamma")
def gamma(
    shape: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each gamma distribution, differentiable in `alpha` and in the rate `beta`."""
    return draws.gamma("random.gamma", source(seed, "gamma"), shape, alpha, beta, dtype, leading=True)


@operation("random.poisson")
def poisson(
    shape: TensorLike,
    lam: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each Poisson distribution."""
    return draws.poisson("random.poisson", source(seed, "poisson"), shape, lam, dtype, leading=True)


@operation("random.categorical")
def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`num_samples` classes for each row of `logits`, as int64 by default."""
    return draws.categorical("random.categorical", source(seed, "categorical"), logits, num_samples, dtype)


@operation("random.shuffle")
def shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    value = convert_to_tensor(value)
    return draws.shuffle(source(seed, "shuffle", value.dtype), value)
