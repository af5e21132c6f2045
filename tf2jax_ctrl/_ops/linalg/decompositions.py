"""Factorisations of matrices: Cholesky, QR, singular values and eigenvalues.

The derivatives of the last two are written out, because TensorFlow's stay finite where two values are
equal and JAX's do not.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, custom_tangent, lax, per_backend
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import (
    all_finite,
    diagonal_of,
    each_matrix,
    hermitian_transpose,
    inexact,
    product,
    require_matrices,
    single_precision,
    square_matrix,
)
from tf2jax_ctrl._ops.shape_rules import (
    packed,
)

Arrays = Sequence[Array]


def _hermitian_part(xp: Namespace, primals: Arrays, tangents: Arrays, result: Array) -> Array:
    return (tangents[0] + hermitian_transpose(xp, tangents[0])) / 2


@custom_tangent(_hermitian_part)
def _assumed_hermitian(xp: Namespace, a: Array) -> Array:
    return a


@per_backend
def cholesky_factor(xp: Namespace, a: Array) -> Array:
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return each_matrix(_factor_or_nan, a)


def _factor_or_nan(a: Array) -> Array:
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(a)
    return np.tril(np.full_like(a, np.nan))


@cholesky_factor.on_jax
def _(xp: Namespace, a: Array) -> Array:
    # TensorFlow reads the lower triangle, yet shares the gradient equally between the two.
    return lax().linalg.cholesky(_assumed_hermitian(xp, a), symmetrize_input=False)


@single_precision
def _cholesky(xp: Namespace, a: Array) -> Array:
    return cholesky_factor(xp, a)


@operation("linalg.cholesky", shape=shape_rules.square("cholesky"), tf="Cholesky")
def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower factor, read from the lower triangle. It is NaN unless the matrix is positive definite."""
    return apply(_cholesky, square_matrix("cholesky", input))


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


@single_precision
def _qr(xp: Namespace, a: Array, *, full: bool) -> Arrays:
    return tuple(xp.linalg.qr(a, mode="complete" if full and a.shape[-2] > a.shape[-1] else "reduced"))


@operation("linalg.qr", shape=packed(Qr, shape_rules.qr), tf="Qr")
def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    """An orthonormal `q` and an upper triangular `r` whose product is the input."""
    (a,) = inexact("qr", input)
    require_matrices("qr", a)
    return Qr(*apply_many(_qr, a, full=bool(full_matrices)))


def _damped_reciprocal(x: Array) -> Array:
    """`1 / x`, but 0 at 0, with TensorFlow's damping. Its slope at 0 would swamp a second derivative."""
    return x / (x * x + 1e-20) * (x != 0)


def _inverse_gaps(values: Array) -> Array:
    return _damped_reciprocal(values[..., None, :] - values[..., None])


def _inverse_square_gaps(values: Array) -> Array:
    # As a product, since a fused multiply-add would leave a rounding error in `s * s - s * s`.
    across, down = values[..., None, :], values[..., None]
    return _damped_reciprocal((across - down) * (across + down))


def _svd_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Arrays, *, full: bool) -> Arrays:
    (da,), (s, u, v) = tangents, result
    rows, columns = da.shape[-2:]
    if rows > columns:
        ds, dv, du = _svd_tangent(xp, primals, [hermitian_transpose(xp, da)], (s, v, u), full=full)
        return ds, du, dv
    if full and columns - rows > 1:
        raise NotImplementedError("svd has no gradient for these full matrices. Pass full_matrices=False.")
    v, null = v[..., :rows], v[..., rows:]
    across, down = s[..., None, :], s[..., None]
    projected = product(xp, hermitian_transpose(xp, u), da)
    core = product(xp, projected, v)
    flipped, gaps, inverse = (
        hermitian_transpose(xp, core),
        _inverse_square_gaps(s),
        _damped_reciprocal(across),
    )
    turn_u, turn_v = gaps * (core * across + down * flipped), gaps * (down * core + flipped * across)
    if da.dtype.kind == "c":
        turn_v += xp.eye(rows, dtype=s.dtype) * (flipped - core) * inverse / 2
    dv = product(xp, v, turn_v)
    if columns > rows:
        dv += (hermitian_transpose(xp, projected) - product(xp, v, flipped)) * inverse
        dnull = -product(xp, v * inverse, product(xp, projected, null))
        dv = xp.concatenate([dv, dnull], axis=-1)
    return diagonal_of(xp, core).real, product(xp, u, turn_u), dv


