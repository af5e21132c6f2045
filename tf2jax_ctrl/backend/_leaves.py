"""The leaves of a nest as arrays of the backend in use."""

import sys
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl.backend._protocol import Array, Flat

_LITERALS: dict[type, Any] = {bool: np.bool_, int: np.int32, float: np.float32, complex: np.complex128}


def is_traced(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def is_weak(value: Any) -> bool:
    """Whether `value` is a Python number, or what JAX made of one."""
    return type(value) in _LITERALS or getattr(getattr(value, "aval", None), "weak_type", False)


def kind(dtype: Any) -> str:
    """One of "b", "i", "f" and "c", or "" for a dtype that holds no numbers."""
    marks = {"bool": "b", "int": "i", "complex": "c", "float": "f"}
    return next((found for mark, found in marks.items() if mark in dtype.name), "")


def adapts(weak: Any, dtype: Any) -> bool:
    """Whether a weak value of the first dtype may stand for one of the second."""
    return kind(weak) + kind(dtype) in ("ii", "ff", "cc", "if", "ic", "fc")


def canonical(dtype: Any) -> Any:
    """`dtype` as the backend holds it: JAX may have no 64-bit types."""
    if not _config.on_jax():
        return dtype
    import jax

    return jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)


def as_array(value: Any, where: str, dtype: Any = None) -> Array:
    """`value` as an array, in `dtype` if it is weak. What is not on a device stays in NumPy.

    With no `dtype`, a Python number gets the one that TensorFlow gives it.
    """
    if _config.on_jax():
        import jax

        if isinstance(value, jax.Array):
            return value if dtype is None or value.dtype == dtype else value.astype(dtype)
        if hasattr(value, "__jax_array__"):
            return value.__jax_array__()
        if jax.export.is_symbolic_dim(value):
            return jax.numpy.asarray(value, np.int32 if dtype is None else dtype)
    if type(value) in _LITERALS:
        default = np.int64 if type(value) is int and not -(2**31) <= value < 2**31 else _LITERALS[type(value)]
        return np.asarray(value, canonical(default if dtype is None else dtype))
    array = np.asarray(value)
    if array.dtype.kind in "OSUMm":
        raise TypeError(
            f"{where} is a {type(value).__name__}, which is not an array of numbers. Close over it instead, "
            "or make it a static field of a pytree_dataclass."
        )
    return array.astype(canonical(array.dtype), copy=False)


def as_scalar(value: Any, where: str) -> Array:
    """The one element of `value`."""
    array = as_array(value, where)
    if array.size != 1:
        raise ValueError(
            f"{where} must be a scalar, but has shape {array.shape}. Reduce it with any() or all(), or use "
            "pfor to let each element decide for itself."
        )
    return array.reshape(()) if array.ndim else array


def as_flag(value: Any, where: str) -> Array:
    flag = as_scalar(value, where)
    return flag if flag.dtype == bool else flag != 0


def detached(values: Flat, back_prop: bool) -> Flat:
    """`values`, through which no derivative flows unless `back_prop` is set."""
    if back_prop:
        return values
    return [
        sys.modules["jax"].lax.stop_gradient(x) if is_traced(x) and kind(x.dtype) in ("f", "c") else x
        for x in values
    ]
