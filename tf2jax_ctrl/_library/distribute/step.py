"""The node of `strategy.run`: how it is recorded, and which way it runs."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import cachetools
import numpy as np

from tf2jax_ctrl._base import _config, _errors, _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import history
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, setting, tracing
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.replicas import Role, Scope
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import ops, passes
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.tensors import is_small
from tf2jax_ctrl._library.distribute import collectives, merging, turns, values
from tf2jax_ctrl._library.distribute.group import Group
from tf2jax_ctrl._library.distribute.values import PerReplica
from tf2jax_ctrl._program.control.nested import add_nested
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.executor import Executor
from tf2jax_ctrl._runtime.interpreter import Bound
from tf2jax_ctrl._runtime.segments import MOST_SHAPES

_TURN = 50  # what a replica's thread costs, in the compile policy's units


def refuse_tapes() -> None:
    if not all(isinstance(recorder, history.History) for recorder in context.recorders):
        raise NotImplementedError(
            "No gradient goes through strategy.run. Open the GradientTape inside the function that it runs."
        )


def add_step(scope: Scope, group: Group, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Records `fn` once, for all replicas. A result is a PerReplica unless they must all have the same."""
    builder, parts = GraphBuilder("replica", is_body=True), list[Tensor]()
    results: list[Any] = []  # the structure, then the leaves, with a spec for each that differs by replica
    shared: list[bool] = []

    def placeholder(value: PerReplica) -> Any:
        values.require_own(group, value)
        parts.extend(own := value._parts)
        rows = [builder.placeholder(values.row_shape(*pair), pair[0].dtype) for pair in values.pairs(own)]
        return values.rebuilt(value._type_spec._value_spec, rows)

    def replica() -> list[Tensor]:
        own_args, own_kwargs = values.replacing(PerReplica, placeholder, (args, kwargs))
        leaves, structure = _nest.flatten(fn(*own_args, **own_kwargs))
        results.append(structure)
        outputs: list[Tensor] = []
        for leaf in leaves:
            tensors = values.components(leaf)
            is_output = any(builder.encloses(x._frame) for x in tensors)
            results.append(
                _Output(composites.type_spec_from_value(leaf), len(tensors)) if is_output else leaf
            )
            shared.append(group.local == 1 or not any(map(merging.is_replicas_own, tensors)))
            outputs += tensors if is_output else ()
        return outputs

    # The stacks must be made before the replica's graph is entered.
    args, kwargs = values.replacing(PerReplica, _as_parts, (args, kwargs))
    outer = dict(vars(merging.step))
    vars(merging.step).update(builder=builder, shared=[])
    try:
        function, _ = merging.record(builder, scope, replica)
    finally:
        vars(merging.step).clear()
        vars(merging.step).update(outer)
    types = [each for x in function.graph.outputs for each in values.part_types(group, x)]
    # With `needs_tape` it stays out of compiled code while a tape is open, so that it can refuse the tape.
    arguments = {"function": function, "parts": parts, "strategy": scope.strategy, "needs_tape": True}
    has_peers = group.workers > 1 and scope.role is Role.REPLICA
    effects = Effects.READS | (Effects.EXTERNAL if has_peers else Effects.NONE)
    made = iter(add_nested(_RUN, arguments | {"has_peers": has_peers}, types, None, (), [function], effects))

    def result(leaf: Any, is_shared: bool) -> Any:
        if not isinstance(leaf, _Output):
            return leaf
        value = PerReplica(group, parts=[next(made) for _ in range(2 * leaf.count)], like=leaf.spec)
        return value.values[0] if is_shared else value

    return results[0].unflatten(list(map(result, results[1:], shared)))


@dataclasses.dataclass
class _Output:
    spec: Any
    count: int  # of its tensors


def _as_parts(value: PerReplica) -> PerReplica:
    return PerReplica(value._group, parts=value._parts, like=value._type_spec._value_spec)


