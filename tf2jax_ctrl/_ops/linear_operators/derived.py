"""Operators made from others by algebra: adjoints, inverses, products and low-rank updates."""

import itertools
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg import diagonals, products
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import Hint, Measure
from tf2jax_ctrl._ops.linear_operators.identities import LinearOperatorIdentity
from tf2jax_ctrl._ops.linear_operators.matrices import (
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorLowerTriangular,
)
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured, hints, operator_list, shared_hints


class _Wrapper(Structured):
    """An operator that has each property exactly when the one inside it does."""

    _composite_tensor_fields = ("operator",)
    _experimental_parameter_ndims_to_matrix_ndims = {"operator": 0}
    _operator: LinearOperator

    @property
    def operator(self) -> LinearOperator:
        return self._operator

    def _cond(self) -> Tensor:
        return self._operator.cond()

    def _assert_non_singular(self) -> Any:
        return self._operator.assert_non_singular()

    def _assert_positive_definite(self) -> Any:
        return self._operator.assert_positive_definite()

    def _assert_self_adjoint(self) -> Any:
        return self._operator.assert_self_adjoint()


@make_composite_tensor
class LinearOperatorAdjoint(_Wrapper):
    """The conjugate transpose of an operator."""

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        (self._operator,) = operator_list(self, [operator])
        self._start(operator.dtype, locals(), f"{operator.name}_adjoint", **hints(operator))

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return measure(self._operator, -1), measure(self._operator, -2)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._operator.matmul(x, adjoint=not adjoint, adjoint_arg=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._operator.solve(rhs, adjoint=not adjoint, adjoint_arg=adjoint_arg)

    def _to_dense(self) -> Tensor:
        return diagonals.adjoint(self._operator.to_dense())

    def _diag_part(self) -> Tensor:
        return math.conj(self._operator.diag_part())

    def _determinant(self) -> Tensor:
        return math.conj(self._operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return self._operator.log_abs_determinant()

    def _eigvals(self) -> Tensor:
        return self._operator._eigvals()

    def _linop_adjoint(self) -> LinearOperator:
        return self._operator


@make_composite_tensor
class LinearOperatorInversion(_Wrapper):
    """The inverse of an operator: its products are the other's solutions."""

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        (self._operator,) = operator_list(self, [operator])
        self._start(operator.dtype, locals(), f"{operator.name}_inv", **hints(operator))
        if flaw := self._lack_of_inverse():
            raise ValueError(f"{operator.name} has no inverse, since the hints say that it is {flaw}.")

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return measure(self._operator, -1), measure(self._operator, -2)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._operator.solve(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._operator.matmul(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _determinant(self) -> Tensor:
        return math.reciprocal(self._operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return -self._operator.log_abs_determinant()

    def _eigvals(self) -> Tensor:
        return math.reciprocal(self._operator._eigvals())

    def _linop_inverse(self) -> LinearOperator:
        return self._operator


def _is_gram(operators: Sequence[LinearOperator]) -> bool:
    """Whether the product is `A @ A.H`, to judge by which objects the factors are."""

    def mirrors(one: LinearOperator, other: LinearOperator) -> bool:
        wraps = isinstance(one, LinearOperatorAdjoint) and one.operator is other
        return wraps or (one is other and bool(one.is_self_adjoint))

    pairs = zip(operators, reversed(operators))
    return len(operators) % 2 == 0 and all(mirrors(a, b) or mirrors(b, a) for a, b in pairs)


@make_composite_tensor
class LinearOperatorComposition(Structured):
    """The product `operators[0] @ operators[1] @ ...`, which is never multiplied out."""

    _composite_tensor_fields = ("operators",)
    _experimental_parameter_ndims_to_matrix_ndims = {"operators": 0}

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        given, factors = dict(locals()), operator_list(self, operators)
        self._operators = factors
        facts = shared_hints(factors, ["is_non_singular", *["is_self_adjoint"] * (len(factors) == 1)])
        if _is_gram(factors):
            invertible = is_non_singular or facts.get("is_non_singular")
            facts.update(is_self_adjoint=True, is_positive_definite=invertible)
        self._start(factors[0].dtype, given, "_o_".join(each.name for each in factors), **facts)

    @property
    def operators(self) -> list[LinearOperator]:
        return self._operators

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        for left, right in itertools.pairwise(self._operators):
            LinearOperator._operand(left, right, -1, -2)
        return measure(self._operators[0], -2), measure(self._operators[-1], -1)

    def _factors_are_square(self) -> bool:
        return all(each.is_square is not False for each in self._operators)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        for each in self._operators if adjoint else reversed(self._operators):
            x, adjoint_arg = each.matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg), False
        return x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        if not self._factors_are_square():
            return self._dense_solve(rhs, adjoint, adjoint_arg)
        for each in reversed(self._operators) if adjoint else self._operators:
            rhs, adjoint_arg = each.solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg), False
        return rhs

    def _determinant(self) -> Tensor:
        if not self._factors_are_square():
            return super()._determinant()
        return common.product(each.determinant() for each in self._operators)

    def _log_abs_determinant(self) -> Tensor:
        if not self._factors_are_square():
            return super()._log_abs_determinant()
        return common.total(each.log_abs_determinant() for each in self._operators)

    def _linop_cholesky(self) -> LinearOperator:
        first, *rest = self._operators
        if not (
            len(rest) == 1 and isinstance(first, LinearOperatorLowerTriangular) and _is_gram([first, *rest])
        ):
            return super()._linop_cholesky()
        if first.is_positive_definite:
            return first
        # `L @ L.H` is the same for any signs of the columns, and the factor has a positive diagonal.
        tril = first.to_dense() / array.expand_dims(math.sign(first.diag_part()), -2)
        return LinearOperatorLowerTriangular(tril, True, first.is_self_adjoint, first.is_positive_definite)

    def _assert_non_singular(self) -> None:
        if not self._factors_are_square():
            return super()._assert_non_singular()
        for each in self._operators:
            each.assert_non_singular()


@make_composite_tensor
class LinearOperatorLowRankUpdate(Structured):
    """`L + U @ D @ V.H`, solved by Woodbury's identity. `V` defaults to `U`, and `D` to the identity."""

    _composite_tensor_fields = ("base_operator", "u", "diag_update", "v", "is_diag_update_positive")
    _experimental_parameter_ndims_to_matrix_ndims = {"base_operator": 0, "u": 2, "diag_update": 1, "v": 2}

    def __init__(
        self,
        base_operator: LinearOperator,
        u: TensorLike,
        diag_update: TensorLike = None,
        v: TensorLike = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        given, dtype = dict(locals()), base_operator.dtype
        if diag_update is None and is_diag_update_positive is False:
            raise ValueError("The default diag_update is the identity, which is positive. Drop the hint.")
        self._base_operator, self._u = base_operator, common.parameter("u", u, 2)
        self._v = self._u if v is None else common.parameter("v", v, 2)
        self._diag_update = None if diag_update is None else common.parameter("diag_update", diag_update, 1)
        self._is_diag_update_positive = True if diag_update is None else is_diag_update_positive
        mirrored = v is None and base_operator.is_self_adjoint
        definite = mirrored and base_operator.is_positive_definite and self._is_diag_update_positive
        self._use_cholesky = definite or None
        symmetric = definite or (mirrored and not dtype.is_complex)
        self._start(dtype, given, is_self_adjoint=symmetric or None, is_positive_definite=definite or None)
        factors = array.broadcast_static_shape(self._u.shape, self._v.shape)
        base_operator.domain_dimension.assert_is_compatible_with(factors[-2])
        if self._diag_update is not None:
            common.static_size(self._diag_update, -1).assert_is_compatible_with(factors[-1])
        self._shape()  # which refuses batches that do not broadcast

    @property
    def base_operator(self) -> LinearOperator:
        return self._base_operator

    @property
    def u(self) -> Any:
        return self._u

    @property
    def v(self) -> Any:
        return self._v

    @property
    def diag_update(self) -> Any:
        return self._diag_update

    @property
    def is_diag_update_positive(self) -> Hint:
        return self._is_diag_update_positive

    @property
    def diag_operator(self) -> LinearOperator:
        """`D`."""
        if self._diag_update is None:
            return LinearOperatorIdentity(common.size(self._u, -1), dtype=self.dtype)
        return LinearOperatorDiag(self._diag_update, is_positive_definite=self._is_diag_update_positive)

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return measure(self._base_operator, -2), measure(self._base_operator, -1)

    def _factors(self, adjoint: bool = False) -> tuple[Tensor, Tensor]:
        u = convert_to_tensor(self._u)
        v = u if self._v is self._u else convert_to_tensor(self._v)
        return (v, u) if adjoint else (u, v)

    def _capacitance(self) -> LinearOperator:
        """`inv(D) + V.H @ inv(L) @ U`, which is as small as the update's rank."""
        u, v = self._factors()
        inner = products.matmul(v, self._base_operator.solve(u), adjoint_a=True)
        matrix = self.diag_operator.inverse().add_to_tensor(inner)
        return LinearOperatorFullMatrix(matrix, None, self._use_cholesky, self._use_cholesky)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        (u, v), x = self._factors(adjoint), common.adjoint_if(adjoint_arg, x)
        inner = self.diag_operator.matmul(products.matmul(v, x, adjoint_a=True), adjoint=adjoint)
        return self._base_operator.matmul(x, adjoint=adjoint) + products.matmul(u, inner)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        if self._base_operator.is_non_singular is False:
            raise ValueError(f"{self.name} cannot solve, since its base_operator is singular.")
        u, v = self._factors(adjoint)
        first = self._base_operator.solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)
        inner = self._capacitance().solve(products.matmul(v, first, adjoint_a=True), adjoint=adjoint)
        return first - self._base_operator.solve(products.matmul(u, inner), adjoint=adjoint)

    def _diag_part(self) -> Tensor:
        u, v = self._factors()
        u = u if self._diag_update is None else u * array.expand_dims(self._diag_update, -2)
        return self._base_operator.diag_part() + math.reduce_sum(u * math.conj(v), -1)

    def _lemma_factors(self) -> tuple[LinearOperator, ...]:
        """The operators whose determinants multiply to this one's."""
        return self._capacitance(), self.diag_operator, self._base_operator

    def _determinant(self) -> Tensor:
        return common.product(each.determinant() for each in self._lemma_factors())

    def _log_abs_determinant(self) -> Tensor:
        return common.total(each.log_abs_determinant() for each in self._lemma_factors())

    def _assert_self_adjoint(self) -> Any:
        if self._v is self._u and self._diag_update is None:
            return self._base_operator.assert_self_adjoint()
        return super()._assert_self_adjoint()
