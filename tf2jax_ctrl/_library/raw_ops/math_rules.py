"""The rules for arithmetic, reductions, linear algebra and Fourier transforms."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops import gradient_kernels, library_kernels
from tf2jax_ctrl._library.raw_ops.table import alias, direct, rule, rules, whole
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.linalg import decompositions, diagonals, functions, products, solvers
from tf2jax_ctrl._ops.math import bitwise, counting, segments, special
from tf2jax_ctrl._ops.signal import fourier

# fmt: off
direct(
    math.add, math.subtract, math.multiply, math.negative, math.square, math.squared_difference, math.realdiv,
    math.divide_no_nan, math.reciprocal, math.multiply_no_nan, math.xdivy, math.xlogy, math.xlog1py,
    math.floordiv, math.floormod, math.truncatediv, math.truncatemod, math.pow, math.maximum, math.minimum,
    math.nextafter, math.atan2, math.less, math.less_equal, math.greater, math.greater_equal, math.is_finite,
    math.is_inf, math.is_nan, math.logical_and, math.logical_or, math.logical_not, math.sin, math.cos,
    math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh, math.tanh, math.asinh, math.acosh,
    math.atanh, math.exp, math.expm1, math.log, math.log1p, math.sqrt, math.floor, math.ceil, math.rint,
    math.round, math.rsqrt, math.sign, math.abs, math.sigmoid, math.softplus, math.softsign, math.real,
    math.imag, math.conj, math.angle, math.complex, math.equal, math.not_equal, math.cumsum, math.cumprod,
    math.cumulative_logsumexp, math.bitcast, math.invert_permutation, math.top_k,
    bitwise.bitwise_and, bitwise.bitwise_or, bitwise.bitwise_xor, bitwise.invert, bitwise.left_shift,
    bitwise.right_shift,
    special.erf, special.erfc, special.erfinv, special.ndtri, special.digamma, special.lgamma, special.igamma,
    special.igammac, special.zeta, special.polygamma, special.betainc,
    segments.segment_sum, segments.segment_mean, segments.segment_prod, segments.segment_max,
    segments.segment_min, segments.unsorted_segment_sum, segments.unsorted_segment_prod,
    segments.unsorted_segment_max, segments.unsorted_segment_min,
    decompositions.cholesky, decompositions.qr, diagonals.band_part, diagonals.diag, diagonals.diag_part,
    diagonals.set_diag, diagonals.tensor_diag, diagonals.tensor_diag_part, solvers.solve, solvers.inv,
    solvers.triangular_solve, functions.det, functions.slogdet, products.cross,
    fourier.fft, fourier.ifft, fourier.fft2d, fourier.ifft2d, fourier.rfft, fourier.irfft, fourier.rfft2d,
    fourier.irfft2d, library_kernels.Bucketize, gradient_kernels.BroadcastGradientArgs,
    gradient_kernels.IgammaGradA, gradient_kernels.RandomGammaGrad,
)
direct(
    math.reduce_sum, math.reduce_prod, math.reduce_mean, math.reduce_max, math.reduce_min, math.reduce_all,
    math.reduce_any, math.reduce_euclidean_norm, keep_dims="keepdims",
)
# fmt: on
direct(math.argmax, math.argmin)
direct(math.cast, DstT="dtype")
direct(math.in_top_k, inputs="predictions targets k")
alias("AddV2", "Add")
alias("Abs", "ComplexAbs")
alias("Reciprocal", "Inv")
alias("TruncateMod", "Mod")
whole(gradient_kernels.MatrixDiagPartV2)


def _unless_zero(dy: Tensor, gradient: Tensor) -> Tensor:
    """As in TensorFlow, a zero from upstream stays zero where the slope is infinite."""
    return array.where(math.equal(dy, 0), dy, gradient)


rules(
    BesselI0e=lambda x: special.bessel_i0e(x),
    BesselI1e=lambda x: special.bessel_i1e(x),
    AddN=lambda inputs: math.add_n(inputs),
    Div=lambda x, y: math.truncatediv(x, y) if x.dtype.is_integer else math.realdiv(x, y),
    ClipByValue=lambda t, low, high: math.clip_by_value(t, low, high),
    Einsum=lambda inputs, *, equation: products.einsum(equation, *inputs),
    MatrixDiag=lambda diagonal: diagonals.diag(diagonal),
    MatrixDiagPart=lambda x: diagonals.diag_part(x),
    MatrixSetDiag=lambda x, diagonal: diagonals.set_diag(x, diagonal),
    TanhGrad=lambda y, dy: dy * (1 - math.conj(y) * math.conj(y)),
    SigmoidGrad=lambda y, dy: dy * math.conj(y) * (1 - math.conj(y)),
    SqrtGrad=lambda y, dy: _unless_zero(dy, 0.5 * dy / math.conj(y)),
    RsqrtGrad=lambda y, dy: _unless_zero(dy, -0.5 * dy * math.conj(y * y * y)),
    ReciprocalGrad=lambda y, dy: _unless_zero(dy, -dy * math.conj(y * y)),
)


@rule("Equal")
def _equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    """Without the error, shapes that are known not to broadcast are simply unequal."""
    pairs = zip(reversed(list(x.shape or ())), reversed(list(y.shape or ())))
    if not incompatible_shape_error and any(len({m, n} - {1, None}) > 1 for m, n in pairs):
        return convert_to_tensor(False)
    return math.equal(x, y)


@rule("NotEqual")
def _not_equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    if incompatible_shape_error:
        return math.not_equal(x, y)
    return math.logical_not(_equal(x, y, incompatible_shape_error=False))


@rule("MatMul")
def _matmul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    a, b = (x if x.ndim == 2 else array.ensure_shape(x, [None, None]) for x in (a, b))
    return products.matmul(a, b, transpose_a, transpose_b)


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_matmul(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    return products.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


@rule("Svd")
def _svd(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> Any:
    results = decompositions.svd(x, full_matrices, compute_uv)
    return results if compute_uv else (results, *[array.zeros([0], x.dtype)] * 2)


@rule("SelfAdjointEigV2")
def _eigh(x: Tensor, *, compute_v: bool) -> Any:
    return decompositions.eigh(x) if compute_v else (decompositions.eigvalsh(x), array.zeros([0], x.dtype))


def _counts(values: Tensor, rows: Any, shape: list[Any], weights: Tensor, binary: bool) -> Tensor:
    """The bins of each row. Empty weights stand for ones, and a value past the last bin is dropped."""
    sizes.require(values >= 0, "Bincount: the input must hold no negative number.")
    values, width = math.cast(array.reshape(values, [-1]), sizes.INT64), sizes.as_size(shape[-1])
    ones = array.ones_like(values, weights.dtype)
    if not binary and weights.shape.num_elements() != 0:
        given = array.reshape(weights, [-1])
        sizes.require(
            (array.size(given) == 0) | (array.size(given) == array.size(ones)), "Bincount: bad weights."
        )
        ones = array.concat([given, ones], 0)[: array.size(ones)]
    places = array.where(values < width, rows * width + values, sizes.as_tensor(-1))
    counts = segments.unsorted_segment_sum(ones, places, width * shape[0] if len(shape) == 2 else width)
    return sizes.reshaped(math.minimum(counts, 1) if binary else counts, [*shape[:-1], width])


@rule("Bincount")
def _bincount(arr: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return _counts(arr, 0, [size], weights, False)


@rule("DenseBincount")
def _dense_bincount(x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool) -> Tensor:
    if sizes.rank_of("DenseBincount", x) < 2:
        return _counts(x, 0, [size], weights, binary_output)
    count, length = sizes.dims(x)
    rows = sizes.iota(count * length) // sizes.larger(length, 1)
    return _counts(x, rows, [count, size], weights, binary_output)


@rule("RaggedBincount")
def _ragged_bincount(
    splits: Tensor, x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool
) -> Tensor:
    rows = array.searchsorted(splits, sizes.iota(sizes.dim(x)), "right", dtypes.int64) - 1
    return _counts(x, rows, [sizes.dim(splits) - 1, size], weights, binary_output)


@rule("SparseBincount")
def _sparse_bincount(
    indices: Tensor, x: Tensor, dense_shape: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool
) -> Tensor:
    shape = sizes.as_sizes(dense_shape)
    rows = indices[:, 0] if len(shape) > 1 else 0
    return _counts(x, rows, [*shape[:-1][:1], size], weights, binary_output)


direct(counting.histogram_fixed_width)
