"""NumPy's rules for dtypes, and conversion by them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array import stack
from tf2jax_ctrl._ops.math import cast

# What stands for a Python number in `np.result_type`. `experimental_enable_numpy_behavior` may narrow it.
PYTHON_NUMBERS: dict[type, Any] = {bool: False, int: 0, float: 0.0, complex: 0j}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | range):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _numpy_dtype(dtype: Any) -> np.dtype:
    return np.dtype(dtype.as_numpy_dtype if isinstance(dtype, DType) else dtype)


def _kind(value: Any) -> Any:
    if type(value) in PYTHON_NUMBERS:
        return PYTHON_NUMBERS[type(value)]
    return _numpy_dtype(value if isinstance(value, type) else getattr(value, "dtype", value))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy would give a mix of these. A Python number yields to an array of its kind."""
    kinds = {(type(kind), kind): kind for kind in map(_kind, _leaves(arrays_and_dtypes))}
    found = dtypes.as_dtype(np.result_type(*kinds.values()) if kinds else np.float64)
    return found if dtypes.X64 else dtypes.narrowed(found)


def promote_types(type1: Any, type2: Any) -> np.dtype:
    return np.promote_types(_numpy_dtype(type1), _numpy_dtype(type2))


def finfo(dtype: Any) -> Any:
    return np.finfo(_numpy_dtype(dtype))


def asarray(a: TensorLike, dtype: Any = None) -> Tensor:
    """`a` as a tensor, cast if need be. Python's numbers become int64 and float64."""
    if isinstance(a, Operand) or hasattr(a, "aval"):
        a = convert_to_tensor(a)
        return a if dtype is None else cast(a, result_type(dtype))
    leaves = list(_leaves(a))
    if any(isinstance(leaf, str | bytes) for leaf in leaves):
        return convert_to_tensor(a)
    if any(isinstance(leaf, Operand) or hasattr(leaf, "aval") for leaf in leaves):
        dtype = result_type(a if dtype is None else dtype)
        return stack([asarray(item, dtype) for item in a])
    values = np.asarray(a)
    if dtype is None:
        dtype = a if isinstance(a, list | tuple) or type(a) in PYTHON_NUMBERS else values
    return convert_to_tensor(values, result_type(dtype))


def promoted(*values: TensorLike) -> list[Tensor]:
    """Tensors of the one dtype that fits all of `values`."""
    dtype = result_type(*values)
    return [asarray(value, dtype) for value in values]


def inexact(x: TensorLike) -> Tensor:
    """Integers and bools become float64."""
    x = asarray(x)
    return x if x.dtype.is_floating or x.dtype.is_complex else asarray(x, float)


def refuse(op: str, **unsupported: Any) -> None:
    for name, value in unsupported.items():
        if value is not None:
            raise ValueError(f"tf.experimental.numpy.{op} does not support `{name}`. Leave it out.")
