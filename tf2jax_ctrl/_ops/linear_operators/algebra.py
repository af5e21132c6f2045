"""Operations from operators to operators. Each result keeps as much structure as its operands allow."""

import functools
from collections.abc import Iterable
from typing import Any

from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.linalg import decompositions
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.banded import Circulant
from tf2jax_ctrl._ops.linear_operators.base import ALGEBRA, LinearOperator
from tf2jax_ctrl._ops.linear_operators.blocks import LinearOperatorBlockDiag
from tf2jax_ctrl._ops.linear_operators.derived import (
    LinearOperatorAdjoint,
    LinearOperatorComposition,
    LinearOperatorInversion,
)
from tf2jax_ctrl._ops.linear_operators.identities import (
    Constant,
    LinearOperatorIdentity,
    LinearOperatorScaledIdentity,
    LinearOperatorZeros,
)
from tf2jax_ctrl._ops.linear_operators.matrices import (
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorLowerTriangular,
    Scaling,
)
from tf2jax_ctrl._ops.linear_operators.structured import changed_arguments, operator_list, shared_hints

_Scalar = LinearOperatorIdentity | LinearOperatorScaledIdentity


def cholesky(operator: LinearOperator) -> LinearOperator:
    return LinearOperatorLowerTriangular(decompositions.cholesky(operator.to_dense()), True, False)


def _product_hints(left: LinearOperator, right: LinearOperator, commute: bool = False) -> dict[str, Any]:
    if left.is_square and right.is_square:
        both = {left.is_non_singular, right.is_non_singular}
        found = {"is_square": True, "is_non_singular": False if False in both else all(both) or None}
        if commute and left.is_self_adjoint and right.is_self_adjoint:
            found.update(shared_hints([left, right], ["is_self_adjoint", "is_positive_definite"]))
        return found
    square = left.range_dimension == right.domain_dimension
    return dict.fromkeys(common.HINTS, False) if square is False else {"is_square": square}


def _adds_no_batch(operator: LinearOperator, other: LinearOperator) -> bool:
    own, batch = operator.batch_shape, other.batch_shape
    return own.rank == 0 or (own.is_fully_defined() and array.broadcast_static_shape(own, batch) == batch)


def _blocks_match(left: Any, right: Any) -> bool:
    if not (isinstance(left, LinearOperatorBlockDiag) and isinstance(right, LinearOperatorBlockDiag)):
        return False
    pairs = zip(left.operators, right.operators)
    fits = all(a.domain_dimension.is_compatible_with(b.range_dimension) for a, b in pairs)
    return fits and len(left.operators) == len(right.operators)


def _same_grid(left: Any, right: Any) -> bool:
    if not (isinstance(left, Circulant) and isinstance(right, Circulant)):
        return False
    alike = left.block_depth == right.block_depth and left.spectrum.dtype is right.spectrum.dtype
    return alike and left.block_shape.is_compatible_with(right.block_shape)


def matmul(left: Any, right: Any) -> LinearOperator:
    for kept, other in ((left, right), (right, left)):
        absorbs = isinstance(kept, LinearOperatorZeros) and other.is_square
        if (absorbs or isinstance(other, LinearOperatorIdentity)) and _adds_no_batch(other, kept):
            return kept
    plain, commuting = _product_hints(left, right), _product_hints(left, right, commute=True)
    if isinstance(left, LinearOperatorScaledIdentity) and isinstance(right, LinearOperatorScaledIdentity):
        multiplier = left.multiplier * right.multiplier
        return LinearOperatorScaledIdentity(common.size(left, -1), multiplier, **commuting)
    if isinstance(left, Scaling) and isinstance(right, Scaling):
        return LinearOperatorDiag(left._scales() * right._scales(), **commuting)
    if isinstance(left, LinearOperatorDiag) and isinstance(right, LinearOperatorLowerTriangular):
        return LinearOperatorLowerTriangular(left.matmul(right.to_dense()), **plain)
    if isinstance(left, LinearOperatorLowerTriangular) and isinstance(right, LinearOperatorDiag):
        return LinearOperatorLowerTriangular(left.to_dense() * array.expand_dims(right.diag, -2), **plain)
    if _same_grid(left, right):
        return left._with_spectrum(left.spectrum * right.spectrum, **commuting)
    if _blocks_match(left, right):
        blocks = [a.matmul(b) for a, b in zip(left.operators, right.operators)]
        return LinearOperatorBlockDiag(blocks, plain.get("is_non_singular"), is_square=plain["is_square"])
    return LinearOperatorComposition([left, right], **plain)


