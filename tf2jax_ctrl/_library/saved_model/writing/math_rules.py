"""How arithmetic, reductions, linear algebra and assertions are written, where they are not just one op."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.registry import OpDef
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._library.saved_model.writing.array_rules import along_last, axis_of, vector
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.linalg import decompositions, diagonals, products, solvers
from tf2jax_ctrl._ops.math import segments, special


def _axes(x: Any, axis: Any) -> Any:
    return array.range(array.rank(x)) if axis is None else vector(axis)


@writes(
    *(f"math.reduce_{name}" for name in ("sum", "prod", "mean", "max", "min", "all", "any", "euclidean_norm"))
)
def _reduce(definition: OpDef, input_tensor: Any, axis: Any, keepdims: bool) -> Any:
    x = convert_to_tensor(input_tensor)
    return raw(str(definition.tf), x, _axes(x, axis), keep_dims=bool(keepdims))


@writes("math.argmax", "math.argmin")
def _arg(definition: OpDef, input: Any, axis: Any, output_type: Any) -> Any:
    return raw(str(definition.tf), input, 0 if axis is None else axis, output_type=output_type)


@writes("math.truediv", "math.divide")
def _divide(x: Any, y: Any, result: Any) -> Any:
    return raw("RealDiv", *(math.cast(each, result) for each in convert_alike("divide", x, y)))


def _by_dtype(complex_op: str, otherwise: Any) -> Any:
    def rule(result: Any, x: Any = None, input: Any = None) -> Any:
        x = convert_to_tensor(input if x is None else x)
        if not x.dtype.is_complex:
            return otherwise(x)
        return raw(complex_op, x, **({} if complex_op == "Conj" else {"Tout": result}))

    return rule


@writes("math.add")
def _add(x: Any, y: Any, result: Any) -> Any:
    return raw("Add" if result is dtypes.string else "AddV2", x, y, T=result)


@writes("math.reduce_logsumexp")
def _logsumexp(input_tensor: Any, axis: Any, keepdims: bool) -> Any:
    top = math.reduce_max(input_tensor, axis, True)
    top = array.stop_gradient(array.where(math.is_finite(top), top, array.zeros_like(top)))
    logs = math.log(math.reduce_sum(math.exp(input_tensor - top), axis, keepdims))
    return logs + array.reshape(top, array.shape(logs))


@writes("math.reduce_variance")
def _variance(input_tensor: Any, axis: Any, keepdims: bool) -> Any:
    spread = input_tensor - math.reduce_mean(input_tensor, axis, True)
    return math.reduce_mean(math.real(spread * math.conj(spread)), axis, keepdims)


@writes("math.l2_normalize")
def _l2_normalize(x: Any, axis: Any, epsilon: float, dim: Any) -> Any:
    squares = math.reduce_sum(math.real(x * math.conj(x)), dim if axis is None else axis, True)
    return x * math.cast(math.rsqrt(math.maximum(squares, epsilon)), x.dtype)


@writes("math.bincount")
def _bincount(
    arr: Any,
    weights: Any,
    minlength: Any,
    maxlength: Any,
    dtype: Any,
    axis: Any,
    binary_output: bool,
    result: Any,
) -> Any:
    arr = math.cast(arr, dtypes.int64)
    least = math.cast(0 if minlength is None else minlength, dtypes.int64)
    size = math.maximum(math.maximum(math.reduce_max(arr), -1) + 1, least)
    size = size if maxlength is None else math.minimum(size, math.cast(maxlength, dtypes.int64))
    weights = array.zeros([0], result) if weights is None else weights
    arr, weights = (arr, weights) if axis == -1 else (array.reshape(x, [-1]) for x in (arr, weights))
    return raw("DenseBincount", arr, size, weights, binary_output=binary_output)


def _count_nonzero(input: Any, axis: Any, keepdims: Any, dtype: Any) -> Any:
    is_counted = math.not_equal(input, array.zeros([], convert_to_tensor(input).dtype))
    return math.cast(math.reduce_sum(math.cast(is_counted, dtypes.int64), axis, keepdims), dtype)


def _segment_counts(data: Any, ids: Any, count: Any) -> Any:
    return math.maximum(segments.unsorted_segment_sum(array.ones_like(data), ids, count), 1)


writers(
    "math.",
    abs=_by_dtype("ComplexAbs", lambda x: x if x.dtype.is_unsigned else raw("Abs", x)),
    real=_by_dtype("Real", lambda x: x),
    imag=_by_dtype("Imag", array.zeros_like),
    conj=_by_dtype("Conj", lambda x: x),
    angle=_by_dtype("Angle", lambda x: math.cast(x < 0, x.dtype) * np.pi),
    summed=lambda terms: raw("AddN", terms),
    logical_xor=lambda x, y: math.not_equal(x, y),
    log_sigmoid=lambda x: -math.softplus(-x),
    reciprocal_no_nan=lambda x: math.divide_no_nan(array.ones_like(x), x),
    log_softmax=lambda logits, axis: along_last(lambda x: raw("LogSoftmax", x, like=x), logits, axis),
    count_nonzero=_count_nonzero,
    erfcinv=lambda x: -special.ndtri(0.5 * x) * 0.5**0.5,
    lbeta=lambda x: math.reduce_sum(special.lgamma(x), -1) - special.lgamma(math.reduce_sum(x, -1)),
    bessel_i0e=lambda x: raw("BesselI0e", x),
    bessel_i1e=lambda x: raw("BesselI1e", x),
    unsorted_segment_mean_of_floats=lambda data, segment_ids, num_segments: (
        segments.unsorted_segment_sum(data, segment_ids, num_segments)
        / _segment_counts(data, segment_ids, num_segments)
    ),
    unsorted_segment_sqrt_n=lambda data, segment_ids, num_segments: (
        segments.unsorted_segment_sum(data, segment_ids, num_segments)
        / math.sqrt(_segment_counts(data, segment_ids, num_segments))
    ),
)
writes("nn.softmax")(lambda logits, axis: along_last(lambda x: raw("Softmax", x, like=x), logits, axis))
writers(
    clip_by_value=lambda t, clip_value_min, clip_value_max: math.maximum(
        math.minimum(t, clip_value_max), clip_value_min
    ),
)


@writes("clip_by_norm")
def _clip_by_norm(t: Any, clip_norm: Any, axes: Any) -> Any:
    squares = math.reduce_sum(t * t, axes, True)
    norm = array.where(
        squares > 0, math.sqrt(array.where(squares > 0, squares, array.ones_like(squares))), squares
    )
    return t * clip_norm / math.maximum(norm, clip_norm)


@writes("saturate_cast")
def _saturate_cast(value: Any, dtype: Any, result: Any) -> Any:
    x = convert_to_tensor(value)
    if (
        x.dtype.is_complex
        or result.is_complex
        or (x.dtype.is_floating and result.size >= min(x.dtype.size, 4) and result.is_integer)
    ):
        raise NotImplementedError(f"it goes from {x.dtype.name} to {result.name}")
    low, high = max(float(x.dtype.min), float(result.min)), min(float(x.dtype.max), float(result.max))
    x = math.maximum(x, x.dtype._numpy.type(low)) if low > float(x.dtype.min) else x
    return math.cast(math.minimum(x, x.dtype._numpy.type(high)) if high < float(x.dtype.max) else x, result)


# Linear algebra


@writes("linalg.matmul")
def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool,
    transpose_b: bool,
    adjoint_a: bool,
    adjoint_b: bool,
    a_is_sparse: bool,  # these two are hints
    b_is_sparse: bool,
    output_type: Any,
    result: Any,
) -> Any:
    a, b = (math.cast(convert_to_tensor(x, dtype_hint=result), result) for x in (a, b))
    left, right = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if a.ndim == b.ndim == 2:
        a, b = math.conj(a) if adjoint_a else a, math.conj(b) if adjoint_b else b
        return raw("MatMul", a, b, transpose_a=left, transpose_b=right)
    a, b = math.conj(a) if transpose_a else a, math.conj(b) if transpose_b else b
    return raw("BatchMatMulV2", a, b, adj_x=left, adj_y=right)


@writes("linalg.einsum")
def _einsum(equation: str, inputs: Sequence[Any], kwargs: Any) -> Any:
    """TensorFlow's op takes one or two operands, and must be told the result's labels."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms, operands = given.split(","), list(convert_alike("einsum", *inputs))
    if not arrow:
        result = "..." * ("..." in given) + "".join(
            sorted(x for x in given if x.isalpha() and given.count(x) == 1)
        )
    while len(terms) > 2:
        pair, later = terms[0] + terms[1], "".join(terms[2:]) + result
        joint = "..." * ("..." in pair) + "".join(
            x for x in dict.fromkeys(pair) if x.isalpha() and x in later
        )
        operands[:2] = [raw("Einsum", operands[:2], equation=f"{terms[0]},{terms[1]}->{joint}")]
        terms[:2] = [joint]
    return raw("Einsum", operands, equation=f"{','.join(terms)}->{result}")