@single_precision
@custom_tangent(_svd_tangent)
def singular_triple(xp: Namespace, a: Array, *, full: bool) -> Arrays:
    # LAPACK may fail or never return on a matrix that is not finite.
    finite = all_finite(xp, a)
    u, s, vh = xp.linalg.svd(xp.where(finite, a, 0), full_matrices=full)
    v = hermitian_transpose(xp, vh)
    return xp.where(finite[..., 0], s, np.nan), xp.where(finite, u, np.nan), xp.where(finite, v, np.nan)


def _singular_values_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Array) -> Array:
    _, u, v = singular_triple(xp, primals[0], full=False)
    return xp.sum(xp.conj(u) * product(xp, tangents[0], v), axis=-2).real


@single_precision
@custom_tangent(_singular_values_tangent)
def singular_values(xp: Namespace, a: Array) -> Array:
    finite = all_finite(xp, a)
    return xp.where(finite[..., 0], xp.linalg.svd(xp.where(finite, a, 0), compute_uv=False), np.nan)


@operation("linalg.svd", shape=shape_rules.svd, tf="Svd")
def svd(
    tensor: TensorLike, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """`(s, u, v)` with `tensor = u @ diag(s) @ adjoint(v)`, or `s` alone, in falling order.

    The sign of each pair of vectors is arbitrary, and may differ from TensorFlow's.
    """
    (a,) = inexact("svd", tensor)
    require_matrices("svd", a)
    if not compute_uv:
        return apply(singular_values, a)
    return tuple(apply_many(singular_triple, a, full=bool(full_matrices)))


def _from_lower(xp: Namespace, a: Array) -> Array:
    """The Hermitian matrix that has the lower triangle of `a`."""
    i, j = xp.arange(a.shape[-1])[:, None], xp.arange(a.shape[-1])
    return xp.where(i == j, a.real, xp.where(i > j, a, hermitian_transpose(xp, a)))


def _eigh_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Arrays) -> Arrays:
    values, vectors = result
    core = product(xp, hermitian_transpose(xp, vectors), tangents[0], vectors)
    return diagonal_of(xp, core).real, product(xp, vectors, _inverse_gaps(values) * core)


@custom_tangent(_eigh_tangent)
def _hermitian_eigenpairs(xp: Namespace, a: Array) -> Arrays:
    finite = all_finite(xp, a)
    values, vectors = xp.linalg.eigh(xp.where(finite, a, 0))
    return xp.where(finite[..., 0], values, np.nan), xp.where(finite, vectors, np.nan)


@single_precision
def _eigh(xp: Namespace, a: Array) -> Arrays:
    values, vectors = _hermitian_eigenpairs(xp, _from_lower(xp, a))
    return values.astype(a.dtype), vectors, ~xp.isnan(values)


