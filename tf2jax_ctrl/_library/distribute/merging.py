"""`merge_call` and `extended.update` inside a replica's graph.

The graph is one replica's, so every replica runs the merged code too. It is made to come out the same on all:
reductions are collectives, and what it takes from a replica or reads of a Variable is the first one's.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context, graph_being_recorded, setting, tracing
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.replicas import Role, Scope
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.node import Node, Subgraph
from tf2jax_ctrl._graph.tensors import is_cell, is_flow
from tf2jax_ctrl._library.distribute import collectives, values
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._program.control.nested import add_nested, reaching_outputs, types_of
from tf2jax_ctrl._runtime.interpreter import Bound


class _Step(threading.local):
    builder: GraphBuilder | None = None  # that of the replica's graph, while it is being recorded
    shared: list[
        Tensor
    ] = []  # the tensors there that are the same on every replica, as a merge's results are


step = _Step()


def is_replicas_own(value: Any) -> bool:
    """Whether a tensor was made by the replica's code, and not around it."""
    frame = value._frame if isinstance(value, Tensor) else None
    if frame is None or any(value is x for x in step.shared):
        return False
    return step.builder is None or step.builder.encloses(frame)


class Own(values.DistributedValues, CompositeTensor):
    """A PerReplica as a recorded `merge_call` sees it. It holds just the running replica's value."""

    def __init__(self, group: Group, own: Any) -> None:
        self._group, self.own = group, own

    @property
    def values(self) -> tuple[Any, ...]:
        layout, tensors = packing.pack(self.own)
        return tuple(
            layout.rebuild([collectives.value_of(self._group, x, k, True) for x in tensors])
            for k in range(self._group.local)
        )

    @property
    def _type_spec(self) -> "_OwnSpec":
        return _OwnSpec(self._group, composites.type_spec_from_value(self.own))


class _OwnSpec(TypeSpec):
    value_type = Own

    def __init__(self, group: Group, spec: TypeSpec) -> None:
        self._group, self._spec = group, spec

    def _serialize(self) -> tuple[Any, ...]:
        return self._group, self._spec

    @property
    def _component_specs(self) -> TypeSpec:
        return self._spec

    def _to_components(self, value: Own) -> Any:
        return value.own

    def _from_components(self, components: Any) -> Own:
        return Own(self._group, components)


def unwrapped(nest: Any) -> Any:
    return values.replacing(Own, lambda x: x.own, nest)


def record(builder: GraphBuilder, scope: Scope, fn: Callable[[], Any]) -> tuple[Subgraph, Any]:
    """The graph of `fn`, and a function from that graph's outputs to `fn`'s result."""
    layouts = []

    def flat() -> list[Tensor]:
        with setting(distribution=scope):
            leaves, structure = composites.flatten(fn())
        layout, tensors = packing.pack_leaves(structure, leaves)
        layouts.append(layout)
        return tensors

    return builder.record(flat), layouts[0].rebuild


def _add(op: OpDef, function: Subgraph) -> list[Any]:
    types, sources = types_of(function.graph.outputs), reaching_outputs(function)
    return add_nested(op, {"function": function}, types, None, sources, [function], Effects.READS)


def add_merge(strategy: Any, group: Group, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Records `merge_call`."""
    passed: list[Tensor] = []

    def wrapped(value: Any) -> Any:
        if not any(map(is_replicas_own, values.components(value))):
            return value
        # A tensor of its own, in case the function closes over this one too.
        layout, tensors = packing.pack(value)
        twins = [graph_being_recorded().capture(apply(kernels.identity, x)) for x in tensors]
        passed.extend(twins)
        return Own(group, layout.rebuild(twins))

    def taken_in(value: Any) -> Any:
        if any(value is x for x in passed) or is_cell(value) or is_flow(value) or value._known:
            return value
        is_own = is_replicas_own(graph_being_recorded().original(value))
        return collectives.value_of(group, value, 0, True) if is_own else value

    args, kwargs = values.replacing(Tensor | CompositeTensor, wrapped, (args, kwargs))
    builder, scope = GraphBuilder("merge_call", is_body=True), Scope(strategy, Role.MERGE)
    function, rebuild = record(builder, scope, lambda: fn(strategy, *args, **kwargs))
    _nodes_to_run_once(function.graph.nodes)  # for its refusal
    result = rebuild(_add(MERGE, Subgraph(function.graph, tuple(map(taken_in, function.captures)))))
    values.replacing(Tensor, step.shared.append if step.builder else id, result)
    return unwrapped(result)


def add_for_each(scope: Scope, group: Group, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Records a call for each replica from within a `merge_call`."""
    args, kwargs = unwrapped((args, kwargs))
    builder = GraphBuilder("for_each_replica", is_body=True)
    function, rebuild = record(builder, scope, lambda: fn(*args, **kwargs))
    return values.replacing(
        Tensor | CompositeTensor, functools.partial(Own, group), rebuild(_add(EACH, function))
    )


def writes_one_copy(node: Node) -> bool:
    return any(not x._cell.is_distributed for x in passes.written_cells(node))


def _has_outside_effects(node: Node) -> bool:
    """Whether it does, for all replicas, something that must not be done by each."""
    if node.op is EACH:
        return False
    if node.subgraphs and Effects.PYTHON not in node.op.effects:
        return any(_has_outside_effects(x) for each in node.subgraphs for x in each.graph.nodes)
    return bool(node.effects & (Effects.EXTERNAL | Effects.PYTHON | Effects.RANDOM)) or writes_one_copy(node)


def _needs_each_replica(node: Node) -> bool:
    if any(x.op is EACH or x.op in collectives.COLLECTIVES for x in passes.walk([node])):
        return True
    return any(x._cell.is_distributed for x in passes.written_cells(node))


def _nodes_to_run_once(nodes: Sequence[Node]) -> list[Node]:
    once = list(filter(_has_outside_effects, nodes))
    for node in filter(_needs_each_replica, once):
        raise NotImplementedError(
            f"{node.site}: in merge_call, one loop, branch or tf.function cannot both work on the replicas "
            "and print, draw or assign to an ordinary Variable. Put the two in separate ones."
        )
    return once


def _merge(function: Bound) -> list[Any]:
    program, replica = function.program, context.replica
    if "once" not in program.plans:
        program.plans["once"] = {node.serial for node in _nodes_to_run_once(program.graph.nodes)}
    if not (once := program.plans["once"]):
        return function((), is_body=False)
    if tracing() or replica is None:
        raise DynamicShapeError("merge_call prints, draws or assigns to an ordinary Variable")

    def for_all(run: Callable[[list[Any]], Any], given: list[Any]) -> Any:
        return replica.meet("merge_call", given, lambda everyones: run(everyones[0]))

    slots = program.slots((), function.captures)
    for instruction in program.instructions:
        is_once = instruction.node.serial in once
        instruction.step(slots, instead=functools.partial(for_all, instruction.run) if is_once else None)
    return [slots[k] for k in program.outputs]


def _each(function: Bound) -> list[Any]:
    return function((), is_body=False)


MERGE = register(OpDef("distribute.merge_call", _merge))
EACH = register(OpDef("distribute.for_each_replica", _each))