@writes("linalg.tensordot")
def _tensordot(a: Any, b: Any, axes: Any) -> Any:
    a, b = convert_alike("tensordot", a, b)
    ranks = [sizes.rank_of("tensordot", x) for x in (a, b)]
    if isinstance(axes, int):
        axes = [range(ranks[0] - axes, ranks[0]), range(axes)]
    summed = [[axis_of("tensordot", k, n) for k in np.ravel(axes[side])] for side, n in enumerate(ranks)]
    free = [[k for k in range(n) if k not in own] for own, n in zip(summed, ranks)]
    kept = [array.gather(array.shape(x), vector(own)) for x, own in zip((a, b), free)]
    depth = math.reduce_prod(array.gather(array.shape(a), vector(summed[0])))
    left = array.reshape(array.transpose(a, free[0] + summed[0]), [math.reduce_prod(kept[0]), depth])
    right = array.reshape(array.transpose(b, summed[1] + free[1]), [depth, math.reduce_prod(kept[1])])
    return array.reshape(products.matmul(left, right), array.concat(kept, 0))


@writes("linalg.matrix_transpose")
def _matrix_transpose(a: Any, conjugate: bool) -> Any:
    rank = array.rank(a)
    return array.transpose(a, array.concat([array.range(rank - 2), [rank - 1, rank - 2]], 0), conjugate)


