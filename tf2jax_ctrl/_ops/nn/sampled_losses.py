"""Losses over many classes that score only the true ones and a random sample of the others."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.recordable import recordable
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg.products import einsum
from tf2jax_ctrl._ops.nn.embeddings import embedding_lookup
from tf2jax_ctrl._ops.nn.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits
from tf2jax_ctrl._ops.random.stateful import poisson, uniform


def _log_uniform_sample(op: str, labels: Tensor, count: int, classes: int, seed: int | None) -> list[Tensor]:
    """Distinct classes by Zipf's law, and the expected counts of the labels and of those classes.

    TensorFlow draws until it has enough distinct ones. Here each class arrives as a Poisson process, which
    gives the same distribution with no loop: the earliest win, and their later arrivals are the repeats.
    """
    if not 0 < count <= classes:
        raise invalid_argument(f"{op}: num_sampled must be from 1 to num_classes ({classes}), not {count}.")
    rates = convert_to_tensor(np.log1p(1 / np.arange(1, classes + 1)) / np.log1p(classes), dtypes.float32)
    earliness, sampled = math.top_k(math.log1p(-uniform([classes], seed=seed)) / rates, count)
    repeats = math.reduce_sum(array.gather(rates, sampled) * (earliness - earliness[-1]))
    tries = count + poisson([], repeats, seed=None if seed is None else seed + 1)
    expected = array.where(tries == count, rates * count, -math.expm1(tries * math.log1p(-rates)))
    return [sampled, array.gather(expected, labels), array.gather(expected, sampled)]


def _targets_and_logits(
    weights: TensorLike,
    biases: TensorLike,
    labels: Tensor,
    inputs: TensorLike,
    sample: Any,
    remove_hits: bool,
) -> tuple[Tensor, Tensor]:
    sampled, *expected = map(array.stop_gradient, sample)
    sampled, inputs = math.cast(sampled, labels.dtype), convert_to_tensor(inputs)
    true_logits, sampled_logits = (
        einsum(equation, inputs, math.cast(embedding_lookup(weights, ids), inputs.dtype))
        + math.cast(embedding_lookup(biases, ids), inputs.dtype)
        - math.log(math.cast(count, inputs.dtype))
        for equation, ids, count in zip(("bd,btd->bt", "bd,sd->bs"), (labels, sampled), expected)
    )
    if remove_hits:
        hits = math.reduce_any(labels[..., None] == sampled, 1)
        sampled_logits = array.where(hits, inputs.dtype.min, sampled_logits)
    targets = [array.ones_like(true_logits) / labels.shape[1], array.zeros_like(sampled_logits)]
    return array.concat(targets, 1), array.concat([true_logits, sampled_logits], 1)


def _labels(op: str, labels: TensorLike, num_true: int) -> Tensor:
    labels = math.cast(labels, dtypes.int64)
    if labels.shape[1:] != (num_true,):
        raise invalid_argument(f"{op}: labels need the shape [batch, {num_true}], not {labels.shape}.")
    return labels


@recordable
def nce_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """Each example's noise-contrastive loss. By default, classes with low numbers are sampled most."""
    labels = _labels("nce_loss", labels, num_true)
    sample = sampled_values or _log_uniform_sample("nce_loss", labels, num_sampled, num_classes, None)
    pair = _targets_and_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return math.reduce_sum(sigmoid_cross_entropy_with_logits(*pair), 1)


@recordable
def sampled_softmax_loss(
    weights: TensorLike,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """Each example's softmax loss among its true classes and a sample, drawn as in `nce_loss`."""
    op = "sampled_softmax_loss"
    labels = _labels(op, labels, num_true)
    sample = sampled_values or _log_uniform_sample(op, labels, num_sampled, num_classes, seed)
    pair = _targets_and_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return softmax_cross_entropy_with_logits(*pair)
