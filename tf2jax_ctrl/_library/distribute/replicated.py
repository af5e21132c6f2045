"""What a strategy does when it has several replicas."""

import collections
import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.context import context, converted, setting, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.replicas import Role, Scope
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.specs import DenseSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._library.distribute import collectives, datasets, merging, step, turns, values
from tf2jax_ctrl._library.distribute.group import Group, ReduceOp, Replica, is_mean
from tf2jax_ctrl._library.distribute.merging import Own
from tf2jax_ctrl._library.distribute.strategy import (
    Function,
    InputContext,
    Keywords,
    Strategy,
    StrategyExtended,
    ValueContext,
)
from tf2jax_ctrl._library.distribute.values import PerReplica
from tf2jax_ctrl._library.distribute.variables import DistributedVariable
from tf2jax_ctrl._library.io.summaries import writing
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import IndexedSlices
from tf2jax_ctrl._program.function.function import Function as TracedFunction


class ReplicatedExtended(StrategyExtended):
    def __init__(self, strategy: Strategy, names: Sequence[str], group: Group) -> None:
        super().__init__(strategy, names)
        self._group, self._num_replicas_in_sync = group, group.count
        self.num_hosts, self.num_replicas_per_host = group.workers, group.local
        self.should_checkpoint = self.should_save_summary = group.worker == 0

    def _in_multi_worker_mode(self) -> bool:
        return self._group.workers > 1

    def _use_merge_call(self) -> bool:
        return True

    def _role(self) -> Role:
        scope = context.distribution
        is_own = scope is not None and scope.strategy is self._strategy
        is_running = context.graph is not None or context.replica is not None
        return scope.role if scope is not None and is_own and is_running else Role.CROSS_REPLICA

    def _require_cross_replica(self, what: str) -> None:
        if self._role() in (Role.REPLICA, Role.UPDATE):
            raise RuntimeError(
                f"{what} cannot be called in a replica. Use tf.distribute.get_replica_context(), with its "
                "all_reduce, all_gather or merge_call."
            )

    # Variables

    def _create(self, next_creator: Function, **kwargs: Any) -> Variable:
        plain = next_creator(**kwargs)
        return (
            DistributedVariable.like(plain, self._strategy, self._group)
            if isinstance(plain, Variable)
            else plain
        )

    def _making_variables(self) -> contextlib.AbstractContextManager[Any]:
        creators = context.creators
        return setting(creators=creators if self._create in creators else (self._create, *creators))

    def variable_created_in_scope(self, v: Any) -> bool:
        return getattr(v, "_distribute_strategy", None) is self._strategy

    def update(
        self, var: Any, fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None, group: bool = True
    ) -> Any:
        role, kwargs = self._role(), kwargs or {}
        if role is Role.REPLICA:
            return self._merge_call(lambda _, x, y: self.update(var, fn, x, y, group), (args, kwargs), {})
        each = functools.partial(converted(fn), var)
        # An ordinary Variable has one copy. A library's wrapper may stand for a distributed one.
        if role is Role.UPDATE or (isinstance(var, Variable) and not isinstance(var, DistributedVariable)):
            result = each(*args, **kwargs)
        elif recording() is not None:
            result = self._recorded(Role.UPDATE, each, args, kwargs)
        else:
            result = self._each_copy(each, args, kwargs)
        return result if group else nest.map_structure(self._local_results, result)

    def _each_copy(self, fn: Function, args: Any, kwargs: Any) -> Any:
        self._require_eager("extended.update")
        results = []
        for index, (own_args, own_kwargs) in enumerate(values.for_each_replica(self._group, (args, kwargs))):
            with turns.running_as(Replica(self._group, index)), self._entered(Role.UPDATE):
                results.append(fn(*own_args, **own_kwargs))
        return values.regrouped(self._group, results)

    # Replicas

    def _require_eager(self, what: str) -> None:
        if tracing():
            raise DynamicShapeError(f"{what} cannot be traced here, but only by tf.function")

    def call_for_each_replica(self, fn: Function, args: Sequence[Any] = (), kwargs: Keywords = None) -> Any:
        self._require_cross_replica("strategy.run")
        if self._role() is not Role.MERGE:
            step.refuse_tapes()
        if isinstance(fn, TracedFunction) and _config.on_jax() and not context.in_function:
            return self._whole(getattr(fn, "_function", fn))(tuple(args), kwargs or {})
        return self._run(fn, tuple(args), kwargs or {})

    def _whole(self, fn: TracedFunction) -> TracedFunction:
        """A tf.function that runs `fn` on all replicas, so that they compile as one."""
        wrappers = vars(fn).setdefault("_on_replicas", {})
        if self not in wrappers:
            wrappers[self] = TracedFunction(functools.partial(self._run, fn), None, False, None, fn._relaxes)
        return wrappers[self]  # type: ignore[no-any-return]

    def _run(self, fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if recording() is not None:
            return self._recorded(Role.REPLICA, converted(fn), args, kwargs)
        self._require_eager("strategy.run")
        given, made = (
            values.for_each_replica(self._group, (args, kwargs)),
            collections.defaultdict[Any, Any](list),
        )

        choices = writing.present_choices()

        def replica(index: int) -> Any:
            creator = functools.partial(_shared_creator, made, collections.Counter[Any](), index)
            with self._entered(Role.REPLICA), setting(creators=(*context.creators, creator)), choices():
                return converted(fn)(*given[index][0], **given[index][1])

        return values.regrouped(self._group, turns.in_turn(self._group, replica))

    def _recorded(self, role: Role, fn: Function, args: Any, kwargs: Any) -> Any:
        add = merging.add_for_each if self._role() is Role.MERGE else step.add_step
        return add(Scope(self._strategy, role), self._group, fn, tuple(args), kwargs)

    def _replica_number(self) -> Tensor:
        return collectives.replica_number()

    def _all_reduce(self, values: list[Any], is_mean: bool) -> list[Any]:
        return collectives.all_reduce(self._group, values, is_mean)

    def _all_gather(self, tensor: Tensor, axis: int) -> Tensor:
        return collectives.all_gather(
            self._group, tensor, collectives.gather_axis("all_gather", tensor.shape, axis)
        )

    def _merge_call(self, fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        group, replica = self._group, context.replica
        if recording() is not None:
            return merging.add_merge(self._strategy, group, fn, args, kwargs)
        self._require_eager("merge_call")
        if replica is None:
            raise RuntimeError("merge_call cannot be used under tf.init_scope. Call it outside that block.")

        def once(everyones: list[Any]) -> list[Any]:
            args, kwargs = values.regrouped(group, everyones)
            with self._entered(Role.CROSS_REPLICA):
                return values.for_each_replica(group, fn(self._strategy, *args, **kwargs))

        return replica.meet("merge_call", (args, kwargs), once)[replica.index]

    # Their results

    def _per_replica(self, value: Any) -> Any:
        """With one replica on each worker, a plain value is that replica's."""
        if isinstance(value, values.DistributedValues) or self._group.local > 1:
            return value
        return Own(self._group, value) if self._role() is Role.MERGE else PerReplica(self._group, [value])

    def _joined(self, what: str, value: PerReplica | Own, axis: int | None) -> Any:
        """The values of all replicas, end to end along `axis`, or with None along a new first one."""
        if isinstance(value, Own):
            own = convert_to_tensor(value.own)
            return collectives.all_gather(self._group, own[None] if axis is None else own, axis or 0)
        values.require_own(self._group, value)
        if context.recorders and value._values:  # a tape may have seen how they were made
            if self._group.workers > 1:
                raise NotImplementedError(
                    f"No gradient goes through {what} of workers. Call it outside the tape."
                )
            return array.stack(value._tensors) if axis is None else array.concat(value._tensors, axis)
        parts = [values.joined(what, self._group, *pair, axis) for pair in values.pairs(value._parts)]
        return parts[0]

    def _reduce(self, value: Any, is_mean: bool, axis: int | None) -> Any:
        self._require_cross_replica("strategy.reduce")
        group, value = self._group, self._per_replica(value)
        if axis is not None and not isinstance(value, values.DistributedValues):  # each replica counts it
            is_merged = self._role() is Role.MERGE
            value = (
                Own(group, convert_to_tensor(value))
                if is_merged
                else PerReplica(group, [value] * group.local)
            )
        if isinstance(value, DistributedVariable):
            value = (
                PerReplica(group, value.values)
                if self._role() is not Role.MERGE
                else Own(group, value._cell.read())
            )
        if not isinstance(value, PerReplica | Own):
            if not is_mean and not (isinstance(value, int | float) and value == 0):
                raise ValueError(
                    "strategy.reduce cannot SUM a value that is not a PerReplica, since all replicas share "
                    "it. Use MEAN, or pass a result of strategy.run."
                )
            return value
        spec = _value_spec(value)
        if axis is not None and spec.shape.rank == 0 and group.workers > 1:
            axis = None  # Keras asks for the mean of its scalar logs along axis 0
        if axis is None and isinstance(value, Own):
            return collectives.all_reduce(group, [value.own], is_mean)[0]
        if axis is None and spec.value_type is IndexedSlices:
            return self._rows_of_all(value, is_mean)
        if axis is not None and spec.shape.rank is not None:
            axis = collectives.gather_axis("strategy.reduce", spec.shape, axis + spec.shape.rank * (axis < 0))
        joined = self._joined("strategy.reduce", self._dense("strategy.reduce", value), axis)
        total = math.reduce_sum(joined, axis or 0)
        return total / math.cast(array.shape(joined)[axis or 0], total.dtype) if is_mean else total

    def _dense(self, what: str, value: PerReplica | Own) -> PerReplica | Own:
        spec = _value_spec(value)
        if spec.value_type is IndexedSlices and isinstance(value, PerReplica):
            return PerReplica(self._group, list(map(convert_to_tensor, value.values)))
        if not (isinstance(spec, DenseSpec) or spec.value_type is IndexedSlices):
            raise NotImplementedError(
                f"{what} takes dense tensors, not {spec}. Use experimental_local_results."
            )
        return value

    def _rows_of_all(self, value: PerReplica | Own, is_mean: bool) -> IndexedSlices:
        own = value.values
        rows, indices = (
            self._joined("strategy.reduce", PerReplica(self._group, parts), 0)
            for parts in ([x.values for x in own], [x.indices for x in own])
        )
        return IndexedSlices(rows / self._group.count if is_mean else rows, indices, own[0].dense_shape)

    def batch_reduce_to(
        self, reduce_op: ReduceOp | str, value_destination_pairs: Any, options: Any = None
    ) -> Any:
        pairs = list(value_destination_pairs)
        if not all(isinstance(value, Own) for value, _ in pairs):
            return super().batch_reduce_to(reduce_op, pairs)
        return collectives.all_reduce(self._group, [value.own for value, _ in pairs], is_mean(reduce_op))

    def _gather(self, value: Any, axis: int) -> Any:
        self._require_cross_replica("strategy.gather")
        if not isinstance(value := self._per_replica(value), PerReplica | Own):
            return convert_to_tensor(value)
        axis = collectives.gather_axis("strategy.gather", _value_spec(value).shape, axis)
        return self._joined("strategy.gather", self._dense("strategy.gather", value), axis)

    def _local_results(self, value: Any) -> tuple[Any, ...]:
        leaves, structure = _nest.flatten(value)
        columns = {k: x.values for k, x in enumerate(leaves) if isinstance(x, values.DistributedValues)}
        return tuple(
            structure.unflatten([columns[k][index] if k in columns else x for k, x in enumerate(leaves)])
            for index in range(self._group.local)
            if columns
        ) or (value,)

    # Their inputs

    def _distribute_dataset(self, dataset: Any) -> Any:
        return datasets.divided(self._group, dataset)

    def _distribute_datasets(self, dataset_fn: Function) -> Any:
        group = self._group
        return datasets.dealt(group, dataset_fn(InputContext(group.workers, group.worker, group.count)))

    def _distribute_values(self, value_fn: Function) -> Any:
        group = self._group
        return values.regrouped(group, [value_fn(ValueContext(k, group.count)) for k in group.numbers], True)


def _value_spec(value: PerReplica | Own) -> Any:
    return value._type_spec._serialize()[1]


def _shared_creator(
    made: dict[Any, list[Variable]],
    counts: collections.Counter[Any],
    index: int,
    create: Function,
    **kwargs: Any,
) -> Variable:
    """Where the Python runs for each replica, the others get the Variables that the first one has made."""
    name = kwargs.get("name")
    counts[name] += 1
    if index == 0:
        made[name].append(create(**kwargs))
    if counts[name] > len(made[name]):
        raise RuntimeError(
            f"Replica {index} makes a Variable that the first one has not. Make it in the scope."
        )
    return made[name][counts[name] - 1]
