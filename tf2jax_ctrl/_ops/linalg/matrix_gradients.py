"""Rules for diagonals, norms, solvers, decompositions and functions of matrices."""

import functools
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.gradient_rules.table import each, joint, restated, tangent
from tf2jax_ctrl._ops.gradient_rules.tools import (
    along,
    constant,
    like,
    moves,
    one_if,
    own_adjoint,
    piece,
    reshaped,
    spread,
    total,
    unless,
)
from tf2jax_ctrl._ops.linalg import decompositions, diagonals, functions, norms, solvers, tridiagonal
from tf2jax_ctrl._ops.linalg.diagonals import adjoint, diag, diag_part
from tf2jax_ctrl._ops.linalg.products import matmul
from tf2jax_ctrl._ops.linalg.solvers import triangular_solve

Tensors = list[Tensor]


def _eye(a: Tensor) -> Tensor:
    return like(np.eye(dims_of(a)[-1]), a)


def _lower(a: Tensor, k: int = 0) -> Tensor:
    rows, columns = dims_of(a)[-2:]
    return array.where(Tensor(np.tri(rows, columns, k, bool)), a, 0)


def _upper(a: Tensor) -> Tensor:
    return a - _lower(a, -1)


def _as(x: Tensor, a: Tensor) -> Tensor:
    return math.cast(x, a.dtype)


