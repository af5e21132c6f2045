"""Operators whose inverse is their adjoint: reflections and permutations."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg import products
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import Hint, Measure
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured
from tf2jax_ctrl._ops.shape_rules import (
    broadcast,
)


class _Unitary(Structured):
    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._matmul(rhs, not adjoint, adjoint_arg)

    def _log_abs_determinant(self) -> Tensor:
        return self._over_batch(0)

    def _cond(self) -> Tensor:
        return self._over_batch(1)

    def _assert_non_singular(self) -> None:
        """True of every unitary matrix."""


@make_composite_tensor
class LinearOperatorHouseholder(_Unitary):
    """The reflection that reverses `reflection_axis`."""

    _composite_tensor_fields = ("reflection_axis",)
    _experimental_parameter_ndims_to_matrix_ndims = {"reflection_axis": 1}

    def __init__(
        self,
        reflection_axis: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorHouseholder",
    ) -> None:
        self._reflection_axis = common.parameter("reflection_axis", reflection_axis, 1)
        self._start(
            self._reflection_axis.dtype,
            locals(),
            is_square=True,
            is_self_adjoint=True,
            is_positive_definite=False,
        )

    @property
    def reflection_axis(self) -> Any:
        return self._reflection_axis

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (measure(self._reflection_axis, -1),) * 2

    def _normal(self) -> Tensor:
        return math.l2_normalize(self._reflection_axis, -1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x, normal = common.adjoint_if(adjoint_arg, x), array.expand_dims(self._normal(), -1)
        return x - 2 * normal * products.matmul(normal, x, adjoint_a=True)

    def _diag_part(self) -> Tensor:
        normal = self._normal()
        return 1 - 2 * normal * math.conj(normal)

    def _trace(self) -> Tensor:
        return self._over_batch(common.size(self, -1) - 2)

    def _determinant(self) -> Tensor:
        return self._over_batch(-1)

    def _eigvals(self) -> Tensor:
        return array.concat([self._over_batch(-1, 1), self._over_batch(1, common.size(self, -1) - 1)], -1)

    def _linop_inverse(self) -> LinearOperator:
        return self

    def _assert_self_adjoint(self) -> None:
        """True of every reflection."""

    def _assert_positive_definite(self) -> None:
        raise InvalidArgumentError(None, None, "A reflection is never positive definite.")


def _rows_spec(x: Tensor, order: Tensor) -> TensorSpec:
    batch = broadcast("LinearOperator", x.shape[:-2], order.shape[:-1])
    return TensorSpec(batch + [order.shape[-1], x.shape[-1]], x.dtype)


@operation("linear_operators.rows", shape=_rows_spec)
def _rows(x: Tensor, order: Tensor) -> Tensor:
    x, order = common.with_one_batch([x, order], [2, 1])
    return array.gather(x, order, axis=x.ndim - 2, batch_dims=x.ndim - 2)


@make_composite_tensor
class LinearOperatorPermutation(_Unitary):
    """The matrices that put row `perm[i]` of their argument in place `i`."""

    _composite_tensor_fields = ("perm", "dtype")
    _experimental_parameter_ndims_to_matrix_ndims = {"perm": 1}

    def __init__(
        self,
        perm: TensorLike,
        dtype: Any = dtypes.float32,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorPermutation",
    ) -> None:
        self._start(dtype, locals(), is_square=True, is_non_singular=is_non_singular is False or None)
        self._perm = common.parameter("perm", perm, 1)
        if not self._perm.dtype.is_integer:
            raise TypeError(f"perm must have an integer dtype, not {self._perm.dtype.name}.")
        known = static_value(self._perm) if isinstance(self._perm, Tensor) else None
        if known is not None and (np.sort(known) != np.arange(known.shape[-1])).any():
            raise ValueError(
                f"perm must hold each integer from 0 to {known.shape[-1] - 1} once, not {known}."
            )

    @property
    def perm(self) -> Any:
        return self._perm

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (measure(self._perm, -1),) * 2

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        order = array.argsort(self._perm) if adjoint else convert_to_tensor(self._perm)
        return _rows(common.adjoint_if(adjoint_arg, x), order)

    def _to_dense(self) -> Tensor:
        return array.one_hot(self._perm, common.size(self, -1), dtype=self.dtype)

    def _diag_part(self) -> Tensor:
        places = math.cast(array.range(common.size(self, -1)), self._perm.dtype)
        return math.cast(math.equal(self._perm, places), self.dtype)
