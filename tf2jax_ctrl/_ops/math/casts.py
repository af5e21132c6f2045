"""Changes of dtype."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, no_gradient, per_backend
from tf2jax_ctrl._ops.math import shape_rules
from tf2jax_ctrl._ops.math._common import ANY, FULL_FLOAT, NUMERIC, STRING, operand, result_dtype
from tf2jax_ctrl._ops.math.arithmetic import larger, smaller

_CASTS = ANY | STRING | {"float8_e4m3fn", "float8_e5m2"}


@operation("cast", shape=ELEMENTWISE, tf="Cast", kernel=kernels.cast)
def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """`x` with another dtype. Floats truncate to integers, and complex numbers lose the imaginary part.

    As in TensorFlow, a Python float becomes float32 first.
    """
    x, dtype = convert_to_tensor(x), result_dtype("cast", dtype, _CASTS)
    if x.dtype is dtype:
        return x
    if x.dtype is dtypes.string or dtype is dtypes.string:
        message = (
            f"cast cannot turn {x.dtype.name} into {dtype.name}. See tf.strings.to_number, tf.as_string."
        )
        raise _errors.UnimplementedError(None, None, message)
    return apply(kernels.cast, x, dtype=dtype)


@per_backend
def _complex(xp: Namespace, real: Array, imag: Array) -> Array:
    # `real + 1j * imag` would turn an infinite `imag` into a NaN in the real part.
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


@_complex.on_jax
def _complex_on_jax(xp: Namespace, real: Array, imag: Array) -> Array:
    return lax().complex(*xp.broadcast_arrays(real, imag))


@operation("complex", shape=ELEMENTWISE, tf="Complex")
def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """The complex numbers with these parts."""
    real, imag = convert_to_tensor(real), convert_to_tensor(imag)
    if real.dtype is not imag.dtype or real.dtype.name not in FULL_FLOAT:
        raise TypeError(
            f"complex: the parts must both be float32 or both float64, not {real.dtype.name} and "
            f"{imag.dtype.name}. Use tf.cast."
        )
    return apply(_complex, real, imag)


def _inner_limit(limit: Any, source: DType) -> Array:
    """The value of `source` that is nearest to `limit` and no further from zero."""
    exact = int if source.is_integer else float
    limit = limit if isinstance(limit, int) else float(limit)
    found = np.asarray(exact(min(max(limit, exact(source.min)), exact(source.max))), source._numpy)
    return np.nextafter(found, np.zeros_like(found)) if abs(exact(found)) > abs(limit) else found


def _saturate(xp: Namespace, x: Array, *, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.is_complex:
        return _complex(xp, *(_saturate(xp, part, dtype=dtype.real_dtype) for part in (x.real, x.imag)))
    x = xp.real(x)
    low, high = (
        _inner_limit(getattr(dtype.real_dtype, end), dtypes.as_dtype(x.dtype)) for end in ("min", "max")
    )
    return larger(xp, smaller(xp, x, high), low).astype(dtype._numpy)


@operation("saturate_cast", shape=ELEMENTWISE)
def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """`cast`, after limiting `value` to the range of `dtype`."""
    value, dtype = convert_to_tensor(value), result_dtype("saturate_cast", dtype, ANY)
    if value.dtype.is_bool or dtype.is_bool:
        raise TypeError("saturate_cast: bool has no range. Use tf.cast.")
    return apply(_saturate, value, dtype=dtype)


@no_gradient
def _bitcast(xp: Namespace, x: Array, *, dtype: DType, shape: tuple[int, ...]) -> Array:
    return x.ravel().view(dtype._numpy).reshape(shape)


@operation("bitcast", shape=shape_rules.bitcast, tf="Bitcast", no_gradient=True)
def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """The same bytes read as another dtype. A narrower one adds a last axis, and a wider one takes it."""
    x, dtype = operand("bitcast", input, NUMERIC), result_dtype("bitcast", type, NUMERIC)
    shape = x._value.shape
    if dtype.size < x.dtype.size:
        shape = (*shape, x.dtype.size // dtype.size)
    elif dtype.size > x.dtype.size:
        if shape[-1:] != (parts := dtype.size // x.dtype.size,):
            raise invalid_argument(
                f"bitcast: from {x.dtype.name} to {dtype.name} the last axis must have size {parts}, but "
                f"the shape is {x.shape}."
            )
        shape = shape[:-1]
    return apply(_bitcast, x, dtype=dtype, shape=shape)
