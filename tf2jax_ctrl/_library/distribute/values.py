"""`PerReplica`: a value for each replica, which graphs and datasets carry as arrays with a row for each.

Each tensor in such a value has two parts. The `stack` is padded to the largest replica's shape. The `sizes`
list every replica's shape, and are empty where all are alike, which compiled code can therefore tell.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, invalid_argument, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import DenseSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._graph.tensors import frameless
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._ops import array

EVEN = frameless(Tensor(np.zeros(0, np.int32)))  # the sizes where every replica has the same shape
UNEVEN = "the replicas' values differ in shape"


class DistributedValues:
    """A value for each of this worker's replicas."""

    @property
    def values(self) -> tuple[Any, ...]:
        raise NotImplementedError


class PerReplica(DistributedValues, CompositeTensor):
    """It is made from either the values or their parts, and finds the other when that is asked for."""

    def __init__(
        self, group: Group, values: Sequence[Any] = (), parts: Sequence[Tensor] = (), like: Any = None
    ) -> None:
        self._group, self._values, self._given_parts = group, tuple(values), list(parts)
        self._like = like  # with the parts, a spec that every value fits

    @property
    def values(self) -> tuple[Any, ...]:
        if self._values:
            return self._values
        columns = [rows_of(*pair) for pair in pairs(self._parts)]
        return tuple(rebuilt(self._like, row) for row in zip(*columns))

    @property
    def _tensors(self) -> list[Any]:
        return [x if composites.is_composite(x) else convert_to_tensor(x) for x in self._values]

    @property
    def _parts(self) -> list[Tensor]:
        if self._given_parts:
            return self._given_parts
        parts = [x for column in zip(*map(components, self._tensors)) for x in stack_of(self._group, column)]
        if context.trace is None and not any(isinstance(x, Variable) for x in self._values):
            self._given_parts = parts
        return parts

    @functools.cached_property
    def _type_spec(self) -> "PerReplicaSpec":
        if self._values:
            first, *others = map(composites.type_spec_from_value, self._tensors)
            if (spec := first.most_specific_common_supertype(others)) is None:
                raise TypeError(f"The replicas' values must be of one type, not of {[first, *others]}.")
            return PerReplicaSpec(self._group, spec)
        if not isinstance(self._like, DenseSpec):
            return PerReplicaSpec(self._group, self._like)
        return _dense_spec(self._group, row_shape(*self._parts)._dims, self._like.dtype)

    def __repr__(self) -> str:
        if not self._values and self._parts[0]._traced:
            return f"PerReplica({self._like!r})"
        return "PerReplica:{\n" + ",\n".join(f"  {k}: {x}" for k, x in enumerate(self.values)) + "\n}"


class PerReplicaSpec(TypeSpec):
    """The spec of a PerReplica whose values all fit `value_spec`."""

    value_type = PerReplica

    def __init__(self, group: Group, value_spec: TypeSpec) -> None:
        self._group, self._value_spec = group, value_spec

    def _serialize(self) -> tuple[Any, ...]:
        return self._group, self._value_spec

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash

    @property
    def _value_specs(self) -> tuple[TypeSpec, ...]:
        return (self._value_spec,) * self._group.local

    @property
    def _component_specs(self) -> list[TensorSpec]:
        specs = [x for x in composites.flatten(self._value_spec)[0] if isinstance(x, DenseSpec)]
        return [TensorSpec(*each) for spec in specs for each in part_types(self._group, spec)]

    def _to_components(self, value: PerReplica) -> list[Tensor]:
        return value._parts

    def _from_components(self, components: list[Tensor]) -> PerReplica:
        return PerReplica(self._group, parts=components, like=self._value_spec)


@functools.lru_cache(maxsize=1024)
def _dense_spec(group: Group, dims: tuple[int | None, ...] | None, dtype: dtypes.DType) -> PerReplicaSpec:
    return PerReplicaSpec(group, TensorSpec(dims, dtype))