def _may_wait_for_ever(node: Node, is_merged: bool = False) -> bool:
    """Whether it has a collective that only some replicas may reach, which would hang a mesh."""
    if not node.subgraphs:
        return False
    if node.op in (merging.MERGE, merging.EACH):
        is_merged = node.op is merging.MERGE
    elif "loop" in node.attrs or not (is_merged or node.op is ops.CALL or "grad_fn" in node.attrs):
        return any(x.op in collectives.COLLECTIVES for x in passes.walk([node]))
    return any(_may_wait_for_ever(x, is_merged) for each in node.subgraphs for x in each.graph.nodes)


def _obstacle_in(nodes: Sequence[Node]) -> str | None:
    for node in nodes:
        if Effects.HOST in node.effects:
            reason = passes.break_reason(node)
            return f"{reason.cause} ({reason.site})"
        if Effects.EXTERNAL in node.effects:
            return f"the replicas print or call back, in order ({node.site})"
        if merging.writes_one_copy(node):
            return f"they assign to a Variable that was made outside the strategy's scope ({node.site})"
        if _may_wait_for_ever(node):
            return f"a loop or a branch that may differ between them holds a collective ({node.site})"
    return None


@dataclasses.dataclass
class _Shapes:
    """What a step that runs by itself knows of one set of shapes."""

    obstacle: str | None = None
    compiled: Any = None
    work: int = 0


class _Plan:
    """What is known of one step."""

    def __init__(self, function: Bound) -> None:
        graph = function.program.graph
        self.obstacle, self.cost = _obstacle_in(graph.nodes), passes.cost_of(graph)
        self.compile_cost = policy.compile_cost(self.cost, len(policy.control_flow(graph.nodes)), False)
        self.is_apart = False  # one call has broken the graph here, so no later one compiles with the rest
        self.shapes: cachetools.LRUCache[Hashable, _Shapes] = cachetools.LRUCache(MOST_SHAPES)


def _run(
    function: Bound, parts: list[Tensor], strategy: Any, needs_tape: bool, has_peers: bool
) -> list[Tensor]:
    refuse_tapes()
    group, plans = strategy.extended._group, function.program.plans
    plan = plans.get("replicas") or plans.setdefault("replicas", _Plan(function))
    obstacle = _obstacle(group, plan, parts)
    with setting(distribution=Scope(strategy, Role.REPLICA)):
        if tracing():
            return _with_the_rest(group, plan, function, parts, obstacle)
        if group.has_mesh and (has_peers or group.workers == 1):
            try:
                return _by_itself(group, plan, function, parts, obstacle)
            except DynamicShapeError as error:
                obstacle = error.cause
        _report(f"runs its {group.count} replicas in turn, as {obstacle or 'it needs no other worker'}")
        return _in_turn(group, plan, function, parts, has_peers)


_RUN = register(OpDef("distribute.run", _run))


def _obstacle(group: Group, plan: _Plan, parts: list[Tensor]) -> str | None:
    if not group.has_mesh:
        return "there is not a device for each" if _config.on_jax() else "this is the NumPy backend"
    return plan.obstacle or (values.UNEVEN if any(sizes._value.size for sizes in parts[1::2]) else None)


def _report(how: str) -> None:
    if context.observer is not None and _errors.running.instruction is not None:
        context.observer.ran_replicas(_errors.running.instruction.site, how)


def _with_the_rest(
    group: Group, plan: _Plan, function: Bound, parts: list[Tensor], obstacle: str | None
) -> list[Tensor]:
    """As a part of the program that is being compiled."""
    try:
        if obstacle or group.workers > 1 or context.trace is None:
            raise DynamicShapeError(f"strategy.run runs by itself, as {obstacle or 'it may wait for others'}")
        from tf2jax_ctrl._library.distribute.mesh import MeshStep

        stacks = MeshStep(group, function, parts[::2], []).trace(parts[::2])
    except (DynamicShapeError, _errors.OpError, ValueError):
        plan.is_apart = True
        raise
    _report(f"compiles for a mesh of {group.count} devices")
    return [x for stack in stacks for x in (stack, Tensor(values.EVEN._value))]


