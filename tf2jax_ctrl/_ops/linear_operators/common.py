"""Steps that the operators share. Each copes with sizes that a graph does not know."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.shapes import Dimension
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.values import assert_equal, assert_positive
from tf2jax_ctrl._ops.linalg import diagonals
from tf2jax_ctrl._ops.shape_rules import (
    at_least,
    broadcast,
)

Hint = bool | None  # None promises nothing
HINTS = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")
# The size of a tensor or an operator along an axis: `static_size` or `size`.
Measure = Callable[[Any, int], Any]


def parameter(what: str, value: TensorLike, least_rank: int) -> Any:
    """`value` as a tensor, unless it can change, as a Variable can: that is kept, and read at each use."""
    if not (isinstance(value, Variable) or _is_deferred(value)):
        value = convert_to_tensor(value)
    if value.shape.rank is not None and value.shape.rank < least_rank:
        raise ValueError(f"{what} must have at least {least_rank} dimensions, but has shape {value.shape}.")
    return value


def _is_deferred(value: Any) -> bool:
    """Whether `value` is a module that converts to a tensor, such as a function of Variables."""
    return all(hasattr(value, name) for name in ("trainable_variables", "dtype", "shape"))


def static_size(value: Any, axis: int) -> Any:
    return Dimension(value.shape[axis])


def size(value: Any, axis: int) -> Any:
    """An int where the size is known, and otherwise a tensor."""
    known = value.shape[axis]
    return shape_tensor(value)[axis] if known is None else known


def shape_tensor(value: Any) -> Tensor:
    return value.shape_tensor() if hasattr(value, "shape_tensor") else array.shape(value)


def adjoint_if(wanted: bool, x: Tensor) -> Tensor:
    return diagonals.adjoint(x) if wanted else x


def conj_if(wanted: bool, x: Any) -> Tensor:
    return math.conj(x) if wanted and x.dtype.is_complex else convert_to_tensor(x)


def product(factors: Iterable[Any]) -> Any:
    return functools.reduce(operator.mul, factors)


def total(terms: Iterable[Any]) -> Any:
    """The sum. A complex operator's log-determinant may be real or complex, so the real terms are cast."""
    terms = list(terms)
    dtype = next((term.dtype for term in terms if term.dtype.is_complex), None)
    return functools.reduce(operator.add, terms if dtype is None else [math.cast(t, dtype) for t in terms])


def log_abs_product(values: TensorLike, axis: Any = -1) -> Tensor:
    return math.reduce_sum(math.log(math.abs(values)), axis)


def spread(values: Tensor) -> Tensor:
    """The ratio of the largest modulus to the smallest, along the last axis."""
    moduli = math.abs(values)
    return math.reduce_max(moduli, -1) / math.reduce_min(moduli, -1)


def with_tail(x: Tensor, axes: int, sizes: Sequence[Any]) -> Tensor:
    """`x` with its last `axes` axes reshaped to `sizes`."""
    if x.shape.rank is None:
        return array.reshape(x, array.concat([array.shape(x)[:-axes], convert_to_tensor(sizes)], 0))
    return array.reshape(x, [*(size(x, axis) for axis in range(x.ndim - axes)), *sizes])


def _batched_spec(x: Tensor, count: int, others: Sequence[Tensor], axes: Sequence[int]) -> TensorSpec:
    batch = broadcast("LinearOperator", *(other.shape[: -n or None] for other, n in zip(others, axes)))
    return TensorSpec(
        batch + [at_least("LinearOperator", x.shape, count)[i] for i in range(-count, 0)], x.dtype
    )


@operation("linear_operators.batched_like", shape=_batched_spec, no_gradient=("others",))
def _batched_like(x: Tensor, count: int, others: Sequence[Tensor], axes: Sequence[int]) -> Tensor:
    batches = [tuple(other.shape[: other.ndim - n]) for other, n in zip(others, axes)]
    try:
        shape = (*np.broadcast_shapes(*batches), *x.shape[x.ndim - count :])
    except ValueError:
        raise invalid_argument(f"LinearOperator: batch shapes {batches} do not broadcast together.") from None
    return x if x.shape == shape else array.broadcast_to(x, shape)


def with_one_batch(tensors: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """The tensors with their batch axes broadcast together. Those are all but the last `axes` of each."""
    return [_batched_like(x, count, tensors, axes) for x, count in zip(tensors, axes)]


def joined(parts: Sequence[Any], axes: int, axis: int) -> Tensor:
    """Vectors or matrices end to end, with their batch axes broadcast."""
    return array.concat(with_one_batch([*map(convert_to_tensor, parts)], [axes] * len(parts)), axis)


def plus_diagonal(x: Tensor, diagonal: Tensor) -> Tensor:
    x, diagonal = with_one_batch([x, diagonal], [2, 1])
    return diagonals.set_diag(x, diagonals.diag_part(x) + diagonal)


def require_non_singular(eigenvalues: Any) -> None:
    assert_positive(math.abs(eigenvalues), message="Singular operator: one of its eigenvalues is zero.")


def require_positive_definite(eigenvalues: Any) -> None:
    message = "The operator is not positive definite: an eigenvalue has a non-positive real part."
    assert_positive(math.real(eigenvalues), message=message)


def require_self_adjoint(x: Any, mirrored: Any) -> None:
    assert_equal(x, mirrored, message="The operator is not self-adjoint: it is not equal to its adjoint.")
