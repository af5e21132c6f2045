"""Walks a graph, and writes each of its nodes into a scope."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Input, Node, Subgraph, replaced
from tf2jax_ctrl._graph.tensors import LOG, is_cell, is_flow, is_static, tensors_in
from tf2jax_ctrl._library.saved_model.writing.lowering import RAW, lowered
from tf2jax_ctrl._library.saved_model.writing.wires import Scope, Wire

MOST_LOWERINGS = 24  # of one op into others, after which some rule must be going round in a circle


@_errors.shown_as_base
class Unwritable(NotImplementedError):
    """It already says which op, and where."""


@dataclasses.dataclass
class Walk:
    """One graph that is being written. A loop's body is written again for its gradient."""

    scope: Scope
    wires: dict[int, Any]  # by the id of a tensor. For a log, the steps of its node
    lowerings: int = 0

    def arguments(self, node: Node) -> dict[str, Any]:
        """The node's arguments, with wires for its tensors."""
        return {
            key: replaced(x, lambda i: self.wires[id(node.inputs[i.index])]) for key, x in node.attrs.items()
        }


# For the nodes that are no single op, by the op's name: from the walk, the node and its arguments, to wires.
HANDLERS: dict[str, Callable[..., Sequence[Wire]]] = {}
# For host nodes, by their function or its class, a rule that takes the function and the inputs.
HOST_RULES: dict[Any, Callable[..., Any]] = {}


def handles(*names: str) -> Callable[[Any], Any]:
    def add(fn: Any) -> Any:
        HANDLERS.update(dict.fromkeys(names, fn))
        return fn

    return add


def wire_for(scope: Scope, value: Any) -> Wire:
    """For what a function captures."""
    if isinstance(value, Wire):
        return value
    if isinstance(value, Cell) and value.owner is not None:
        return scope.handle(value.owner)
    array = static_value(value) if isinstance(value, Tensor) and value.dtype is not dtypes.resource else None
    if array is None:
        raise Unwritable(f"A function that captures {value!r} cannot be saved. Pass it as an argument.")
    return scope.constant(array)


def inline(scope: Scope, function: Subgraph, args: Sequence[Wire], lowerings: int = 0) -> list[Wire]:
    """Writes a graph's nodes, and gives its outputs."""
    graph = function.graph
    given = [*args, *(x if isinstance(x, list) else wire_for(scope, x) for x in function.captures)]
    if graph.logs:  # one tensor that is passed twice is two sources of a gradient
        given = [scope.copy(x) if isinstance(x, Wire) and x.dtype._differentiable else x for x in given]
    walk = Walk(scope, dict(zip(map(id, (*graph.inputs, *graph.captures)), given, strict=True)), lowerings)
    for node in graph.nodes:
        with _naming(node, is_users=not lowerings):
            _write(walk, graph, node)
    return [walk.wires[id(x)] for x in graph.outputs]


@contextlib.contextmanager
def _naming(node: Node, is_users: bool) -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, _errors.DynamicShapeError, _errors.InternalError) as error:
        if isinstance(error, Unwritable) or not is_users:
            raise
        raise Unwritable(
            f"{node.site}: {node.attrs.get('label', node.op.name)} cannot be written for TensorFlow: "
            f"{error}. Write that part with other tf ops, or leave it out of the saved function."
        ) from None


def _write(walk: Walk, graph: Graph, node: Node) -> None:
    scope, mark = walk.scope, len(walk.scope.steps)
    if node.op is RAW:
        outputs = _write_raw(scope, **walk.arguments(node))
    elif node.op.name in HANDLERS:
        outputs = list(HANDLERS[node.op.name](walk, node, **walk.arguments(node)))
    else:
        outputs = _write_by_rule(walk, node)
    if len(outputs) != len(node.outputs):
        raise NotImplementedError("TensorFlow's op has other results")
    made = {id(wire) for step in scope.steps[mark:] for wire in step.outputs}
    for tensor, wire in zip(node.outputs, outputs):
        # A gradient tells tensors apart by their wires, so each needs its own.
        wire = wire if id(wire) in made or wire.resource else scope.copy(wire)
        made.discard(id(wire))
        if not is_flow(tensor) and wire.dtype is not tensor.dtype:
            raise NotImplementedError(f"TensorFlow's op gives {wire.dtype.name}, not {tensor.dtype.name}")
        if wire.shape.is_compatible_with(tensor._inferred):
            wire.shape = wire.shape.merge_with(tensor._inferred)
        walk.wires[id(tensor)] = wire
    if logged := graph.logs.get(node.serial):
        walk.wires[id(logged.value)] = scope.steps[mark:]


