"""Arguments whose values an op needs while it is traced: shapes, axes, sizes."""

from collections import Counter
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import kernels, origins
from tf2jax_ctrl._core.context import context, invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike, resolve


def static_value(value: TensorLike) -> np.ndarray | None:
    """The value if it is concrete or follows from constants, else None. Do not write to it."""
    tensor = convert_to_tensor(value)
    return origins.evaluate(tensor) if tensor._known else None


def require_static(op: str, what: str, value: TensorLike) -> np.ndarray:
    """The value of an argument that decides a shape. Without one, `tf.function` has a graph break."""
    if (
        context.in_function
        and not (context.trace or _config.on_jax())
        and (isinstance(value, AnyTensor) or any(isinstance(x, AnyTensor) for x in _nest.leaves(value)))
    ):
        context.loose_shapes = True  # NumPy cannot tell whether TensorFlow would know this shape
    tensor = convert_to_tensor(value)
    found = origins.evaluate(tensor) if tensor._known else tensor._peek()
    if found is None:
        raise DynamicShapeError(f"{what} of {op} depends on data")
    return found


def static_ints(op: str, what: str, value: TensorLike) -> tuple[int, ...]:
    """An integer or a vector of them, as a tuple."""
    if type(value) is int:
        return (value,)
    if isinstance(value, list | tuple) and all(type(item) is int for item in value):
        return tuple(value)
    found = require_static(op, what, value)
    if (
        found.dtype.kind in "fV"
        and isinstance(value, list | tuple)
        and all(isinstance(x, Tensor) for x in value)
    ):
        found = found.astype(np.int32)  # TensorFlow casts a list of tensors as it packs them
    if isinstance(value, list | tuple) and all(isinstance(item, int | AnyTensor) for item in value):
        # TensorFlow casts the tensors that it packs into such an argument, and counts True as 1.
        found = found.astype(np.int64)
    if found.size and found.dtype.kind not in "iu":
        raise invalid_dtype(f"{op}: {what} must hold integers, not {found.dtype}. Use tf.cast.")
    if found.ndim > 1:
        raise invalid_argument(f"{op}: {what} must be a scalar or a vector, not of shape {found.shape}.")
    return tuple(found.reshape(-1).tolist())


def window_ints(op: str, what: str, value: TensorLike) -> tuple[int, ...]:
    """The same for a window's sizes or strides. TensorFlow takes whole floats there, such as `np.sqrt(9)`."""
    if isinstance(value, list | tuple):
        value = [int(x) if isinstance(x, float | np.floating) and x.is_integer() else x for x in value]
    return static_ints(op, what, value)


def static_int(op: str, what: str, value: TensorLike) -> int:
    found = static_ints(op, what, value)
    if len(found) != 1:
        raise invalid_argument(f"{op}: {what} must be one integer, not {list(found)}.")
    return found[0]


def static_axis(op: str, axis: TensorLike, rank: int) -> int:
    """An axis in `range(rank)`."""
    found = static_int(op, "the axis", axis)
    if not -rank <= found < rank:
        raise invalid_argument(f"{op}: axis {found} is not in [{-rank}, {rank}).")
    return found % rank


_Linear = Counter[Any]  # a coefficient for the id of each unknown, and the constant under None


def _linear(tensor: Tensor, depth: int) -> _Linear:
    if tensor._known and not tensor.ndim:
        return Counter({None: int(origins.evaluate(tensor))})
    node = tensor._node
    scalars = node and all(
        t.dtype.is_integer and getattr(t, "ndim", None) == 0 for t in (*node.inputs, tensor)
    )
    if node is None or not (scalars and depth and node.op.kernel in _RULES) or tensor._frame_input:
        return Counter({id(tensor): 1})
    result: _Linear = Counter()
    terms = [_linear(t, depth - 1) for t in node.inputs]
    signs = _RULES[node.op.kernel]
    if node.op.kernel is kernels.multiply:
        constant, other = sorted(terms, key=lambda term: set(term) != {None})
        if set(constant) != {None}:
            return Counter({id(tensor): 1})
        terms, signs = [other], (constant[None],)
    for sign, term in zip(signs, terms):
        result.update({key: sign * value for key, value in term.items()})
    return result


_RULES: dict[Any, tuple[int, ...]] = {
    kernels.add: (1, 1),
    kernels.subtract: (1, -1),
    kernels.negative: (-1,),
    kernels.identity: (1,),
    kernels.cast: (1,),
    kernels.multiply: (),
}


def static_difference(stop: TensorLike, start: TensorLike) -> int | None:
    """`stop - start` for integer scalars where the unknowns cancel, as in `(i + 1) * 3 - i * 3`."""
    stop, start = resolve(convert_to_tensor(stop)), resolve(convert_to_tensor(start))
    difference = _linear(stop, 8)
    difference.subtract(_linear(start, 8))
    constant = difference.pop(None, 0)
    return None if any(difference.values()) else constant
