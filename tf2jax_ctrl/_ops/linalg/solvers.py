"""Linear systems, inverses and least squares."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import (
    Array,
    Kernel,
    Namespace,
    custom_tangent,
    lax,
    per_backend,
    scipy,
    stop_gradient,
)
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import (
    diagonal_of,
    each_matrix,
    hermitian_transpose,
    inexact,
    product,
    require_matrices,
    single_precision,
    square_matrix,
)
from tf2jax_ctrl._ops.linalg.decompositions import cholesky_factor, singular_triple, singular_values
from tf2jax_ctrl._ops.linalg.diagonals import Band
from tf2jax_ctrl._ops.shape_rules import (
    packed,
)

Arrays = Sequence[Array]
_SMALL_SYSTEM = 2048  # multiplications, which take about as long as a call of BLAS from Python


def _system(op: str, matrix: TensorLike, rhs: TensorLike, square: bool = True) -> tuple[Tensor, Tensor]:
    a, b = inexact(op, matrix, rhs)
    require_matrices(op, square_matrix(op, a) if square else a, b)
    if a.shape[-2] != b.shape[-2]:
        raise invalid_argument(f"{op}: matrix and rhs need as many rows, not shapes {a.shape} and {b.shape}.")
    return a, b


def _if_invertible(op: str, kernel: Kernel, *inputs: Tensor, **options: Any) -> list[Tensor]:
    """Runs a kernel whose last result says whether it met no zero or NaN pivot."""
    *results, ok = apply_many(kernel, *inputs, **options)
    check(ok, f"{op}: the input matrix is not invertible. For a singular one, use tf.linalg.pinv.")
    return results


def _good_pivots(xp: Namespace, triangle: Array) -> Array:
    return xp.all(xp.abs(diagonal_of(xp, triangle)) > 0)


@per_backend
def _solve_general(xp: Namespace, a: Array, b: Array) -> Arrays:
    try:
        return np.linalg.solve(a, b), ~np.isnan(a).any()
    except np.linalg.LinAlgError:
        return np.full_like(b, np.nan), np.False_


@_solve_general.on_jax
def _(xp: Namespace, a: Array, b: Array) -> Arrays:
    factors, pivots, _ = lax().linalg.lu(stop_gradient(xp, a))

    def substitute(trans: int) -> Kernel:
        return lambda _, rhs: scipy(xp, "linalg").lu_solve((factors, pivots), rhs, trans)

    x = lax().custom_linear_solve(lambda x: product(xp, a, x), b, substitute(0), substitute(1))
    return x, _good_pivots(xp, factors)


@single_precision
def _solve(xp: Namespace, a: Array, b: Array, *, adjoint: bool) -> Arrays:
    return _solve_general(xp, hermitian_transpose(xp, a) if adjoint else a, b)


@operation("linalg.solve", shape=shape_rules.solve, tf="MatrixSolve")
def solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` with `matrix @ x = rhs`. A singular matrix raises InvalidArgumentError."""
    a, b = _system("solve", matrix, rhs)
    if a.shape[:-2] != b.shape[:-2]:
        raise invalid_argument(
            f"solve: the batch shapes of {a.shape} and {b.shape} differ. Use tf.broadcast_to."
        )
    return _if_invertible("solve", _solve, a, b, adjoint=bool(adjoint))[0]


def _identity_like(xp: Namespace, a: Array) -> Array:
    return xp.broadcast_to(xp.eye(a.shape[-1], dtype=a.dtype), a.shape)


def _inv(xp: Namespace, a: Array, *, adjoint: bool) -> Arrays:
    return _solve(xp, a, _identity_like(xp, a), adjoint=adjoint)


