"""`Graph`: nodes in the order in which they run, from placeholders to outputs."""

import contextlib
import dataclasses
import types
from typing import Any, NamedTuple

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.op import KernelOp
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.printing import text_of
from tf2jax_ctrl._graph.tensors import GraphTensor


class Logged(NamedTuple):
    """The further output of a node that a derivative goes through."""

    value: GraphTensor
    wrt: frozenset[int]  # the inputs that it is differentiated for


class KernelCall(NamedTuple):
    op: KernelOp
    arguments: tuple[Any, ...]  # an `Input` or a constant array for each


@dataclasses.dataclass(eq=False, repr=False)
class Graph:
    """It uses nothing but its placeholders: `inputs` for its arguments, and `captures` for all else."""

    name: str
    inputs: list[GraphTensor] = dataclasses.field(default_factory=list)
    captures: list[GraphTensor] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[GraphTensor] = dataclasses.field(default_factory=list)
    logs: dict[int, Logged] = dataclasses.field(default_factory=dict)  # by the node's serial
    # A cache, likewise: the nodes that come to one kernel on their static shapes. It changes no result.
    kernel_calls: dict[int, KernelCall] = dataclasses.field(default_factory=dict)
    building_function: bool = True
    _name_counts: dict[str, int] = dataclasses.field(default_factory=dict)

    seed = None

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the present name scope, with a number if it is taken."""
        base = name[:-1] if name.endswith("/") else context.name_scope + name
        counts = self._name_counts
        count, unique = counts.get(base.lower(), 0), base
        while unique.lower() in counts:
            unique, count = f"{base}_{count}", count + 1
        if mark_as_used and self is not _UNRECORDED:
            counts[unique.lower()] = 1
            counts[base.lower()] = max(count, 1)
        return unique

    def get_operations(self) -> list[Node]:
        return [*(x.op for x in (*self.inputs, *self.captures)), *self.nodes]

    def _get_control_flow_context(self) -> None:
        """Only TensorFlow 1's loops and branches have one."""

    def _apply_device_functions(self, op: Any) -> None:
        """No op is pinned to a device."""

    def get_operation_by_name(self, name: str) -> Node:
        for node in self.get_operations():
            if node.name == name:
                return node
        raise KeyError(
            f"The graph of {self.name} has no operation {name!r}. Print the graph to see its names."
        )

    def get_tensor_by_name(self, name: str) -> GraphTensor:
        node, _, index = name.rpartition(":")
        if not (node and index.isdigit()):
            raise ValueError(f'{name!r} is no name of a tensor, which has the form "<operation>:<index>".')
        outputs = self.get_operation_by_name(node).outputs
        if int(index) >= len(outputs):
            raise KeyError(f"There is no tensor {name!r}: that operation has {len(outputs)} outputs.")
        return outputs[int(index)]

    def as_default(self) -> contextlib.AbstractContextManager[Any]:
        if self is not get_default_graph():
            raise NotImplementedError("A graph cannot be entered again. Put the code in the tf.function.")
        return contextlib.nullcontext(self)

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False) -> Any:
        """The graph in TensorFlow's plain ops, as a SavedModel would have it."""
        return OPERATORS["as_graph_def"](self, add_shapes)

    def __str__(self) -> str:
        return text_of(self)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self.nodes)} nodes>"


class _Unrecorded(Graph):
    """The graph of a function whose Python is just run, as on NumPy."""

    def get_operations(self) -> list[Any]:
        """Callers take the last to stand for all that has run, as a metric of Keras 2 does."""
        return [types.SimpleNamespace(name="NoOp", type="NoOp", inputs=(), outputs=())]


_EAGER, _UNRECORDED = Graph("eager", building_function=False), _Unrecorded("function")


def get_default_graph() -> Graph:
    """The graph that is being recorded. Libraries key caches of tensors by it, so any trace has its own."""
    if context.graph is not None:
        return context.graph.graph
    if context.trace is not None:
        return context.trace.graph
    return _UNRECORDED if context.in_function else _EAGER


def forget_eager_names() -> None:
    _EAGER._name_counts.clear()


OPERATORS["graph"] = get_default_graph
