"""Solving and multiplying with tridiagonal matrices, in time linear in their size."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, per_backend, scipy, stop_gradient
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import all_finite, each_matrix, inexact, single_precision
from tf2jax_ctrl._ops.math._common import exact_quotient


def _given(
    op: str, diagonals: Any, rhs: TensorLike, layout: str
) -> tuple[list[Tensor], Tensor, tuple[int, ...]]:
    """The tensors that hold the diagonals, `rhs`, and the shape of the main diagonal."""
    if layout == "sequence":
        if not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
            raise ValueError(f"{op}: the 'sequence' format takes a list of the three diagonals, upper first.")
        *parts, b = inexact(op, *diagonals, rhs)
        shape = tuple(parts[1].shape)
        if not shape or any(x.shape not in (shape, (*shape[:-1], shape[-1] - 1)) for x in parts):
            raise ValueError(
                f"{op}: the outer diagonals must be as long as the main one or shorter by 1, with one batch "
                f"shape. The shapes are {', '.join(str(x.shape) for x in parts)}."
            )
        return parts, b, shape
    if layout not in ("compact", "matrix"):
        raise ValueError(f"{op}: diagonals_format must be 'compact', 'sequence' or 'matrix', not {layout!r}.")
    a, b = inexact(op, diagonals, rhs)
    if a.ndim < 2 or a.shape[-2] != (3 if layout == "compact" else a.shape[-1]):
        rows = 3 if layout == "compact" else "n"
        raise ValueError(f"{op}: the {layout!r} format takes shape [..., {rows}, n], not {a.shape}.")
    return [a], b, (*a.shape[:-2], a.shape[-1])


def _three_diagonals(xp: Namespace, parts: tuple[Array, ...], layout: str) -> tuple[Array, Array, Array]:
    """The upper, main and lower diagonals, without the corners that lie outside the matrix."""
    if layout == "matrix":
        upper, main, lower = (xp.diagonal(parts[0], k, -2, -1) for k in (1, 0, -1))
    else:
        upper, main, lower = parts if layout == "sequence" else xp.moveaxis(parts[0], -2, 0)
    size = main.shape[-1]
    return upper[..., : size - 1], main, lower[..., 1:] if lower.shape[-1] == size else lower


def _pad(xp: Namespace, x: Array, axis: int, before: int, after: int) -> Array:
    return xp.pad(x, [(before, after) if i == x.ndim + axis else (0, 0) for i in range(x.ndim)])


@per_backend
def _eliminate(xp: Namespace, upper: Array, main: Array, lower: Array, b: Array) -> Array:
    gtsv = scipy(xp, "linalg").get_lapack_funcs("gtsv", [b])

    def solve_one(*system: Array) -> Array:
        *_, x, singular = gtsv(*system)
        return np.nan if singular else x

    return each_matrix(solve_one, lower, main, upper, b)


@_eliminate.on_jax
def _(xp: Namespace, upper: Array, main: Array, lower: Array, b: Array) -> Array:
    return lax().linalg.tridiagonal_solve(_pad(xp, lower, -1, 1, 0), main, _pad(xp, upper, -1, 0, 1), b)


def _solve_system(xp: Namespace, upper: Array, main: Array, lower: Array, b: Array) -> Array:
    if main.shape[-1] > 1 and b.size:
        return _eliminate(xp, upper, main, lower, b)
    return exact_quotient(xp, b, xp.where(main == 0, np.nan, main)[..., None])


def _perturbation(xp: Namespace, upper: Array, main: Array, lower: Array, b: Array) -> Array:
    """A shift of the main diagonal, the size of a rounding error, for the systems that have no solution."""
    solvable = all_finite(xp, _solve_system(xp, upper, main, lower, b))[..., 0]
    scale = xp.max(xp.abs(xp.concatenate([upper, main, lower], axis=-1)), axis=-1, keepdims=True, initial=0)
    limits = np.finfo(main.dtype)
    return xp.where(solvable, 0, xp.maximum(limits.eps * scale, np.sqrt(limits.tiny)))


@single_precision
def _tridiagonal_solve(
    xp: Namespace, b: Array, *parts: Array, layout: str, transpose: bool, conjugate: bool, perturb: bool
) -> Array:
    upper, main, lower = _three_diagonals(xp, parts, layout)
    vector = b.ndim == main.ndim
    b = b[..., None] if vector else b.mT if transpose else b
    b = xp.conj(b) if conjugate else b
    if perturb:
        main = main + _perturbation(xp, *(stop_gradient(xp, x) for x in (upper, main, lower, b)))
    x = _solve_system(xp, upper, main, lower, b)
    return x[..., 0] if vector else x


@operation("linalg.tridiagonal_solve", shape=shape_rules.tridiagonal_solve, tf="TridiagonalSolve")
def tridiagonal_solve(
    diagonals: Any,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solves tridiagonal systems. A singular one gives NaN, or huge numbers with `perturb_singular`.

    `partial_pivoting` is a hint: the elimination always pivots.
    """
    op = "tridiagonal_solve"
    if perturb_singular and not partial_pivoting:
        raise ValueError(f"{op}: perturb_singular needs partial_pivoting.")
    parts, b, shape = _given(op, diagonals, rhs, diagonals_format)
    vector = b.ndim == len(shape)
    if (b.shape if vector else (*b.shape[:-2], *b.shape[-1:]) if transpose_rhs else b.shape[:-1]) != shape:
        raise ValueError(f"{op}: rhs of shape {b.shape} does not fit a main diagonal of shape {shape}.")
    return apply(
        _tridiagonal_solve,
        b,
        *parts,
        layout=diagonals_format,
        transpose=bool(transpose_rhs),
        conjugate=bool(conjugate_rhs),
        perturb=bool(perturb_singular),
    )


@single_precision
def _tridiagonal_matmul(xp: Namespace, b: Array, *parts: Array, layout: str) -> Array:
    upper, main, lower = (x[..., None] for x in _three_diagonals(xp, parts, layout))
    if not b.size:
        return b
    return main * b + _pad(xp, upper * b[..., 1:, :], -2, 0, 1) + _pad(xp, lower * b[..., :-1, :], -2, 1, 0)


@operation("linalg.tridiagonal_matmul", shape=shape_rules.tridiagonal_matmul, tf="TridiagonalMatMul")
def tridiagonal_matmul(
    diagonals: Any, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """Tridiagonal matrices times the matrices `rhs`."""
    op = "tridiagonal_matmul"
    parts, b, shape = _given(op, diagonals, rhs, diagonals_format)
    if b.shape[:-1] != shape:
        raise invalid_argument(f"{op}: rhs of shape {b.shape} does not fit a main diagonal of shape {shape}.")
    return apply(_tridiagonal_matmul, b, *parts, layout=diagonals_format)