def part_types(group: Group, row: Any) -> list[tuple[TensorShape, dtypes.DType]]:
    """Those of the stack and the sizes, for values like `row`."""
    sizes = TensorShape([0 if row.shape.is_fully_defined() else None])
    return [(shape_of((group.local,)).concatenate(row.shape), row.dtype), (sizes, dtypes.int32)]


def pairs(parts: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(parts[::2], parts[1::2]))


def components(value: Any) -> list[Tensor]:
    return [x for x in composites.flatten(value)[0] if isinstance(x, Tensor)]


def rebuilt(spec: TypeSpec, tensors: Sequence[Tensor]) -> Any:
    """The value of this spec that has these components."""
    (leaves, structure), given = composites.flatten(spec), iter(tensors)
    return structure.unflatten([next(given) if isinstance(x, DenseSpec) else x for x in leaves])


def row_shape(stack: Tensor, sizes: Tensor) -> TensorShape:
    """What the shapes of all the replicas' values have in common."""
    if sizes._traced or not sizes._value.size:
        return stack.shape[1:]
    columns = np.asarray(sizes._value).reshape(stack.shape[0], -1).T.tolist()
    return TensorShape([column[0] if len(set(column)) == 1 else None for column in columns])


# Between the values and their parts


def packed(group: Group, rows: Sequence[np.ndarray]) -> list[Array]:
    """The arrays of the two parts."""
    if len({(row.ndim, row.dtype) for row in rows}) > 1:
        types = ", ".join(f"{row.dtype}{list(row.shape)}" for row in rows)
        raise invalid_argument(f"The replicas' values must have one rank and one dtype, not {types}.")
    shapes = [row.shape for row in rows]
    if len(set(shapes)) == 1:
        return [group.placed(np.stack(rows)), EVEN._value]
    dtype = rows[0].dtype
    stack = np.full((len(rows), *map(max, zip(*shapes))), b"" if dtype.hasobject else 0, dtype)
    for k, row in enumerate(rows):
        stack[k][tuple(map(slice, row.shape))] = row
    return [stack, np.array(shapes, np.int32).ravel()]


def stack_of(group: Group, rows: Sequence[Tensor]) -> list[Tensor]:
    if (builder := recording()) is not None:
        shape = functools.reduce(TensorShape.most_specific_compatible_shape, [x.shape for x in rows])
        types = part_types(group, TensorSpec(shape, rows[0].dtype))
        return builder.add(_PACK, {"group": group, "rows": list(rows)}, types)
    if not tracing():
        return list(map(Tensor, packed(group, [np.asarray(row._value) for row in rows])))
    if len({row.shape._dims for row in rows}) > 1:
        raise DynamicShapeError(UNEVEN)
    return [array.stack(rows), Tensor(EVEN._value)]


def _rows(xp: Namespace, stack: Array) -> list[Array]:
    return [stack[k, ...] for k in range(len(stack))]


def _host_rows(stack: Tensor, sizes: Tensor) -> list[np.ndarray]:
    rows = _rows(np, np.asarray(stack._value))
    if not sizes._value.size:
        return rows
    shapes = np.asarray(sizes._value).reshape(len(rows), -1)
    return [row[(*map(slice, shape), ...)] for row, shape in zip(rows, shapes)]


def rows_of(stack: Tensor, sizes: Tensor) -> list[Tensor]:
    """The values of this worker's replicas."""
    if (builder := recording()) is not None:
        types = [(row_shape(stack, sizes), stack.dtype)] * stack.shape[0]
        return builder.add(_UNPACK, {"stack": stack, "sizes": sizes}, types)
    if sizes._value.size and tracing():
        raise DynamicShapeError(UNEVEN)
    return apply_many(_rows, stack) if tracing() else list(map(Tensor, _host_rows(stack, sizes)))


def _end_to_end(xp: Namespace, stack: Array, *, axis: int) -> Array:
    shape = stack.shape[1:]
    return xp.moveaxis(stack, 0, axis).reshape(*shape[:axis], len(stack) * shape[axis], *shape[axis + 1 :])


