"""What the math ops share: families of dtypes, builders of elementwise ops, and kernel decorators."""

import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol, Unpack

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Facts, kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace, lax, traced_once

Family = frozenset[str]  # names of dtypes

BOOL = frozenset({"bool"})
INDEX = frozenset({"int32", "int64"})
SIGNED_INTEGER = INDEX | {"int8", "int16"}
INTEGER = SIGNED_INTEGER | {"uint8", "uint16", "uint32", "uint64"}
HALF = frozenset({"float16", "bfloat16"})
FULL_FLOAT = frozenset({"float32", "float64"})
FLOAT = HALF | FULL_FLOAT
COMPLEX = frozenset({"complex64", "complex128"})
INEXACT = FLOAT | COMPLEX
SIGNED = SIGNED_INTEGER | INEXACT
REAL = INTEGER | FLOAT
NUMERIC = REAL | COMPLEX
ANY = NUMERIC | BOOL
STRING = frozenset({"string"})


def refusal(op: str, dtype: DType, family: Family) -> Exception:
    return invalid_dtype(f"{op} cannot take {dtype.name}. Use tf.cast to one of {', '.join(sorted(family))}.")


def operand(op: str, x: TensorLike, family: Family) -> Tensor:
    """`x` as a tensor with a dtype of `family`."""
    if type(x) is not Tensor:
        x = convert_to_tensor(x)
    if x.dtype.name not in family:
        raise refusal(op, x.dtype, family)
    return x


def operands(op: str, x: TensorLike, y: TensorLike, family: Family) -> tuple[Tensor, Tensor]:
    """Two tensors with the same dtype of `family`. The common cases skip the general conversion."""
    if type(x) is Tensor:
        if type(y) is not Tensor:
            y = _number(y, x.dtype)
    elif type(y) is Tensor:
        x = _number(x, y.dtype)
    if type(x) is not Tensor or type(y) is not Tensor or x.dtype is not y.dtype:
        x, y = convert_alike(op, x, y)
    if x.dtype.name not in family:
        raise refusal(op, x.dtype, family)
    return x, y


def _number(value: TensorLike, dtype: DType) -> TensorLike:
    """A tensor for a Python number that fits `dtype`. Anything else is returned as it is."""
    if (type(value) is float and dtype._differentiable) or (type(value) is int and dtype.is_numeric):
        return Tensor(_scalar(value, value or math.copysign(1, value), dtype.name))
    return value


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(value: float, sign: float, dtype: str) -> Array:
    """`sign` keeps 0.0 and -0.0 apart in the cache."""
    return convert_to_tensor(value, dtype)._value


def constant_input(x: Tensor) -> Tensor:
    """An input for which TensorFlow's gradient is None."""
    return apply(kernels.stop_gradient, x)


def stored(x: TensorLike) -> TensorLike:
    """The rows that IndexedSlices holds, on which TensorFlow takes norms. Anything else is itself."""
    return x.values if hasattr(x, "_with_values") else x


def stored_like(x: TensorLike, values: Tensor) -> Any:
    """`values` in the place of `stored(x)`."""
    return x._with_values(values) if hasattr(x, "_with_values") else values


def result_dtype(op: str, dtype: Any, family: Family) -> DType:
    """The dtype that an argument asks for, which must be of `family`."""
    dtype = dtypes.as_dtype(dtype)
    if dtype.name not in family:
        raise invalid_dtype(f"{op} cannot give {dtype.name}. Ask for one of {', '.join(sorted(family))}.")
    return dtype if dtypes.X64 else dtypes.narrowed(dtype)


def reduction_axes(op: str, axis: TensorLike, rank: int) -> tuple[int, ...]:
    """Distinct axes in `range(rank)`. None stands for all of them."""
    if axis is None:
        return tuple(range(rank))
    given = static_ints(op, "the axis", axis)
    if not all(-rank <= each < rank for each in given):
        raise invalid_argument(f"{op}: axis {list(given)} is not in [{-rank}, {rank}).")
    axes = {each % rank for each in given}
    if len(axes) != len(given):
        raise invalid_argument(f"{op}: axis {list(given)} names a dimension twice.")
    return tuple(sorted(axes))


def named(function: Any, name: str, doc: str | None = None) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def shared(name: str, **facts: Unpack[Facts]) -> Kernel:
    """The kernel that calls the function of this name in `numpy` or `jax.numpy`."""
    return kernel(**facts)(named(lambda xp, *arrays: getattr(xp, name)(*arrays), name))


class Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def unary(op: str, kernel: Kernel, family: Family, doc: str, tf: str | None = None) -> Unary:
    """The op `op(x, name=None)`."""

    def function(x: TensorLike, name: str | None = None) -> Tensor:
        return apply(kernel, operand(op, x, family))

    return operation(f"math.{op}", shape=ELEMENTWISE, tf=tf, kernel=kernel)(named(function, op, doc))


def binary(op: str, kernel: Kernel, family: Family, doc: str, tf: str | None = None) -> Binary:
    """The op `op(x, y, name=None)`, which broadcasts."""

    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        x, y = operands(op, x, y, family)
        return apply(kernel, x, y)

    return operation(f"math.{op}", shape=ELEMENTWISE, tf=tf, kernel=kernel)(named(function, op, doc))


def is_half(x: Array) -> bool:
    return x.dtype.itemsize == 2 and x.dtype.kind in "fV"


def is_exact(x: Array) -> bool:
    return x.dtype.kind in "biu"


def widened(kernel: Kernel) -> Kernel:
    """Has a kernel work on 16-bit floats in float32, and gives the result the first input's dtype."""

    @functools.wraps(kernel)
    def wide(xp: Namespace, *arrays: Array, **options: Any) -> Array:
        result = kernel(xp, *[x.astype(np.float32) if is_half(x) else x for x in arrays], **options)
        return xp.asarray(result).astype(arrays[0].dtype, copy=False)

    return wide


def partials(*rules: Kernel | None) -> Callable[[Kernel], Kernel]:
    """Gives a kernel one derivative for each input: `rule(xp, tangent, result, *inputs, **options)`.

    An input that is not being differentiated adds no term, so its infinite slope cannot make a NaN.
    Nor does one whose rule is None.
    """

    def decorate(kernel: Kernel) -> Kernel:
        def on_jax(xp: Namespace, *arrays: Array, **options: Any) -> Array:
            jax = importlib.import_module("jax")
            fn = jax.custom_jvp(lambda *inputs: kernel(xp, *inputs, **options))

            def push(inputs: Any, tangents: Any) -> tuple[Array, Array]:
                result = fn(*inputs)
                terms = [
                    rule(xp, tangent, result, *inputs, **options)
                    for rule, tangent in zip(rules, tangents)
                    if rule and not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
                ]
                total = functools.reduce(operator.add, terms) if terms else xp.zeros_like(result)
                return result, xp.broadcast_to(total, result.shape).astype(result.dtype)

            fn.defjvp(push, symbolic_zeros=True)
            return fn(*arrays)

        @functools.wraps(kernel)
        def differentiable(xp: Namespace, *arrays: Array, **options: Any) -> Array:
            if xp is np or is_exact(arrays[0]):
                return kernel(xp, *arrays, **options)
            return traced_once(on_jax, xp, **options)(*arrays)

        return differentiable

    return decorate


def masked_slope(slope: Kernel) -> Callable[[Kernel], Kernel]:
    """Gives a unary kernel the derivative `slope(result)`, through which a zero gradient stays zero."""

    def rule(xp: Namespace, tangent: Array, result: Array, x: Array) -> Array:
        return importlib.import_module("tf2jax_ctrl._ops.math._scaling").scale_tangent(tangent, slope(result))

    return partials(rule)


def exact_quotient(xp: Namespace, x: Array, y: Array, like: Array | None = None) -> Array:
    """`x / y`, rounded once. Where `x` is a tangent, `like` is a primal value of the result's shape.

    XLA would multiply by the reciprocal of a divisor that is constant or broadcast, and make 41 / 41 less
    than 1. It would also turn `a / b / c` into `a / (b * c)`. Barriers hide what the operands are.
    """
    if xp is np:
        return np.divide(x, y)
    y = xp.asarray(y, x.dtype)
    # A select that never takes `x` broadcasts `y`, also over the lanes that a `vmap` adds later.
    y = xp.where(False, lax().stop_gradient(x if like is None else like), y)
    return xp.divide(lax().optimization_barrier(x), lax().optimization_barrier(y))


@kernel(cost=1)
def zero_where(xp: Namespace, mask: Array, x: Array) -> Array:
    return xp.where(mask, xp.zeros((), x.dtype), x)


@kernel(cost=1)
def one_where(xp: Namespace, mask: Array, x: Array) -> Array:
    return xp.where(mask, xp.ones((), x.dtype), x)
