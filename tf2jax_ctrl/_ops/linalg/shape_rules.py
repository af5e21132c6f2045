"""The shape rules of the matrix ops. An op that reads its options in its own way does that before it asks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.arguments import index_dtype
from tf2jax_ctrl._ops.linalg.common import inexact, numbers, square_matrix
from tf2jax_ctrl._ops.shape_rules import (
    Dim,
    at_least,
    axis_in,
    broadcast,
    computed,
    integer,
    integers,
    of_first,
    of_rank,
    ranked,
    same_shape,
    same_size,
    total,
)

Matrices = tuple[TensorShape, Dim, Dim]  # the batch shape, the rows and the columns


def matrices(op: str, shape: TensorShape, flipped: Any = False) -> Matrices:
    rows, columns = at_least(op, shape, 2)[-2], shape[-1]
    return (shape[:-2], columns, rows) if flipped else (shape[:-2], rows, columns)


def _squares(op: str, value: Any) -> TensorSpec:
    x = square_matrix(op, value)
    return TensorSpec(x.shape[:-2] + [same_size(op, x.shape[-2], x.shape[-1])] * 2, x.dtype)


def _without(spec: TensorSpec, axes: int) -> TensorSpec:
    return TensorSpec(spec.shape[:-axes], spec.dtype)


# Products


def matrix_product(op: str, a: Matrices, b: Matrices) -> TensorShape:
    same_size(op, a[2], b[1])
    return broadcast(op, a[0], b[0]) + [a[1], b[2]]


def matvec(
    a: Any, b: Any, transpose_a: Any = False, adjoint_a: Any = False, *hints: Any, **named: Any
) -> TensorSpec:
    op = "matvec"
    a, b = numbers(op, a, b)
    left, right = matrices(op, a.shape, transpose_a or adjoint_a), matrices(op, b.shape + [1])
    return TensorSpec(matrix_product(op, left, right)[:-1], a.dtype)


def contraction(terms: Sequence[str], output: str | None, shapes: Sequence[TensorShape]) -> TensorShape:
    """The shape of an `einsum`, in whose terms a star is the ellipsis."""
    sizes: dict[str, Dim] = {}
    batches = []
    for term, shape in zip(terms, shapes):
        head, ellipsis, tail = term.partition("*")
        shape = (
            at_least("einsum", shape, len(head + tail)) if ellipsis else ranked("einsum", shape, len(head))
        )
        batches.append(shape[len(head) : -len(tail) or None])
        for axis, label in [*enumerate(head), *enumerate(tail, -len(tail))]:
            sizes[label] = same_size("einsum", sizes.get(label), shape[axis])
    if output is None:
        output = "*" + "".join(sorted(label for label in sizes if "".join(terms).count(label) == 1))
    head, ellipsis, tail = output.partition("*")
    batch = broadcast("einsum", *batches) if ellipsis else TensorShape([])
    return [sizes[label] for label in head] + batch + [sizes[label] for label in tail]


def contracted(a: TensorShape, b: TensorShape, left: Sequence[Dim], right: Sequence[Dim]) -> TensorShape:
    """The shape of a `tensordot` over these axes."""
    op = "tensordot"
    if a.rank is None or b.rank is None:
        return TensorShape(None)
    left, right = [axis_in(op, i, a.rank) for i in left], [axis_in(op, i, b.rank) for i in right]
    same_shape(op, [a[i] for i in left], [b[i] for i in right])
    return TensorShape(
        [n for shape, gone in ((a, left), (b, right)) for i, n in enumerate(shape) if i not in gone]
    )


def cross(a: Any, b: Any, name: Any = None) -> TensorSpec:
    a, b = numbers("cross", a, b)
    shape = at_least("cross", same_shape("cross", a.shape, b.shape), 1)
    return TensorSpec(shape[:-1] + [same_size("cross", shape[-1], 3)], a.dtype)


# Functions and factorisations of one matrix


def square(op: str, parameter: str = "input") -> ShapeRule:
    """For an op from square matrices to others like them."""
    return of_first(parameter, lambda value: _squares(op, value))


def determinant(op: str, parameter: str = "input") -> ShapeRule:
    return of_first(parameter, lambda value: _without(_squares(op, value), 2))


def slogdet(input: Any, name: Any = None) -> list[TensorSpec]:
    return [_without(_squares("slogdet", input), 2)] * 2


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: Any = None) -> list[TensorSpec]:
    factors = _squares("lu", input)
    return [factors, TensorSpec(factors.shape[:-1], index_dtype("lu", output_idx_type))]


def qr(input: Any, full_matrices: Any = False, name: Any = None) -> list[TensorSpec]:
    (a,) = inexact("qr", input)
    batch, rows, columns = matrices("qr", a.shape)
    inner = rows if full_matrices else computed(min, rows, columns)
    return [TensorSpec(batch + [rows, inner], a.dtype), TensorSpec(batch + [inner, columns], a.dtype)]


def svd(tensor: Any, full_matrices: Any = False, compute_uv: Any = True, name: Any = None) -> Any:
    (a,) = inexact("svd", tensor)
    batch, *sizes = matrices("svd", a.shape)
    count = computed(min, *sizes)
    values = TensorSpec(batch + [count], a.dtype.real_dtype)
    vectors = (TensorSpec(batch + [size, size if full_matrices else count], a.dtype) for size in sizes)
    return (values, *vectors) if compute_uv else values


def eigh(tensor: Any, name: Any = None) -> tuple[TensorSpec, TensorSpec]:
    vectors = _squares("eigh", tensor)
    return _without(vectors, 1), vectors


def eigvalsh(tensor: Any, name: Any = None) -> TensorSpec:
    return eigh(tensor)[0]


def eig(tensor: Any, name: Any = None) -> tuple[TensorSpec, TensorSpec]:
    given = _squares("eig", tensor)
    vectors = TensorSpec(given.shape, np.result_type(given.dtype._numpy, np.complex64))
    return _without(vectors, 1), vectors


def eigvals(tensor: Any, name: Any = None) -> TensorSpec:
    return eig(tensor)[0]


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: Any = True,
    select: str = "a",
    select_range: Any = None,
    *hints: Any,
    **named: Any,
) -> Any:
    op = "eigh_tridiagonal"
    alpha, beta = inexact(op, alpha, beta)
    size = same_size(op, *ranked(op, alpha.shape, 1), total([*ranked(op, beta.shape, 1), 1]))
    count = size if select == "a" else None
    if select == "i" and (limits := integers(op, "select_range", select_range)) is not None:
        count = computed(lambda low, high: max(high - low + 1, 0), *limits[:2])
    values = TensorSpec([count], alpha.dtype.real_dtype)
    return values if eigvals_only else (values, TensorSpec([size, count], alpha.dtype))


def pinv(a: Any, rcond: Any = None, validate_args: Any = False, name: Any = None) -> TensorSpec:
    (a,) = inexact("pinv", a)
    batch, rows, columns = matrices("pinv", a.shape)
    limits = convert_to_tensor(0 if rcond is None else rcond, a.dtype).shape
    return TensorSpec(broadcast("pinv", batch, limits) + [columns, rows], a.dtype)


def matrix_rank(a: Any, tol: Any = None, validate_args: Any = False, name: Any = None) -> TensorSpec:
    op = "matrix_rank"
    a, tol = inexact(op, convert_to_tensor(a, None, dtypes.float32), 0 if tol is None else tol)
    return TensorSpec(broadcast(op, matrices(op, a.shape)[0], tol.shape[:-1]), dtypes.int32)


# Systems


def _solution(op: str, a: TensorShape, b: Tensor) -> TensorSpec:
    return TensorSpec(matrix_product(op, matrices(op, a, flipped=True), matrices(op, b.shape)), b.dtype)


def _square_system(op: str, matrix: Any, rhs: Any) -> TensorSpec:
    a, b = inexact(op, matrix, rhs)
    shape = _squares(op, a).shape
    return _solution(op, shape[:-2] + [same_size(op, shape[-1], matrices(op, b.shape)[1])] * 2, b)


def solve(matrix: Any, rhs: Any, *options: Any, **named: Any) -> TensorSpec:
    a, b = inexact("solve", matrix, rhs)
    batch = same_shape("solve", a.shape[:-2], b.shape[:-2])
    shape = _square_system("solve", a, b).shape
    return TensorSpec(batch + [shape[-2], b.shape[-1]], b.dtype)


def triangular_solve(matrix: Any, rhs: Any, *options: Any, **named: Any) -> TensorSpec:
    return _square_system("triangular_solve", matrix, rhs)


def cholesky_solve(chol: Any, rhs: Any, name: Any = None) -> TensorSpec:
    return _square_system("cholesky_solve", chol, rhs)


def banded_triangular_solve(bands: Any, rhs: Any, *options: Any, **named: Any) -> TensorSpec:
    op = "banded_triangular_solve"
    a, b = inexact(op, bands, rhs)
    batch, _, size = matrices(op, a.shape)
    return _solution(op, batch + [same_size(op, size, matrices(op, b.shape)[1])] * 2, b)


def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: Any = True, name: Any = None) -> TensorSpec:
    a, b = inexact("lstsq", matrix, rhs)
    batch, *sizes = matrices("lstsq", a.shape)
    penalties = convert_to_tensor(l2_regularizer).shape[:-2] if fast else []
    return _solution("lstsq", broadcast("lstsq", batch, penalties) + sizes, b)


def factored(lower_upper: Any, perm: Any, *options: Any, **named: Any) -> TensorSpec:
    """The matrices that `lu` has factored, or their inverses."""
    op = "lu"
    factors, order = (
        _squares(op, convert_to_tensor(lower_upper, None, dtypes.float32)),
        convert_to_tensor(perm).shape,
    )
    size = same_size(op, factors.shape[-1], at_least(op, order, 1)[-1])
    return TensorSpec(broadcast(op, factors.shape[:-2], order[:-1]) + [size, size], factors.dtype)


def lu_solve(lower_upper: Any, perm: Any, rhs: Any, *options: Any, **named: Any) -> TensorSpec:
    op = "lu_solve"
    factors, b = inexact(op, convert_to_tensor(lower_upper, None, dtypes.float32), rhs)
    shape = factored(factors, perm).shape
    return _solution(op, shape[:-2] + [same_size(op, shape[-1], matrices(op, b.shape)[1])] * 2, b)


# Diagonals


def _band(op: str, k: Any) -> tuple[Dim, Dim, list[Dim] | None]:
    """The lowest and highest diagonal, and the size of the axis that counts them, if there is one."""
    limits = integers(op, "k", k)
    if limits is not None and len(limits) == 1:
        return limits[0], limits[0], []
    low, high = [None, None] if limits is None else limits
    if low is None or high is None:
        return None, None, None
    if low > high:
        raise invalid_argument(f"{op}: k must be an integer or a pair (lowest, highest), not {limits}.")
    return low, high, [high - low + 1] * (high > low)


def diag(
    diagonal: Any,
    name: Any = None,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    *options: Any,
    **named: Any,
) -> TensorSpec:
    x, (low, high, counted) = convert_to_tensor(diagonal), _band("diag", k)
    if counted is None:
        return TensorSpec(None, x.dtype)
    length = at_least("diag", x.shape, len(counted) + 1)[-1]
    least = [computed(lambda n, k: n + max(k, 0), length, k) for k in (high and -high, low)]
    asked = [integer("diag", "num_rows", num_rows), integer("diag", "num_cols", num_cols)]
    if asked == [-1, -1]:
        least = [computed(max, *least)] * 2
    sizes = [(None if None in asked else need) if size == -1 else size for size, need in zip(asked, least)]
    return TensorSpec(x.shape[: -1 - len(counted)] + sizes, x.dtype)


def diagonal_length(rows: Any, columns: Any, low: Any, high: Any) -> Any:
    """That of the longest of the diagonals from `low` to `high`."""
    return computed(
        lambda m, n, low, high: max(min(m + min(high, 0), n - max(low, 0)), 0), rows, columns, low, high
    )


def diag_part(input: Any, name: Any = None, k: Any = 0, *options: Any, **named: Any) -> TensorSpec:
    x, (low, high, counted) = convert_to_tensor(input), _band("diag_part", k)
    batch, rows, columns = matrices("diag_part", x.shape)
    return TensorSpec(batch + counted + [diagonal_length(rows, columns, low, high)], x.dtype)


def set_diag(input: Any, diagonal: Any, name: Any = None, k: Any = 0, align: Any = None) -> TensorSpec:
    op = "set_diag"
    x, diagonal = convert_alike(op, input, diagonal)
    packed, counted = same_shape(op, diag_part(x, k=k).shape, diagonal.shape), _band(op, k)[2]
    batch = x.shape[:-2] if counted is None else packed[: -1 - len(counted)]
    return TensorSpec(batch + [x.shape[-2], x.shape[-1]], x.dtype)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: Any = None) -> TensorSpec:
    x = convert_to_tensor(input)
    for count in convert_alike("band_part", num_lower, num_upper):
        integer("band_part", "num_lower and num_upper", count)
    return TensorSpec(at_least("band_part", x.shape, 2), x.dtype)


def tensor_diag(diagonal: Any, name: Any = None) -> TensorSpec:
    (x,) = numbers("tensor_diag", diagonal)
    return TensorSpec(at_least("tensor_diag", x.shape, 1) + x.shape, x.dtype)


def tensor_diag_part(input: Any, name: Any = None) -> TensorSpec:
    (x,) = numbers("tensor_diag_part", input)
    half = (x.ndim or 0) // 2
    return TensorSpec(same_shape("tensor_diag_part", x.shape[:half], x.shape[half:]), x.dtype)


def trace(x: Any, name: Any = None) -> TensorSpec:
    (x,) = numbers("trace", x)
    return TensorSpec(matrices("trace", x.shape)[0], x.dtype)


def matrix_transpose(a: Any, name: Any = None, conjugate: Any = False) -> TensorSpec:
    a = convert_to_tensor(a)
    batch, *sizes = matrices("matrix_transpose", a.shape, flipped=True)
    return TensorSpec(batch + sizes, a.dtype)


def _main_diagonal(op: str, diagonals: Any, rhs: Any, layout: str) -> tuple[TensorShape, Tensor]:
    if layout == "sequence":
        _, main, _, b = inexact(op, *diagonals, rhs)
        return at_least(op, main.shape, 1), b
    a, b = inexact(op, diagonals, rhs)
    batch, rows, columns = matrices(op, a.shape)
    if layout == "compact":
        same_size(op, rows, 3)
    return batch + [columns if layout == "compact" else same_size(op, rows, columns)], b


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: Any = False,
    *options: Any,
    **named: Any,
) -> TensorSpec:
    op = "tridiagonal_solve"
    main, b = _main_diagonal(op, diagonals, rhs, diagonals_format)
    if main.rank is None or b.ndim is None:
        return TensorSpec(of_rank(b.ndim) if transpose_rhs else b.shape, b.dtype)
    if b.ndim == main.rank:
        return TensorSpec(same_shape(op, main, b.shape), b.dtype)
    batch, rows, columns = matrices(op, b.shape, transpose_rhs)
    return TensorSpec(same_shape(op, main, batch + [rows]) + [columns], b.dtype)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: Any = None
) -> TensorSpec:
    op = "tridiagonal_matmul"
    main, b = _main_diagonal(op, diagonals, rhs, diagonals_format)
    return TensorSpec(same_shape(op, main + [None], b.shape), b.dtype)
