"""`tf.matmul` and its kin, for calls with an operator."""

from typing import Any

from tf2jax_ctrl._core.registry import dispatch
from tf2jax_ctrl._ops.linalg import decompositions, diagonals, functions, products, solvers
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator


def _takes_adjoint(x: Any, transpose: bool, adjoint: bool) -> bool:
    if transpose and (adjoint or getattr(getattr(x, "dtype", None), "is_complex", False)):
        raise ValueError("With a LinearOperator, only a real argument can be transposed. Set adjoint alone.")
    return bool(transpose or adjoint)


@dispatch(products.matmul, LinearOperator)
def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Any:
    left, right = _takes_adjoint(a, transpose_a, adjoint_a), _takes_adjoint(b, transpose_b, adjoint_b)
    if output_type not in (None, (a if isinstance(a, LinearOperator) else b).dtype):
        raise TypeError("matmul: with a LinearOperator, output_type must be its dtype. Cast the result.")
    if isinstance(a, LinearOperator):
        return a.matmul(b, adjoint=left, adjoint_arg=right)
    return diagonals.adjoint(b.matmul(a, adjoint=not right, adjoint_arg=not left))


@dispatch(products.matvec, LinearOperator)
def _matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    if not isinstance(a, LinearOperator):
        return NotImplemented
    return a.matvec(b, adjoint=_takes_adjoint(a, transpose_a, adjoint_a))


@dispatch(solvers.solve, LinearOperator)
def _solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
    if not isinstance(matrix, LinearOperator):
        raise ValueError("solve: rhs is an operator and matrix is not. Wrap it in LinearOperatorFullMatrix.")
    return matrix.solve(rhs, adjoint=adjoint)


@dispatch(solvers.inv, LinearOperator)
def _inv(input: LinearOperator, adjoint: bool = False, name: str | None = None) -> Any:
    return input.inverse().adjoint() if adjoint else input.inverse()


@dispatch(diagonals.adjoint, LinearOperator)
def _adjoint(matrix: LinearOperator, name: str | None = None) -> Any:
    return matrix.adjoint()


@dispatch(diagonals.diag_part, LinearOperator)
def _diag_part(
    input: LinearOperator, name: Any = None, k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    if isinstance(k, int) and k == 0:
        return input.diag_part()
    return diagonals.diag_part(input.to_dense(), name, k, padding_value, align)


@dispatch(diagonals.trace, LinearOperator)
def _trace(x: LinearOperator, name: str | None = None) -> Any:
    return x.trace()


@dispatch(decompositions.cholesky, LinearOperator)
def _cholesky(input: LinearOperator, name: str | None = None) -> Any:
    return input.cholesky()


@dispatch(functions.det, LinearOperator)
def _det(input: LinearOperator, name: str | None = None) -> Any:
    return input.determinant()


@dispatch(functions.logdet, LinearOperator)
def _logdet(matrix: LinearOperator, name: str | None = None) -> Any:
    if not matrix._can_use_cholesky():
        raise ValueError("logdet needs a self-adjoint positive definite operator. Use log_abs_determinant().")
    return matrix.log_abs_determinant()
