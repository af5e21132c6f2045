"""Draws that are functions of a seed of two integers."""

import enum
import inspect
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import F, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.math._common import INDEX, operand
from tf2jax_ctrl._ops.random import draws, philox, shape_rules
from tf2jax_ctrl._ops.shape_rules import (
    like,
)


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


def _seed(op: str, seed: TensorLike, alg: Any = None) -> Tensor:
    if alg is not None:
        algorithm_number(alg)
    return shape_rules.require_seed(op, seed)


def _seeded(op: str, seed: TensorLike, alg: Any = None) -> draws.Source:
    seed = _seed(op, seed, alg)
    return lambda size: apply(philox.from_seed, seed)


def _stateless(
    rule: Callable[..., TensorSpec], tf: str | None = None, no_gradient: bool = False, **options: Any
) -> Callable[[F], F]:
    """Defines a draw. `rule` takes its name, and its arguments in order but for `seed`, `name` and `alg`."""

    def define(fn: F) -> F:
        op, signature = fn.__name__, inspect.signature(fn)

        def shape(*args: Any, **kwargs: Any) -> TensorSpec:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            call.arguments.pop("name", None)
            _seed(op, call.arguments.pop("seed"), call.arguments.pop("alg", None))
            return rule(op, *call.arguments.values(), **options)

        return operation(f"random.{op}", shape=shape, tf=tf, no_gradient=no_gradient)(fn)

    return define


@_stateless(shape_rules.uniform, "StatelessRandomUniformV2")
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


@_stateless(shape_rules.normal, "StatelessRandomNormalV2")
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


@_stateless(shape_rules.normal, "StatelessTruncatedNormalV2")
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


@_stateless(shape_rules.bounded_normal, "StatelessParameterizedTruncatedNormal")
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


@_stateless(shape_rules.gamma, "StatelessRandomGammaV3", leading=False)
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


@_stateless(shape_rules.poisson, "StatelessRandomPoisson", no_gradient=True, leading=False)
def stateless_poisson(
    shape: TensorLike, seed: TensorLike, lam: TensorLike, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Poisson counts of mean `lam`."""
    op = "stateless_poisson"
    return draws.poisson(op, _seeded(op, seed), shape, lam, dtype, leading=False)


@_stateless(shape_rules.binomial, "StatelessRandomBinomial", no_gradient=True)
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


@_stateless(shape_rules.categorical, "StatelessMultinomial")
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


def _shuffled_shape(
    value: TensorLike, seed: TensorLike, alg: Any = None, name: str | None = None
) -> TensorSpec:
    _seed("stateless_shuffle", seed, alg)
    return like(value)


@operation("random.experimental.stateless_shuffle", shape=_shuffled_shape, tf="StatelessShuffle")
def stateless_shuffle(
    value: TensorLike, seed: TensorLike, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """The rows of `value` in a random order."""
    return draws.shuffle(_seeded("stateless_shuffle", seed, alg), value)


def _split_shape(seed: TensorLike, num: TensorLike = 2, alg: Any = None) -> TensorSpec:
    return shape_rules.full_integers("split", [num, 2], _seed("split", seed, alg).dtype)


@operation("random.split", shape=_split_shape)
def split(seed: TensorLike, num: TensorLike = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, as rows."""
    seed = convert_to_tensor(seed)
    return draws.full_integers("split", _seeded("split", seed, alg), [num, 2], seed.dtype)


def _folded_shape(seed: TensorLike, data: TensorLike, alg: Any = None) -> TensorSpec:
    _seed("fold_in", seed, alg)
    return TensorSpec([2], operand("fold_in", data, INDEX).dtype)


@operation("random.fold_in", shape=_folded_shape)
def fold_in(seed: TensorLike, data: TensorLike, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on `seed` and on the integer `data`."""
    data = operand("fold_in", data, INDEX)
    return convert_to_tensor(
        [draws.full_integers("fold_in", _seeded("fold_in", seed, alg), [], data.dtype), data]
    )