def _by_itself(
    group: Group, plan: _Plan, function: Bound, parts: list[Tensor], obstacle: str | None
) -> list[Tensor]:
    """As a compiled program of its own. DynamicShapeError says why not, before anything has changed."""
    if any(not isinstance(x, Tensor | Cell | None) for x in function.captures):
        obstacle = obstacle or "they share a TensorArray"
    entry, places = (_Shapes(obstacle), []) if obstacle else _staged(group, plan, function, parts)
    own = b"" if entry.obstacle else entry.compiled.signature
    if len({x.item() for x in group.from_all("a step", [np.array(own, object)])}) > 1 or entry.obstacle:
        raise DynamicShapeError(entry.obstacle or "another worker has other shapes, or cannot compile")
    try:
        results = entry.compiled.call(parts[::2], [function.captures[k] for k in places])
    except DynamicShapeError as error:
        entry.obstacle, entry.compiled = error.cause, None
        raise
    _report(f"compiles by itself for a mesh of {group.count} devices")
    return [x for stack in results for x in (stack, values.EVEN)]


def _staged(group: Group, plan: _Plan, function: Bound, parts: list[Tensor]) -> tuple[_Shapes, list[int]]:
    """The step for these shapes, and the places of the captures that it takes."""
    from tf2jax_ctrl._library.distribute.mesh import MeshStep

    places, types = _shared_arguments(function)
    key = (
        repr(([x._value.shape for x in parts], types)),
        *(x for x in function.captures if isinstance(x, Cell)),
    )
    entry = plan.shapes.get(key) or plan.shapes.setdefault(key, _Shapes())
    if entry.compiled or entry.obstacle:
        return entry, places
    if not (policy.compiles_everything() or (plan.is_apart and entry.work)):
        # The graph around it has the first claim to be compiled, so this waits twice as long.
        entry.work += _work(group, plan, parts)
        if entry.work < 2 * plan.compile_cost:
            return _Shapes("these shapes are not yet worth compiling"), places
    try:
        entry.compiled = MeshStep(group, function, parts[::2], places)
    except DynamicShapeError as error:
        entry.obstacle = error.cause
    except (_errors.OpError, ValueError) as error:
        # What comes before the fault must still happen, and a branch is at fault only if it runs.
        entry.obstacle = f"it holds code that fails for these sizes ({error})"
    return entry, places


def _shared_arguments(function: Bound) -> tuple[list[int], list[Any]]:
    """The places of the captures that compiled code takes as arguments, and what it depends on of all."""
    places, types = [], list[Any]()
    for k, (declared, value) in enumerate(zip(function.program.graph.captures, function.captures)):
        if not isinstance(value, Tensor):
            continue
        if (declared._from_shapes or declared._known) and not value.dtype._differentiable and is_small(value):
            types.append(np.asarray(value).tolist())  # it may become a size again
        else:
            places.append(k)
            types.append(value._value.shape)
    return places, types


def _work(group: Group, plan: _Plan, parts: list[Tensor]) -> int:
    return group.local * (plan.cost + _TURN) + policy.element_work(parts, plan.cost)


def _in_turn(
    group: Group, plan: _Plan, function: Bound, parts: list[Tensor], has_peers: bool
) -> list[Tensor]:
    columns = [values.rows_of(*pair) for pair in values.pairs(parts)]
    if context.executor is not None:
        context.executor.work += _work(group, plan, parts)

    def replica(index: int) -> list[Any]:
        outer = context.executor
        with setting(executor=outer and Executor(function.program.graph.name, False, outer.chunked)):
            return function([column[index] for column in columns], is_body=False)

    results = turns.in_turn(group, replica) if has_peers else turns.on_this_worker(group, replica)
    return [x for rows in zip(*results) for x in values.stack_of(group, rows)]
