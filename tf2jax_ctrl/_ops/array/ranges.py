"""Evenly spaced values, and the range whose length is not known while tracing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import context, invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import composed, operation
from tf2jax_ctrl._core.static import require_static, static_axis, static_difference, static_int, static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.array.reshaping import reshape
from tf2jax_ctrl._ops.math._common import exact_quotient

# Bounds of different dtypes take the one that comes last here.
_PROMOTION = (
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64, dtypes.uint16, dtypes.uint32, dtypes.uint64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)


class LazyRange(Tensor):
    """An integer `tf.range` that has bounds but no values. A `for` over it compiles; other uses raise."""

    _traced, _known = True, False

    def __init__(self, start: Tensor, limit: Tensor, delta: Tensor) -> None:
        self.start, self.limit, self.delta = self._range = (start, limit, delta)
        self.dtype, self._frame, self._site = start.dtype, context.trace, _errors.user_site()

    @property
    def _value(self) -> Array:  # type: ignore[override]
        raise _errors.DynamicShapeError("the length of tf.range depends on data", self._site)

    @property
    def ndim(self) -> int:
        return 1

    def __repr__(self) -> str:
        return f"<tf.Tensor shape=(None,) dtype={self.dtype.name}>"

    __str__ = __repr__


class _BackwardRange(LazyRange):
    """A range that steps away from its limit. In a graph, a `for` over one runs no step, with no error."""

    @property
    def _value(self) -> Array:  # type: ignore[override]
        raise _errors.InvalidArgumentError(None, None, f"{_BACKWARD} (at {self._site})")

    def __iter__(self) -> Iterator[Any]:
        return iter(())


_BACKWARD = "range: needs start <= limit when delta > 0, and start >= limit when delta < 0."


@kernel(cost=1)
@no_gradient
def _range(xp: Namespace, start: Array, delta: Array, *, length: int) -> Array:
    steps = xp.arange(length, dtype=np.int32 if length < 2**31 else np.int64)
    return start + steps.astype(start.dtype) * delta


def _bounds(given: tuple[TensorLike, ...], dtype: Any) -> list[Tensor]:
    bounds = [x if isinstance(x, Tensor) else convert_to_tensor(x, dtype) for x in given]
    found = [x.dtype for x in bounds] if dtype is None else [convert_to_tensor(0, dtype).dtype]
    if any(d not in _PROMOTION for d in found):
        raise invalid_dtype(f"range: cannot count in {[d.name for d in found]}. Use int32, then tf.cast.")
    if not all(x.ndim == 0 or x.shape.is_compatible_with([1]) for x in bounds):
        raise invalid_argument("range: start, limit and delta must be scalars.")
    dtype = max(found, key=_PROMOTION.index)
    bounds = [x if x.ndim == 0 else reshape(x, []) for x in bounds]
    return [x if x.dtype is dtype else apply(kernels.cast, x, dtype=dtype) for x in bounds]


def _steps(start: Tensor, limit: Tensor, delta: Tensor) -> int | None:
    """How many values there are. Negative if `delta` points away from `limit`; None if data decides."""
    if start.dtype.is_integer:
        distance, step = static_difference(limit, start), static_value(delta)
    else:
        first, last, step = (require_static("range", "the length", x) for x in (start, limit, delta))
    if step is not None and step == 0:
        raise invalid_argument("range: delta must not be 0.")
    if start.dtype.is_integer:
        if distance is None or step is None:
            return None
        return -1 if distance * int(step) < 0 else -(-distance // int(step))
    with np.errstate(all="ignore"):
        count = float((last - first) / step)
    if not math.isfinite(count):
        raise invalid_argument(f"range: there is no finite count from {first} to {last} by {step}.")
    return -1 if count < 0 else math.ceil(count)


@operation("array.counted", shape=shape_rules.counted, tf="Range", no_gradient=True)
def counted(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    length = _steps(start, limit, delta)
    if length is None:
        raise _errors.DynamicShapeError("the length of tf.range depends on data")
    if length < 0:
        raise invalid_argument(_BACKWARD)
    return build("range", (length,), start.dtype, _range, start, delta, length=length)


@composed("range")
def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """The numbers from `start` up to `limit`, in steps of `delta`. One argument is the limit.

    Where data decides the length, compiled code can loop over the result but cannot use it as an array.
    """
    given = (0, start, delta) if limit is None else (start, limit, delta)
    start, limit, delta = _bounds(given, dtype)
    from_tensors = (
        context.in_function and start.dtype.is_integer and any(isinstance(x, Tensor) for x in given)
    )
    if from_tensors and (_steps(start, limit, delta) or 0) < 0:
        return _BackwardRange(start, limit, delta)
    try:
        result = counted(start, limit, delta)
    except _errors.DynamicShapeError:
        if not start.dtype.is_integer:
            raise
        return LazyRange(start, limit, delta)
    if start.dtype.is_integer:
        vars(result)["_range"] = (start, limit, delta)
    return result


def _linspace(xp: Namespace, start: Array, stop: Array, *, num: int, axis: int, dtype: DType) -> Array:
    start, stop = (xp.expand_dims(x.astype(dtype._numpy), axis) for x in xp.broadcast_arrays(start, stop))
    steps = xp.arange(1, max(num - 1, 1)).astype(start.dtype).reshape(-1, *[1] * (start.ndim - axis - 1))
    inner = start + exact_quotient(xp, stop - start, np.asarray(max(num - 1, 1), start.dtype)) * steps
    return xp.concatenate([start, inner, stop], axis)[(slice(None),) * axis + (slice(num),)]


@operation("linspace", shape=shape_rules.linspace)
def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None, axis: int = 0
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    start = convert_to_tensor(start)
    stop, num = convert_to_tensor(stop, start.dtype), static_int("linspace", "num", num)
    if num < 0:
        raise invalid_argument(f"linspace: num must not be negative, but is {num}.")
    dtype = shape_rules.linspace_dtype(start.dtype)
    axis = static_axis("linspace", axis, max(start.ndim, stop.ndim) + 1)
    return build(
        "linspace", (num, *dims_of(start)), dtype, _linspace, start, stop, num=num, axis=axis, dtype=dtype
    )
