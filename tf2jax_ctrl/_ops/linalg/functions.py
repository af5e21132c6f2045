"""Functions of whole square matrices: determinants, the exponential, the logarithm and the square root."""

import functools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax_ctrl._core.context import invalid_dtype, runtime
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, custom_tangent, lax, scipy
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import (
    all_finite,
    diagonal_of,
    each_matrix,
    hermitian_transpose,
    product,
    single_precision,
    square_matrix,
)
from tf2jax_ctrl._ops.linalg.decompositions import singular_triple
from tf2jax_ctrl._ops.linalg.solvers import pseudo_inverse
from tf2jax_ctrl._ops.shape_rules import (
    packed,
)

Arrays = Sequence[Array]
# JAX's `expm` gives NaN for a norm above about 2 to this power. Its own default stops at 16.
_MAX_SQUARINGS = 48


def _jacobi(xp: Namespace, a: Array, da: Array, scale: Array, singular: Array, stand_in: Kernel) -> Array:
    """`scale * trace(inv(a) @ da)`. For singular matrices, `stand_in` replaces the scaled inverse."""
    singular, identity = singular[..., None, None], xp.eye(a.shape[-1], dtype=a.dtype)
    regular = scale[..., None, None] * xp.linalg.inv(xp.where(singular, identity, a))
    weights = lax().cond(
        xp.any(singular),
        lambda: xp.where(singular, stand_in(xp, xp.where(singular, a, identity)), regular),
        lambda: regular,
    )
    return xp.sum(weights.mT * da, axis=(-2, -1))


def _singular_basis(xp: Namespace, a: Array) -> tuple[Array, Array, Array, Array]:
    """The singular triple, and the determinant's sign or phase in a shape that scales a matrix."""
    s, u, v = singular_triple(xp, a, full=False)
    return s, u, v, (xp.linalg.det(u) * xp.conj(xp.linalg.det(v)))[..., None, None]


def _adjugate_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Array) -> Array:
    # Between the singular vectors the matrix is diagonal, so each cofactor's slope is a product of values.
    s, u, v, phase = _singular_basis(xp, primals[0])
    identity, core = xp.eye(s.shape[-1], dtype=bool), product(xp, hermitian_transpose(xp, u), tangents[0], v)
    pairs = xp.where(
        identity, 0, xp.prod(xp.where(identity[:, None] | identity, 1, s[..., None, None, :]), -1)
    )
    moved = identity * xp.sum(pairs * diagonal_of(xp, core)[..., None, :], -1, keepdims=True) - pairs * core
    return phase * product(xp, v, moved, hermitian_transpose(xp, u))


@single_precision
@custom_tangent(_adjugate_tangent)
def adjugate(xp: Namespace, a: Array) -> Array:
    s, u, v, phase = _singular_basis(xp, a)
    others = xp.prod(xp.where(xp.eye(a.shape[-1], dtype=bool), 1, s[..., None]), axis=-2, keepdims=True)
    return phase * product(xp, v * others, hermitian_transpose(xp, u))


def _det_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Array) -> Array:
    return _jacobi(xp, primals[0], tangents[0], result, result == 0, adjugate)


@single_precision
@custom_tangent(_det_tangent)
def _det(xp: Namespace, a: Array) -> Array:
    return xp.linalg.det(a)


@operation("linalg.det", shape=shape_rules.determinant("det"), tf="MatrixDeterminant")
def det(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return apply(_det, square_matrix("det", input))


def _slogdet_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Arrays) -> Arrays:
    (a,), sign = primals, result[0]
    stand_in = functools.partial(pseudo_inverse, rcond=a.shape[-1] * np.finfo(a.dtype).eps)
    return xp.zeros_like(sign), _jacobi(xp, a, tangents[0], xp.ones_like(sign), sign == 0, stand_in)


@single_precision
@custom_tangent(_slogdet_tangent)
def _slogdet(xp: Namespace, a: Array) -> Arrays:
    sign, size = xp.linalg.slogdet(a)
    return xp.where(xp.isnan(size), np.nan, sign), size.astype(a.dtype)


