"""The two cells of a distributed Variable: that of all its copies, and that of the running replica's."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.cells import LOCK, Cell
from tf2jax_ctrl._core.context import context, outside_traces, runtime, setting
from tf2jax_ctrl._core.funnel import apply, show
from tf2jax_ctrl._core.op import IDENTITY, Application
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace, custom_tangent
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._library.distribute.turns import Turn


class _StackedOnDemand:
    """The value of copies whose rows were written last. Otherwise the cell has one as any other does."""

    def __get__(self, copies: "Copies | None", owner: type) -> Array:
        if copies is None:
            return self
        with LOCK._lock:
            if "value" not in vars(copies):
                copies.value = copies.group.placed(np.stack([np.asarray(row) for row in copies._rows]))
                copies._rows_of = weakref.ref(copies.value)
            return copies.value


class Copies(Cell):
    """One array with a row on each device, or while replicas take turns a list, whichever is newer."""

    value = _StackedOnDemand()
    _rows_of: Callable[[], Array]  # weakly, or compiled code could never overwrite that array

    def __init__(self, group: Group, value: Array, label: str) -> None:
        self.group = group
        with outside_traces():
            super().__init__(value, label)
        self.set_rows([value] * group.local)

    def rows(self) -> list[Array]:
        with LOCK._lock:
            stack = vars(self).get("value")
            if stack is not None and self._rows_of() is not stack:
                self._rows = [row[0, ...] for row in np.split(np.array(stack), len(stack))]
                self._rows_of = weakref.ref(stack)
            return self._rows

    def set_rows(self, rows: Sequence[Array]) -> None:
        with LOCK._lock:
            self._rows, self._rows_of = list(rows), lambda: None
            vars(self).pop("value", None)


@custom_tangent(lambda xp, primals, tangents, result: tangents[1])
def _for_gradient(xp: Namespace, value: Array, handle: Array) -> Array:
    return value


def _first(xp: Namespace, stack: Array) -> Array:
    return stack[0, ...]


class OwnCopy(Cell):
    """The running replica's copy. Outside the replicas, a read gives the first and a write goes to all."""

    is_distributed = True

    def __init__(self, group: Group, plain: Cell) -> None:
        vars(self).update({name: x for name, x in vars(plain).items() if name != "value"})
        first = group.from_all("a new Variable", [np.asarray(plain.value)])[0]
        self.copies = Copies(group, first, plain.label)
        self.copies.fixed_shape = plain.fixed_shape

    def _index(self) -> int | None:
        replica = context.replica
        return replica.index if replica is not None and replica.group is self.copies.group else None

    @property
    def value(self) -> Array:
        return self.copies.rows()[self._index() or 0]

    @value.setter
    def value(self, value: Array) -> None:
        index, copies = self._index(), self.copies
        if index is None and context.journal is not None:
            context.journal.pop(self, None)  # to undo the write takes every copy's old value
        journal = context.replica.outer_journal if isinstance(context.replica, Turn) else context.journal
        if journal is not None and copies not in journal:
            journal[copies] = copies.value
        copies.set_rows([value if index in (k, None) else row for k, row in enumerate(copies.rows())])

    def _is_compiled_outside(self) -> bool:
        return context.trace is not None and context.graph is None and self._index() is None

    def read(self) -> Tensor:
        if not self._is_compiled_outside():
            return super().read()
        with setting(recorders=()):
            tensor = apply(_first, self.copies.read())
            if self.dtype._differentiable:  # a tape around the call asks for this cell's gradient
                tensor = apply(_for_gradient, tensor, super().read())
        if self.dtype._differentiable:
            show(Application(IDENTITY, [self], [tensor]))
        return tensor

    def write(self, tensor: Tensor) -> None:
        if not self._is_compiled_outside():
            return super().write(tensor)
        group = self.copies.group
        with setting(recorders=()):
            stack = apply(kernels.broadcast_to, tensor, shape=(group.local, *tensor._value.shape))
            if group.has_mesh:
                stack = apply(_divided, stack, sharding=group.sharding())
        return self.copies.write(stack)


class OneCopy(OwnCopy):
    """One chosen copy. A graph reads and writes it on the host, or it would miss changes to all copies."""

    def __init__(self, cell: OwnCopy, index: int) -> None:
        vars(self).update(vars(cell), fixed_shape=False)
        self._chosen = index

    def _index(self) -> int:
        return self._chosen


def _divided(xp: Namespace, stack: Array, *, sharding: Any) -> Array:
    return stack if xp is np else runtime().jax.lax.with_sharding_constraint(stack, sharding)