@writes("linalg.svd")
def _svd(tensor: Any, full_matrices: bool, compute_uv: bool) -> Any:
    s, u, v = raw("Svd", tensor, full_matrices=full_matrices, compute_uv=compute_uv)
    return (math.real(s), u, v) if compute_uv else math.real(s)


@writes("linalg.norm")
def _norm(tensor: Any, ord: Any, axis: Any, keepdims: Any, result: Any) -> Any:
    is_matrix = isinstance(axis, list | tuple) and len(axis) == 2
    if ord in ("euclidean", "fro") or (ord == 2 and not is_matrix):
        return math.sqrt(math.reduce_sum(tensor * math.conj(tensor), axis, keepdims))
    if is_matrix:
        raise NotImplementedError(f"it is the matrix norm of order {ord}")
    size = math.abs(tensor)
    if ord == np.inf:
        return math.cast(math.reduce_max(size, axis, keepdims), result)
    return math.cast(math.reduce_sum(size**ord, axis, keepdims) ** (1 / ord), result)


writers(
    "linalg.",
    matvec=lambda a, b, transpose_a, adjoint_a: array.squeeze(
        products.matmul(a, array.expand_dims(b, -1), transpose_a, adjoint_a=adjoint_a), -1
    ),
    trace=lambda x: math.reduce_sum(diagonals.diag_part(x), -1),
    eigh=lambda tensor: raw("SelfAdjointEigV2", tensor),
    eigvalsh=lambda tensor: raw("SelfAdjointEigV2", tensor, compute_v=False)[0],
    logdet=lambda matrix: (
        2 * math.reduce_sum(math.log(math.real(diagonals.diag_part(decompositions.cholesky(matrix)))), -1)
    ),
    cholesky_solve=lambda chol, rhs: solvers.triangular_solve(
        chol, solvers.triangular_solve(chol, rhs), adjoint=True
    ),
)


