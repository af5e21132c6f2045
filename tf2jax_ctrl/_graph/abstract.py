"""What one kernel gives for inputs of known shapes, without their values."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.dtypes import BY_NUMPY, DType
from tf2jax_ctrl._core.funnel import SMALL, on_numpy, refusal
from tf2jax_ctrl._core.op import KernelOp, Op
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import GraphTensor, is_small

Type = tuple[tuple[int, ...], DType]
_MOST_ON_NUMPY = 1 << 15  # elements; past that, tracing the kernel is quicker than running it
_MOST_ENTRIES = 32


def result_types(op: Op, inputs: Sequence[Tensor]) -> list[Type]:
    given = tuple((t.shape._dims, t.dtype) for t in inputs)
    if not isinstance(op, KernelOp):
        return _traced(op, given)
    try:
        return _of_kernel(op, given)
    except (TypeError, ValueError, IndexError) as error:
        found = ", ".join(f"{dtype.name}{list(shape)}" for shape, dtype in given)  # type: ignore[arg-type]
        raise refusal(op, found or "these arguments", error) from error


@functools.lru_cache(maxsize=8192)
def _of_kernel(op: KernelOp, given: tuple[Type, ...]) -> list[Type]:
    can_trace = _config.on_jax() and all(dtype is not dtypes.string for _, dtype in given)
    sizes = [op.result_size, *(math.prod(shape) for shape, _ in given)]
    if can_trace and (max(sizes) > _MOST_ON_NUMPY or not op.facts.foldable):
        return _traced(op, given)
    try:
        return [_type_of(result) for result in op.evaluate([_stand_in(*each) for each in given])]
    except Exception:
        if can_trace:  # it may be the stand-ins' values that the kernel refuses
            return _traced(op, given)
        raise


def _stand_in(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    value = b"" if dtype is dtypes.string else 0.5 if dtype._differentiable else 0
    array = np.broadcast_to(np.asarray(value, dtype._numpy), shape)
    return array.copy() if array.size <= SMALL else array  # a kernel may view a small state as other words


def _type_of(array: Any) -> Type:
    dtype = BY_NUMPY[array.dtype]
    return tuple(array.shape), dtype if dtypes.X64 else dtypes.narrowed(dtype)


def _traced(op: Op, given: Sequence[Any]) -> list[Type]:
    jax = runtime().jax
    specs = [jax.ShapeDtypeStruct(shape, dtype._numpy) for shape, dtype in given]
    return [_type_of(result) for result in jax.eval_shape(lambda values: list(op.run(values)), specs)]


def moved_entries(op: Op, inputs: Sequence[Tensor]) -> list[np.ndarray] | None:
    """The results of a kernel that only moves the entries of shapes, as arrays with None for unknown."""
    count = op.facts.moves if isinstance(op, KernelOp) else 0
    data, indices = inputs[:count], inputs[count:]
    if not (data and all(t.dtype.is_integer and is_small(t, _MOST_ENTRIES) for t in data)):
        return None
    if not (any(t._known or getattr(t, "_entries", None) for t in data) and all(t._known for t in indices)):
        return None

    def run(filler: int) -> list[np.ndarray]:
        arrays = [np.array([filler if x is None else x for x in entries_of(t)], t.dtype._numpy) for t in data]
        shaped = [array.reshape(t.shape._dims) for array, t in zip(arrays, data)]
        return op.evaluate([*shaped, *map(origins.evaluate, indices)])

    ones, twos = run(1), run(2)
    if not all(result.dtype.kind in "iu" for result in ones):
        return None
    return [np.where(one == two, one.astype(object), None) for one, two in zip(ones, twos)]  # type: ignore[call-overload]


def entries_of(tensor: Tensor) -> list[Any]:
    """The elements of a small integer tensor, with None for each unknown one."""
    if tensor._known:
        return list(origins.evaluate(tensor).ravel().tolist())
    return list(getattr(tensor, "_entries", None) or [None] * math.prod(tensor.shape))


def with_entries(tensor: GraphTensor, entries: Sequence[int | None]) -> Tensor:
    """An integer tensor of which these elements are known: a constant, if all are."""
    if None not in entries:
        return Tensor(np.array(entries, tensor.dtype._numpy).reshape(tensor.shape.as_list()))
    tensor._entries = tuple(entries)
    return tensor


def folded(op: KernelOp, inputs: Sequence[Tensor]) -> list[Tensor] | None:
    """The results at once, for strings that are constants and for arithmetic on small integers."""
    if not all(t._known for t in inputs):
        return None
    if not any(t.dtype is dtypes.string for t in inputs):
        small = all(not (t._traced or t.dtype._differentiable) and is_small(t) for t in inputs)
        if not (small and op.result_size <= SMALL and op.facts.foldable):
            return None
    results = on_numpy(op, [origins.evaluate(t) for t in inputs])
    if all(x.size <= SMALL or x.dtype.hasobject for x in results):
        return [Tensor(result) for result in results]
    return None