def joined_on_host(purpose: str, rows: Sequence[np.ndarray], axis: int | None) -> np.ndarray:
    try:
        return np.stack(rows) if axis is None else np.concatenate(rows, axis)
    except ValueError:
        along = "" if axis is None else f", other than along axis {axis}"
        shapes = [list(row.shape) for row in rows]
        raise invalid_argument(f"{purpose}: the replicas' shapes {shapes} must not differ{along}.") from None


def joined_shape(shape: TensorShape, axis: int | None, count: int) -> TensorShape:
    if axis is None or shape.rank is None:
        return shape_of((count,)).concatenate(shape)
    return TensorShape([n and n * count if k == axis else n for k, n in enumerate(shape.as_list())])


def joined(purpose: str, group: Group, stack: Tensor, sizes: Tensor, axis: int | None) -> Tensor:
    """The values of all workers' replicas, end to end along `axis`, or with None along a new first one."""
    if (builder := recording()) is not None:
        shape, effects = row_shape(stack, sizes), Effects.NONE
        if group.workers > 1:
            effects = Effects.HOST | Effects.EXTERNAL
            if axis is not None and shape.rank is not None:  # another worker may have fewer rows
                shape = TensorShape([None if k == axis else n for k, n in enumerate(shape.as_list())])
        arguments = {"purpose": purpose, "group": group, "stack": stack, "sizes": sizes, "axis": axis}
        types = [(joined_shape(shape, axis, group.count), stack.dtype)]
        return builder.add(_JOIN, arguments, types, effects=effects)[0]  # type: ignore[no-any-return]
    if not tracing():
        return Tensor(joined_on_host(purpose, group.from_all(purpose, _host_rows(stack, sizes)), axis))
    if group.workers > 1 or sizes._value.size:
        raise DynamicShapeError(f"{purpose} waits for other workers" if group.workers > 1 else UNEVEN)
    return stack if axis is None else apply(_end_to_end, stack, axis=axis)


_PACK = register(OpDef("distribute.pack", stack_of))
_UNPACK = register(OpDef("distribute.unpack", rows_of))
_JOIN = register(OpDef("distribute.join", joined))


# Nests of them


def replacing(cls: Any, fn: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `fn` of each instance of `cls`. Without one it is the very same object."""
    leaves, structure = _nest.flatten(value)
    if not any(isinstance(leaf, cls) for leaf in leaves):
        return value
    return structure.unflatten([fn(leaf) if isinstance(leaf, cls) else leaf for leaf in leaves])


def for_each_replica(group: Group, value: Any) -> list[Any]:
    """The nest as each of this worker's replicas sees it."""
    leaves, structure = _nest.flatten(value)
    columns = {k: x.values for k, x in enumerate(leaves) if isinstance(x, PerReplica)}
    if not columns:
        return [value] * group.local
    for k in columns:
        require_own(group, leaves[k])
    return [
        structure.unflatten([columns[k][index] if k in columns else x for k, x in enumerate(leaves)])
        for index in range(group.local)
    ]


def require_own(group: Group, value: PerReplica) -> None:
    if value._group.local != group.local:
        raise ValueError(
            f"This PerReplica has {value._group.local} values, but the strategy has {group.local} replicas. "
            "Distribute the input with the strategy that runs it."
        )


def regrouped(group: Group, nests: Sequence[Any], always: bool = False) -> Any:
    """One nest for the replicas' own. Unless `always`, an object that they all share stays as it is."""

    def one(*leaves: Any) -> Any:
        is_shared = all(leaf is leaves[0] for leaf in leaves) and (not always or leaves[0] is None)
        return leaves[0] if is_shared else PerReplica(group, leaves)

    if not always and all(nest is nests[0] for nest in nests):
        return nests[0]
    structure = _nest.flatten(nests[0])[1]
    try:
        columns = [structure.match(nest) for nest in nests]
    except _nest.Mismatch as error:
        raise ValueError(f"Every replica must give the same structure of values. {error}") from None
    return structure.unflatten(list(map(one, *columns)))
