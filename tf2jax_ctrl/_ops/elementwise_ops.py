"""Which ops work on each element, so that a composite can give all of them a form at once."""

import inspect
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.registry import dispatch, operation
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.dispatching import ASSERTION, BINARY, UNARY, elementwise
from tf2jax_ctrl._core.structure.extension import ExtensionType
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging import values
from tf2jax_ctrl._ops.math import special
from tf2jax_ctrl._ops.nn import activations, losses
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor

_OPS = [
    (UNARY, array, "ones_like zeros_like"),
    (
        UNARY,
        math,
        """abs acos acosh angle asin asinh atan atanh cast ceil clip_by_value conj cos cosh exp expm1 floor
        imag invert is_finite is_inf is_nan log log1p log_sigmoid logical_not negative real reciprocal
        reciprocal_no_nan rint round rsqrt saturate_cast sigmoid sign sin sinh softplus softsign sqrt square
        tan tanh""",
    ),
    (
        UNARY,
        special,
        """dawsn digamma erf erfc erfcinv erfinv expint fresnel_cos
        fresnel_sin lgamma ndtri spence""",
    ),
    (UNARY, activations, "elu gelu leaky_relu relu relu6 selu silu"),
    (
        BINARY,
        math,
        """add atan2 bitwise_and bitwise_or bitwise_xor complex divide divide_no_nan equal floordiv floormod
        greater greater_equal left_shift less less_equal logical_and logical_or logical_xor maximum minimum
        multiply multiply_no_nan nextafter not_equal pow realdiv right_shift scalar_mul squared_difference
        subtract truediv truncatediv truncatemod xdivy xlog1py xlogy""",
    ),
    (BINARY, special, "zeta"),
    (BINARY, losses, "sigmoid_cross_entropy_with_logits"),
    (
        ASSERTION,
        values,
        """assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_near
        assert_none_equal""",
    ),
]
for _kind, _module, _names in _OPS:
    elementwise(_kind, *(getattr(_module, name) for name in _names.split()))
elementwise(UNARY, *(op for name, op in vars(special).items() if name.startswith("bessel_")))


@dispatch(math.cast, array.IndexedSlices)
def _cast_slices(x: array.IndexedSlices, dtype: Any, name: str | None = None) -> array.IndexedSlices:
    # An optimizer treats repeated rows otherwise than their sum, so they must stay apart.
    return array.IndexedSlices(math.cast(x.values, dtype), x.indices, x.dense_shape)


def _on_stored_rows(op: Callable[..., Tensor]) -> None:
    first = next(iter(inspect.signature(op).parameters))

    @dispatch(op, array.IndexedSlices)
    def form(*args: Any, **kwargs: Any) -> Any:
        x, *others = args or [kwargs.pop(first)]
        if not isinstance(x, array.IndexedSlices):
            return NotImplemented
        return x._with_values(op(x.values, *others, **kwargs))


for _op in (array.identity, array.stop_gradient, math.clip_by_value, math.clip_by_norm):
    _on_stored_rows(_op)


def _on_components(op: Callable[..., Tensor]) -> None:
    @dispatch(op, ExtensionType, RaggedTensor, SparseTensor)
    def form(input: Any, name: str | None = None) -> Any:
        return nest.map_structure(op, input, expand_composites=True)


_on_components(array.identity)
_on_components(array.stop_gradient)


@operation("elementwise_ops.all_equal", shape=lambda xs, ys: TensorSpec([], dtypes.bool))
def _all_equal(xs: list[Tensor], ys: list[Tensor]) -> Tensor:
    """Whether each pair has one shape and the same elements."""
    if any(x.shape != y.shape for x, y in zip(xs, ys)):
        return convert_to_tensor(False)
    return math.reduce_all([True, *(math.reduce_all(math.equal(x, y)) for x, y in zip(xs, ys))])


OPERATORS["all_equal"] = _all_equal
