"""What the ops on strings share: their arguments, and a host node with one result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.registry import FROM_PARTS, F, operation
from tf2jax_ctrl._core.structure.dispatching import UNARY, elementwise
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host


def bad_value(message: str) -> Exception:
    """The error for a fault that only the values show."""
    return _errors.InvalidArgumentError(None, None, message)


def strings(op: str, value: TensorLike) -> Tensor:
    tensor = convert_to_tensor(value, dtype_hint=dtypes.string)
    if tensor.dtype is not dtypes.string:
        raise invalid_dtype(f"{op} takes strings, not {tensor.dtype.name}. Use tf.as_string.")
    return tensor


def one_string(op: str, what: str, value: TensorLike) -> Tensor:
    tensor = strings(op, value)
    if tensor.shape.rank:
        raise invalid_argument(f"{op}: {what} must be one string, not of shape {tensor.shape}.")
    return tensor


def as_bytes(op: str, what: str, value: Any) -> bytes:
    """An option that must be a Python string."""
    if not isinstance(value, str | bytes):
        raise TypeError(f"{op}: {what} must be a Python string, not {value!r}.")
    return value.encode() if isinstance(value, str) else value


def computed(
    op: str,
    fn: Callable[..., Any],
    *inputs: Tensor,
    shape: Any,
    dtype: DType = dtypes.string,
    stateful: bool = False,
) -> Tensor:
    """`fn` of the inputs' arrays, which is known beforehand to have this shape and dtype."""
    return on_host(op, lambda *arrays: [fn(*arrays)], inputs, [TensorSpec(shape, dtype)], stateful)[0]


def items(array: np.ndarray) -> list[Any]:
    return array.ravel().tolist()


def shaped(found: list[Any], shape: tuple[int, ...], dtype: DType = dtypes.string) -> np.ndarray:
    """The inverse of `items`."""
    if dtype is dtypes.string:
        return text.from_items(found, shape)
    return np.array(found, dtype._numpy).reshape(shape)


def each(op: str, fn: Callable[[bytes], Any], value: TensorLike, dtype: DType = dtypes.string) -> Tensor:
    """`fn` of each string."""
    x = strings(op, value)

    def run(array: np.ndarray) -> np.ndarray:
        kind = object if dtype is dtypes.string else dtype._numpy
        return np.fromiter(map(fn, items(array)), kind, array.size).reshape(array.shape)

    return computed(op, run, x, shape=x.shape, dtype=dtype)


def on_each_element(op: F, tf: str | None = None) -> F:
    """Defines an op of each element of its first argument, so that a ragged tensor can be that argument."""
    op = operation(f"strings.{op.__name__}", shape=FROM_PARTS, tf=tf)(op)
    elementwise(UNARY, op)
    return op


def elementwise_op(tf: str) -> Callable[[F], F]:
    """`on_each_element`, for the op of this type in TensorFlow."""
    return lambda op: on_each_element(op, tf)
