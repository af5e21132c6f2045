"""The ops in which replicas meet: a sum over all, all their values, and one replica's value."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check, no_failure_yet
from tf2jax_ctrl._core.context import context, invalid_dtype, runtime, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, record
from tf2jax_ctrl._core.op import Application, Op
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.replicas import REPLICA
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.xp import Array
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._library.distribute.group import Group, OnMesh, Replica
from tf2jax_ctrl._library.distribute.values import joined_on_host, joined_shape
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import IndexedSlices

# The detail of the check that stops a replica because another has failed. That one's error is raised.
ANOTHER_FAILED = np.iinfo(np.int32).min


def _mesh() -> Any:
    from tf2jax_ctrl.backend._jax import replicas

    return replicas


def _running(purpose: str) -> Replica:
    if context.replica is None:
        raise RuntimeError(f"{purpose} needs all replicas. Call it in the function that strategy.run runs.")
    return context.replica


def _meeting(
    purpose: str,
    tensors: Sequence[Tensor],
    on_mesh: Callable[[Array], Array],
    on_host: Callable[[list[np.ndarray]], np.ndarray],
    gradient: Callable[[Tensor, Tensor], Tensor],
) -> list[Tensor]:
    """For each tensor, `on_host` of every replica's. `gradient` takes it and the result's cotangent."""
    replica, tensors = _running(purpose), [resolve(x) for x in tensors]

    def combine(everyones: list[list[np.ndarray]]) -> list[np.ndarray]:
        arrays = replica.group.from_all(purpose, [x for own in everyones for x in own])
        with np.errstate(all="ignore"):
            return [np.asarray(on_host(arrays[k :: len(tensors)])) for k in range(len(tensors))]

    if isinstance(replica, OnMesh):
        arrays = [on_mesh(x._value) for x in tensors]
        replica.collectives.append((purpose, [(x.shape, x.dtype) for x in tensors], _share_failure()))
    elif tracing():
        raise DynamicShapeError(f"{purpose} waits for replicas that take turns")
    else:
        own = [np.asarray(x._value) for x in tensors]
        arrays = replica.meet(f"{purpose} of {len(tensors)} tensors", own, combine)
    results = list(map(Tensor, arrays))
    for tensor, result in zip(tensors, results):
        application = Application(Op(purpose, lambda values: [on_mesh(values[0])]), [tensor], [result])
        application.backward = functools.partial(lambda x, given: [gradient(x, given[0])], tensor)
        record(application)
        result._known = not result._traced  # even of a constant, one replica cannot work it out
    return results


def _share_failure() -> bool:
    """What a failed replica hands on is garbage, so the others must write nothing from here on either."""
    if (is_clean := no_failure_yet()) is not None:
        failures = Tensor(_mesh().total(runtime().jnp.where(is_clean._value, np.float32(0), np.float32(1))))
        detail = Tensor(np.array(ANOTHER_FAILED, np.int32))
        check(math.equal(failures, 0.0), "Another replica has failed.", detail)
    return is_clean is not None


def _add(op: OpDef, arguments: dict[str, Any], types: Any, through: Sequence[Tensor]) -> list[Tensor]:
    """Each result has a derivative for its own tensor."""
    builder = recording()
    assert builder is not None
    return builder.add(op, arguments, types, through=(through, [frozenset([k]) for k in range(len(types))]))


def replica_number() -> Tensor:
    if (builder := recording()) is not None:
        return builder.add(_NUMBER, {}, [(shape_of(()), dtypes.int32)])[0]  # type: ignore[no-any-return]
    return REPLICA.read()


def all_sum(tensors: Sequence[Tensor]) -> list[Tensor]:
    if recording() is not None:
        return _add(_SUM, {"tensors": list(tensors)}, [(x.shape, x.dtype) for x in tensors], tensors)

    def on_host(arrays: list[np.ndarray]) -> np.ndarray:
        return functools.reduce(np.add, joined_on_host("all_reduce", arrays, None))  # type: ignore[no-any-return]

    return _meeting("all_reduce", tensors, lambda x: _mesh().total(x), on_host, lambda _, g: all_sum([g])[0])


def all_gather(group: Group, tensor: Tensor, axis: int) -> Tensor:
    if recording() is not None:
        shape = joined_shape(tensor.shape, axis, group.count)
        if group.workers > 1 and shape.rank is not None:  # another worker may have recorded fewer rows
            shape = TensorShape([None if k == axis else n for k, n in enumerate(shape.as_list())])
        return _add(
            _GATHER, {"group": group, "tensor": tensor, "axis": axis}, [(shape, tensor.dtype)], [tensor]
        )[0]

    def on_mesh(x: Array) -> Array:
        return runtime().jnp.concatenate(list(_mesh().stacked(x, group.count)), axis)

    def gradient(x: Tensor, cotangent: Tensor) -> Tensor:
        size = x._value.shape[axis]
        start = REPLICA.read() * size
        if not isinstance(context.replica, OnMesh):
            start = math.cumsum(all_gather(group, convert_to_tensor([size]), 0), exclusive=True)[
                REPLICA.read()
            ]
        return array.gather(all_sum([cotangent])[0], start + np.arange(size, dtype=np.int32), axis=axis)

    return _meeting(
        "all_gather", [tensor], on_mesh, lambda xs: joined_on_host("all_gather", xs, axis), gradient
    )[0]


def value_of(group: Group, tensor: Tensor, index: int, is_local: bool) -> Tensor:
    """The tensor of one replica, counted among all or among this worker's."""
    if recording() is not None:
        arguments = {"group": group, "tensor": tensor, "index": index, "is_local": is_local}
        return _add(_PICK, arguments, [(tensor.shape, tensor.dtype)], [tensor])[0]
    differs = is_local and group.workers > 1

    def on_mesh(x: Array) -> Array:
        jnp, number = runtime().jnp, _mesh().number()
        if differs:
            return _mesh().stacked(x, group.count)[number - number % group.local + index]
        own = jnp.where(number == index, x, jnp.zeros_like(x))
        return _mesh().total(own.astype(np.int32)) > 0 if x.dtype == bool else _mesh().total(own)

    def gradient(x: Tensor, cotangent: Tensor) -> Tensor:
        if differs:
            raise NotImplementedError("With several workers, local results have no gradient. Use all_reduce.")
        is_source = math.equal(REPLICA.read(), index)
        return apply(kernels.either, is_source, all_sum([cotangent])[0], array.zeros_like(x))

    number = group.numbers[index] if is_local else index
    return _meeting("a broadcast", [tensor], on_mesh, lambda arrays: arrays[number], gradient)[0]


