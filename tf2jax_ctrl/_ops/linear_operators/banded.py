"""Operators that are given by their diagonals: circulant, Toeplitz and tridiagonal."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.values import assert_less
from tf2jax_ctrl._ops.linalg import diagonals as matrix_ops
from tf2jax_ctrl._ops.linalg.tridiagonal import tridiagonal_matmul, tridiagonal_solve
from tf2jax_ctrl._ops.linear_operators import common
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import Hint, Measure
from tf2jax_ctrl._ops.linear_operators.specs import make_composite_tensor
from tf2jax_ctrl._ops.linear_operators.structured import Structured, hints
from tf2jax_ctrl._ops.signal import fourier

_FORWARD = {1: fourier.fft, 2: fourier.fft2d, 3: fourier.fft3d}
_BACKWARD = {1: fourier.ifft, 2: fourier.ifft2d, 3: fourier.ifft3d}


def _complex(x: Any) -> Tensor:
    return math.cast(x, dtypes.complex128 if x.dtype.real_dtype is dtypes.float64 else dtypes.complex64)


def _as(x: Tensor, dtype: dtypes.DType) -> Tensor:
    return math.cast(x if dtype.is_complex else math.real(x), dtype)


class Circulant(Structured):
    """A convolution on a periodic grid of `block_depth` axes, applied in O(N log N) by its spectrum."""

    _composite_tensor_fields = ("spectrum", "input_output_dtype")
    block_depth: int

    def _from_spectrum(self, given: dict[str, Any]) -> None:
        self._spectrum = common.parameter("spectrum", given["spectrum"], self.block_depth)
        real = None if self._spectrum.dtype.is_complex else True
        self._start(given["input_output_dtype"], given, is_square=True, is_self_adjoint=real)

    @property
    def _experimental_parameter_ndims_to_matrix_ndims(self) -> Any:
        return {"spectrum": self.block_depth}

    @property
    def spectrum(self) -> Any:
        return self._spectrum

    @property
    def block_shape(self) -> TensorShape:
        return self._spectrum.shape[-self.block_depth :]

    def block_shape_tensor(self) -> Tensor:
        return convert_to_tensor(self._grid(common.size))

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        """The first column, in the shape of the grid."""
        return _as(_BACKWARD[self.block_depth](_complex(self._spectrum)), self.dtype)

    def assert_hermitian_spectrum(self, name: str = "assert_hermitian_spectrum") -> None:
        """Checks that the matrices are real."""
        stray = math.abs(math.imag(_BACKWARD[self.block_depth](_complex(self._spectrum))))
        rounding = float(np.finfo(stray.dtype.as_numpy_dtype).eps)
        limit = rounding * math.cast(common.size(self, -1), stray.dtype)
        assert_less(stray, limit, message="The spectrum is not Hermitian.")

    def _grid(self, measure: Measure) -> list[Any]:
        return [measure(self._spectrum, axis) for axis in range(-self.block_depth, 0)]

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (common.product(self._grid(measure)),) * 2

    def _convolve(self, x: Tensor, spectrum: Tensor) -> Tensor:
        depth = self.block_depth
        grids = common.with_tail(matrix_ops.matrix_transpose(x), 1, self._grid(common.size))
        waves = _FORWARD[depth](math.cast(grids, spectrum.dtype)) * array.expand_dims(spectrum, -depth - 1)
        columns = common.with_tail(_BACKWARD[depth](waves), depth, [common.size(self, -1)])
        return _as(matrix_ops.matrix_transpose(columns), self.dtype)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        spectrum = common.conj_if(adjoint, _complex(self._spectrum))
        return self._convolve(common.adjoint_if(adjoint_arg, x), spectrum)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        spectrum = common.conj_if(adjoint, _complex(self._spectrum))
        return self._convolve(common.adjoint_if(adjoint_arg, rhs), math.reciprocal(spectrum))

    def _eigvals(self) -> Tensor:
        return common.with_tail(convert_to_tensor(self._spectrum), self.block_depth, [common.size(self, -1)])

    def _diag_part(self) -> Tensor:
        mean = math.reduce_mean(self._eigvals(), -1, keepdims=True)
        return self._over_batch(_as(mean, self.dtype), common.size(self, -1))

    def _determinant(self) -> Tensor:
        return _as(math.reduce_prod(self._eigvals(), -1), self.dtype)

    def _log_abs_determinant(self) -> Tensor:
        return math.cast(common.log_abs_product(self._eigvals()), self.dtype)

    def _cond(self) -> Tensor:
        return common.spread(self._eigvals())

    def _with_spectrum(self, spectrum: Tensor, **given: Hint) -> LinearOperator:
        return _CIRCULANTS[self.block_depth](spectrum, self.dtype, **given)

    def _linop_adjoint(self) -> LinearOperator:
        return self._with_spectrum(math.conj(self._spectrum), **hints(self))

    def _linop_inverse(self) -> LinearOperator:
        return self._with_spectrum(math.reciprocal(self._spectrum), **hints(self))

    def _assert_non_singular(self) -> None:
        common.require_non_singular(self._spectrum)

    def _assert_positive_definite(self) -> None:
        common.require_positive_definite(self._spectrum)

    def _assert_self_adjoint(self) -> None:
        common.require_self_adjoint(self._spectrum, math.conj(self._spectrum))


@make_composite_tensor
class LinearOperatorCirculant(Circulant):
    """Circulant matrices, given by the DFT of their first column."""

    block_depth = 1

    def __init__(
        self,
        spectrum: TensorLike,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant",
    ) -> None:
        self._from_spectrum(locals())


@make_composite_tensor
class LinearOperatorCirculant2D(Circulant):
    """Block circulant matrices, given by the 2-D DFT of their first column."""

    block_depth = 2

    def __init__(
        self,
        spectrum: TensorLike,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant2D",
    ) -> None:
        self._from_spectrum(locals())


@make_composite_tensor
class LinearOperatorCirculant3D(Circulant):
    """Block circulant matrices, given by the 3-D DFT of their first column."""

    block_depth = 3

    def __init__(
        self,
        spectrum: TensorLike,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant3D",
    ) -> None:
        self._from_spectrum(locals())


_CIRCULANTS: dict[int, Any] = {
    1: LinearOperatorCirculant,
    2: LinearOperatorCirculant2D,
    3: LinearOperatorCirculant3D,
}


@make_composite_tensor
class LinearOperatorToeplitz(Structured):
    """Matrices that are constant along each diagonal, given by their first column and row."""

    _composite_tensor_fields = ("col", "row")
    _experimental_parameter_ndims_to_matrix_ndims = {"col": 1, "row": 1}

    def __init__(
        self,
        col: TensorLike,
        row: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorToeplitz",
    ) -> None:
        self._col, self._row = common.parameter("col", col, 1), common.parameter("row", row, 1)
        if not self._col.shape[-1:].is_compatible_with(self._row.shape[-1:]):
            raise ValueError(
                f"col and row must be equally long, not {self._col.shape} and {self._row.shape}."
            )
        self._start(self._row.dtype, locals(), is_square=True)

    @property
    def col(self) -> Any:
        return self._col

    @property
    def row(self) -> Any:
        return self._row

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (measure(self._col, -1),) * 2

    def _period(self) -> Tensor:
        """The first column of a circulant matrix, twice as big, that has this one in its corner."""
        return common.joined([self._col, array.reverse(self._row, [-1])], 1, -1)[..., :-1]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = common.adjoint_if(adjoint_arg, x)
        circulant = LinearOperatorCirculant(fourier.fft(_complex(self._period())), self.dtype)
        padded = array.concat([x, array.zeros_like(x[..., 1:, :])], -2)
        return circulant.matmul(padded, adjoint=adjoint)[..., : common.size(self, -1), :]

    def _to_dense(self) -> Tensor:
        places = array.range(n := common.size(self, -1))
        return array.gather(self._period(), (places[:, None] - places) % (2 * n - 1), axis=-1)

    def _diag_part(self) -> Tensor:
        return self._over_batch(self._col[..., :1], common.size(self, -1))

    def _assert_self_adjoint(self) -> None:
        common.require_self_adjoint(self._row, math.conj(self._col))


@make_composite_tensor
class LinearOperatorTridiag(Structured):
    """Tridiagonal matrices, in any of the formats of `tf.linalg.tridiagonal_solve`."""

    _composite_tensor_fields = ("diagonals", "diagonals_format")

    def __init__(
        self,
        diagonals: Any,
        diagonals_format: str = "compact",
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorTridiag",
    ) -> None:
        if diagonals_format not in ("compact", "matrix", "sequence"):
            raise ValueError(
                f"diagonals_format must be compact, matrix or sequence, not {diagonals_format!r}."
            )
        self._diagonals_format = diagonals_format
        if diagonals_format == "sequence":
            self._diagonals: Any = [common.parameter("a diagonal", each, 1) for each in diagonals]
        else:
            self._diagonals = common.parameter("diagonals", diagonals, 2)
        self._start(self._longest().dtype, locals())

    @property
    def _experimental_parameter_ndims_to_matrix_ndims(self) -> Any:
        return {"diagonals": 1 if self._diagonals_format == "sequence" else 2}

    @property
    def diagonals(self) -> Any:
        return self._diagonals

    @property
    def diagonals_format(self) -> str:
        return self._diagonals_format

    def _longest(self) -> Any:
        return self._diagonals[1] if self._diagonals_format == "sequence" else self._diagonals

    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        return (measure(self._longest(), -1),) * 2

    def _compact(self, adjoint: bool = False) -> Tensor:
        """The three diagonals, stacked. The upper one's last element and the lower one's first are unused."""
        if self._diagonals_format == "sequence":
            bands = common.joined([array.expand_dims(each, -2) for each in self._diagonals], 2, -2)
        elif self._diagonals_format == "matrix":
            bands = matrix_ops.diag_part(self._diagonals, k=(-1, 1), align="LEFT_RIGHT")
        else:
            bands = convert_to_tensor(self._diagonals)
        if not adjoint:
            return bands
        upper, main, lower = array.unstack(math.conj(bands), 3, -2)
        return array.stack([array.roll(lower, -1, -1), main, array.roll(upper, 1, -1)], -2)

    def _system(self, x: Tensor, adjoint: bool, adjoint_arg: bool) -> list[Tensor]:
        return common.with_one_batch([self._compact(adjoint), common.adjoint_if(adjoint_arg, x)], [2, 2])

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        bands, x = self._system(x, adjoint, adjoint_arg)
        return tridiagonal_matmul(bands, x)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        bands, rhs = self._system(rhs, adjoint, adjoint_arg)
        return tridiagonal_solve(bands, rhs)

    def _diag_part(self) -> Tensor:
        return self._compact()[..., 1, :]

    def _to_dense(self) -> Any:
        if self._diagonals_format == "matrix":
            return self._diagonals
        return matrix_ops.diag(self._compact(), k=(-1, 1), align="LEFT_RIGHT")

    def _assert_self_adjoint(self) -> None:
        own, mirrored = self._compact(), self._compact(adjoint=True)
        common.require_self_adjoint(own[..., 0, :-1], mirrored[..., 0, :-1])
        common.require_self_adjoint(own[..., 1, :], mirrored[..., 1, :])
