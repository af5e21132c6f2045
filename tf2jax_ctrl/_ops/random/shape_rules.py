"""Static shapes of draws. A rule takes what its namesake in `draws` takes, but for the source."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops.math._common import FLOAT, INDEX, operand, result_dtype
from tf2jax_ctrl._ops.random import draws
from tf2jax_ctrl._ops.shape_rules import shape_from

STREAM = TensorSpec([6], dtypes.uint32)


def require_seed(op: str, seed: TensorLike) -> Tensor:
    """The seed of a stateless op."""
    seed = operand(op, seed, INDEX)
    if not seed.shape.is_compatible_with([2]):
        raise invalid_argument(f"{op}: the seed must have shape [2], not {seed.shape}.")
    return seed


def _shape(op: str, shape: TensorLike) -> TensorShape:
    draws.require_vector(op, shape)
    return shape_from(op, shape)


def _scaled(op: str, shape: TensorLike, dtype: Any, *parameters: TensorLike) -> TensorSpec:
    dtype = result_dtype(op, dtype, FLOAT)
    shapes = (convert_to_tensor(x, dtype).shape for x in parameters if x is not None)
    return TensorSpec(broadcast_shapes(op, _shape(op, shape), *shapes), dtype)


def _for_each(op: str, shape: TensorLike, leading: bool, *parameters: Tensor) -> TensorShape:
    joint = broadcast_shapes(op, *(x.shape for x in parameters))
    return _shape(op, shape) + joint if leading else _shape(op, shape)


def full_integers(op: str, shape: TensorLike, dtype: Any) -> TensorSpec:
    return TensorSpec(_shape(op, shape), result_dtype(op, dtype, draws.WORDS))


def uniform(op: str, shape: TensorLike, minval: Any, maxval: Any, dtype: Any) -> TensorSpec:
    if not draws.uniform_dtype(op, dtype).is_integer:
        return _scaled(op, shape, dtype, minval, maxval)
    if minval is not None or maxval is not None:
        draws.integer_bounds(op, minval, maxval, dtype)
    return full_integers(op, shape, dtype)


def normal(op: str, shape: TensorLike, mean: Any, stddev: Any, dtype: Any) -> TensorSpec:
    return _scaled(op, shape, dtype, mean, stddev)


def bounded_normal(op: str, shape: TensorLike, *parameters: TensorLike) -> TensorSpec:
    tensors = convert_alike(op, *parameters)
    return TensorSpec(_for_each(op, shape, False, *tensors), operand(op, tensors[0], FLOAT).dtype)


def gamma(op: str, shape: TensorLike, alpha: Any, beta: Any, dtype: Any, leading: bool) -> TensorSpec:
    dtype = result_dtype(op, dtype, FLOAT)
    parameters = (convert_to_tensor(x, dtype) for x in (alpha, beta) if x is not None)
    return TensorSpec(_for_each(op, shape, leading, *parameters), dtype)


def poisson(op: str, shape: TensorLike, lam: Any, dtype: Any, leading: bool) -> TensorSpec:
    lam = operand(op, lam, draws.COUNTS)
    return TensorSpec(_for_each(op, shape, leading, lam), result_dtype(op, dtype, draws.COUNTS))


def binomial(op: str, shape: TensorLike, counts: Any, probs: Any, dtype: Any) -> TensorSpec:
    shape = _for_each(op, shape, False, *draws.trials(op, counts, probs))
    return TensorSpec(shape, result_dtype(op, dtype, draws.COUNTS))


def categorical(op: str, logits: TensorLike, num_samples: TensorLike, dtype: Any) -> TensorSpec:
    batch = operand(op, logits, FLOAT).shape.with_rank(2)[0]
    return TensorSpec([batch] + _shape(op, [num_samples]), draws.class_dtype(op, dtype))
