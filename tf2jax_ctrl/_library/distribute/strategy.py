"""`Strategy` and its contexts. What a strategy does is its `extended`'s work, here for just one replica."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core import devices
from tf2jax_ctrl._core.context import Reusable, context, converted, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.replicas import Role, Scope
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.distribute.group import ReduceOp, is_mean
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array import identity

Function = Callable[..., Any]
Keywords = dict[str, Any] | None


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


@dataclasses.dataclass(frozen=True)
class ReplicaContext:
    """What a replica can ask of the others. `options` are hints."""

    strategy: "Strategy"

    @property
    def num_replicas_in_sync(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return self._extended("replica_id_in_sync_group")._replica_number()

    def _extended(self, what: str) -> "StrategyExtended":
        if get_replica_context() != self:
            raise RuntimeError(f"{what} works only in a replica, in the function that strategy.run runs.")
        return self.strategy.extended

    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        """The sum or the mean over all replicas of each tensor in a nest."""
        reduced = self._extended("all_reduce")._all_reduce(nest.flatten(value), is_mean(reduce_op))
        return nest.pack_sequence_as(value, reduced)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """The tensors of all replicas, end to end along `axis`."""
        extended = self._extended("all_gather")
        return nest.map_structure(lambda x: extended._all_gather(convert_to_tensor(x), axis), value)

    def merge_call(self, merge_fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None) -> Any:
        """`merge_fn(strategy, *args, **kwargs)`, once for all replicas, with PerReplica arguments."""
        return self._extended("merge_call")._merge_call(converted(merge_fn), tuple(args), kwargs or {})


class StrategyExtended:
    """With one replica, Variables are ordinary ones and a reduction gives its argument back."""

    _num_replicas_in_sync = 1
    experimental_require_static_shapes = experimental_between_graph = False
    experimental_should_init = should_checkpoint = should_save_summary = True
    _global_batch_size = True  # a batch size counts all replicas' examples; Keras 2 asks

    def __init__(
        self, strategy: "Strategy", names: Sequence[str] = ("/device:CPU:0",), place: bool = False
    ) -> None:
        self._strategy, self._device = strategy, names[0] if place else None
        self.worker_devices = self.parameter_devices = tuple(names)

    def _container_strategy(self) -> "Strategy":
        return self._strategy

    def _in_multi_worker_mode(self) -> bool:
        return False

    def _use_merge_call(self) -> bool:
        return False

    def _entered(self, role: Role) -> contextlib.AbstractContextManager[Any]:
        is_default = self._strategy is _DEFAULT and role is Role.REPLICA
        return setting(distribution=None if is_default else Scope(self._strategy, role))

    def _making_variables(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self._device is None else devices.placing(self._device)

    def colocate_vars_with(self, colocate_with_variable: Any) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def variable_created_in_scope(self, v: Any) -> bool:
        return getattr(v, "_distribute_strategy", None) in (None, self._strategy)

    def value_container(self, value: Any) -> Any:
        return value

    def read_var(self, v: Any) -> Tensor:
        return convert_to_tensor(v)

    def call_for_each_replica(self, fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None) -> Any:
        with self._entered(Role.REPLICA):
            return converted(fn)(*args, **(kwargs or {}))

    def update(
        self, var: Any, fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None, group: bool = True
    ) -> Any:
        """`fn(var, *args, **kwargs)` for each copy of a Variable."""
        result = converted(fn)(var, *args, **(kwargs or {}))
        return result if group else nest.map_structure(lambda leaf: (leaf,), result)

    def reduce_to(self, reduce_op: ReduceOp | str, value: Any, destinations: Any, options: Any = None) -> Any:
        """The reduced value, which any device can use."""
        return self._reduce(value, is_mean(reduce_op), None)

    def batch_reduce_to(
        self, reduce_op: ReduceOp | str, value_destination_pairs: Any, options: Any = None
    ) -> Any:
        return [self.reduce_to(reduce_op, *pair) for pair in value_destination_pairs]

    def _replica_ctx_all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        return ReplicaContext(self._strategy).all_reduce(reduce_op, value)

    def _replica_number(self) -> Tensor:
        return convert_to_tensor(0)

    def _all_reduce(self, values: list[Any], is_mean: bool) -> list[Any]:
        return list(map(identity, values))

    def _all_gather(self, tensor: Tensor, axis: int) -> Tensor:
        return tensor

    def _merge_call(self, fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._entered(Role.CROSS_REPLICA):
            return fn(self._strategy, *args, **kwargs)

    def _reduce(self, value: Any, is_mean: bool, axis: int | None) -> Any:
        return value if axis is None else (math.reduce_mean if is_mean else math.reduce_sum)(value, axis)

    def _gather(self, value: Any, axis: int) -> Any:
        return convert_to_tensor(value)

    def _local_results(self, value: Any) -> tuple[Any, ...]:
        return (value,)

    def _distribute_dataset(self, dataset: Any) -> Any:
        return dataset

    def _distribute_datasets(self, dataset_fn: Function) -> Any:
        return dataset_fn(InputContext())

    def _distribute_values(self, value_fn: Function) -> Any:
        return value_fn(ValueContext())


class Strategy:
    """Runs a function on each of its replicas. Every `options` argument is a hint."""

    cluster_resolver: Any = None
    _should_use_with_coordinator = False  # Keras 2 asks

    def __init__(self, extended: StrategyExtended | None = None) -> None:
        if extended is not None:
            self.extended = extended

    @functools.cached_property
    def extended(self) -> StrategyExtended:
        return StrategyExtended(self)

    @property
    def num_replicas_in_sync(self) -> int:
        return self.extended._num_replicas_in_sync

    def scope(self) -> contextlib.AbstractContextManager["Strategy"]:
        """A block in which new Variables have a copy for each replica."""
        return Reusable(self._scope)

    @contextlib.contextmanager
    def _scope(self) -> Iterator["Strategy"]:
        if get_strategy() not in (_DEFAULT, self):
            raise RuntimeError("This scope is inside that of another tf.distribute.Strategy. Use just one.")
        with contextlib.ExitStack() as stack:
            if get_strategy() is not self:
                stack.enter_context(self.extended._entered(Role.CROSS_REPLICA))
            stack.enter_context(self.extended._making_variables())
            yield self

    def run(
        self, fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None, options: Any = None
    ) -> Any:
        """`fn` on each replica, which gets its own part of every PerReplica among the arguments."""
        if not isinstance(args, list | tuple):
            raise ValueError(f"strategy.run: args must be a list or a tuple, not a {type(args).__name__}.")
        with self._scope():
            return self.extended.call_for_each_replica(fn, args, kwargs)

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None = None) -> Any:
        """The sum or the mean over the replicas, and over `axis` too unless that is None."""
        return nest.map_structure(lambda x: self.extended._reduce(x, is_mean(reduce_op), axis), value)

    def gather(self, value: Any, axis: int) -> Any:
        """The replicas' tensors, end to end along `axis`."""
        return nest.map_structure(lambda x: self.extended._gather(x, axis), value)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The value of each of this worker's replicas, or just `value` if they share it."""
        return self.extended._local_results(value)

    unwrap = experimental_local_results

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """A dataset whose every batch is divided among the replicas."""
        return self.extended._distribute_dataset(dataset)

    def distribute_datasets_from_function(self, dataset_fn: Function, options: Any = None) -> Any:
        """A dataset that gives each replica a batch of its own from this worker's `dataset_fn(context)`."""
        return self.extended._distribute_datasets(dataset_fn)

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_distribute_values_from_function(self, value_fn: Function) -> Any:
        return self.extended._distribute_values(value_fn)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Strategy":
        """A copy of a model belongs to the same strategy."""
        return self