@writes("signal.rfft", "signal.irfft", "signal.rfft2d", "signal.irfft2d")
def _real_fourier(definition: OpDef, input_tensor: Any, fft_length: Any, result: Any) -> Any:
    """TensorFlow's kernels cut an input that is too long, but do not pad one that is too short."""
    op, x = str(definition.tf), convert_to_tensor(input_tensor)
    count, is_inverse = 1 + op.endswith("2D"), op.startswith("I")
    have = array.shape(x)[-count:]
    if fft_length is None:
        fft_length = array.concat([have[:-1], 2 * (have[-1:] - 1)], 0) if is_inverse else have
    lengths = math.cast(vector(fft_length), dtypes.int32)
    need = array.concat([lengths[:-1], lengths[-1:] // 2 + 1], 0) if is_inverse else lengths
    after = array.concat(
        [array.zeros([array.rank(x) - count], dtypes.int32), math.maximum(need - have, 0)], 0
    )
    if static_value(after) is None or np.any(static_value(after)):
        x = array.pad(x, array.stack([array.zeros_like(after), after], 1))
    return raw(op, x, lengths, **{"Treal" if is_inverse else "Tcomplex": result})


@writes("signal.frame")
def _frame(signal: Any, frame_length: Any, frame_step: Any, pad_end: bool, pad_value: Any, axis: Any) -> Any:
    rank = sizes.rank_of("frame", signal)
    along, (length, step) = (
        axis_of("frame", axis, rank),
        (math.cast(x, dtypes.int32) for x in (frame_length, frame_step)),
    )
    size = array.shape(signal)[along]
    count = -(-size // step) if pad_end else math.maximum(1 + (size - length) // step, 0)
    if pad_end:
        extra = math.maximum(length + step * (count - 1) - size, 0)
        signal = array.pad(
            signal, [[0, extra if k == along else 0] for k in range(rank)], constant_values=pad_value
        )
    return array.gather(signal, array.range(count)[:, None] * step + array.range(length), axis=along)


# Checks


def _assert(ok: Any, *data: Any) -> None:
    raw("Assert", math.reduce_all(ok), [x for x in data if x is not None])


def _comparison(relation: str, holds: Any) -> Any:
    def rule(x: Any, message: Any, summarize: Any, y: Any = 0) -> None:
        x, y = convert_alike("assert", x, y)
        _assert(holds(x, y), message, f"Condition x {relation} y did not hold.", x, y)

    return rule


writers(
    "debugging.assert_",
    equal=_comparison("==", math.equal),
    none_equal=_comparison("!=", math.not_equal),
    **dict.fromkeys(["less", "negative"], _comparison("<", operator.lt)),
    **dict.fromkeys(["less_equal", "non_positive"], _comparison("<=", operator.le)),
    **dict.fromkeys(["greater", "positive"], _comparison(">", operator.gt)),
    **dict.fromkeys(["greater_equal", "non_negative"], _comparison(">=", operator.ge)),
    rank=lambda x, rank, message: _assert(math.equal(array.rank(x), rank), message, "The rank is wrong."),
    rank_at_least=lambda x, rank, message: _assert(array.rank(x) >= rank, message, "The rank is too low."),
    scalar=lambda tensor, message: _assert(math.equal(array.rank(tensor), 0), message, "It is no scalar."),
)
writes("Check")(lambda ok, message, detail, error: _assert(ok, message.replace("{detail}", "this:"), detail))
writes("sizes.require")(lambda ok, message: _assert(ok, message))
writes("image.check")(lambda condition, message: _assert(condition, message))
writes("debugging.require_finite")(
    lambda tensor, message: _assert(math.is_finite(tensor), message, "Tensor had NaN or Inf values")
)
writes("debugging.Assert")(
    lambda condition, data, summarize: raw(
        "Assert", array.reshape(condition, []), list(data) or [""], summarize=summarize
    )
)


@writes("sizes.require_same")
def _require_same(one: Any, other: Any, message: str) -> None:
    _assert(math.equal(array.size(one), array.size(other)), message)
    _assert(math.equal(one, math.cast(other, one.dtype)), message)


@writes("debugging.assert_near")
def _assert_near(x: Any, y: Any, rtol: Any, atol: Any, message: Any, summarize: Any) -> None:
    x, y = convert_alike("assert_near", x, y)
    rtol, atol = (10 * np.finfo(x.dtype._numpy).eps if each is None else each for each in (rtol, atol))
    _assert(math.abs(x - y) <= atol + rtol * math.abs(y), message, "x and y not equal to tolerance.", x, y)