class LogMatrixDeterminant(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


@operation(
    "linalg.slogdet", shape=packed(LogMatrixDeterminant, shape_rules.slogdet), tf="LogMatrixDeterminant"
)
def slogdet(input: TensorLike, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each determinant, and the logarithm of its absolute value."""
    return LogMatrixDeterminant(*apply_many(_slogdet, square_matrix("slogdet", input)))


@operation("linalg.logdet", shape=shape_rules.determinant("logdet", "matrix"))
def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of each determinant's absolute value."""
    return apply_many(_slogdet, square_matrix("logdet", matrix))[1]


@single_precision
def _expm(xp: Namespace, a: Array) -> Array:
    if not a.size:
        return a
    finite, options = all_finite(xp, a), {} if xp is np else {"max_squarings": _MAX_SQUARINGS}
    return xp.where(finite, scipy(xp, "linalg").expm(xp.where(finite, a, 0), **options), np.nan)


@operation("linalg.expm", shape=shape_rules.square("expm"))
def expm(input: TensorLike, name: str | None = None) -> Tensor:
    """The matrix exponential."""
    matrix = convert_to_tensor(input)
    if not matrix.dtype._differentiable:
        raise ValueError(f"expm takes floats or complex numbers, not {matrix.dtype.name}. Use tf.cast.")
    return apply(_expm, square_matrix("expm", matrix))


def _scipy_function(name: str, a: Array) -> Array:
    """SciPy's function of one matrix, or NaN where it has no value of the matrix's dtype."""
    if not np.isfinite(a).all():
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        result = getattr(scipy(np, "linalg"), name)(a)
    if a.dtype.kind == "c" or result.dtype.kind != "c":
        return result
    rounding = np.sqrt(np.finfo(a.dtype).eps) * np.abs(result).max()
    return result.real if np.abs(result.imag).max() <= rounding else np.nan


def _on_host(xp: Namespace, name: str, a: Array) -> Array:
    """These functions need a Schur decomposition, which JAX lacks on accelerators."""

    def compute(batch: Array) -> Array:
        return each_matrix(functools.partial(_scipy_function, name), np.array(batch))

    if xp is np:
        return compute(a)
    return runtime().callbacks.pure(compute, a, a, vmap_method="expand_dims")


def _sqrtm_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, root: Array) -> Array:
    # Solves `root @ d + d @ root = tangent` as one linear system in the entries of `d`.
    batch, size, identity = root.shape[:-2], root.shape[-1] ** 2, xp.eye(root.shape[-1], dtype=root.dtype)
    left = root[..., :, None, :, None] * identity[:, None, :]
    right = identity[:, None, :, None] * root.mT[..., None, :, None, :]
    system = (left + right).reshape(*batch, size, size)
    return xp.linalg.solve(system, tangents[0].reshape(*batch, size, 1)).reshape(root.shape)


@single_precision
@custom_tangent(_sqrtm_tangent)
def _sqrtm(xp: Namespace, a: Array) -> Array:
    return _on_host(xp, "sqrtm", a)


@operation("linalg.sqrtm", shape=shape_rules.square("sqrtm"), tf="MatrixSquareRoot")
def sqrtm(input: TensorLike, name: str | None = None) -> Tensor:
    """The principal square root, or NaN for a real matrix whose root is complex. SciPy computes it."""
    return apply(_sqrtm, square_matrix("sqrtm", input))


def _logm_tangent(xp: Namespace, primals: Arrays, tangents: Arrays, result: Array) -> Array:
    raise LookupError("logm has no gradient, here or in TensorFlow. Put its input under tf.stop_gradient.")


@custom_tangent(_logm_tangent)
def _logm(xp: Namespace, a: Array) -> Array:
    return xp.where(xp.linalg.slogdet(a)[0][..., None, None] == 0, np.nan, _on_host(xp, "logm", a))


@operation("linalg.logm", shape=shape_rules.square("logm"), tf="MatrixLogarithm")
def logm(input: TensorLike, name: str | None = None) -> Tensor:
    """The principal logarithm of complex matrices, or NaN for a singular one. SciPy computes it."""
    matrix = square_matrix("logm", input)
    if not matrix.dtype.is_complex:
        raise invalid_dtype(f"logm takes complex numbers, not {matrix.dtype.name}. Use tf.cast.")
    return apply(_logm, matrix)
