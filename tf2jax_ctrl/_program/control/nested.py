"""Records the nodes that hold graphs: loops, branches, lanes and calls."""

from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import graph_being_recorded
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import reach_of
from tf2jax_ctrl._core.registry import Effects, OpDef
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import ops, passes
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.node import Subgraph
from tf2jax_ctrl._graph.tensors import Type, is_cell, is_flow
from tf2jax_ctrl._runtime.first_values import note_constants


def types_of(values: Sequence[Any]) -> list[Type]:
    return [(value.shape, value.dtype) for value in values]


def captures_read(subgraph: Subgraph) -> list[Any]:
    """Its captures, but for the Variables that it only writes."""
    read = {id(x) for node in subgraph.graph.nodes for x in node.differentiable_inputs()}
    pairs = zip(subgraph.graph.captures, subgraph.captures)
    return [outside for inside, outside in pairs if id(inside) in read or not is_cell(inside)]


def reaching_outputs(subgraph: Subgraph, args: Sequence[Tensor] = ()) -> list[Any]:
    """Those of `args` and of its captures that some output has a derivative for."""
    graph = subgraph.graph
    inside, outside = [*graph.inputs[: len(args)], *graph.captures], [*args, *subgraph.captures]
    return [outside[k] for k in frozenset().union(*reach_of(graph.nodes, inside, graph.outputs))]


def add_nested(
    op: OpDef,
    arguments: dict[str, Any],
    types: Sequence[Type],
    name: str | None,
    sources: Sequence[Any],
    running: Sequence[Subgraph],
    effects: Effects = Effects.NONE,
) -> list[Any]:
    """Appends a node that may run the subgraphs `running`, and gives its outputs.

    As in TensorFlow's graphs, if any of them has a gradient, each of `sources` gets one, if only zeros.
    """
    for subgraph in running:
        effects |= passes.effects_of(subgraph.graph)
    cost = 3 * (op is not ops.CALL) + sum(passes.cost_of(subgraph.graph) for subgraph in running)
    outputs = graph_being_recorded().add(op, arguments, types, name, effects, sources=sources, cost=cost)
    if outputs:
        note_constants(outputs)
    return outputs


def nested_call(op: OpDef, fn: Callable[[], Any], arguments: dict[str, Any]) -> Any:
    """`fn()`, recorded as the `function` of one node."""
    layouts = []

    def flat() -> list[Tensor]:
        layout, tensors = packing.pack(fn())
        layouts.append(layout)
        return tensors

    function = GraphBuilder("function", is_body=True).record(flat)
    types, sources = types_of(function.graph.outputs), reaching_outputs(function)
    return layouts[0].rebuild(
        add_nested(op, {"function": function, **arguments}, types, None, sources, [function])
    )


def add_call(function: Subgraph, args: Sequence[Tensor] = ()) -> list[Any]:
    """Appends a call of a graph that has been recorded already, and gives its outputs."""
    graph, sources = function.graph, reaching_outputs(function, args)
    arguments = {"function": function, "args": list(args)}
    outputs = add_nested(ops.CALL, arguments, types_of(graph.outputs), graph.name, sources, [function])
    is_plain = [x.op.op is ops.CONST and not x.dtype._differentiable for x in graph.outputs]
    return [Tensor(x._memo) if flag else output for output, x, flag in zip(outputs, graph.outputs, is_plain)]


def passed_on(tensor: Tensor) -> Tensor:
    """For one that a loop or a branch only hands on.

    Its gradient must not take in the original's other uses.
    """
    return apply(kernels.identity, tensor) if tensor.dtype._differentiable and not is_flow(tensor) else tensor
