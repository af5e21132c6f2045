"""Losses over many classes that score only the true ones and a random sample of the others."""

from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import composed
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg.products import einsum
from tf2jax_ctrl._ops.nn import candidates
from tf2jax_ctrl._ops.nn.embeddings import embedding_lookup
from tf2jax_ctrl._ops.nn.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits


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
    true_logits, sampled_logits = (array.ensure_shape(x, [None, None]) for x in (true_logits, sampled_logits))
    if remove_hits:
        hits = math.reduce_any(labels[..., None] == sampled, 1)
        sampled_logits = array.where(hits, inputs.dtype.min, sampled_logits)
    targets = [array.ones_like(true_logits) / labels.shape[1], array.zeros_like(sampled_logits)]
    return array.concat(targets, 1), array.concat([true_logits, sampled_logits], 1)


@composed("nn.nce_loss")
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
    labels = candidates.checked_labels("nce_loss", labels, num_true)
    sample = sampled_values or candidates.sample(
        "nce_loss", labels, num_sampled, True, candidates.zipf(num_classes), None
    )
    pair = _targets_and_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return math.reduce_sum(sigmoid_cross_entropy_with_logits(*pair), 1)


@composed("nn.sampled_softmax_loss")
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
    labels = candidates.checked_labels(op, labels, num_true)
    sample = sampled_values or candidates.sample(
        op, labels, num_sampled, True, candidates.zipf(num_classes), seed
    )
    pair = _targets_and_logits(weights, biases, labels, inputs, sample, remove_accidental_hits)
    return softmax_cross_entropy_with_logits(*pair)
