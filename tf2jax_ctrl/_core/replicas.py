"""What ops need to know of `tf.distribute`: whose code is running, and on which replica."""

import enum
import threading
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.xp import Array

_FIRST = np.zeros((), np.int32)


class Role(enum.StrEnum):
    CROSS_REPLICA = enum.auto()  # in a strategy's scope, for all replicas at once
    REPLICA = enum.auto()  # in the function that `strategy.run` runs
    UPDATE = enum.auto()  # in `extended.update`, which changes each copy of a Variable by itself
    MERGE = enum.auto()  # in a `merge_call` that is being recorded as a part of a replica's graph


class Scope(NamedTuple):
    """Variables read differently in each, so a `tf.function` has a trace for each."""

    strategy: Any
    role: Role


class _NumberCell(Cell):
    """The number of the running replica, an int32 scalar. Each thread has its own."""

    is_gated = False
    _local = threading.local()

    @property
    def value(self) -> Array:
        return getattr(self._local, "value", _FIRST)

    @value.setter
    def value(self, value: Array) -> None:
        self._local.value = value


REPLICA = _NumberCell(_FIRST, "the replica's number")


def replicas_in_sync() -> int:
    return 1 if context.distribution is None else int(context.distribution.strategy.num_replicas_in_sync)
