"""Derivatives as nodes of a graph.

While a graph is recorded, a tape sees its nodes, and so knows at once which sources a target depends on. Each
node on that path gets a further output, the log of the kernels that it runs. The derivative is one more node.
It takes those logs, and walks back through them as eager code does.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, graph_being_recorded, setting
from tf2jax_ctrl._core.kernel import Linearity, facts_of
from tf2jax_ctrl._core.op import Application, Indices, Taped, depends_on
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._graph.node import STATEFUL, Node
from tf2jax_ctrl._graph.tensors import GraphTensor, is_cell, is_flow
from tf2jax_ctrl._ops.array import zeros_like
from tf2jax_ctrl._program.autodiff.backprop import backpropagate, varying_inputs


@dataclasses.dataclass(frozen=True, repr=False)
class Eager:
    """The ops on the path that ran before the graph began, where a tape has been opened again inside it."""

    applications: tuple[Application, ...]


class Path:
    """The nodes through which some targets depend on some sources."""

    def __init__(
        self,
        nodes: Sequence[Taped],
        sources: Sequence[Any],
        targets: Sequence[Any],
        stops: Sequence[Any] = (),
    ) -> None:
        self.varying, stopped = depends_on(nodes, sources, stops), set(map(id, stops))
        self.reached = set(map(id, targets))
        self._links: list[
            tuple[Taped, Indices, list[int]]
        ] = []  # each node, and its inputs and outputs in use
        for node in reversed(nodes):
            ids = enumerate(map(id, node.outputs))
            used = [j for j, key in ids if key in self.reached and key in self.varying and key not in stopped]
            if used and (wrt := varying_inputs(node, used, self.varying)):
                self.reached.update(id(node.inputs[i]) for i in wrt)
                self._links.append((node, wrt, used))
        self._links.reverse()

    def tensors(self, given: Sequence[Tensor]) -> list[Tensor]:
        """The floats that a derivative along it may use: `given`, and its nodes' inputs and outputs."""
        values = [*given, *(x for node, _, _ in self._links for x in (*node.inputs, *node.outputs))]
        floats = (x for x in values if isinstance(x, Tensor) and x.dtype._differentiable and not is_cell(x))
        return list({id(x): x for x in floats}.values())

    def add_node(
        self, op: OpDef, arguments: dict[str, Any], like: Sequence[Any], tensors: list[Tensor], reach: Any
    ) -> list[Tensor]:
        """Appends the derivative.

        Its outputs are `like` these, and have a derivative for `reach` among `tensors`.
        """
        nodes = [(node, wrt) for node, wrt, _ in self._links if isinstance(node, Node)]
        logs = [node.outputs[0]._frame.log_of(node, wrt) for node, wrt in nodes]
        eager = [
            x
            for x, _, _ in self._links
            if isinstance(x, Application) and type(x.outputs[0]) is not GraphTensor
        ]
        arguments = {"logs": logs, **arguments, "eager": Eager(tuple(eager)) if eager else None}
        types = [(x.owner.shape if isinstance(x, Cell) else x.shape, x.dtype) for x in like]
        # A custom gradient may print, draw or assign.
        effects = Effects.NONE
        for each in passes.walk(node for node, _ in nodes):
            for subgraph in each.subgraphs if "grad_fn" in each.attrs else ():
                effects |= passes.effects_of(subgraph.graph) & (STATEFUL | Effects.READS)
        cost = 2 + 2 * sum(node.cost for node, _ in nodes)
        return graph_being_recorded().add(
            op, arguments, types, None, effects, through=(tensors, reach), cost=cost
        )

    def second_order_reach(
        self,
        tensors: Sequence[Tensor],
        targets: Sequence[Any],
        seeds: Sequence[Tensor],
        sources: Sequence[Any],
    ) -> list[frozenset[int]]:
        """For each source, those of `tensors` that its gradient has a derivative for."""
        numbers = {id(tensor): k for k, tensor in enumerate(tensors)}
        uses: dict[int, set[int]] = {}  # by the id of a value, what its gradient uses

        def numbered(values: Sequence[Any]) -> set[int]:
            return {numbers[id(x)] for x in values if id(x) in numbers}

        for target, seed in zip(targets, seeds):
            uses.setdefault(id(target), set()).update(numbered([seed]))
        for node, wrt, used in reversed(self._links):
            upstream = set().union(*(uses.get(id(node.outputs[j]), ()) for j in used))
            for i in wrt:
                uses.setdefault(id(node.inputs[i]), set()).update(
                    upstream, numbered(_used_by_gradient(node, i))
                )
        return [frozenset(uses.get(id(source), ())) for source in sources]


def _used_by_gradient(node: Taped, i: int) -> Sequence[Any]:
    linear = Linearity.NONE if node.kernel is None else facts_of(node.kernel).linear
    if linear is Linearity.EACH:
        return [x for k, x in enumerate(node.inputs) if k != i]
    return () if linear is Linearity.JOINT else [*node.inputs, *node.outputs]


def applications_in(logs: Sequence[list[Application]], eager: Eager | None) -> list[Application]:
    """What the nodes ran, in order, with the identities by which open traces have taken in tensors."""
    # The nodes of a compiled segment share one log.
    applications = [x for log in {id(log): log for log in logs}.values() for x in log]
    frame, captures = context.trace, []
    while frame is not None and not isinstance(frame, GraphBuilder):
        taken = [inside for _, inside in frame.captures.values() if inside.dtype._differentiable]
        captures += [inside._node for inside in taken if inside._node is not None]
        frame = frame.parent
    return sorted([*(eager.applications if eager else ()), *captures, *applications], key=lambda x: x.serial)


def zeros_for_key(key: Any) -> Tensor:
    with setting(recorders=()):
        return zeros_like(key.read() if isinstance(key, Cell) else key)


def _run_gradient(
    logs: list[Any],
    targets: list[Any],
    seeds: list[Tensor],
    sources: list[Any],
    stops: list[Any],
    eager: Eager | None,
) -> list[Tensor]:
    gradients = backpropagate(applications_in(logs, eager), targets, seeds, sources, stops)
    return [zeros_for_key(key) if gradient is None else gradient for gradient, key in zip(gradients, sources)]


GRADIENT = register(OpDef("Gradient", _run_gradient))


def gradients_of(
    nodes: Sequence[Any],
    targets: Sequence[Any],
    seeds: Sequence[Tensor],
    sources: Sequence[Any],
    stops: Sequence[Any] = (),
) -> list[Tensor | None]:
    """`backpropagate`, or the node of a graph that will."""
    if recording() is None:
        return backpropagate(nodes, targets, seeds, sources, stops)
    path = Path(nodes, sources, targets, stops)
    wanted = list({id(x): x for x in sources if id(x) in path.reached and not is_flow(x)}.values())
    if not wanted:
        return [None] * len(sources)
    seeds = [seed for target, seed in zip(targets, seeds) if id(target) in path.varying]
    targets = [target for target in targets if id(target) in path.varying]
    stops = [x for x in stops if isinstance(x, Tensor | Cell)]
    arguments, tensors = (
        {"targets": targets, "seeds": seeds, "sources": wanted, "stops": stops},
        path.tensors(seeds),
    )
    outputs = path.add_node(
        GRADIENT, arguments, wanted, tensors, path.second_order_reach(tensors, targets, seeds, wanted)
    )
    by_source = dict(zip(map(id, wanted), outputs))
    return [by_source.get(id(source)) for source in sources]
