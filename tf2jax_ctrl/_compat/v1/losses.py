"""TensorFlow 1's weighted losses. `scope` and `loss_collection` have no effect, as in eager TensorFlow."""

from typing import Any

from tf2jax_ctrl._compat.private.training import broadcast_weights
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math


class Reduction:
    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, cls.SUM_BY_NONZERO_WEIGHTS

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key!r}. Pass one of {cls.all()}.")


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: Any = None,
    loss_collection: Any = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`losses * weights`, reduced. It is worked out in float32."""
    Reduction.validate(reduction)
    dtype, losses = convert_to_tensor(losses).dtype, math.cast(losses, dtypes.float32)
    weights = broadcast_weights(math.cast(weights, dtypes.float32), losses)
    loss = losses * weights if reduction == Reduction.NONE else math.reduce_sum(losses * weights)
    if reduction == Reduction.MEAN:
        loss = math.divide_no_nan(loss, math.reduce_sum(weights))
    elif reduction == Reduction.SUM_BY_NONZERO_WEIGHTS:
        loss = math.divide_no_nan(
            loss, math.reduce_sum(math.cast(math.not_equal(weights, 0), dtypes.float32))
        )
    elif reduction == Reduction.SUM_OVER_BATCH_SIZE:
        loss = math.divide_no_nan(loss, math.cast(array.size(losses), dtypes.float32))
    return math.cast(loss, dtype)


def _errors(labels: TensorLike, predictions: TensorLike) -> Tensor:
    if labels is None or predictions is None:
        raise ValueError("Neither `labels` nor `predictions` may be None.")
    labels, predictions = math.cast(labels, dtypes.float32), math.cast(predictions, dtypes.float32)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return predictions - labels  # type: ignore[no-any-return]


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: Any = None,
    loss_collection: Any = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    return compute_weighted_loss(math.abs(_errors(labels, predictions)), weights, reduction=reduction)


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: Any = None,
    loss_collection: Any = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    return compute_weighted_loss(math.square(_errors(labels, predictions)), weights, reduction=reduction)


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: float = 1.0,
    scope: Any = None,
    loss_collection: Any = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    distance = math.abs(_errors(labels, predictions))
    near = math.minimum(distance, delta)
    return compute_weighted_loss(0.5 * near * near + delta * (distance - near), weights, reduction=reduction)
