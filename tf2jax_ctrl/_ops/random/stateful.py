"""Draws that give new numbers each time they run."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.random import draws, shape_rules
from tf2jax_ctrl._ops.random.state import source
from tf2jax_ctrl._ops.shape_rules import (
    like,
)


def _require_maxval(maxval: TensorLike, dtype: Any) -> None:
    if maxval is None and dtypes.as_dtype(dtype).is_integer:
        raise ValueError(f"random.uniform: {dtypes.as_dtype(dtype).name} needs a maxval.")


def _uniform_shape(
    shape: TensorLike, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, *_: Any, **__: Any
) -> TensorSpec:
    _require_maxval(maxval, dtype)
    return shape_rules.uniform("random.uniform", shape, minval, maxval, dtype)


def _normal_shape(op: str) -> ShapeRule:
    def rule(
        shape: TensorLike, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, *_: Any, **__: Any
    ) -> TensorSpec:
        return shape_rules.normal(op, shape, mean, stddev, dtype)

    return rule


def _gamma_shape(
    shape: TensorLike, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, *_: Any, **__: Any
) -> TensorSpec:
    return shape_rules.gamma("random.gamma", shape, alpha, beta, dtype, leading=True)


def _poisson_shape(
    shape: TensorLike, lam: Any, dtype: Any = dtypes.float32, *_: Any, **__: Any
) -> TensorSpec:
    return shape_rules.poisson("random.poisson", shape, lam, dtype, leading=True)


def _categorical_shape(
    logits: TensorLike, num_samples: Any, dtype: Any = None, *_: Any, **__: Any
) -> TensorSpec:
    return shape_rules.categorical("random.categorical", logits, num_samples, dtype)


@operation("random.uniform", shape=_uniform_shape, effects=Effects.RANDOM, tf="RandomUniform")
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
    _require_maxval(maxval, dtype)
    return draws.uniform("random.uniform", source(seed, "uniform", dtype), shape, minval, maxval, dtype)


@operation(
    "random.normal", shape=_normal_shape("random.normal"), effects=Effects.RANDOM, tf="RandomStandardNormal"
)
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


@operation(
    "random.truncated_normal",
    shape=_normal_shape("random.truncated_normal"),
    effects=Effects.RANDOM,
    tf="TruncatedNormal",
)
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


@operation("random.gamma", shape=_gamma_shape, effects=Effects.RANDOM, tf="RandomGamma")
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


@operation(
    "random.poisson", shape=_poisson_shape, effects=Effects.RANDOM, tf="RandomPoissonV2", no_gradient=True
)
def poisson(
    shape: TensorLike,
    lam: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each Poisson distribution."""
    return draws.poisson("random.poisson", source(seed, "poisson"), shape, lam, dtype, leading=True)


@operation("random.categorical", shape=_categorical_shape, effects=Effects.RANDOM, tf="Multinomial")
def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`num_samples` classes for each row of `logits`, as int64 by default."""
    op, logits = "random.categorical", convert_to_tensor(logits)
    streams = source(seed, "categorical", logits.dtype, draws.class_dtype(op, dtype))
    return draws.categorical(op, streams, logits, num_samples, dtype)


@operation(
    "random.shuffle", shape=lambda value, *_, **__: like(value), effects=Effects.RANDOM, tf="RandomShuffle"
)
def shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    value = convert_to_tensor(value)
    return draws.shuffle(source(seed, "shuffle", value.dtype), value)
