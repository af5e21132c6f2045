"""The strategies that a program makes, which differ in where they find their devices."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _config, _moved
from tf2jax_ctrl._core import devices as known
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._library.distribute.clusters import ClusterResolver, TFConfigClusterResolver
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._library.distribute.replicated import ReplicatedExtended
from tf2jax_ctrl._library.distribute.strategy import Strategy, StrategyExtended

__getattr__ = _moved.forwarding(__name__, "tf2jax_ctrl._library.distribute.strategy")


def _accelerators_or_cpu() -> list[str]:
    return known.logical("GPU") or known.logical("TPU") or ["/device:CPU:0"]


class _Mirroring(Strategy):
    def _start(self, names: Sequence[Any], workers: int = 1, worker: int = 0) -> None:
        names = list(map(known.full_name, names))
        if len(set(names)) < len(names):
            raise ValueError(f"A strategy cannot have one device twice, as in {names}.")
        if len(names) * workers == 1:
            return super().__init__(
                StrategyExtended(self, names, place=names[0] != known.full_name(_accelerators_or_cpu()[0]))
            )
        own = tuple(map(known.find, names)) if _config.on_jax() else ()
        if None in own or len(set(own)) < len(names) or len({device.platform for device in own}) > 1:
            own = ()
        everyones = own if workers == 1 else _of_all_workers(Group(len(names), own, workers, worker))
        group = Group(len(names), everyones and own, workers, worker, everyones)
        return super().__init__(ReplicatedExtended(self, names, group))


def _of_all_workers(group: Group) -> tuple[Any, ...]:
    """Every worker's devices in order, or none if some worker has too few."""
    told = group.from_all(
        "a new strategy", [np.array([group.local, *(x.id for x in group.devices)], np.int64)]
    )
    if len(counts := {int(each[0]) for each in told}) > 1:
        raise ValueError(
            f"Every worker must have the same number of devices, but they have {sorted(counts)}."
        )
    if any(len(each) == 1 for each in told):
        return ()
    by_id = {device.id: device for device in runtime().jax.devices(group.devices[0].platform)}
    return tuple(by_id[number] for each in told for number in each[1:].tolist())


class MirroredStrategy(_Mirroring):
    """A replica on each of `devices`: by default every GPU, or else the CPU. `cross_device_ops` is a hint."""

    def __init__(self, devices: Sequence[Any] | None = None, cross_device_ops: Any = None) -> None:
        if devices is not None and not len(devices):
            raise ValueError("MirroredStrategy needs at least one device. Pass None for all that there are.")
        self._start(_accelerators_or_cpu() if devices is None else devices)


class MultiWorkerMirroredStrategy(_Mirroring):
    """A replica on each GPU, or else on the CPU, of each worker. Every worker runs the same program."""

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        self.cluster_resolver = cluster_resolver or TFConfigClusterResolver()
        if not isinstance(self.cluster_resolver, ClusterResolver):
            raise ValueError(f"cluster_resolver must be a ClusterResolver, not {cluster_resolver!r}.")
        place = self.cluster_resolver._join()
        self._start(_accelerators_or_cpu(), *place)


class OlderMultiWorkerMirroredStrategy(MultiWorkerMirroredStrategy):
    """The same, with the arguments that it has in `tf.distribute.experimental`."""

    def __init__(self, communication: Any = None, cluster_resolver: Any = None) -> None:
        super().__init__(cluster_resolver)


class TPUStrategy(_Mirroring):
    """A replica on each TPU core of each host, or with no TPU on each of JAX's devices."""

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        if experimental_device_assignment is not None or experimental_spmd_xla_partitioning:
            raise NotImplementedError("A replica cannot span several cores. Shard the model with JAX's mesh.")
        self.cluster_resolver = tpu_cluster_resolver
        place = (1, 0) if tpu_cluster_resolver is None else tpu_cluster_resolver._join()
        self._start(known.logical("TPU") or known.logical("GPU") or known.logical("CPU"), *place)


class _OutOfScope(Strategy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            f"{type(self).__name__} is out of scope for tf2jax_ctrl, where every replica has a copy of each "
            "Variable. Use MirroredStrategy or MultiWorkerMirroredStrategy."
        )


class ParameterServerStrategy(_OutOfScope):
    """Can be named and subclassed, but not made."""


class CentralStorageStrategy(_OutOfScope):
    """Can be named and subclassed, but not made."""


# Hints. XLA chooses how replicas communicate.


class CrossDeviceOps:
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...


class ReductionToOneDevice(CrossDeviceOps): ...


class NcclAllReduce(CrossDeviceOps): ...


class HierarchicalCopyAllReduce(CrossDeviceOps): ...


class CommunicationImplementation(enum.Enum):
    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


class CommunicationOptions(NamedTuple):
    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO


class RunOptions(NamedTuple):
    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


class InputOptions(NamedTuple):
    experimental_fetch_to_device: bool | None = None
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1
    experimental_prefetch_to_device: bool | None = None
