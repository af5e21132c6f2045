"""Reading, writing and masking the diagonals of matrices, and flipping matrices about them."""

import math
from typing import NamedTuple

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_int, static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import (
    diagonal_of,
    hermitian_transpose,
    numbers,
    require_matrices,
    single_precision,
)

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


class Band(NamedTuple):
    """Diagonals `low` to `high` of a matrix, which are packed as rows with the highest first."""

    low: int
    high: int
    align: str  # the side on which short superdiagonals lie, then that of short subdiagonals

    def packed_shape(self, rows: int, columns: int) -> tuple[int, ...]:
        longest = min(rows + min(self.high, 0), columns - max(self.low, 0))
        return (longest,) if self.low == self.high else (self.high - self.low + 1, longest)

    def _margin(self, xp: Namespace, k: Array, rows: int, columns: int) -> Array:
        """The padding that comes before diagonal `k` in its row."""
        length = xp.minimum(rows + xp.minimum(k, 0), columns - xp.maximum(k, 0))
        on_right = xp.where(k >= 0, self.align.startswith("RIGHT"), self.align.endswith("RIGHT"))
        return on_right * (self.packed_shape(rows, columns)[-1] - length)

    def pack(self, xp: Namespace, matrix: Array, padding: Array) -> Array:
        rows, columns = matrix.shape[-2:]
        if self.low == self.high:
            return xp.diagonal(matrix, self.low, -2, -1)
        k = xp.arange(self.high, self.low - 1, -1)[:, None]
        along = xp.arange(self.packed_shape(rows, columns)[-1]) - self._margin(xp, k, rows, columns)
        i, j = along - xp.minimum(k, 0), along + xp.maximum(k, 0)
        inside = (along >= 0) & (i < rows) & (j < columns)
        return xp.where(inside, matrix[..., i * inside, j * inside], padding)

    def unpack(self, xp: Namespace, packed: Array, background: Array, rows: int, columns: int) -> Array:
        i, j = xp.arange(rows)[:, None], xp.arange(columns)
        inside = (self.low <= j - i) & (j - i <= self.high)
        if self.low == self.high:
            before = max(self.low, 0)
            widths = [(0, 0)] * (packed.ndim - 1) + [(before, columns - before - packed.shape[-1])]
            return xp.where(inside, xp.pad(packed, widths)[..., None, :], background)
        along = xp.minimum(i, j) + self._margin(xp, j - i, rows, columns)
        return xp.where(inside, packed[..., (self.high - j + i) * inside, along * inside], background)


def _band(op: str, k: TensorLike, align: str, matrix: Tensor | None = None) -> Band:
    limits = static_ints(op, "k", k)
    if len(limits) not in (1, 2) or limits[0] > limits[-1]:
        raise invalid_argument(f"{op}: k must be an integer or a pair (lowest, highest), not {limits}.")
    if align not in _ALIGNMENTS:
        raise invalid_argument(f"{op}: align must be one of {', '.join(_ALIGNMENTS)}, not {align!r}.")
    if matrix is not None:
        require_matrices(op, matrix)
        if any(k and not -matrix.shape[-2] < k < matrix.shape[-1] for k in limits):
            raise invalid_argument(f"{op}: k={limits} lies outside matrices of shape {matrix.shape}.")
    return Band(limits[0], limits[-1], align)


def _padding(op: str, value: TensorLike, like: Tensor) -> Tensor:
    _, padding = convert_alike(op, like, bool(value) if like.dtype.is_bool and type(value) is int else value)
    if padding.ndim:
        raise invalid_argument(f"{op}: padding_value must be a scalar, not of shape {padding.shape}.")
    return padding if isinstance(value, int | float) else apply(kernels.stop_gradient, padding)


def _diag(xp: Namespace, packed: Array, padding: Array, *, band: Band, rows: int, columns: int) -> Array:
    return band.unpack(xp, packed, padding, rows, columns)


@operation("linalg.diag", shape=shape_rules.diag, tf="MatrixDiagV3", no_gradient=("padding_value",))
def diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: TensorLike = 0,
    num_rows: TensorLike = -1,
    num_cols: TensorLike = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given diagonal `k`, or band of diagonals `k[0]` to `k[1]`."""
    diagonal, band = convert_to_tensor(diagonal), _band("diag", k, align)
    count = band.high - band.low + 1
    if diagonal.ndim < min(count, 2) or (count > 1 and diagonal.shape[-2] != count):
        raise invalid_argument(
            f"diag: k asks for {count} diagonals, and the input has shape {diagonal.shape}."
        )
    least = diagonal.shape[-1] - min(band.high, 0), diagonal.shape[-1] + max(band.low, 0)
    asked = static_int("diag", "num_rows", num_rows), static_int("diag", "num_cols", num_cols)
    if asked == (-1, -1):
        asked = max(least), max(least)
    rows, columns = (need if size == -1 else size for size, need in zip(asked, least))
    if min(rows - least[0], columns - least[1]) != 0:
        raise invalid_argument(
            f"diag: diagonals of length {diagonal.shape[-1]} do not fit a {rows} by {columns} matrix. It "
            f"needs at least {least[0]} rows and {least[1]} columns, and exactly that many of one."
        )
    padding = _padding("diag", padding_value, diagonal)
    return apply(_diag, diagonal, padding, band=band, rows=rows, columns=columns)


def _diag_part(xp: Namespace, matrix: Array, padding: Array, *, band: Band) -> Array:
    return band.pack(xp, matrix, padding)


@operation(
    "linalg.diag_part", shape=shape_rules.diag_part, tf="MatrixDiagPartV3", no_gradient=("padding_value",)
)
def diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: TensorLike = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or diagonals `k[1]` down to `k[0]` as padded rows."""
    matrix = convert_to_tensor(input)
    band = _band("diag_part", k, align, matrix)
    return apply(_diag_part, matrix, _padding("diag_part", padding_value, matrix), band=band)


