"""`Group`: a strategy's replicas, with the devices and the workers that they are on."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.xp import Array
from tf2jax_ctrl._library.distribute import workers


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


def is_mean(reduce_op: ReduceOp | str) -> bool:
    return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op) is ReduceOp.MEAN


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Group:
    """Every worker has `local` replicas, and holds only their rows of any array."""

    local: int
    devices: tuple[Any, ...] = ()  # JAX's device for each of those, or none if there are too few
    workers: int = 1
    worker: int = 0
    all_devices: tuple[Any, ...] = ()  # those of every worker

    @property
    def count(self) -> int:
        return self.local * self.workers

    @property
    def numbers(self) -> range:
        """Those of this worker's replicas."""
        return range(self.worker * self.local, (self.worker + 1) * self.local)

    @property
    def has_mesh(self) -> bool:
        return bool(self.devices) and _config.on_jax()

    def sharding(self) -> Any:
        from tf2jax_ctrl.backend._jax import replicas

        return replicas.sharding(self.devices, True)

    def placed(self, stack: np.ndarray) -> Array:
        """The array, with each row on its replica's device if there is such."""
        if not self.has_mesh or stack.dtype.hasobject:
            return stack
        with runtime().evaluating():
            return runtime().jax.device_put(stack, self.sharding())

    def from_all(self, purpose: str, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The arrays of every worker, in order. All workers must call it, for the same purpose."""
        return list(arrays) if self.workers == 1 else workers.exchange(purpose, arrays)

    def __repr__(self) -> str:
        return f"<{self.count} replicas>"


class Replica:
    """The replica whose ops are running. This one runs alone, as in `extended.update`."""

    def __init__(self, group: Group, index: int) -> None:
        self.group, self.index = group, index  # among this worker's

    def meet(self, purpose: str, value: Any, combine: Callable[[list[Any]], Any]) -> Any:
        """`combine` of the values of all this worker's replicas, which is called once."""
        raise RuntimeError(f"{purpose} needs all replicas. Call it in the function that strategy.run runs.")


class OnMesh(Replica):
    """Stands for every replica, while their one program is traced."""

    def __init__(self, group: Group) -> None:
        super().__init__(group, 0)
        self.collectives: list[Any] = []  # what has been traced, which every worker's program must share
