"""Python's operators for ragged tensors. Each is the dense op, which has a ragged form."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._ops import math


def _both_ways(op: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (lambda self, other: op(self, other)), (lambda self, other: op(other, self))


def _equality(op: Callable[..., Any], if_unlike: bool) -> Callable[..., Any]:
    def operator(self: Any, other: Any) -> Any:
        try:
            return if_unlike if other is None else op(self, other)
        except (_errors.InvalidArgumentError, ValueError):
            return if_unlike

    return operator


class _OfValues:
    """TensorFlow's protocol for the gradient of a composite. A ragged one has the rows of its source."""

    def get_gradient_components(self, value: Any) -> Any:
        return value.flat_values

    def replace_gradient_components(self, value: Any, component_grads: Any) -> Any:
        return value.with_flat_values(component_grads)


class RaggedOperators:
    __composite_gradient__ = _OfValues()
    __array_priority__ = 1000

    __add__, __radd__ = _both_ways(math.add)
    __sub__, __rsub__ = _both_ways(math.subtract)
    __mul__, __rmul__ = _both_ways(math.multiply)
    __truediv__, __rtruediv__ = _both_ways(math.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(math.floordiv)
    __mod__, __rmod__ = _both_ways(math.floormod)
    __pow__, __rpow__ = _both_ways(math.pow)
    __and__, __rand__ = _both_ways(math.logical_and)
    __or__, __ror__ = _both_ways(math.logical_or)
    __xor__, __rxor__ = _both_ways(math.logical_xor)
    __lt__, __gt__ = _both_ways(math.less)
    __le__, __ge__ = _both_ways(math.less_equal)
    __eq__ = _equality(math.equal, False)
    __ne__ = _equality(math.not_equal, True)

    def __neg__(self) -> Any:
        return math.negative(self)

    def __abs__(self) -> Any:
        return math.abs(self)

    def __invert__(self) -> Any:
        return math.logical_not(self)

    def __getitem__(self, key: Any) -> Any:
        return OPERATORS["ragged_getitem"](self, key)

    def __bool__(self) -> bool:
        raise TypeError("RaggedTensor may not be used as a boolean. Use tf.reduce_all or tf.reduce_any.")