def _set_diag(xp: Namespace, matrix: Array, packed: Array, *, band: Band) -> Array:
    return band.unpack(xp, packed, matrix, *matrix.shape[-2:])


@operation("linalg.set_diag", shape=shape_rules.set_diag, tf="MatrixSetDiagV3")
def set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: str | None = "set_diag",
    k: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrices with diagonal `k`, or diagonals `k[0]` to `k[1]`, replaced."""
    matrix, diagonal = convert_alike("set_diag", input, diagonal)
    band = _band("set_diag", k, align, matrix)
    expected = (*matrix.shape[:-2], *band.packed_shape(*matrix.shape[-2:]))
    if diagonal.shape != expected:
        raise invalid_argument(f"set_diag: diagonal must have shape {expected}, not {diagonal.shape}.")
    return apply(_set_diag, matrix, diagonal, band=band)


def _band_part(xp: Namespace, matrix: Array, below: Array, above: Array) -> Array:
    k = xp.arange(matrix.shape[-1], dtype=np.int32) - xp.arange(matrix.shape[-2], dtype=np.int32)[:, None]
    kept = ((below < 0) | (-k <= below)) & ((above < 0) | (k <= above))
    return xp.where(kept, matrix, xp.zeros((), matrix.dtype))


def _within(xp: Namespace, below: Array, above: Array, *, rows: int, columns: int) -> Array:
    return (below <= rows) & (above <= columns)


@operation("linalg.band_part", shape=shape_rules.band_part, tf="MatrixBandPart")
def band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: str | None = None
) -> Tensor:
    """Zeros all but that many subdiagonals and superdiagonals. A negative number keeps the triangle."""
    matrix, counts = convert_to_tensor(input), convert_alike("band_part", num_lower, num_upper)
    require_matrices("band_part", matrix)
    if not counts[0].dtype.is_integer:
        raise invalid_dtype(
            f"band_part: num_lower and num_upper must be integers, not {counts[0].dtype.name}."
        )
    if any(count.ndim for count in counts):
        raise invalid_argument("band_part: num_lower and num_upper must be scalars.")
    rows, columns = matrix.shape[-2:]
    check(
        apply(_within, *counts, rows=rows, columns=columns),
        f"band_part: num_lower may be at most {rows} and num_upper at most {columns}. Pass -1 to keep all.",
    )
    return apply(_band_part, matrix, *counts)


def _tensor_diag(xp: Namespace, x: Array) -> Array:
    return xp.diag(x.reshape(-1)).reshape(x.shape * 2)


@operation("linalg.tensor_diag", shape=shape_rules.tensor_diag, tf="Diag")
def tensor_diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `result[i, ..., i, ...] = diagonal[i, ...]` and zeros elsewhere."""
    (diagonal,) = numbers("tensor_diag", diagonal)
    if not diagonal.ndim:
        raise invalid_argument("tensor_diag takes a tensor of rank 1 or more, not a scalar.")
    return apply(_tensor_diag, diagonal)


def _tensor_diag_part(xp: Namespace, x: Array) -> Array:
    shape = x.shape[: x.ndim // 2]
    return xp.diagonal(x.reshape(math.prod(shape), math.prod(shape))).reshape(shape)


@operation("linalg.tensor_diag_part", shape=shape_rules.tensor_diag_part, tf="DiagPart")
def tensor_diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """Undoes `tensor_diag`."""
    (x,) = numbers("tensor_diag_part", input)
    if not x.ndim or x.shape[: x.ndim // 2] != x.shape[x.ndim // 2 :]:
        raise invalid_argument(f"tensor_diag_part takes a shape whose two halves agree, not {x.shape}.")
    return apply(_tensor_diag_part, x)


@single_precision
def _trace(xp: Namespace, x: Array) -> Array:
    return xp.sum(diagonal_of(xp, x), axis=-1, dtype=x.dtype)


@operation("linalg.trace", shape=shape_rules.trace)
def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    (x,) = numbers("trace", x)
    require_matrices("trace", x)
    return apply(_trace, x)


@kernel(cost=1)
def _matrix_transpose(xp: Namespace, x: Array, *, conjugate: bool) -> Array:
    return hermitian_transpose(xp, x) if conjugate else x.mT


@operation("linalg.matrix_transpose", shape=shape_rules.matrix_transpose)
def matrix_transpose(a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swaps the last two axes."""
    a = convert_to_tensor(a)
    if a.ndim < 2:
        raise ValueError(f"matrix_transpose takes matrices, of rank 2 or more, not shape {a.shape}.")
    return apply(_matrix_transpose, a, conjugate=bool(conjugate))


@operation("linalg.adjoint", shape=FROM_PARTS)
def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """Swaps the last two axes and conjugates."""
    return matrix_transpose(matrix, conjugate=True)