def _decomposed(op: str, kernel: Kernel, matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors, ok = apply_many(kernel, matrix)
    check(ok, f"{op}: the decomposition was not successful. The input must hold no NaN or infinity.")
    return values, vectors


@operation("linalg.eigh", shape=shape_rules.eigh, tf="SelfAdjointEigV2")
def eigh(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Rising eigenvalues of Hermitian matrices, read from the lower triangle, and vectors as columns.

    The sign of each vector is arbitrary, and may differ from TensorFlow's.
    """
    return _decomposed("eigh", _eigh, square_matrix("eigh", tensor))


@operation("linalg.eigvalsh", shape=shape_rules.eigvalsh)
def eigvalsh(tensor: TensorLike, name: str | None = None) -> Tensor:
    """Rising eigenvalues of Hermitian matrices, read from the lower triangle."""
    return _decomposed("eigvalsh", _eigh, square_matrix("eigvalsh", tensor))[0]


def _eig_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Arrays) -> Arrays:
    values, vectors = result
    core = xp.linalg.solve(vectors, product(xp, tangents[0].astype(vectors.dtype), vectors))
    moved = product(xp, vectors, _inverse_gaps(values) * core)
    stretch = xp.sum(xp.conj(vectors) * moved, axis=-2, keepdims=True).real
    return diagonal_of(xp, core), moved - vectors * stretch


@custom_tangent(_eig_tangent)
def _eigenpairs(xp: Namespace, a: Array) -> Arrays:
    finite, dtype = all_finite(xp, a), np.result_type(a.dtype, np.complex64)
    values, vectors = (x.astype(dtype) for x in xp.linalg.eig(xp.where(finite, a, 0)))
    if a.dtype.kind == "c":  # TensorFlow sorts these alone
        order = xp.argsort(xp.abs(values), axis=-1, stable=True)
        values = xp.take_along_axis(values, order, axis=-1)
        vectors = xp.take_along_axis(vectors, order[..., None, :], axis=-1)
    return xp.where(finite[..., 0], values, np.nan), xp.where(finite, vectors, np.nan)


def _eig(xp: Namespace, a: Array) -> Arrays:
    values, vectors = _eigenpairs(xp, a)
    return values, vectors, ~xp.isnan(values)


def _general_matrix(op: str, tensor: TensorLike) -> Tensor:
    tensor = convert_to_tensor(tensor)
    if not tensor.dtype._differentiable or tensor.dtype.size < 4:
        raise ValueError(f"{op} takes float32, float64 or complex numbers, not {tensor.dtype.name}.")
    return square_matrix(op, tensor)


@operation("linalg.eig", shape=shape_rules.eig, tf="Eig")
def eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Complex eigenvalues, and unit eigenvectors as columns. Order and phase may differ from TensorFlow's."""
    return _decomposed("eig", _eig, _general_matrix("eig", tensor))


@operation("linalg.eigvals", shape=shape_rules.eigvals)
def eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """Complex eigenvalues. Their order may differ from TensorFlow's."""
    return _decomposed("eigvals", _eig, _general_matrix("eigvals", tensor))[0]


@single_precision
def _eigh_tridiagonal(xp: Namespace, alpha: Array, beta: Array) -> Arrays:
    return _hermitian_eigenpairs(xp, xp.diag(alpha.real) + xp.diag(beta, 1) + xp.diag(xp.conj(beta), -1))


def _last_axis_slice(xp: Namespace, x: Array, *, start: int, stop: int) -> Array:
    return x[..., start:stop]


def _selected(values: Tensor, select: str, select_range: Any) -> tuple[int, int]:
    if select == "a":
        return 0, len(values)
    if select not in ("i", "v") or select_range is None:
        raise ValueError("eigh_tridiagonal: select must be 'a', or else 'i' or 'v' with a select_range.")
    low, high = (require_static("eigh_tridiagonal", "select_range", select_range[i]).item() for i in (0, 1))
    if not (0 <= low <= high < len(values) if select == "i" else low < high):
        raise InvalidArgumentError(
            None, None, f"eigh_tridiagonal: select_range ({low}, {high}) is empty or out of range."
        )
    if select == "i":
        return low, high + 1
    found = require_static("eigh_tridiagonal", "the number of eigenvalues", values)
    slack = 2 * len(found) * np.spacing(np.abs(found).max())
    return int(np.sum(found < low - slack)), int(np.sum(found <= high + slack))


@operation("linalg.eigh_tridiagonal", shape=shape_rules.eigh_tridiagonal, no_gradient=("select_range", "tol"))
def eigh_tridiagonal(
    alpha: TensorLike,
    beta: TensorLike,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: TensorLike = None,
    name: str | None = None,
) -> Any:
    """Eigenvalues, and if asked vectors, for the diagonal `alpha` and the superdiagonal `beta`.

    It decomposes the dense matrix, at cubic cost and to full precision, so any `tol` is met.
    """
    alpha, beta = inexact("eigh_tridiagonal", alpha, beta)
    if alpha.ndim != 1 or beta.shape != [len(alpha) - 1]:
        raise ValueError(
            f"eigh_tridiagonal takes shapes [n] and [n - 1], not {alpha.shape} and {beta.shape}."
        )
    pair = apply_many(_eigh_tridiagonal, alpha, beta)
    start, stop = _selected(pair[0], select, select_range)
    values, vectors = (apply(_last_axis_slice, x, start=start, stop=stop) for x in pair)
    return values if eigvals_only else (values, vectors)