def _solved(a: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
    """`solve` with no check: a gradient is NaN where the matrix is singular."""
    return apply_many(solvers._solve, a, b, adjoint=adjoint)[0]


def _over_triangle(b: Tensor, a: Tensor, lower: bool) -> Tensor:
    """`b @ inv(a)`."""
    return adjoint(triangular_solve(a, adjoint(b), lower, adjoint=True))


moves(diagonals._diag, 0, 1)
moves(diagonals._diag_part, 0, 1)
moves(diagonals._set_diag, 0, 1)
moves(diagonals._tensor_diag)
moves(diagonals._tensor_diag_part)
moves(decompositions._last_axis_slice)
own_adjoint(diagonals._band_part)
own_adjoint(diagonals._matrix_transpose)
each(diagonals._trace, lambda g, z, x: g[..., None, None] * like(np.eye(dims_of(x)[-2], dims_of(x)[-1]), x))


@restated(norms._norm)
def _norm(x: Tensor, *, order: float, axes: tuple[int, ...], induced: bool, keepdims: bool) -> Tensor:
    if induced and order == 2:
        last = array.transpose(x, [*(k for k in range(x.ndim) if k not in axes), *axes])
        found = math.reduce_max(decompositions.svd(last, compute_uv=False), -1)
    elif induced:
        summed, compared = axes if order == 1 else axes[::-1]
        found = math.reduce_max(total(math.abs(x), [summed], True), compared)
    elif order == 2:
        found = math.reduce_euclidean_norm(x, axes)
    elif order == np.inf:
        found = math.reduce_max(math.abs(x), axes)
    else:
        found = total(math.abs(x) ** order, axes) ** (1 / order)
    shape = [1 if k in axes else n for k, n in enumerate(dims_of(x)) if keepdims or k not in axes]
    return reshaped(found, tuple(shape))


def _for_matrix(for_rhs: Tensor, z: Tensor, flipped: bool) -> Tensor:
    return -(matmul(z, for_rhs, adjoint_b=True) if flipped else matmul(for_rhs, z, adjoint_b=True))


@joint(solvers._solve)
def _solve(g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, adjoint: bool) -> list[Any]:
    for_rhs = _solved(a, g, not adjoint)
    return [lambda: _for_matrix(for_rhs, z, adjoint), for_rhs]


@joint(solvers._triangular_solve)
def _triangular_solve(
    g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, lower: bool, adjoint: bool = False
) -> Any:
    for_rhs = triangular_solve(a, g, lower, not adjoint)
    return [lambda: (_lower if lower else _upper)(_for_matrix(for_rhs, z, adjoint)), for_rhs]


each(solvers._inv, lambda g, z, a, adjoint: _for_matrix(matmul(z, g, adjoint_a=True), z, adjoint))


@restated(solvers._cholesky_solve)
def _cholesky_solve(factor: Tensor, b: Tensor) -> Tensor:
    return triangular_solve(factor, triangular_solve(factor, b), adjoint=True)


@restated(solvers._banded_triangular_solve)
def _banded_triangular_solve(bands: Tensor, b: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    count, size = dims_of(bands)[-2:]
    k = (1 - count, 0) if lower else (0, count - 1)
    a = diag(bands if count > 1 else bands[..., 0, :], k=k, num_rows=size, num_cols=size, align="LEFT_RIGHT")
    return triangular_solve(a, b, lower, adjoint)


def _rows_at(x: Tensor, rows: Tensor) -> Tensor:
    batch = np.broadcast_shapes(dims_of(x)[:-2], dims_of(rows)[:-1])
    return along(spread(x, batch + dims_of(x)[-2:]), spread(rows, batch + dims_of(rows)[-1:])[..., None], -2)


def _unit_lower(factors: Tensor) -> Tensor:
    return _lower(factors, -1) + _eye(factors)


@restated(solvers._lu_solve)
def _lu_solve(factors: Tensor, perm: Tensor, b: Tensor) -> Tensor:
    return triangular_solve(factors, triangular_solve(_unit_lower(factors), _rows_at(b, perm)), lower=False)


restated(solvers._lu_matrix_inverse)(lambda factors, perm: _lu_solve(factors, perm, _eye(factors)))
restated(solvers._lu_reconstruct)(
    lambda lu, perm: _rows_at(_unit_lower(lu) @ _upper(lu), array.argsort(perm))
)


@tangent(solvers._lu, several=True)
def _lu(t: Tensor, z: Tensors, a: Tensor, **_: Any) -> Tensor:
    lower, upper = _unit_lower(z[0]), _upper(z[0])
    core = _over_triangle(triangular_solve(lower, _rows_at(t, z[1])), upper, lower=False)
    return lower @ _lower(core, -1) + _upper(core) @ upper


@restated(solvers._pinv)
def _pseudo_inverse(a: Tensor, rcond: Any) -> Tensor:
    s, u, v = decompositions.svd(a)
    s = array.where(s > array.expand_dims(math.cast(rcond, s.dtype), -1) * s[..., :1], s, np.inf)
    return matmul(v * _as(1 / s, v)[..., None, :], u, adjoint_b=True)


@restated(solvers._least_norm_solution)
def _least_norm_solution(a: Tensor, b: Tensor) -> Tensor:
    return (
        apply(solvers.moore_penrose, a, rcond=min(dims_of(a)[-2:]) * float(a.dtype.real_dtype._range().eps))
        @ b
    )


tangent(solvers.moore_penrose)(
    lambda t, z, a, rcond: solvers.pseudo_inverse_tangent(a, t, z, matmul, adjoint)
)


@restated(solvers._normal_equations)
def _normal_equations(a: Tensor, b: Tensor, penalty: Tensor) -> Tensor:
    tall, flipped = dims_of(a)[-2] >= dims_of(a)[-1], adjoint(a)
    gram = flipped @ a if tall else a @ flipped
    factor = decompositions.cholesky(gram + penalty * _eye(gram))
    return _cholesky_solve(factor, flipped @ b) if tall else flipped @ _cholesky_solve(factor, b)


def _three_diagonals(parts: tuple[Tensor, ...], layout: str) -> Tensors:
    """The upper, main and lower diagonals, without the corners that lie outside the matrix."""
    if layout == "matrix":
        a = parts[0]
        return [diag_part(a[..., :-1, 1:]), diag_part(a), diag_part(a[..., 1:, :-1])]
    upper, main, lower = parts if layout == "sequence" else array.unstack(parts[0], axis=-2)
    size = dims_of(main)[-1]
    return [
        piece(upper, -1, 0, max(size - 1, 0)),
        main,
        piece(lower, -1, dims_of(lower)[-1] - size + 1, None),
    ]


def _shifted(x: Tensor, before: int, after: int) -> Tensor:
    return array.pad(x, [*[(0, 0)] * (x.ndim - 2), (before, after), (0, 0)])


@restated(tridiagonal._tridiagonal_matmul)
def _tridiagonal_matmul(b: Tensor, *parts: Tensor, layout: str) -> Tensor:
    if not b._value.size:
        return b
    upper, main, lower = (x[..., None] for x in _three_diagonals(parts, layout))
    return main * b + _shifted(upper * b[..., 1:, :], 0, 1) + _shifted(lower * b[..., :-1, :], 1, 0)


def _three_band_solve(xp: Any, upper: Any, main: Any, lower: Any, b: Any, *, perturb: bool) -> Any:
    options = {"layout": "sequence", "transpose": False, "conjugate": False, "perturb": perturb}
    return tridiagonal._tridiagonal_solve(xp, b, upper, main, lower, **options)


@joint(_three_band_solve)
def _(
    g: Tensor, z: Tensor, upper: Tensor, main: Tensor, lower: Tensor, b: Tensor, *, perturb: bool
) -> Tensors:
    found, z = (
        apply(_three_band_solve, *map(math.conj, (lower, main, upper)), g, perturb=perturb),
        math.conj(z),
    )
    products = found[..., :-1, :] * z[..., 1:, :], found * z, found[..., 1:, :] * z[..., :-1, :]
    return [*(-total(x, [x.ndim - 1]) for x in products), found]


@restated(tridiagonal._tridiagonal_solve)
def _tridiagonal_solve(
    b: Tensor, *parts: Tensor, layout: str, transpose: bool, conjugate: bool, perturb: bool
) -> Tensor:
    bands = _three_diagonals(parts, layout)
    vector = b.ndim == bands[1].ndim
    b = b[..., None] if vector else diagonals.matrix_transpose(b) if transpose else b
    x = apply(_three_band_solve, *bands, math.conj(b) if conjugate else b, perturb=perturb)
    return x[..., 0] if vector else x


def _cholesky(g: Tensor, z: Tensor, a: Tensor) -> Tensor:
    middle = matmul(z, g, adjoint_a=True)
    middle = _lower(middle) - middle * _eye(a) / 2
    found = _over_triangle(triangular_solve(z, middle, adjoint=True), z, lower=True)
    return (found + adjoint(found)) / 2


each(decompositions._cholesky, _cholesky)


@tangent(decompositions._qr, several=True)
def _qr(t: Tensor, z: Tensors, a: Tensor, *, full: bool) -> Tensors:
    (q, r), size = z, min(dims_of(a)[-2:])
    if dims_of(q)[-1] > size:
        raise NotImplementedError("qr has no gradient for these full matrices. Pass full_matrices=False.")
    moved = _over_triangle(t[..., :size], r[..., :size], lower=False)
    core = matmul(q, moved, adjoint_a=True)
    turn = _lower(core, -1) - adjoint(_lower(core, -1)) + (core - _as(math.real(core), core)) * _eye(core)
    return [q @ (turn - core) + moved, matmul(q, t, adjoint_a=True) - turn @ r]


def _damped_reciprocal(x: Tensor) -> Tensor:
    """`1 / x`, but 0 at 0, with TensorFlow's damping."""
    return math.divide_no_nan(x, x * x + 1e-20) * _as(x != 0, x)


def _inverse_gaps(values: Tensor) -> Tensor:
    return _damped_reciprocal(values[..., None, :] - values[..., None])


@tangent(decompositions.singular_triple, several=True)
def _svd(t: Tensor, z: Tensors, a: Tensor, *, full: bool) -> Tensors:
    (s, u, v), (rows, columns) = z, dims_of(t)[-2:]
    if rows > columns:
        ds, dv, du = _svd(adjoint(t), [s, v, u], a, full=full)
        return [ds, du, dv]
    if full and columns - rows > 1:
        raise NotImplementedError("svd has no gradient for these full matrices. Pass full_matrices=False.")
    v, null, across, down = v[..., :rows], v[..., rows:], _as(s, u)[..., None, :], _as(s, u)[..., None]
    projected = matmul(u, t, adjoint_a=True)
    core = projected @ v
    flipped, inverse = adjoint(core), _damped_reciprocal(across)
    gaps = _damped_reciprocal((across - down) * (across + down))
    turn_u, turn_v = gaps * (core * across + down * flipped), gaps * (down * core + flipped * across)
    dv = v @ (turn_v + _eye(core) * (flipped - core) * inverse / 2 if t.dtype.is_complex else turn_v)
    if columns > rows:
        dv += (adjoint(projected) - v @ flipped) * inverse
        dv = array.concat([dv, -(v * inverse) @ (projected @ null)], -1)
    return [math.real(diag_part(core)), u @ turn_u, dv]


def _singular_values(g: Tensor, z: Tensor, a: Tensor) -> Tensor:
    _, u, v = decompositions.svd(a)
    return matmul(u * _as(g, a)[..., None, :], v, adjoint_b=True)


each(decompositions.singular_values, _singular_values)


@tangent(decompositions._eigh, several=True)
def _eigh(t: Tensor, z: Tensors, a: Tensor) -> Tensors:
    values, vectors, below = z[0], z[1], _lower(t, -1)
    whole = below + adjoint(below) + _as(math.real(t), t) * _eye(t)
    core = matmul(vectors, whole, adjoint_a=True) @ vectors
    return [_as(math.real(diag_part(core)), values), vectors @ (_inverse_gaps(values) * core)]


@restated(decompositions._eigh_tridiagonal)
def _eigh_tridiagonal(alpha: Tensor, beta: Tensor) -> Tensors:
    below = array.pad(diag(math.conj(beta)), [(1, 0), (0, 1)])
    values, vectors, _ = apply_many(decompositions._eigh, diag(alpha) + below)
    return [math.real(values), vectors]


@tangent(decompositions._eig, several=True)
def _eig(t: Tensor, z: Tensors, a: Tensor) -> Tensors:
    values, vectors, _ = z
    core = _solved(vectors, _as(t, vectors) @ vectors)
    moved = vectors @ (_inverse_gaps(values) * core)
    stretch = math.real(total(math.conj(vectors) * moved, [a.ndim - 2], True))
    return [diag_part(core), moved - vectors * _as(stretch, vectors)]


def _inverse_or(a: Tensor, singular: Tensor, scale: Any, stand_in: Any) -> Tensor:
    """The adjoint of `scale * inv(a)`, or of `stand_in(a)` for the singular matrices."""
    singular, identity = singular[..., None, None], spread(_eye(a), dims_of(a))
    found = scale * _solved(array.where(singular, identity, a), identity)
    if np.any(singular):
        found = array.where(singular, stand_in(array.where(singular, a, identity)), found)
    return adjoint(found)


@tangent(functions.adjugate)
def _adjugate(t: Tensor, z: Tensor, a: Tensor) -> Tensor:
    s, u, v = decompositions.svd(a)
    identity, core = _eye(s) == 1, matmul(u, t, adjoint_a=True) @ v
    pairs = _as(
        unless(identity, math.reduce_prod(one_if(identity[:, None] | identity, s[..., None, None, :]), -1)), a
    )
    moved = diag(total(pairs * diag_part(core)[..., None, :], [a.ndim - 1])) - pairs * core
    phase = functions.det(u) * math.conj(functions.det(v))
    return phase[..., None, None] * matmul(v @ moved, u, adjoint_b=True)


def _det(g: Tensor, z: Tensor, a: Tensor) -> Tensor:
    return g[..., None, None] * _inverse_or(
        a, z == 0, z[..., None, None], functools.partial(apply, functions.adjugate)
    )


@joint(functions._slogdet, several=True)
def _slogdet(g: list[Any], z: Tensors, a: Tensor) -> list[Any]:
    stand_in = functools.partial(_pseudo_inverse, rcond=dims_of(a)[-1] * a.dtype.real_dtype._range().eps)
    return [None if g[1] is None else g[1][..., None, None] * _inverse_or(a, z[0] == 0, 1, stand_in)]


def _expm(g: Tensor, z: Tensor, a: Tensor) -> Tensor:
    # The derivative in a direction is a corner of the exponential of a matrix of twice the size.
    size, flipped = dims_of(a)[-1], adjoint(a)
    scale = constant(math.reduce_max(math.abs(g), [-2, -1], True))
    scale = _as(one_if(scale <= 0, scale), g)
    rows = [array.concat([flipped, g / scale], -1), array.concat([zeros_like(a), flipped], -1)]
    return functions.expm(array.concat(rows, -2))[..., :size, size:] * scale


@tangent(functions._sqrtm)
def _sqrtm(t: Tensor, root: Tensor, a: Tensor) -> Tensor:
    # Solves `root @ d + d @ root = t` as one linear system in the entries of `d`.
    batch, size, identity = dims_of(a)[:-2], dims_of(a)[-1] ** 2, _eye(a)
    left = root[..., :, None, :, None] * identity[:, None, :]
    right = identity[:, None, :, None] * diagonals.matrix_transpose(root)[..., None, :, None, :]
    system = reshaped(left + right, (*batch, size, size))
    return reshaped(_solved(system, reshaped(t, (*batch, size, 1))), dims_of(a))


each(functions._det, _det)
each(functions._expm, _expm)
each(functions._logm, lambda g, z, a: functions._logm_tangent(np, [a], [g], z))
