"""Operators that hold one matrix, or one vector of it: full, triangular and diagonal."""

from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg import diagonals, products, solvers
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import HINTS, Hint, Measure
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured, hints

POSITIVE: dict[str, Any] = dict.fromkeys(HINTS, True)


@make_composite_tensor
class LinearOperatorFullMatrix(Structured):
    """Any batch of matrices."""

    _composite_tensor_fields = ("matrix",)
    _experimental_parameter_ndims_to_matrix_ndims = {"matrix": 2}

    def __init__(
        self,
        matrix: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = common.parameter("matrix", matrix, 2)
        if not (self._matrix.dtype.is_floating or self._matrix.dtype.is_complex):
            raise TypeError(f"matrix must have a float or complex dtype, not {self._matrix.dtype.name}.")
        self._start(self._matrix.dtype, locals())

    @property
    def matrix(self) -> Any:
        return self._matrix

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return measure(self._matrix, -2), measure(self._matrix, -1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self._matrix, x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _to_dense(self) -> Any:
        return self._matrix


@make_composite_tensor
class LinearOperatorLowerTriangular(Structured):
    """The lower triangle of `tril`. What lies above the diagonal is ignored."""

    _composite_tensor_fields = ("tril",)
    _experimental_parameter_ndims_to_matrix_ndims = {"tril": 2}

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        self._tril = common.parameter("tril", tril, 2)
        self._start(self._tril.dtype, locals(), is_square=True)

    @property
    def tril(self) -> Any:
        return self._tril

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return measure(self._tril, -2), measure(self._tril, -1)

    def _get_tril(self) -> Tensor:
        return diagonals.band_part(self._tril, -1, 0)

    def _get_diag(self) -> Tensor:
        return diagonals.diag_part(self._tril)

    _to_dense = _get_tril
    _diag_part = _eigvals = _get_diag

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self._get_tril(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.triangular_solve(self._tril, common.adjoint_if(adjoint_arg, rhs), adjoint=adjoint)

    def _determinant(self) -> Tensor:
        return math.reduce_prod(self._get_diag(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return common.log_abs_product(self._get_diag())

    def _assert_non_singular(self) -> None:
        common.require_non_singular(self._get_diag())


class Scaling(Structured):
    """An operator that scales each row of its argument, so that `_scales` is all there is to it."""

    def _scales(self) -> Any:
        """The diagonal, or what broadcasts to it."""
        raise NotImplementedError

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        scales = common.conj_if(adjoint, self._scales())
        return array.expand_dims(scales, -1) * common.adjoint_if(adjoint_arg, x)

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return common.conj_if(adjoint, self._scales()) * x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        scales = common.conj_if(adjoint, self._scales())
        return common.adjoint_if(adjoint_arg, rhs) / array.expand_dims(scales, -1)

    def _to_dense(self) -> Tensor:
        return diagonals.diag(self._diag_part())

    def _eigvals(self) -> Any:
        return self._diag_part()

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return common.plus_diagonal(x, convert_to_tensor(self._scales()))

    def _assert_non_singular(self) -> None:
        common.require_non_singular(self._scales())

    def _assert_positive_definite(self) -> None:
        common.require_positive_definite(self._scales())

    def _assert_self_adjoint(self) -> None:
        common.require_self_adjoint(self._scales(), common.conj_if(True, self._scales()))


@make_composite_tensor
class LinearOperatorDiag(Scaling):
    """Diagonal matrices, in O(N) space and time."""

    _composite_tensor_fields = ("diag",)
    _experimental_parameter_ndims_to_matrix_ndims = {"diag": 1}

    def __init__(
        self,
        diag: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        given, self._diag = dict(locals()), common.parameter("diag", diag, 1)
        dtype = self._diag.dtype
        self._start(dtype, given, is_square=True, is_self_adjoint=None if dtype.is_complex else True)

    @property
    def diag(self) -> Any:
        return self._diag

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (measure(self._diag, -1),) * 2

    def _scales(self) -> Any:
        return self._diag

    _diag_part = _scales

    def _determinant(self) -> Tensor:
        return math.reduce_prod(self._diag, -1)

    def _log_abs_determinant(self) -> Tensor:
        return math.cast(common.log_abs_product(self._diag), self.dtype)

    def _cond(self) -> Tensor:
        return common.spread(self._diag)

    def _linop_adjoint(self) -> LinearOperator:
        return LinearOperatorDiag(math.conj(self._diag), **hints(self))

    def _linop_inverse(self) -> LinearOperator:
        return LinearOperatorDiag(math.reciprocal(self._diag), **hints(self))

    def _linop_cholesky(self) -> LinearOperator:
        return LinearOperatorDiag(math.sqrt(self._diag), **POSITIVE)
