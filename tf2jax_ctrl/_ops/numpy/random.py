"""Random arrays, from the stream that `tf.random.set_seed` starts."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops.numpy.promotion import asarray, result_type
from tf2jax_ctrl._ops.numpy.shaping import as_shape
from tf2jax_ctrl._ops.random import state, stateful


def _shape(size: Any) -> Any:
    return [] if size is None else as_shape(size)


def seed(s: int) -> None:
    state.set_seed(int(s))


def standard_normal(size: Any = None) -> Tensor:
    return stateful.normal(_shape(size), dtype=result_type(float))


def randn(*args: int) -> Tensor:
    return standard_normal(args)


def uniform(low: TensorLike = 0.0, high: TensorLike = 1.0, size: Any = None) -> Tensor:
    low, high = asarray(low, float), asarray(high, float)
    return stateful.uniform(ops.shape(low + high) if size is None else _shape(size), low, high, low.dtype)


def random(size: Any = None) -> Tensor:
    return uniform(size=size)


def rand(*size: int) -> Tensor:
    return uniform(size=size)


def randint(low: int, high: int | None = None, size: Any = None, dtype: Any = np.int64) -> Tensor:
    if (dtype := result_type(dtype)) not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"randint gives int32 or int64, not {dtype.name}.")
    low, high = (0, low) if high is None else (low, high)
    return stateful.uniform(_shape(size), asarray(low, dtype), asarray(high, dtype), dtype)


def poisson(lam: TensorLike = 1.0, size: Any = None) -> Tensor:
    return stateful.poisson(_shape(size), lam, result_type(int))
