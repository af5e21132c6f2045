"""A Variable with a copy for each replica: mirrored, or synchronized when it is read."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import context, outside_traces, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.replicas import Role
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable, VariableAggregation, VariableSynchronization
from tf2jax_ctrl._core.xp import Kernel
from tf2jax_ctrl._library.distribute import collectives, values
from tf2jax_ctrl._library.distribute.copies import OneCopy, OwnCopy
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array import IndexedSlices

_NONE, _SUM, _MEAN, _FIRST = VariableAggregation


def _scatter_method(name: str, can_aggregate: bool = False) -> Any:
    plain = getattr(Variable, name)

    def method(
        self: "DistributedVariable", sparse_delta: Any, use_locking: bool = False, name: Any = None
    ) -> Any:
        if self._is_on_read and self._role() is not Role.UPDATE:
            raise NotImplementedError(f"A sync-on-read Variable has no {plain.__name__}. Use assign.")
        if self._aggregation in (_SUM, _MEAN) and not can_aggregate and self._role() is not Role.UPDATE:
            raise NotImplementedError(
                f"{plain.__name__} cannot be aggregated by {self._aggregation.name}. Make the Variable with "
                "the aggregation NONE or ONLY_FIRST_REPLICA."
            )
        return self._change(plain, self._agreed(sparse_delta))

    method.__name__, method.__doc__ = name, plain.__doc__
    return method


def _scatter_nd_method(name: str) -> Any:
    plain = getattr(Variable, name)

    def method(
        self: "DistributedVariable", indices: TensorLike, updates: TensorLike, name: Any = None
    ) -> Any:
        if (self._is_on_read or self._aggregation is not _NONE) and self._role() is not Role.UPDATE:
            raise NotImplementedError(f"{plain.__name__} cannot be aggregated. Use scatter_add or assign.")
        return self._change(plain, indices, updates)

    method.__name__, method.__doc__ = name, plain.__doc__
    return method


class DistributedVariable(values.DistributedValues, Variable):
    """In a replica, a mirrored one aggregates what it is assigned, and a sync-on-read one changes alone."""

    _cell: OwnCopy
    _strategy: Any
    _group: Group
    _is_on_read: bool

    @classmethod
    def like(cls, plain: Variable, strategy: Any, group: Group) -> "DistributedVariable":
        """One that takes the place of a Variable which has just been made."""
        if plain._synchronization is VariableSynchronization.NONE:
            raise ValueError("A distributed Variable needs the synchronization ON_WRITE or ON_READ.")
        if plain._aggregation is _MEAN and not plain.dtype.is_floating:
            raise ValueError(
                f"A distributed Variable of {plain.dtype.name} cannot have the aggregation MEAN."
            )
        made = object.__new__(cls)
        vars(made).update(vars(plain), _strategy=strategy, _group=group, _cell=OwnCopy(group, plain._cell))
        made._cell.owner, made._is_on_read = made, plain._synchronization is VariableSynchronization.ON_READ
        if not made._is_on_read:
            made._synchronization = VariableSynchronization.ON_WRITE
        return made

    @property
    def distribute_strategy(self) -> Any:
        return self._strategy

    @property
    def _distribute_strategy(self) -> Any:
        return self._strategy

    @property
    def _devices(self) -> tuple[str, ...]:
        return self._strategy.extended.worker_devices  # type: ignore[no-any-return]

    @property
    def device(self) -> str:
        """That of the first copy."""
        return self._devices[0] if self._group.has_mesh else super().device

    def _role(self) -> Role:
        scope = context.distribution
        if scope is None or scope.strategy is not self._strategy:
            return Role.CROSS_REPLICA
        # Under `init_scope` a replica's Python runs, but no replica does.
        return Role.CROSS_REPLICA if context.graph is None and context.replica is None else scope.role

    @property
    def values(self) -> tuple[Any, ...]:
        """Each of this worker's copies: a Variable, or in a graph a tensor."""
        group = self._group
        if self._role() is not Role.CROSS_REPLICA and context.graph is not None:
            return tuple(collectives.value_of(group, self._cell.read(), k, True) for k in range(group.local))
        if context.trace is None:
            return tuple(map(self._component, range(group.local)))
        return tuple(values.rows_of(self._cell.copies.read(), values.EVEN))

    def _component(self, index: int) -> Variable:
        component = object.__new__(Variable)
        vars(component).update(
            {key: x for key, x in vars(self).items() if key not in ("_strategy", "_group")}
        )
        component._name = f"{self._shared_name}/replica_{index}:0" if index else self._name
        component._cell = OneCopy(self._cell, index)
        component._cell.owner = component
        return component

    def read_value(self) -> Tensor:
        role, group = self._role(), self._group
        if role is Role.MERGE:
            own = self._cell.read()
            return self._aggregated(own) if self._is_on_read else collectives.value_of(group, own, 0, True)
        if role is not Role.CROSS_REPLICA or not self._is_on_read:
            return self._cell.read()
        self._require_aggregation()
        with setting(recorders=()):
            stack = self._cell.copies.read()
            if self._aggregation is _FIRST:
                return values.rows_of(stack, values.EVEN)[0]
            stack = values.joined(f"a read of {self._cell.label}", group, stack, values.EVEN, None)
            return (math.reduce_sum if self._aggregation is _SUM else math.reduce_mean)(stack, 0)

    def _require_aggregation(self) -> None:
        if self._aggregation is _NONE:
            raise ValueError(
                f"{self._cell.label} is synchronized on read and has no aggregation, so only a replica can "
                "read it. Give it one, or use strategy.experimental_local_results."
            )

    def _concrete(self, action: str) -> np.ndarray:
        with setting(recorders=()):
            return self.read_value()._concrete(action)

    def _aggregated(self, value: Any) -> Any:
        self._require_aggregation()
        group = self._group
        if self._aggregation is not _FIRST:
            return collectives.all_reduce(group, [value], self._aggregation is _MEAN)[0]
        if isinstance(value, IndexedSlices):
            return IndexedSlices(self._aggregated(value.values), self._aggregated(value.indices))
        return collectives.value_of(group, value, 0, False)

    def _agreed(self, value: Any) -> Any:
        """What this copy changes by, when the running code asks for `value`."""
        if isinstance(value, values.PerReplica):
            raise ValueError("A Variable cannot be assigned a PerReplica. Use strategy.reduce on it first.")
        value = value if isinstance(value, IndexedSlices) else convert_to_tensor(value, self.dtype)
        if self._role() is Role.REPLICA and not self._is_on_read and self._aggregation is not _NONE:
            return self._aggregated(value)
        return value

    def _change(self, method: Callable[..., Any], *args: Any) -> Any:
        """Changes the running replica's copy, or from outside them all. They may have come to differ."""
        if self._role() in (Role.REPLICA, Role.UPDATE):
            method(self, *args)
        else:
            self._strategy.extended.update(self, method, args)
        return self._changed()

    def _changed(self) -> Any:
        """What an assignment gives. A replica's must stay its own when `strategy.run` returns it."""
        return self._cell.read() if self._role() is Role.REPLICA else self

    def assign(
        self, value: TensorLike, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Any:
        value = self._agreed(value)
        if self._is_summed_here():  # so that a read gives the value back
            value = math.cast(value / self._group.count, self.dtype)
        super().assign(value)
        return self._changed() if read_value else None

    def _is_summed_here(self) -> bool:
        is_outside = self._role() in (Role.CROSS_REPLICA, Role.MERGE)
        return is_outside and self._is_on_read and self._aggregation is _SUM

    def _update(self, op: str, kernel: Kernel, delta: TensorLike, read_value: bool) -> Any:
        if self._is_summed_here():
            raise ValueError(f"A sync-on-read Variable that sums has no {op} outside a replica. Use assign.")
        result = self._change(Variable._update, op, kernel, self._agreed(delta), False)
        return result if read_value else None

    scatter_add = _scatter_method("scatter_add", can_aggregate=True)
    scatter_sub = _scatter_method("scatter_sub", can_aggregate=True)
    scatter_mul = _scatter_method("scatter_mul", can_aggregate=True)
    scatter_div = _scatter_method("scatter_div", can_aggregate=True)
    scatter_min = _scatter_method("scatter_min")
    scatter_max = _scatter_method("scatter_max")
    scatter_update = _scatter_method("scatter_update")
    batch_scatter_update = _scatter_method("batch_scatter_update")
    scatter_nd_update = _scatter_nd_method("scatter_nd_update")
    scatter_nd_add = _scatter_nd_method("scatter_nd_add")
    scatter_nd_sub = _scatter_nd_method("scatter_nd_sub")
    scatter_nd_min = _scatter_nd_method("scatter_nd_min")
    scatter_nd_max = _scatter_nd_method("scatter_nd_max")

    def _options(self) -> dict[str, Any]:
        return {
            "trainable": self.trainable,
            "name": self._shared_name,
            "constraint": self._constraint,
            "synchronization": self._synchronization,
            "aggregation": self._aggregation,
            "shape": self._shape,
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> "DistributedVariable":
        rows = self._cell.copies.rows()
        with setting(creators=()):
            twin = self.like(Variable(rows[0], **self._options()), self._strategy, self._group)
        twin._cell.copies.set_rows(rows)
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is pickled as an ordinary Variable, since devices cannot be."""
        with outside_traces(), setting(creators=()):
            return copy.copy, (Variable(self.read_value(), **self._options()),)

    def __repr__(self) -> str:
        kind = "SyncOnReadVariable" if self._is_on_read else "MirroredVariable"
        head = f"<{kind} {self._name!r} shape={self._shape} dtype={self.dtype.name}"
        return f"{head}>" if context.trace is not None else f"{head}, copies={self._cell.copies.rows()}>"
