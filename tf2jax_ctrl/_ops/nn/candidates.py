"""Random classes to set against the true ones. They have TensorFlow's distributions, but other numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.random.stateful import poisson, uniform


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


def checked_labels(op: str, labels: TensorLike, num_true: int) -> Tensor:
    labels = math.cast(labels, dtypes.int64)
    if not labels.shape.is_compatible_with([None, num_true]):
        raise invalid_argument(f"{op}: labels need the shape [batch, {num_true}], not {labels.shape}.")
    return labels if labels.shape[1] else array.ensure_shape(labels, [None, num_true])


def zipf(classes: int) -> np.ndarray:
    return np.log1p(1 / np.arange(1, classes + 1))


def _distinct(rates: Tensor, count: int, seed: int | None) -> tuple[Tensor, Tensor]:
    """`count` distinct classes, and how often each class is expected on the way to them.

    TensorFlow draws until it has enough distinct ones. Here each class arrives as a Poisson process, which
    gives the same distribution with no loop: the earliest win, and their later arrivals are the repeats.
    """
    earliness, sampled = math.top_k(math.log1p(-uniform(rates.shape, seed=seed)) / rates, count)
    repeats = math.reduce_sum(array.gather(rates, sampled) * (earliness - earliness[-1]))
    tries = count + poisson([], repeats, seed=None if seed is None else seed + 1)
    return sampled, array.where(tries == count, rates * count, -math.expm1(tries * math.log1p(-rates)))


def sample(
    op: str, labels: Tensor, count: int, unique: bool, weights: np.ndarray, seed: int | None
) -> Candidates:
    """Classes in proportion to `weights`, and the expected counts of the labels and of those classes."""
    most = np.count_nonzero(weights) if unique or not weights.any() else np.inf
    if not 0 < count <= most:
        raise invalid_argument(f"{op}: num_sampled must be from 1 to {most}, not {count}.")
    rates = convert_to_tensor(weights / weights.sum(), dtypes.float32)
    if unique:
        sampled, expected = _distinct(rates, count, seed)
    else:
        totals = np.cumsum(weights)
        edges = convert_to_tensor(totals / totals[-1], dtypes.float64)
        sampled = array.searchsorted(edges, uniform([count], dtype=edges.dtype, seed=seed), "right")
        expected = rates * count
    counts = (array.gather(expected, classes) for classes in (labels, sampled))
    return Candidates(math.cast(sampled, dtypes.int64), *counts)


@operation("random.log_uniform_candidate_sampler", shape=FROM_PARTS, tf="LogUniformCandidateSampler")
def log_uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Classes below `range_max` by Zipf's law, which suits words that are numbered by their frequency."""
    op = "log_uniform_candidate_sampler"
    return sample(op, checked_labels(op, true_classes, num_true), num_sampled, unique, zipf(range_max), seed)


@operation("random.uniform_candidate_sampler", shape=FROM_PARTS, tf="UniformCandidateSampler")
def uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Classes below `range_max`, all equally likely."""
    op = "uniform_candidate_sampler"
    return sample(
        op, checked_labels(op, true_classes, num_true), num_sampled, unique, np.ones(range_max), seed
    )


@operation("nn.fixed_unigram_candidate_sampler", shape=FROM_PARTS, tf="FixedUnigramCandidateSampler")
def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Classes in proportion to `unigrams ** distortion`, after some reserved ones that are never drawn."""
    op = "fixed_unigram_candidate_sampler"
    if vocab_file or (num_shards, shard) != (1, 0):
        raise NotImplementedError(f"{op} takes no vocab_file and no shards. Pass the counts as unigrams.")
    weights = np.pad(np.array(unigrams, float) ** distortion, (num_reserved_ids, 0))
    if len(weights) != range_max:
        raise invalid_argument(f"{op}: range_max is {range_max}, and there are {len(weights)} classes.")
    return sample(op, checked_labels(op, true_classes, num_true), num_sampled, unique, weights, seed)
