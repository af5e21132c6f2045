"""The gradients of TensorFlow's ops, for a function that takes a gradient and is then saved.

The package's own derivatives work on arrays of known shapes, so they cannot be written with `None` sizes. A
rule here takes the op and its outputs' gradients, and gives those of its first inputs.
"""

import math as scalars
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._library.saved_model.writing.lowering import raw
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg.products import einsum, matmul


class Op(NamedTuple):
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    attrs: Mapping[str, Any]

    def kept(self, names: str) -> dict[str, Any]:
        return {name: self.attrs[name] for name in names.split()}


GRADIENTS: dict[str, Callable[..., Sequence[Any]]] = {}
NO_GRADIENT = {"StopGradient", "ZerosLike", "OnesLike", "Floor", "Ceil", "Round", "Rint", "Sign", "FloorDiv"}


def _only(where: Any, dy: Any) -> Any:
    return array.where(where, dy, array.zeros([], dy.dtype))


# From the input, the output and its gradient.
_UNARY: dict[str, Callable[[Any, Any, Any], Any]] = {
    "Neg": lambda x, y, dy: -dy,
    "Abs": lambda x, y, dy: dy * math.sign(x),
    "Square": lambda x, y, dy: dy * 2 * x,
    "Sqrt": lambda x, y, dy: raw("SqrtGrad", y, dy),
    "Rsqrt": lambda x, y, dy: raw("RsqrtGrad", y, dy),
    "Reciprocal": lambda x, y, dy: raw("ReciprocalGrad", y, dy),
    "Exp": lambda x, y, dy: dy * y,
    "Expm1": lambda x, y, dy: dy * math.exp(x),
    "Log": lambda x, y, dy: dy / x,
    "Log1p": lambda x, y, dy: dy / (1 + x),
    "Sin": lambda x, y, dy: dy * math.cos(x),
    "Cos": lambda x, y, dy: -dy * math.sin(x),
    "Tan": lambda x, y, dy: dy * (1 + y * y),
    "Asin": lambda x, y, dy: dy * math.rsqrt(1 - x * x),
    "Acos": lambda x, y, dy: -dy * math.rsqrt(1 - x * x),
    "Asinh": lambda x, y, dy: dy / math.cosh(y),
    "Atanh": lambda x, y, dy: dy / (1 - x * x),
    "Atan": lambda x, y, dy: dy / (1 + x * x),
    "Sinh": lambda x, y, dy: dy * math.cosh(x),
    "Cosh": lambda x, y, dy: dy * math.sinh(x),
    "Tanh": lambda x, y, dy: dy * (1 - y * y),
    "Sigmoid": lambda x, y, dy: dy * y * (1 - y),
    "Softplus": lambda x, y, dy: dy * math.sigmoid(x),
    "Softsign": lambda x, y, dy: dy / math.square(1 + math.abs(x)),
    "Erf": lambda x, y, dy: dy * (2 / scalars.sqrt(scalars.pi)) * math.exp(-x * x),
    "Erfc": lambda x, y, dy: dy * (-2 / scalars.sqrt(scalars.pi)) * math.exp(-x * x),
    "Lgamma": lambda x, y, dy: dy * raw("Digamma", x, like=x),
    "Relu": lambda x, y, dy: _only(x > 0, dy),
    "Relu6": lambda x, y, dy: _only((x > 0) & (x < 6), dy),
    "Elu": lambda x, y, dy: array.where(y < 0, dy * (y + 1), dy),
    "Selu": lambda x, y, dy: dy * array.where(y < 0, y + 1.7580993408473768, 1.0507009873554805),
    "Softmax": lambda x, y, dy: (dy - math.reduce_sum(dy * y, -1, True)) * y,
    "LogSoftmax": lambda x, y, dy: dy - math.reduce_sum(dy, -1, True) * math.exp(y),
    "L2Loss": lambda x, y, dy: dy * x,
    "Cast": lambda x, y, dy: math.cast(dy, x.dtype),
    "CheckNumerics": lambda x, y, dy: dy,
    **dict.fromkeys(["Reshape", "Squeeze", "ExpandDims"], lambda x, y, dy: array.reshape(dy, array.shape(x))),
    "BroadcastTo": lambda x, y, dy: _summed_to(dy, x, y),
}
# From both inputs, the output and its gradient, to the inputs' gradients before they are summed.
_BINARY: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "AddV2": lambda a, b, y, dy: (dy, dy),
    "Sub": lambda a, b, y, dy: (dy, -dy),
    "Mul": lambda a, b, y, dy: (dy * b, dy * a),
    "RealDiv": lambda a, b, y, dy: (dy / b, -dy * y / b),
    "DivNoNan": lambda a, b, y, dy: (math.divide_no_nan(dy, b), -dy * math.divide_no_nan(y, b)),
    "MulNoNan": lambda a, b, y, dy: (math.multiply_no_nan(dy, b), math.multiply_no_nan(a, dy)),
    "Xlogy": lambda a, b, y, dy: (dy * math.log(b), dy * math.xdivy(a, b)),
    "FloorMod": lambda a, b, y, dy: (dy, -dy * math.floordiv(a, b)),
    "Atan2": lambda a, b, y, dy: (dy * b / (a * a + b * b), -dy * a / (a * a + b * b)),
    "Maximum": lambda a, b, y, dy: (_only(a >= b, dy), _only(~(a >= b), dy)),
    "Minimum": lambda a, b, y, dy: (_only(a <= b, dy), _only(~(a <= b), dy)),
    "SquaredDifference": lambda a, b, y, dy: (2 * dy * (a - b), -2 * dy * (a - b)),
    "Pow": lambda a, b, y, dy: (
        dy * b * math.pow(a, b - 1),
        dy * y * math.log(array.where(a > 0, a, array.ones_like(a))),
    ),
}


