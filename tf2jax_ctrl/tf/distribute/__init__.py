"""`tf.distribute`."""

from tf2jax_ctrl._library.distribute.datasets import DistributedDataset, DistributedIterator
from tf2jax_ctrl._library.distribute.group import ReduceOp
from tf2jax_ctrl._library.distribute.strategies import (
    CrossDeviceOps,
    HierarchicalCopyAllReduce,
    InputOptions,
    MirroredStrategy,
    MultiWorkerMirroredStrategy,
    NcclAllReduce,
    ParameterServerStrategy,
    ReductionToOneDevice,
    RunOptions,
    TPUStrategy,
)
from tf2jax_ctrl._library.distribute.strategy import (
    InputContext,
    OneDeviceStrategy,
    ReplicaContext,
    Strategy,
    StrategyExtended,
    experimental_set_strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
from tf2jax_ctrl._library.distribute.values import DistributedValues
from tf2jax_ctrl.tf.distribute import cluster_resolver, experimental

__all__ = [
    "CrossDeviceOps",
    "DistributedDataset",
    "DistributedIterator",
    "DistributedValues",
    "HierarchicalCopyAllReduce",
    "InputContext",
    "InputOptions",
    "MirroredStrategy",
    "MultiWorkerMirroredStrategy",
    "NcclAllReduce",
    "OneDeviceStrategy",
    "ParameterServerStrategy",
    "ReduceOp",
    "ReductionToOneDevice",
    "ReplicaContext",
    "RunOptions",
    "Strategy",
    "StrategyExtended",
    "TPUStrategy",
    "cluster_resolver",
    "experimental",
    "experimental_set_strategy",
    "get_replica_context",
    "get_strategy",
    "has_strategy",
    "in_cross_replica_context",
]