def _write_raw(scope: Scope, op: str, inputs: list[Any], attrs: Any) -> list[Wire]:
    wires = [x if isinstance(x, Wire | list) else scope.handle(x) for x in inputs]
    return scope.add(op, *wires, **attrs.values)


def expand(scope: Scope, fn: Callable[..., Any], wires: Sequence[Wire], lowerings: int = 1) -> list[Wire]:
    """Writes what `fn` does to tensors that stand for these wires. Gives the wires of its results."""
    if lowerings > MOST_LOWERINGS:
        raise NotImplementedError("TensorFlow's graphs have no such op")
    builder, fed = GraphBuilder("lowered"), []

    def stand_in(wire: Wire) -> Any:
        if isinstance(wire.resource, Variable):
            return wire.resource
        if wire.value is not None and not wire.dtype._differentiable:
            return Tensor(wire.value)
        fed.append(wire)
        return builder.placeholder(wire.shape, wire.dtype)

    with outside_traces():
        function = builder.record(lambda: tensors_in(fn(*map(stand_in, wires))))
    return inline(scope, function, fed, lowerings)


def _write_by_rule(walk: Walk, node: Node) -> list[Wire]:
    def value_of(values: Sequence[Any], place: Input) -> Any:
        value = values[place.index]
        return value._cell if isinstance(value, Variable) and not place.as_variable else value

    def rule(*values: Any) -> Any:
        arguments = {key: replaced(x, functools.partial(value_of, values)) for key, x in node.attrs.items()}
        if node.op.name == "Host":
            fn = arguments["fn"]
            if (host_rule := HOST_RULES.get(fn if inspect.isfunction(fn) else type(fn))) is None:
                raise NotImplementedError("it runs in Python")
            return host_rule(fn, *arguments["inputs"])
        result = node.outputs[0].dtype if node.outputs else None
        return lowered(node.op, arguments, result, all(map(is_static, values)))

    if any(
        x.dtype is LOG or is_flow(x) or (x.dtype is dtypes.resource and not is_cell(x)) for x in node.inputs
    ):
        raise NotImplementedError("TensorFlow's graphs have no such op")
    wires = []
    for tensor in node.inputs:
        wires.append(wire := walk.wires[id(tensor)])
        if not is_cell(tensor) and wire.shape.is_compatible_with(tensor.shape):
            wires[-1] = _seen_as(walk.scope, wire, tensor)
    return expand(walk.scope, rule, wires, walk.lowerings + 1)


def _seen_as(scope: Scope, wire: Wire, tensor: Tensor) -> Wire:
    """The wire, or a copy if this graph knows more of its shape, as after `set_shape`."""
    if wire.shape.is_subtype_of(tensor.shape):
        return wire
    twin = scope.copy(wire)
    twin.shape = wire.shape.merge_with(tensor.shape)
    return twin


@handles("Const")
def _constant(walk: Walk, node: Node, value: Any) -> list[Wire]:
    return [walk.scope.constant(np.asarray(value))]


@handles("ReadVariableOp")
def _read(walk: Walk, node: Node, variable: Wire) -> list[Wire]:
    return [walk.scope.one("ReadVariableOp", variable, dtype=variable.resource.dtype)]


@handles("Call", "RecomputeGrad")
def _call(walk: Walk, node: Node, function: Subgraph, args: Sequence[Wire] = ()) -> list[Wire]:
    return inline(walk.scope, function, args, walk.lowerings)


@handles("IdentityN")
def _identities(walk: Walk, node: Node, inputs: list[Wire]) -> list[Wire]:
    return inputs


@handles("SetShape")
def _set_shape(walk: Walk, node: Node, **_: Any) -> list[Wire]:
    """As in TensorFlow, it is in the file only as the shapes of what follows."""
    return []
