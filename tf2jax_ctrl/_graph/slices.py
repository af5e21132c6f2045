"""Which of a graph's gradients will be IndexedSlices. `autodiff/sparse.py` makes them when the graph runs.

As in TensorFlow, a gather of rows makes slices, a few ops pass them on, and any other makes them dense.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.kernel import Slices, facts_of
from tf2jax_ctrl._core.op import Taped
from tf2jax_ctrl._graph import ops
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Node, Subgraph

AS_SLICES = 2  # what a custom gradient's `given` has for such a gradient: the number of its tensors


class Sparse(NamedTuple):
    """A gradient that is IndexedSlices. Its form is None if it is dense."""

    is_wide: bool = False  # its indices are int64
    by_branch: bool = False  # the number of its rows depends on a branch, so it is a graph break


Forms = dict[int, Sparse | None]  # by the id of a value, which has no entry if it gets no gradient


def passes_slices(node: Taped, i: int) -> bool:
    """Whether input `i` gets slices when the result does."""
    role = Slices.NONE if node.kernel is None else facts_of(node.kernel).slices
    if role is Slices.UNLESS_BROADCAST:
        return bool(node.inputs[i].shape == node.outputs[0].shape)
    return role is Slices.PASSES or role is Slices.SPLITS


def makes_slices(node: Taped, i: int) -> bool:
    return i == 0 and node.kernel is not None and facts_of(node.kernel).slices is Slices.MAKES


def _joined(forms: Sequence[Sparse | None]) -> Sparse | None:
    sparse = [form for form in forms if form is not None]
    return Sparse(*map(any, zip(*sparse))) if len(sparse) == len(forms) else None


def _inside(node: Node, subgraph: Subgraph) -> dict[int, Sparse | None]:
    """The forms that a call's or a branch's graph gives to the node's inputs, by their numbers."""
    graph, forms = subgraph.graph, _of_graph(subgraph.graph)
    pairs = zip((*graph.inputs, *graph.captures), (*node.attrs.get("args", ()), *subgraph.captures))
    return {at.index: forms[id(x)] for x, at in pairs if id(x) in forms}


def _given(node: Taped, upstream: dict[int, Sparse | None]) -> dict[int, Sparse | None]:
    """The forms for a node's inputs, from those of the outputs that have a gradient."""
    reach = node.reach
    wrt = range(len(node.inputs)) if reach is None else {i for j in upstream for i in reach[j]}
    attrs = node.attrs if isinstance(node, Node) else {}
    if isinstance(node, Node) and node.op is ops.CALL:
        return {i: form for i, form in _inside(node, attrs["function"]).items() if i in wrt}
    if isinstance(node, Node) and "branches" in attrs:
        # Where one branch gives slices, those of the others become slices of every row.
        inner = [each for branch in attrs["branches"] for each in _inside(node, branch).items()]
        sparse = {i: [form for k, form in inner if form and node.inputs[k] is node.inputs[i]] for i in wrt}
        return {
            i: _joined([*forms, Sparse(by_branch=True)]) if forms else None for i, forms in sparse.items()
        }
    if "grad_fn" in attrs:
        return {i: Sparse(is_wide=True) if attrs["given"][i] == AS_SLICES else None for i in wrt}

    def form(i: int) -> Sparse | None:
        if makes_slices(node, i):
            indices = node.inputs[min(1, len(node.inputs) - 1)]
            return Sparse(is_wide=indices.dtype is dtypes.int64)
        return upstream.get(i if len(node.outputs) > 1 else 0) if passes_slices(node, i) else None

    return {i: form(i) for i in wrt}


def forms_of(nodes: Sequence[Taped], targets: Sequence[Any]) -> Forms:
    """The form of the gradient of `targets` for each value that leads to them."""
    forms: Forms = dict.fromkeys(map(id, targets))
    for node in reversed(nodes):
        upstream = {j: forms[id(x)] for j, x in enumerate(node.outputs) if id(x) in forms}
        for i, form in _given(node, upstream).items() if upstream else ():
            if (value := node.inputs[i]).dtype._differentiable:
                forms[id(value)] = _joined([forms[id(value)], form]) if id(value) in forms else form
    return forms


def _of_graph(graph: Graph) -> Forms:
    return forms_of(graph.nodes, graph.outputs)


def route(nodes: Sequence[Node], tables: Sequence[Any], forms: Forms) -> set[int]:
    """The serials of the nodes from some values to the gathers that give them slices, those included."""
    carrying, serials = {id(x) for x in tables if forms.get(id(x))}, set()
    for node in nodes if carrying else ():
        if any(id(x) in forms for x in node.outputs) and not carrying.isdisjoint(
            map(id, node.differentiable_inputs())
        ):
            serials.add(node.serial)
            if any(passes_slices(node, i) for i, x in enumerate(node.inputs) if id(x) in carrying):
                carrying.update(map(id, node.outputs))
    return serials


def route_through(graph: Graph) -> set[int]:
    """`route`, from all that a graph is given."""
    return route(graph.nodes, [*graph.inputs, *graph.captures], _of_graph(graph))
