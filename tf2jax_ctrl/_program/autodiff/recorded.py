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
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType, int32, int64
from tf2jax_ctrl._core.kernel import Linearity, facts_of
from tf2jax_ctrl._core.op import Application, Indices, Taped, depends_on
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes, slices
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._graph.node import STATEFUL, Node
from tf2jax_ctrl._graph.tensors import GraphTensor, Type, is_cell, is_flow
from tf2jax_ctrl._ops.array import IndexedSlices, zeros_like
from tf2jax_ctrl._ops.array import range as arange
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._program.autodiff.backprop import backpropagate, varying_inputs
from tf2jax_ctrl._program.autodiff.sources import shape_now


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
        # Each node, with its inputs and outputs that are in use.
        self._links: list[tuple[Taped, Indices, list[int]]] = []
        for node in reversed(nodes):
            ids = enumerate(map(id, node.outputs))
            used = [j for j, key in ids if key in self.reached and key in self.varying and key not in stopped]
            if used and (wrt := varying_inputs(node, used, self.varying)):
                self.reached.update(id(node.inputs[i]) for i in wrt)
                self._links.append((node, wrt, used))
        self._links.reverse()
        self.nodes = [node for node, _, _ in self._links]

    def tensors(self, given: Sequence[Tensor]) -> list[Tensor]:
        """The floats that a derivative along it may use: `given`, and its nodes' inputs and outputs."""
        values = [*given, *(x for node, _, _ in self._links for x in (*node.inputs, *node.outputs))]
        floats = (x for x in values if isinstance(x, Tensor) and x.dtype._differentiable and not is_cell(x))
        return list({id(x): x for x in floats}.values())

    def add_node(
        self,
        op: OpDef,
        arguments: dict[str, Any],
        types: Sequence[Type],
        tensors: list[Tensor],
        reach: Any,
        effects: Effects = Effects.NONE,
    ) -> list[Tensor]:
        """Appends the derivative, whose outputs have a derivative for `reach` among `tensors`."""
        nodes = [(node, wrt) for node, wrt, _ in self._links if isinstance(node, Node)]
        logs = [node.outputs[0]._frame.log_of(node, wrt) for node, wrt in nodes]
        eager = [
            x
            for x, _, _ in self._links
            if isinstance(x, Application) and type(x.outputs[0]) is not GraphTensor
        ]
        arguments = {"logs": logs, **arguments, "eager": Eager(tuple(eager)) if eager else None}
        # A custom gradient may print, draw or assign.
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


def type_of_key(key: Any) -> Type:
    return (key.owner if isinstance(key, Cell) else key).shape, key.dtype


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
    index_dtypes: Sequence[DType | None] | None = None,
) -> list[Tensor]:
    """The values of each source's gradient, and then the indices of those that have an index dtype."""
    tables = [key for key, dtype in zip(sources, index_dtypes or ()) if dtype]
    gradients = backpropagate(applications_in(logs, eager), targets, seeds, sources, stops, tables)
    values, indices = [], []
    for gradient, key, dtype in zip(gradients, sources, index_dtypes or [None] * len(sources)):
        whole: Any = zeros_for_key(key) if gradient is None else gradient
        if dtype and not isinstance(whole, IndexedSlices):  # the branch that ran has no gather
            whole = whole[:0] if gradient is None else whole
            whole = IndexedSlices(whole, arange(len(whole)))
        values.append(whole.values if dtype else whole)
        indices += [cast(whole.indices, dtype)] if dtype else []
    return values + indices


GRADIENT = register(OpDef("Gradient", _run_gradient))


def gradients_of(
    nodes: Sequence[Any],
    targets: Sequence[Any],
    seeds: Sequence[Tensor],
    sources: Sequence[Any],
    stops: Sequence[Any] = (),
    sparse: bool = False,
) -> list[Any]:
    """`backpropagate`, or the node of a graph that will. With `sparse`, some may be IndexedSlices."""
    if recording() is None:
        return backpropagate(nodes, targets, seeds, sources, stops, sources if sparse else ())
    path = Path(nodes, sources, targets, stops)
    wanted = list({id(x): x for x in sources if id(x) in path.reached and not is_flow(x)}.values())
    if not wanted:
        return [None] * len(sources)
    seeds = [seed for target, seed in zip(targets, seeds) if id(target) in path.varying]
    targets = [target for target in targets if id(target) in path.varying]
    stops = [x for x in stops if isinstance(x, Tensor | Cell)]
    arguments: dict[str, Any] = {"targets": targets, "seeds": seeds, "sources": wanted, "stops": stops}
    tensors, types = path.tensors(seeds), list(map(type_of_key, wanted))
    reach = path.second_order_reach(tensors, targets, seeds, wanted)
    forms = slices.forms_of(path.nodes, targets) if sparse else {}
    tables = {k: form for k, x in enumerate(wanted) if (form := forms.get(id(x)))}
    if tables:
        widths = {k: int64 if form.is_wide else int32 for k, form in tables.items()}
        arguments["index_dtypes"] = tuple(map(widths.get, range(len(wanted))))
        for k, dtype in widths.items():
            types[k] = TensorShape([None]).concatenate(types[k][0][1:]), types[k][1]
            types.append((TensorShape([None]), dtype))
            reach.append(frozenset())
    effects = Effects.HOST if any(form.by_branch for form in tables.values()) else Effects.NONE
    outputs: list[Any] = path.add_node(GRADIENT, arguments, types, tensors, reach, effects)
    for k, indices in zip(tables, outputs[len(wanted) :]):
        dense_shape = shape_now(key.owner if isinstance(key := wanted[k], Cell) else key)
        outputs[k] = IndexedSlices(outputs[k], indices, convert_to_tensor(dense_shape, int32))
    by_source = dict(zip(map(id, wanted), outputs))
    return [by_source.get(id(source)) for source in sources]
