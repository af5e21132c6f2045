"""Draws that are functions of a seed of two integers."""

import enum
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.math._common import INDEX, operand
from tf2jax_ctrl._ops.random import draws, philox


class Algorithm(enum.Enum):
    """AUTO_SELECT is PHILOX on every device. THREEFRY is refused."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_number(alg: Any) -> int:
    """The number of an algorithm that is given by its name, its number or its member."""
    if isinstance(alg, str):
        names = {member.name.replace("_", ""): member for member in Algorithm}
        alg = names.get(alg.strip().upper().replace("_", "").replace("-", ""), alg)
    alg = Algorithm(int(alg) if isinstance(alg, Tensor) else alg)
    if alg is Algorithm.THREEFRY:
        raise NotImplementedError('ThreeFry is not provided. Pass alg="philox", or use jax.random.')
    return alg.value


def _seeded(op: str, seed: TensorLike, alg: Any = None) -> draws.Source:
    if alg is not None:
        algorithm_number(alg)
    seed = operand(op, seed, INDEX)
    if seed.shape != (2,):
        raise invalid_argument(f"{op}: the seed must have shape [2], not {seed.shape}.")
    return lambda size: apply(philox.from_seed, seed)


@operation("random.stateless_uniform")
def stateless_uniform(
    shape: TensorLike,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """TensorFlow's numbers in `[minval, maxval)`. Integers with both bounds None span their whole dtype."""
    op = "stateless_uniform"
    return draws.uniform(op, _seeded(op, seed, alg), shape, minval, maxval, dtype)


@operation("random.stateless_normal")
def stateless_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """TensorFlow's numbers, to within rounding."""
    op = "stateless_normal"
    return draws.normal(op, _seeded(op, seed, alg), shape, mean, stddev, dtype)


@operation("random.stateless_truncated_normal")
def stateless_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """TensorFlow's normal numbers within two standard deviations of the mean."""
    op = "stateless_truncated_normal"
    return draws.normal(op, _seeded(op, seed, alg), shape, mean, stddev, dtype, truncated=True)


@operation("random.stateless_parameterized_truncated_normal")
def stateless_parameterized_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    means: TensorLike = 0.0,
    stddevs: TensorLike = 1.0,
    minvals: TensorLike = -2.0,
    maxvals: TensorLike = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal numbers between the bounds, differentiable in every parameter."""
    op = "stateless_parameterized_truncated_normal"
    return draws.bounded_normal(op, _seeded(op, seed), shape, means, stddevs, minvals, maxvals)


@operation("random.stateless_gamma")
def stateless_gamma(
    shape: TensorLike,
    seed: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Gamma numbers of shape parameter `alpha` and rate `beta`, differentiable in both."""
    op = "stateless_gamma"
    return draws.gamma(op, _seeded(op, seed), shape, alpha, beta, dtype, leading=False)


@operation("random.stateless_poisson")
def stateless_poisson(
    shape: TensorLike, seed: TensorLike, lam: TensorLike, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Poisson counts of mean `lam`."""
    op = "stateless_poisson"
    return draws.poisson(op, _seeded(op, seed), shape, lam, dtype, leading=False)


@operation("random.stateless_binomial")
def stateless_binomial(
    shape: TensorLike,
    seed: TensorLike,
    counts: TensorLike,
    probs: TensorLike,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many of `counts` trials succeed."""
    op = "stateless_binomial"
    return draws.binomial(op, _seeded(op, seed), shape, counts, probs, output_dtype)


@operation("random.stateless_categorical")
def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """`num_samples` classes for each row of `logits`."""
    op = "stateless_categorical"
    return draws.categorical(op, _seeded(op, seed), logits, num_samples, dtype)


@operation("random.experimental.stateless_shuffle")
def stateless_shuffle(
    value: TensorLike, seed: TensorLike, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """The rows of `value` in a random order."""
    return draws.shuffle(_seeded("stateless_shuffle", seed, alg), value)


@operation("random.split")
def split(seed: TensorLike, num: TensorLike = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, as rows."""
    seed = convert_to_tensor(seed)
    return draws.full_integers("split", _seeded("split", seed, alg), [num, 2], seed.dtype)


@operation("random.fold_in")
def fold_in(seed: TensorLike, data: TensorLike, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on `seed` and on the integer `data`."""
    data = operand("fold_in", data, INDEX)
    return convert_to_tensor(
        [draws.full_integers("fold_in", _seeded("fold_in", seed, alg), [], data.dtype), data]
    )