class OneDeviceStrategy(Strategy):
    """One replica, which runs under `tf.device(device)`."""

    def __init__(self, device: str) -> None:
        super().__init__(StrategyExtended(self, [devices.full_name(device)], place=True))


_DEFAULT = Strategy()


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or the default one."""
    return _DEFAULT if context.distribution is None else context.distribution.strategy


def has_strategy() -> bool:
    """Whether this is the scope of a strategy other than the default one."""
    return get_strategy() is not _DEFAULT


def in_cross_replica_context() -> bool:
    return context.distribution is not None and context.distribution.role is not Role.REPLICA


def get_replica_context() -> ReplicaContext | None:
    """The replica, or None between a strategy's `scope()` and its `run()`."""
    return None if in_cross_replica_context() else ReplicaContext(get_strategy())


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Enters the scope of `strategy` for good, or with None leaves the one that this has entered."""
    if get_strategy() is not next(iter(_lasting), _DEFAULT):
        raise RuntimeError("experimental_set_strategy cannot be called inside a strategy's scope.")
    if _lasting:
        _lasting.popitem()[1].close()
    if strategy is not None:
        _lasting[strategy] = contextlib.ExitStack()
        _lasting[strategy].enter_context(strategy.scope())


_lasting: dict[Strategy, contextlib.ExitStack] = {}