def all_reduce(group: Group, values: Sequence[Any], is_mean: bool) -> list[Any]:
    """The dense values go in one collective. Of IndexedSlices, the rows are gathered."""
    values = [x if isinstance(x, IndexedSlices) else convert_to_tensor(x) for x in values]
    for value in values:
        if not value.dtype.is_numeric:
            raise invalid_dtype(f"all_reduce takes numbers, not {value.dtype.name}. Use all_gather, or cast.")
    dense = [x for x in values if isinstance(x, Tensor)]
    totals = iter(all_sum(dense) if dense else ())

    def reduced(value: Any) -> Any:
        total = next(totals) if isinstance(value, Tensor) else all_gather(group, value.values, 0)
        total = total / group.count if is_mean else total
        if isinstance(value, Tensor):
            return total
        return IndexedSlices(total, all_gather(group, value.indices, 0), value.dense_shape)

    return list(map(reduced, values))


def gather_axis(purpose: str, shape: TensorShape, axis: int) -> int:
    if axis < 0 or (shape.rank is not None and axis >= shape.rank):
        raise ValueError(f"{purpose}: a tensor of shape {shape} has no axis {axis}. Count from 0.")
    return axis


# They read what no input shows, so none may be folded into a constant.
_NUMBER = register(OpDef("distribute.replica_id", replica_number, effects=Effects.READS))
_SUM = register(OpDef("distribute.all_reduce", all_sum, effects=Effects.READS))
_GATHER = register(OpDef("distribute.all_gather", all_gather, effects=Effects.READS))
_PICK = register(OpDef("distribute.broadcast", value_of, effects=Effects.READS))
COLLECTIVES = (_SUM, _GATHER, _PICK)
