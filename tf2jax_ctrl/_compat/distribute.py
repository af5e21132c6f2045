"""`tf.distribute` with one replica: the default strategy and OneDeviceStrategy."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array import identity


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


def _reduce_op(reduce_op: ReduceOp | str) -> ReduceOp:
    return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)


class ValueContext(NamedTuple):
    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class InputContext(NamedTuple):
    """How the input is shared among pipelines and replicas."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, left = divmod(global_batch_size, self.num_replicas_in_sync)
        if left:
            raise ValueError(
                f"A batch of {global_batch_size} cannot be shared by {self.num_replicas_in_sync} replicas."
            )
        return size


class ReplicaContext:
    """The one replica, so a reduction or a gather over replicas gives its argument back."""

    num_replicas_in_sync = 1

    def __init__(self, strategy: "Strategy") -> None:
        self.strategy = strategy

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return convert_to_tensor(0)

    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        _reduce_op(reduce_op)
        return nest.map_structure(identity, value)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        return nest.map_structure(convert_to_tensor, value)

    def merge_call(
        self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with _entering(self.strategy, None):
            return merge_fn(self.strategy, *args, **(kwargs or {}))


class StrategyExtended:
    """What optimizers ask of a strategy, where each Variable has one copy."""

    worker_devices = parameter_devices = ("/device:CPU:0",)
    should_checkpoint = should_save_summary = True

    def colocate_vars_with(self, colocate_with_variable: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        group: bool = True,
    ) -> Any:
        result = fn(var, *args, **(kwargs or {}))
        return result if group else nest.map_structure(lambda leaf: (leaf,), result)

    def variable_created_in_scope(self, v: Any) -> bool:
        return True

    def _in_multi_worker_mode(self) -> bool:
        return False


class Strategy:
    """Runs everything once, where it is called."""

    extended = StrategyExtended()
    num_replicas_in_sync = 1
    cluster_resolver = None
    _should_use_with_coordinator = False  # Keras 2 asks

    def scope(self) -> contextlib.AbstractContextManager["Strategy"]:
        if _current.strategy not in (_DEFAULT, self):
            raise RuntimeError("This scope is inside that of another tf.distribute.Strategy. Use just one.")
        return _entering(self, _current.replica if _current.strategy is self else None)

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        with self.scope(), _entering(self, ReplicaContext(self)):
            return fn(*args, **(kwargs or {}))

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None) -> Any:
        reduce = math.reduce_sum if _reduce_op(reduce_op) is ReduceOp.SUM else math.reduce_mean
        return value if axis is None else reduce(value, axis)

    def gather(self, value: Any, axis: int) -> Any:
        return nest.map_structure(convert_to_tensor, value)

    def experimental_local_results(self, value: Any) -> tuple[Any]:
        return (value,)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        return dataset_fn(InputContext())

    def experimental_distribute_values_from_function(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        return value_fn(ValueContext())


class OneDeviceStrategy(Strategy):
    """The default strategy with a scope of its own. `device` is a hint, as in `tf.device`."""

    def __init__(self, device: str) -> None:
        scopes.device(device)


class _ManyDevices(Strategy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            f"{type(self).__name__}: strategies for several devices are out of scope for tf2jax_ctrl. Use "
            "tf.pfor(..., mesh=) to spread work over devices, or tf.distribute.get_strategy() for one."
        )


class MirroredStrategy(_ManyDevices):
    """Can be named and subclassed, but not made."""


class MultiWorkerMirroredStrategy(_ManyDevices):
    """Can be named and subclassed, but not made."""


class ParameterServerStrategy(_ManyDevices):
    """Can be named and subclassed, but not made."""


class CentralStorageStrategy(_ManyDevices):
    """Can be named and subclassed, but not made."""


class TPUStrategy(_ManyDevices):
    """Can be named and subclassed, but not made."""


_DEFAULT = Strategy()


class _Current(threading.local):
    strategy = _DEFAULT
    replica: ReplicaContext | None = ReplicaContext(_DEFAULT)


_current = _Current()


@contextlib.contextmanager
def _entering(strategy: Strategy, replica: ReplicaContext | None) -> Iterator[Strategy]:
    previous = _current.strategy, _current.replica
    _current.strategy, _current.replica = strategy, replica
    try:
        yield strategy
    finally:
        _current.strategy, _current.replica = previous


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or the default one."""
    return _current.strategy


def has_strategy() -> bool:
    """Whether this is the scope of a strategy other than the default one."""
    return _current.strategy is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    """The replica, or None between a strategy's `scope()` and its `run()`."""
    return _current.replica


def in_cross_replica_context() -> bool:
    return _current.replica is None
