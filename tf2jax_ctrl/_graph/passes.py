"""What can be worked out from a graph. Each pass returns its answer, and changes nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.structure.specs import frozen
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import STATEFUL, Input, Node, parts_of
from tf2jax_ctrl._graph.tensors import LOG, GraphTensor, is_cell, stays_on_host


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes and all that are inside them."""
    for node in nodes:
        yield node
        for subgraph in node.subgraphs:
            yield from walk(subgraph.graph.nodes)


def same_nodes(one: Graph, other: Graph) -> bool:
    """Whether two graphs with no subgraphs differ only in their shapes."""

    def outline(graph: Graph) -> list[Any]:
        nodes = [(x.op, [value.name for value in x.inputs], frozen(dict(x.attrs))) for x in graph.nodes]
        return [*nodes, *(x.name for x in graph.outputs)]

    return outline(one) == outline(other)


def effects_of(graph: Graph) -> Effects:
    effects = Effects.NONE
    for each in {node.effects for node in graph.nodes}:
        effects |= each
    return effects & ~Effects.GUARDS


def cost_of(graph: Graph) -> int:
    return sum(node.cost for node in graph.nodes)


def live_nodes(graph: Graph) -> list[Node]:
    """The nodes that the outputs or the effects need."""
    needed, kept = set(map(id, graph.outputs)), []
    for node in reversed(graph.nodes):
        logged = graph.logs.get(node.serial)
        is_wanted = not needed.isdisjoint(map(id, node.outputs)) or (logged and id(logged.value) in needed)
        guards = Effects.GUARDS in node.effects and id(node.inputs[0]) in needed
        if is_wanted or guards or node.effects & STATEFUL:
            kept.append(node)
            needed.update(map(id, node.inputs))
    return kept[::-1]


def operands(node: Node, used_captures: Callable[[Graph], Sequence[bool]] | None = None) -> list[int]:
    """The numbers of the inputs whose values a node needs in order to run."""
    numbers = []
    for part in parts_of(dict(node.attrs)):
        if isinstance(part, Input):
            numbers.append(part.index)
        else:
            used = (used_captures or captures_in_use)(part.graph)
            numbers += [capture.index for capture, flag in zip(part.captures, used) if flag]
    return numbers


def captures_in_use(graph: Graph) -> list[bool]:
    used = {id(node.inputs[i]) for node in graph.nodes for i in operands(node)} | set(map(id, graph.outputs))
    return [id(capture) in used for capture in graph.captures]


def outside_values(node: Node, select: Callable[[Node], Iterable[GraphTensor]]) -> list[GraphTensor]:
    """What `select` picks from a node and from all inside it, as far as those values are its inputs."""
    picked = list(select(node))
    for subgraph in node.subgraphs:
        inner = {id(x) for each in subgraph.graph.nodes for x in outside_values(each, select)}
        pairs = zip(subgraph.graph.captures, subgraph.captures)
        picked += [node.inputs[outer.index] for capture, outer in pairs if id(capture) in inner]
    return picked


def written_cells(node: Node) -> list[GraphTensor]:
    def own(each: Node) -> Iterable[GraphTensor]:
        return filter(is_cell, each.inputs) if Effects.WRITES in each.op.effects else ()

    return outside_values(node, own) if Effects.WRITES in node.effects else []


def late_reads(node: Node) -> list[GraphTensor]:
    """The cells that its custom gradients use, which they must do when the gradient is taken."""
    return outside_values(node, lambda each: filter(is_cell, each.inputs) if "grad_fn" in each.attrs else ())


def needs_tape(node: Node) -> bool:
    """Whether it holds a custom gradient that compiled code could not run as TensorFlow does."""
    return any(each.attrs.get("needs_tape") for each in walk([node]))


class Derivative(NamedTuple):
    logs: list[GraphTensor]  # of the nodes that it goes through
    marks: list[GraphTensor]  # its sources, and the tensors at which it stops
    tables: list[GraphTensor]  # the sources whose gradients are IndexedSlices


def derivatives(node: Node) -> list[Derivative]:
    """Those that a node takes, itself or in a subgraph, in terms of its own inputs."""
    if "logs" in node.attrs:
        marks = [node.inputs[x.index] for x in (*node.attrs["sources"], *node.attrs.get("stops", ()))]
        tables = [x for x, dtype in zip(marks, node.attrs.get("index_dtypes") or ()) if dtype]
        return [Derivative([x for x in node.inputs if x.dtype is LOG], marks, tables)]
    taken = []
    for subgraph in node.subgraphs:
        outer = {id(x): node.inputs[at.index] for x, at in zip(subgraph.graph.captures, subgraph.captures)}
        for inner in (each for nested in subgraph.graph.nodes for each in derivatives(nested)):
            taken.append(Derivative(*([outer[id(x)] for x in values if id(x) in outer] for values in inner)))
    return taken


def break_reason(node: Node) -> DynamicShapeError:
    """Why a node with the effect HOST cannot be compiled."""
    for subgraph in node.subgraphs:
        for inner in subgraph.graph.nodes:
            if Effects.HOST in inner.effects:
                return break_reason(inner)
    label = node.attrs.get("label", node.op.name.rpartition(".")[2])
    changing = [x._cell.label for x in node.inputs if is_cell(x) and not x._cell.fixed_shape]
    if Effects.PYTHON in node.effects:
        cause = f"{label} runs Python, whose results can have any shape"
    elif changing:
        cause = f"{changing[0]} may change its shape"
    elif Effects.HOST not in node.op.effects and any(map(stays_on_host, (*node.inputs, *node.outputs))):
        cause = f"{label} works on strings or Python objects"
    else:
        cause = f"{label} runs on the host"
    return DynamicShapeError(cause, node.site)
