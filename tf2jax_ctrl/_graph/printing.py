"""A graph as text: a line for each node, with its subgraphs indented below it."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._graph.node import Composite, Input, Node, Subgraph
from tf2jax_ctrl._graph.tensors import LOG, GraphTensor, is_cell, is_flow

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph


def text_of(graph: "Graph") -> str:
    return "\n".join(_lines(graph))


def _name(value: GraphTensor) -> str:
    return value.name.removesuffix(":0")


def _typed(values: Sequence[GraphTensor]) -> str:
    def type_of(value: GraphTensor) -> str:
        if is_cell(value) or is_flow(value):
            return "Variable" if is_cell(value) else "TensorArray"
        dims = value._inferred._dims
        sizes = "..." if dims is None else ",".join("?" if size is None else str(size) for size in dims)
        return f"{value.dtype.name}[{sizes}]"

    return ", ".join(_name(x) if x.dtype is LOG else f"{_name(x)}: {type_of(x)}" for x in values)


def _lines(graph: "Graph") -> Iterator[str]:
    captures = f" captures ({_typed(graph.captures)})" if graph.captures else ""
    yield f"graph {graph.name}({_typed(graph.inputs)}){captures}"
    for node in graph.nodes:
        logged = graph.logs.get(node.serial)
        outputs = _typed([*node.outputs, *([logged.value] if logged else [])]) or node.name
        attrs = [f"{key}={_text(x, node)}" for key, x in node.attrs.items() if x is not None]
        yield f"  {outputs} = {node.op.name}({', '.join(attrs)})"
        for subgraph in node.subgraphs:
            yield from (f"    {line}" for line in _lines(subgraph.graph))
    yield f"  return {', '.join(map(_name, graph.outputs))}".rstrip()


def _text(attr: Any, node: Node) -> str:
    cls = type(attr)
    if cls is Input:
        return _name(node.inputs[attr.index])
    if cls is Subgraph:
        return attr.graph.name + (_text(attr.captures, node) if attr.captures else "")
    if cls is Composite:
        return _text(attr.leaves, node)
    if cls is list or cls is tuple:
        return f"[{', '.join(_text(item, node) for item in attr)}]"
    if cls is slice:
        parts = ("" if x is None else _text(x, node) for x in (attr.start, attr.stop, attr.step))
        return ":".join(parts).removesuffix(":")
    if isinstance(attr, np.ndarray):
        return repr(attr.tolist()) if attr.size <= 8 else f"<{attr.dtype}{list(attr.shape)}>"
    if isinstance(attr, DType):
        return attr.name
    if callable(attr):
        return str(getattr(attr, "__name__", type(attr).__name__))
    return reprlib.repr(attr) if isinstance(attr, str | bytes | dict) else str(attr)
