"""Conversions and checks that the array ops share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply_many
from tf2jax_ctrl._core.kernel import ALL, Linearity, Slices, kernel
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.static import require_static, static_axis, static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace

Shape = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]
INDEX_DTYPES = (dtypes.int16, dtypes.int32, dtypes.int64)


def dims_of(tensor: Tensor) -> Shape:
    return tensor._value.shape


def alike_sizes(shape: TensorLike) -> TensorLike:
    """A shape in which a list of int32 and int64 tensors has become one vector."""
    is_mixed = type(shape) in (list, tuple) and len({x.dtype for x in shape if isinstance(x, Operand)}) > 1
    return convert_to_tensor(shape, dtypes.int64) if is_mixed else shape


def static_shape(op: str, shape: TensorLike, what: str = "the shape") -> Shape:
    """A list of sizes, none of them negative."""
    dims = static_ints(op, what, alike_sizes(shape))
    if any(dim < 0 for dim in dims):
        raise invalid_argument(f"{op}: {what} must have no negative entry, but is {list(dims)}.")
    return dims


def static_axes(op: str, axes: TensorLike, rank: int) -> Shape:
    return tuple(static_axis(op, axis, rank) for axis in static_ints(op, "the axis", axes))


def static_pairs(op: str, what: str, value: TensorLike, count: int) -> Pairs:
    """How much to add or remove before and after each of `count` axes."""
    plain = type(value) is list and all(type(pair) in (list, tuple) for pair in value)
    if plain and [[type(n) is int and n >= 0 for n in pair] for pair in value] == [[True, True]] * count:
        return tuple(map(tuple, value))
    found = require_static(op, what, value)
    if found.shape != (count, 2) or found.dtype.kind not in "iu" or (found < 0).any():
        raise invalid_argument(
            f"{op}: {what} must be {count} pairs of integers, none of them negative, but is {found.tolist()}."
        )
    return tuple(map(tuple, found.tolist()))


def index_dtype(op: str, dtype: Any) -> DType:
    """The dtype of a result that holds sizes or positions."""
    dtype = dtypes.int32 if dtype is None else dtypes.as_dtype(dtype)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise invalid_dtype(f"{op}: the result's dtype must be int32 or int64, not {dtype.name}.")
    return dtype if dtypes.X64 else dtypes.int32


def index_tensor(op: str, value: TensorLike, allowed: Sequence[DType] = INDEX_DTYPES) -> Tensor:
    if isinstance(value, list | tuple) and not value:
        return convert_to_tensor(value, dtypes.int32)
    tensor = convert_to_tensor(value)
    if tensor.dtype not in allowed:
        names = " or ".join(dtype.name for dtype in allowed)
        raise invalid_dtype(f"{op}: indices must be {names}, not {tensor.dtype.name}. Use tf.cast.")
    return tensor


def widened(indices: Array) -> Array:
    """Indices in a dtype that can hold an axis's length."""
    return indices if indices.dtype.itemsize >= 4 else indices.astype(np.int32)


def convert_all(op: str, values: Sequence[TensorLike]) -> list[Tensor]:
    """Tensors of one dtype, which a tensor inside one of the lists may decide, as in `[[1], [n]]`."""
    inner = (item for value in values if isinstance(value, list | tuple) for item in value)
    hint = next((item.dtype for item in inner if isinstance(item, Operand)), None)
    return convert_alike(op, *values, dtype_hint=hint)


@kernel(cost=1, linear=Linearity.JOINT, moves=ALL, slices=Slices.SPLITS)
def concatenate(xp: Namespace, *xs: Array, axis: int) -> Array:
    return xp.concatenate(xs, axis)


def entries(op: str, what: str, vector: TensorLike) -> list[Tensor]:
    """The scalars of a vector. Those that are constants stay so, even if others are traced."""
    if isinstance(vector, list | tuple):
        scalars = [convert_to_tensor(item) for item in vector]
        if not any(scalar.ndim for scalar in scalars):
            return scalars
    vector = convert_to_tensor(vector)
    if vector.ndim != 1:
        raise invalid_argument(f"{op}: {what} must be a vector, not of shape {vector.shape}.")
    node = None if vector._frame_input else vector._node
    if node is not None and node.op.kernel is kernels.stack:
        return list(node.inputs)
    if node is not None and node.op.kernel is concatenate:
        return [scalar for part in node.inputs for scalar in entries(op, what, part)]
    return apply_many(kernels.unstack, vector)


def refuse_layout(op: str, layout: Any) -> None:
    if layout is not None:
        raise NotImplementedError(f"{op}: DTensor layouts are out of scope. Shard with jax.device_put.")


def pad_mode(mode: str) -> str:
    if mode.lower() not in ("constant", "reflect", "symmetric"):
        raise ValueError(f'pad: mode must be "CONSTANT", "REFLECT" or "SYMMETRIC", not {mode!r}.')
    return mode.lower()


def selector(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """The condition by which `where` chooses between `x` and `y`."""
    condition = convert_to_tensor(condition)
    if x is None or y is None:
        raise ValueError("where: pass both x and y, or neither.")
    if not condition.dtype.is_bool:
        raise invalid_dtype(
            f"where: condition must be bool, not {condition.dtype.name}. Compare it, or use tf.cast."
        )
    return condition


def one_hot_indices(indices: TensorLike) -> Tensor:
    return index_tensor("one_hot", indices, (dtypes.uint8, dtypes.int8, dtypes.int32, dtypes.int64))


def on_and_off(on_value: TensorLike, off_value: TensorLike, dtype: Any) -> tuple[Tensor, Tensor]:
    """The two values of `one_hot`, as scalars of one dtype."""
    on, off = (v if v is None else convert_to_tensor(v, dtype_hint=dtype) for v in (on_value, off_value))
    found = {v.dtype for v in (on, off) if v is not None}
    if dtype is not None:
        found.add(convert_to_tensor([], dtype).dtype)
    if len(found) > 1:
        names = " and ".join(sorted(d.name for d in found))
        raise TypeError(f"one_hot: on_value, off_value and dtype must agree, but are {names}.")
    dtype = found.pop() if found else dtypes.float32
    on = convert_to_tensor(True, dtype) if on is None else on
    off = convert_to_tensor(False, dtype) if off is None else off
    if on.ndim or off.ndim:
        raise invalid_argument("one_hot: on_value and off_value must be scalars.")
    return on, off