@operation("linalg.inv", shape=shape_rules.square("inv"), tf="MatrixInverse")
def inv(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix. A singular one raises InvalidArgumentError."""
    return _if_invertible("inv", _inv, square_matrix("inv", input), adjoint=bool(adjoint))[0]


def _substitute_across_batch(a: Array, b: Array, lower: bool) -> Array:
    """Substitution on NumPy, with each step taken in all the systems at once."""
    size = a.shape[-1]
    a, x = (np.moveaxis(y, (-2, -1), (0, 1)).copy() for y in (a, b))
    for i in range(size) if lower else reversed(range(size)):
        rest = slice(i + 1, None) if lower else slice(i)
        x[i] /= a[i, i]
        x[rest] -= a[rest, i, None] * x[i]
    return np.moveaxis(x, (0, 1), (-2, -1))


@per_backend
def _substitute(xp: Namespace, a: Array, b: Array, lower: bool, adjoint: bool) -> Array:
    size, columns = b.shape[-2:]
    if math.prod(b.shape[:-2]) > 2 * size and size * size * columns <= _SMALL_SYSTEM:
        return _substitute_across_batch(hermitian_transpose(xp, a) if adjoint else a, b, lower != adjoint)
    # BLAS, since LAPACK stops at a zero on the diagonal where TensorFlow divides by it.
    trsm = scipy(xp, "linalg").get_blas_funcs("trsm", [a])
    return each_matrix(lambda a, b: trsm(1, a, b, lower=lower, trans_a=2 * adjoint), a, b)


@_substitute.on_jax
def _(xp: Namespace, a: Array, b: Array, lower: bool, adjoint: bool) -> Array:
    return lax().linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=adjoint, conjugate_a=adjoint
    )


def _broadcast_batches(xp: Namespace, *matrices: Array) -> Arrays:
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    return [xp.broadcast_to(x, batch + x.shape[-2:]) for x in matrices]


@single_precision
def _triangular_solve(xp: Namespace, a: Array, b: Array, *, lower: bool, adjoint: bool = False) -> Array:
    if math.prod(a.shape[:-2]) == 1 and math.prod(b.shape[:-2]) > 1:  # one system, with many columns
        rows = xp.moveaxis(b, -2, 0)
        columns = rows.reshape(len(rows), math.prod(rows.shape[1:]))
        x = _substitute(xp, a.reshape(a.shape[-2:]), columns, lower, adjoint)
        return xp.moveaxis(x.reshape(rows.shape), 0, -2).reshape((1,) * (a.ndim - b.ndim) + b.shape)
    return _substitute(xp, *_broadcast_batches(xp, a, b), lower, adjoint)


@operation("linalg.triangular_solve", shape=shape_rules.triangular_solve, tf="MatrixTriangularSolve")
def triangular_solve(
    matrix: TensorLike, rhs: TensorLike, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves with one triangle of `matrix`, and never reads the other. Batch axes broadcast."""
    a, b = _system("triangular_solve", matrix, rhs)
    return apply(_triangular_solve, a, b, lower=bool(lower), adjoint=bool(adjoint))


def _banded_triangular_solve(xp: Namespace, bands: Array, b: Array, *, lower: bool, adjoint: bool) -> Arrays:
    count, size = bands.shape[-2:]
    band = Band(1 - count, 0, "LEFT_RIGHT") if lower else Band(0, count - 1, "LEFT_RIGHT")
    a = band.unpack(xp, bands if count > 1 else bands[..., 0, :], xp.zeros((), b.dtype), size, size)
    return _triangular_solve(xp, a, b, lower=lower, adjoint=adjoint), _good_pivots(xp, a)


@operation(
    "linalg.banded_triangular_solve", shape=shape_rules.banded_triangular_solve, tf="BandedTriangularSolve"
)
def banded_triangular_solve(
    bands: TensorLike, rhs: TensorLike, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves with a triangle given as rows of diagonals, aligned LEFT_RIGHT. It builds the dense matrix."""
    op = "banded_triangular_solve"
    bands, rhs = inexact(op, bands, rhs)
    require_matrices(op, bands, rhs)
    if not 0 < bands.shape[-2] <= bands.shape[-1] == rhs.shape[-2]:
        raise invalid_argument(
            f"{op} takes [..., k, n] and [..., n, m] with 0 < k <= n, not {bands.shape} and {rhs.shape}."
        )
    options = {"lower": bool(lower), "adjoint": bool(adjoint)}
    return _if_invertible(op, _banded_triangular_solve, bands, rhs, **options)[0]


def _cholesky_solve(xp: Namespace, factor: Array, b: Array) -> Array:
    return _triangular_solve(
        xp, factor, _triangular_solve(xp, factor, b, lower=True), lower=True, adjoint=True
    )


@operation("linalg.cholesky_solve", shape=shape_rules.cholesky_solve)
def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """Solves with the matrix whose lower Cholesky factor is `chol`."""
    return apply(_cholesky_solve, *_system("cholesky_solve", chol, rhs))


class Lu(NamedTuple):
    lu: Tensor
    p: Tensor


@per_backend
def _lu_factors(xp: Namespace, a: Array) -> Arrays:
    if not a.size:
        return a, np.zeros(a.shape[:-1], np.int32)
    rows, lower, upper = scipy(xp, "linalg").lu(a, p_indices=True, check_finite=False)
    return np.tril(lower, -1) + upper, np.argsort(rows.reshape(a.shape[:-1]), axis=-1)


@_lu_factors.on_jax
def _(xp: Namespace, a: Array) -> Arrays:
    factors, _, permutation = lax().linalg.lu(a)
    return factors, permutation


@single_precision
def _lu(xp: Namespace, a: Array, *, index_dtype: dtypes.DType) -> Arrays:
    factors, permutation = _lu_factors(xp, a)
    return factors, permutation.astype(index_dtype._numpy), _good_pivots(xp, factors)


@operation("linalg.lu", shape=packed(Lu, shape_rules.lu), tf="Lu")
def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """Both triangular factors in one matrix, and the order `p` of the rows that they reproduce."""
    index_dtype = dtypes.as_dtype(output_idx_type)
    if index_dtype not in (dtypes.int32, dtypes.int64):
        raise invalid_dtype(f"lu: output_idx_type must be int32 or int64, not {index_dtype.name}.")
    return Lu(*_if_invertible("lu", _lu, square_matrix("lu", input), index_dtype=index_dtype))


def _lu_pair(op: str, lower_upper: TensorLike, perm: TensorLike) -> tuple[Tensor, Tensor]:
    (factors,), perm = (
        inexact(op, convert_to_tensor(lower_upper, None, dtypes.float32)),
        convert_to_tensor(perm),
    )
    if factors.ndim < 2 or perm.ndim != factors.ndim - 1 or {*factors.shape[-2:]} != {perm.shape[-1]}:
        raise ValueError(f"{op} takes shapes [..., n, n] and [..., n], not {factors.shape} and {perm.shape}.")
    if not perm.dtype.is_integer:
        raise invalid_dtype(f"{op}: perm must hold integers, not {perm.dtype.name}.")
    check_indices(op, perm, perm.shape[-1])
    return factors, perm


def _unit_lower(xp: Namespace, factors: Array) -> Array:
    return xp.tril(factors, -1) + _identity_like(xp, factors)


def _take_rows(xp: Namespace, x: Array, rows: Array) -> Array:
    return xp.take_along_axis(*_broadcast_batches(xp, x, rows[..., None]), axis=-2)


@single_precision
def _lu_solve(xp: Namespace, factors: Array, perm: Array, b: Array) -> Array:
    halfway = _triangular_solve(xp, _unit_lower(xp, factors), _take_rows(xp, b, perm), lower=True)
    return _triangular_solve(xp, factors, halfway, lower=False)


@operation("linalg.lu_solve", shape=shape_rules.lu_solve)
def lu_solve(
    lower_upper: TensorLike,
    perm: TensorLike,
    rhs: TensorLike,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """Solves with the matrix that `lu` factored. Shapes are always validated."""
    factors, perm = _lu_pair("lu_solve", lower_upper, perm)
    _, rhs = inexact("lu_solve", factors, rhs)
    if rhs.ndim < 2 or rhs.shape[-2] != factors.shape[-1]:
        raise ValueError(f"lu_solve: rhs must have shape [..., {factors.shape[-1]}, k], not {rhs.shape}.")
    return apply(_lu_solve, factors, perm, rhs)


def _lu_matrix_inverse(xp: Namespace, factors: Array, perm: Array) -> Array:
    return _lu_solve(xp, factors, perm, _identity_like(xp, factors))


@operation("linalg.lu_matrix_inverse", shape=shape_rules.factored)
def lu_matrix_inverse(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of the matrix that `lu` factored. Shapes are always validated."""
    return apply(_lu_matrix_inverse, *_lu_pair("lu_matrix_inverse", lower_upper, perm))


@single_precision
def _lu_reconstruct(xp: Namespace, factors: Array, perm: Array) -> Array:
    return _take_rows(xp, product(xp, _unit_lower(xp, factors), xp.triu(factors)), xp.argsort(perm, axis=-1))


@operation("linalg.lu_reconstruct", shape=shape_rules.factored)
def lu_reconstruct(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix that `lu` factored. Shapes are always validated."""
    return apply(_lu_reconstruct, *_lu_pair("lu_reconstruct", lower_upper, perm))


def pseudo_inverse(xp: Namespace, a: Array, rcond: Any) -> Array:
    """Singular values up to `rcond` times the largest count as zero."""
    s, u, v = singular_triple(xp, a, full=False)
    s = xp.where(s > xp.asarray(rcond, s.dtype)[..., None] * s[..., :1], s, np.inf)
    return product(xp, v / s[..., None, :], hermitian_transpose(xp, u))


@single_precision
def _pinv(xp: Namespace, a: Array, rcond: Array) -> Array:
    return pseudo_inverse(xp, a, rcond)


def pseudo_inverse_tangent(
    a: Any, da: Any, p: Any, times: Callable[..., Any], adjoint: Callable[..., Any]
) -> Any:
    """Golub and Pereyra's formula, on tensors or arrays. It holds also where singular values are equal."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is larger than `a`
        return adjoint(pseudo_inverse_tangent(adjoint(a), adjoint(da), adjoint(p), times, adjoint))
    left, right = times(times(p, adjoint(p)), adjoint(da)), times(times(adjoint(da), adjoint(p)), p)
    return left + right - times(times(p, da) + times(left, a), p) - times(times(p, a), right)


def _moore_penrose_tangent(
    xp: Namespace, primals: Arrays, tangents: Arrays, p: Array, *, rcond: float
) -> Array:
    (a,), (da,) = primals, tangents
    return pseudo_inverse_tangent(
        a, da, p, functools.partial(product, xp), functools.partial(hermitian_transpose, xp)
    )


@single_precision
@custom_tangent(_moore_penrose_tangent)
def moore_penrose(xp: Namespace, a: Array, *, rcond: float) -> Array:
    """`pseudo_inverse`, where only rounding errors count as zero."""
    return pseudo_inverse(xp, a, rcond)


def _real_matrix(op: str, a: Tensor) -> Tensor:
    if not a.dtype.is_floating:
        raise TypeError(f"{op} takes floats, not {a.dtype.name}. Use tf.cast.")
    if a.ndim < 2:
        raise ValueError(f"{op} takes matrices, of rank 2 or more, not shape {a.shape}.")
    return a


@operation("linalg.pinv", shape=shape_rules.pinv)
def pinv(
    a: TensorLike, rcond: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `rcond` times the largest count as zero."""
    a = _real_matrix("pinv", convert_to_tensor(a))
    if rcond is None:
        return apply(moore_penrose, a, rcond=10 * max(a.shape[-2:]) * float(a.dtype._range().eps))
    return apply(_pinv, a, convert_to_tensor(rcond, a.dtype))


def _matrix_rank(xp: Namespace, a: Array, tol: Array, *, relative: bool) -> Array:
    s = singular_values(xp, stop_gradient(xp, a))
    return xp.sum(s > (tol * s[..., :1] if relative else tol), axis=-1, dtype=np.int32)


@operation("linalg.matrix_rank", shape=shape_rules.matrix_rank)
def matrix_rank(
    a: TensorLike, tol: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of singular values above `tol`, which by default is the size of rounding errors."""
    a = _real_matrix("matrix_rank", convert_to_tensor(a, None, dtypes.float32))
    limit = max(a.shape[-2:]) * float(a.dtype._range().eps) if tol is None else tol
    return apply(_matrix_rank, *inexact("matrix_rank", a, limit), relative=tol is None)


@single_precision
def _normal_equations(xp: Namespace, a: Array, b: Array, penalty: Array) -> Array:
    tall, flipped = a.shape[-2] >= a.shape[-1], hermitian_transpose(xp, a)
    gram = product(xp, flipped, a) if tall else product(xp, a, flipped)
    factor = cholesky_factor(xp, gram + penalty * _identity_like(xp, gram))
    if tall:
        return _cholesky_solve(xp, factor, product(xp, flipped, b))
    return product(xp, flipped, _cholesky_solve(xp, factor, b))


@single_precision
def _least_norm_solution(xp: Namespace, a: Array, b: Array) -> Array:
    return product(xp, moore_penrose(xp, a, rcond=min(a.shape[-2:]) * float(np.finfo(a.dtype).eps)), b)


@operation("linalg.lstsq", shape=shape_rules.lstsq)
def lstsq(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """The least-squares solution, or with fewer rows than columns the solution of least norm.

    `fast` solves the normal equations, which needs full rank or an `l2_regularizer`. The other way takes
    any rank and, as in TensorFlow, does not use `l2_regularizer`.
    """
    a, b = _system("lstsq", matrix, rhs, square=False)
    if not fast:
        return apply(_least_norm_solution, a, b)
    penalty = apply(kernels.cast, convert_to_tensor(l2_regularizer, None, a.dtype), dtype=a.dtype)
    return apply(_normal_equations, a, b, penalty)