def solve(left: LinearOperator, right: LinearOperator) -> LinearOperator:
    return matmul(left.inverse(), right)


def _rebatched(operator: Any, batch: Tensor, slices: tuple[Any, ...]) -> LinearOperator:
    """`operator`, broadcast to the shape `batch` and then sliced."""

    def change(value: Any, axes: int) -> Any:
        # A part that the whole batch shares stays shared.
        if value.shape.rank == axes and operator.batch_shape.rank:
            return value
        if isinstance(value, LinearOperator):
            return _rebatched(value, batch, slices)
        own = array.shape(value)[-axes:] if axes else batch[:0]
        return array.broadcast_to(value, array.concat([batch, own], 0))[(*slices, *[slice(None)] * axes)]

    if isinstance(operator, Constant):
        changed = {"batch_shape": array.shape(array.zeros(batch)[slices])}
    elif not (changed := changed_arguments(operator, change)):
        raise NotImplementedError(
            f"To be sliced, {type(operator).__name__} needs _experimental_parameter_ndims_to_matrix_ndims."
        )
    given = operator.parameters
    # An argument that was left to default to another, as `v` does to `u`, still does.
    return type(operator)(
        **given | {k: v for k, v in changed.items() if k == "batch_shape" or given[k] is not None}
    )


def batch_slice(operator: LinearOperator, slices: Any) -> LinearOperator:
    slices = tuple(slices) if isinstance(slices, list | tuple) else (slices,)
    whole = slices if any(each is Ellipsis for each in slices) else (*slices, ...)
    return _rebatched(operator, operator.batch_shape_tensor(), whole)


def _sum(left: Any, right: Any, name: str | None) -> LinearOperator:
    found = shared_hints([left, right], ["is_self_adjoint", "is_positive_definite"])
    found["name"] = name or f"{left.name}_plus_{right.name}"
    if isinstance(left, _Scalar) and isinstance(right, _Scalar):
        a, b = (getattr(each, "multiplier", None) for each in (left, right))
        multiplier = (left._over_batch(1) if a is None else a) + (right._over_batch(1) if b is None else b)
        return LinearOperatorScaledIdentity(common.size(left, -1), multiplier, **found)
    if all(isinstance(each, _Scalar | Scaling) for each in (left, right)):
        return LinearOperatorDiag(left.diag_part() + right.diag_part(), **found)
    lower = all(isinstance(each, _Scalar | Scaling | LinearOperatorLowerTriangular) for each in (left, right))
    kind = LinearOperatorLowerTriangular if lower else LinearOperatorFullMatrix
    return kind(left.add_to_tensor(right.to_dense()), **found)


def add_operators(
    operators: Iterable[LinearOperator], operator_name: str | None = None, name: str | None = None
) -> list[LinearOperator]:
    """A list of one operator, the sum: scalar, diagonal or triangular if all the terms are, else dense."""
    first, *rest = operator_list(add_operators, operators)
    for each in rest:
        each.shape[-2:].assert_is_compatible_with(first.shape[-2:])
    return [functools.reduce(lambda left, right: _sum(left, right, operator_name), rest, first)]


ALGEBRA.update(
    adjoint=LinearOperatorAdjoint,
    inverse=LinearOperatorInversion,
    cholesky=cholesky,
    matmul=matmul,
    solve=solve,
    slice=batch_slice,
)