def _summed_to(dy: Any, x: Any, y: Any) -> Any:
    """The gradient of `x`, which was broadcast to the shape of `y`."""
    if x.shape.is_fully_defined() and x.shape == y.shape:
        return dy
    axes = raw("BroadcastGradientArgs", array.shape(x), array.shape(y))[0]
    return array.reshape(raw("Sum", dy, axes), array.shape(x))


def _unary(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, dy: [rule(op.inputs[0], op.outputs[0], dy)]


def _binary(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, dy: [
        _summed_to(g, x, op.outputs[0]) for g, x in zip(rule(*op.inputs, *op.outputs, dy), op.inputs)
    ]


def _spread(op: Op, reduced: Any) -> Any:
    """A reduction's output, or its gradient, in the shape of its input."""
    x, axes = op.inputs[0], math.cast(array.reshape(op.inputs[1], [-1]), dtypes.int32)
    rank = array.rank(x)
    is_reduced = math.reduce_any(math.equal(array.range(rank)[:, None], axes % math.maximum(rank, 1)), 1)
    return array.broadcast_to(
        array.reshape(reduced, array.where(is_reduced, 1, array.shape(x))), array.shape(x)
    )


def _mean(op: Op, dy: Any) -> list[Any]:
    count = array.size(op.inputs[0]) // math.maximum(array.size(op.outputs[0]), 1)
    return [_spread(op, dy) / math.cast(count, dy.dtype)]


def _extreme(op: Op, dy: Any) -> list[Any]:
    ties = math.cast(math.equal(op.inputs[0], _spread(op, op.outputs[0])), dy.dtype)
    return [ties / _spread(op, math.reduce_sum(ties, op.inputs[1])) * _spread(op, dy)]


def _product(a: Any, b: Any, left: bool, right: bool, dy: Any) -> list[Any]:
    da = matmul(b, dy, right, True) if left else matmul(dy, b, False, not right)
    db = matmul(dy, a, True, left) if right else matmul(a, dy, not left, False)
    return [_summed_to(da, a, da), _summed_to(db, b, db)] if (a.ndim, b.ndim) != (2, 2) else [da, db]


def _einsum(op: Op, dy: Any) -> list[Any]:
    given, result = op.attrs["equation"].split("->")
    terms, gradients = given.split(","), []
    for k, (term, x) in enumerate(zip(terms, op.inputs)):
        others, letters = [*terms[:k], *terms[k + 1 :], result], term.replace("...", "")
        if len(set(letters)) < len(letters) or not set(letters) <= set("".join(others)):
            raise NotImplementedError(f"it goes through einsum({op.attrs['equation']!r})")
        has_batch = "..." in result and "..." not in term
        operands = [*op.inputs[:k], *op.inputs[k + 1 :], dy]
        gradient = einsum(f"{','.join(others)}->{'...' * has_batch}{term}", *operands)
        gradients.append(_summed_to(gradient, x, gradient) if "..." in result else gradient)
    return gradients


def _bias(op: Op, dy: Any) -> list[Any]:
    return [dy, raw("BiasAddGrad", dy, **op.kept("data_format"))]


def _concat(op: Op, dy: Any) -> list[Any]:
    *parts, axis = op.inputs
    along = static_int("concat", "the axis", axis)
    return array.split(dy, array.stack([array.shape(x)[along] for x in parts]), along, len(parts))


def _filled(op: Op, upstream: Sequence[Any]) -> list[Any]:
    return [array.zeros_like(y) if dy is None else dy for dy, y in zip(upstream, op.outputs)]


def _slice(op: Op, dy: Any) -> list[Any]:
    x, begin = op.inputs[0], math.cast(op.inputs[1], dtypes.int32)
    return [raw("Pad", dy, array.stack([begin, array.shape(x) - array.shape(dy) - begin], 1))]


def _strided_slice(op: Op, dy: Any) -> list[Any]:
    masks = op.kept("begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask")
    return [
        raw("StridedSliceGrad", array.shape(op.inputs[0], op.inputs[1].dtype), *op.inputs[1:], dy, **masks)
    ]


def _tile(op: Op, dy: Any) -> list[Any]:
    x, multiples = op.inputs[0], math.cast(op.inputs[1], dtypes.int32)
    shape = array.reshape(array.stack([multiples, array.shape(x)], 1), [-1])
    return [raw("Sum", array.reshape(dy, shape), array.range(0, array.size(shape), 2))]


def _gather(op: Op, dy: Any) -> list[Any]:
    """Each element's own position is gathered too, and tells where its gradient goes."""
    x, indices, axis = op.inputs
    places = raw(
        "GatherV2",
        array.reshape(array.range(array.size(x)), array.shape(x)),
        indices,
        axis,
        **op.kept("batch_dims"),
    )
    return [array.reshape(raw("UnsortedSegmentSum", dy, places, array.size(x)), array.shape(x))]


def _select(op: Op, dy: Any) -> list[Any]:
    condition, a, b = op.inputs
    return [None, _summed_to(_only(condition, dy), a, dy), _summed_to(_only(~condition, dy), b, dy)]


def _convolution(name: str) -> Callable[..., Any]:
    def rule(op: Op, dy: Any) -> list[Any]:
        (x, filters), attrs = op.inputs, op.kept("strides padding explicit_paddings data_format dilations")
        return [
            raw(f"{name}BackpropInput", array.shape(x), filters, dy, **attrs),
            raw(f"{name}BackpropFilter", x, array.shape(filters), dy, **attrs),
        ]

    return rule


def _transposed_convolution(op: Op, dy: Any) -> list[Any]:
    (_, filters, x), attrs = op.inputs, op.kept("strides padding explicit_paddings data_format dilations")
    return [
        None,
        raw("Conv2DBackpropFilter", dy, array.shape(filters), x, **attrs),
        raw("Conv2D", dy, filters, **attrs),
    ]


def _segment_sum(op: Op, dy: Any) -> list[Any]:
    """A negative id drops its row."""
    ids, padded = op.inputs[1], array.concat([array.zeros_like(dy[:1]), dy], 0)
    return [array.gather(padded, math.maximum(ids, -1) + 1)]


def _top_k(op: Op, dy: Any, _: Any) -> list[Any]:
    chosen = array.one_hot(op.outputs[1], array.shape(op.inputs[0])[-1], dtype=dy.dtype)
    return [math.reduce_sum(chosen * dy[..., None], -2)]


def _set_item(op: Op, dy: Any) -> list[Any]:
    index = array.reshape(op.inputs[1], [1, 1])
    row = array.gather(dy, op.inputs[1])
    return [raw("TensorScatterUpdate", dy, index, array.zeros_like(row)[None]), None, row]


def _cross_entropy(op: Op, dy: Any, ddy: Any) -> list[Any]:
    dy, ddy = _filled(op, [dy, ddy])
    dy, second = array.expand_dims(dy, -1), _UNARY["Softmax"](None, math.softmax(op.inputs[0]), ddy)
    labels = op.inputs[1]
    return [
        dy * op.outputs[1] + second,
        -dy * math.log_softmax(op.inputs[0]) if labels.dtype.is_floating else None,
    ]


_POOL = "ksize strides padding data_format"
GRADIENTS.update({name: _unary(rule) for name, rule in _UNARY.items()})
GRADIENTS.update({name: _binary(rule) for name, rule in _BINARY.items()})
GRADIENTS.update(
    AddN=lambda op, dy: [dy] * len(op.inputs),
    LeakyRelu=lambda op, dy: [array.where(op.inputs[0] > 0, dy, dy * op.attrs["alpha"])],
    Sum=lambda op, dy: [_spread(op, dy)],
    Mean=_mean,
    Max=_extreme,
    Min=_extreme,
    Cumsum=lambda op, dy: [math.cumsum(dy, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"])],
    MatMul=lambda op, dy: _product(
        op.inputs[0], op.inputs[1], op.attrs["transpose_a"], op.attrs["transpose_b"], dy
    ),
    BatchMatMulV2=lambda op, dy: _product(
        op.inputs[0], op.inputs[1], op.attrs["adj_x"], op.attrs["adj_y"], dy
    ),
    Einsum=_einsum,
    BiasAdd=_bias,
    Fill=lambda op, dy: [None, math.reduce_sum(dy)],
    Transpose=lambda op, dy: [
        array.transpose(dy, math.invert_permutation(op.inputs[1] % array.size(op.inputs[1])))
    ],
    ConcatV2=_concat,
    Pack=lambda op, dy: array.unstack(dy, len(op.inputs), op.attrs["axis"]),
    Unpack=lambda op, *upstream: [array.stack(_filled(op, upstream), op.attrs["axis"])],
    Split=lambda op, *upstream: [None, array.concat(_filled(op, upstream), op.inputs[0])],
    SplitV=lambda op, *upstream: [array.concat(_filled(op, upstream), op.inputs[2])],
    Slice=_slice,
    StridedSlice=_strided_slice,
    Pad=lambda op, dy: [array.slice(dy, op.inputs[1][:, 0], array.shape(op.inputs[0], op.inputs[1].dtype))],
    Tile=_tile,
    ReverseV2=lambda op, dy: [array.reverse(dy, op.inputs[1])],
    GatherV2=_gather,
    GatherNd=lambda op, dy: [
        raw("ScatterNd", op.inputs[1], dy, array.shape(op.inputs[0], op.inputs[1].dtype))
    ],
    ScatterNd=lambda op, dy: [None, array.gather_nd(dy, op.inputs[0])],
    TensorScatterAdd=lambda op, dy: [dy, None, array.gather_nd(dy, op.inputs[1])],
    TensorScatterUpdate=lambda op, dy: [
        array.tensor_scatter_nd_update(dy, op.inputs[1], array.zeros_like(op.inputs[2])),
        None,
        array.gather_nd(dy, op.inputs[1]),
    ],
    UnsortedSegmentSum=_segment_sum,
    SegmentSum=_segment_sum,
    TopKV2=_top_k,
    Roll=lambda op, dy: [array.roll(dy, -op.inputs[1], op.inputs[2])],
    ReverseSequence=lambda op, dy: [raw("ReverseSequence", dy, op.inputs[1], **op.kept("seq_dim batch_dim"))],
    MatrixBandPart=lambda op, dy: [raw("MatrixBandPart", dy, *op.inputs[1:])],
    Conv2DBackpropInput=_transposed_convolution,
    Select=lambda op, dy: [
        None,
        raw("Select", op.inputs[0], dy, array.zeros_like(dy)),
        raw("Select", op.inputs[0], array.zeros_like(dy), dy),
    ],
    SelectV2=_select,
    Conv2D=_convolution("Conv2D"),
    DepthwiseConv2dNative=_convolution("DepthwiseConv2dNative"),
    MaxPool=lambda op, dy: [
        raw("MaxPoolGrad", *op.inputs, *op.outputs, dy, **op.kept(f"{_POOL} explicit_paddings"))
    ],
    AvgPool=lambda op, dy: [raw("AvgPoolGrad", array.shape(op.inputs[0]), dy, **op.kept(_POOL))],
    SoftmaxCrossEntropyWithLogits=_cross_entropy,
    SparseSoftmaxCrossEntropyWithLogits=_cross_entropy,
    TensorListSetItem=_set_item,
)
