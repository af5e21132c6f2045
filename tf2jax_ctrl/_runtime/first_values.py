"""Runs a part of a graph that is still being recorded: for a Variable's initial value, or for a constant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import outside_traces, setting
from tf2jax_ctrl._core.op import Application, Flat, Op
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.graph import Logged
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.ops import PLACEHOLDER
from tf2jax_ctrl._graph.tensors import LOG, GraphTensor, is_flow
from tf2jax_ctrl._runtime.interpreter import NOTHING, Instruction


def _source(value: Any) -> Any:
    """What a placeholder stands for the first time, through every graph around it.

    None if that is unknown.
    """
    while type(value) is GraphTensor and value.op.op is PLACEHOLDER:
        value = value._link.inputs[0] if value._link else value._start
    return value


def first_value(tensor: GraphTensor, slots: dict[int, Any]) -> Tensor | None:
    """What `tensor` is on the first iteration of the first call. `slots` keeps what earlier requests ran."""
    nodes: dict[int, Node] = {}
    logs: dict[int, Logged] = {}
    pending = [_source(tensor)]
    while pending:
        value = pending.pop()
        if value is None or (isinstance(value, Tensor) and value._traced and type(value) is not GraphTensor):
            return None
        if type(value) is not GraphTensor:
            slots[id(value)] = value
        elif id(value) not in slots:
            node = value.op
            if value.dtype is LOG:
                logs[node.serial] = Logged(value, frozenset())
            if nodes.get(node.serial) is not node:
                nodes[node.serial] = node
                pending += [_source(node.inputs[k]) for k in passes.operands(node)]
    slots[NOTHING] = None
    with outside_traces(), setting(in_function=True, loose_shapes=True, observer=None):
        for serial in sorted(nodes):
            Instruction(nodes[serial], lambda x: id(_source(x)), {}, logs.get(serial)).step(slots)
    return slots[id(_source(tensor))]  # type: ignore[no-any-return]


class _Folding(Op):
    def __init__(self, node: Node) -> None:
        super().__init__(node.name, self.evaluate)
        self._node = node

    def evaluate(self, values: Flat) -> Flat:
        with outside_traces(), setting(in_function=True, loose_shapes=True, observer=None):
            outputs = Instruction(self._node, id, {}).run([Tensor(value) for value in values])
        return [np.asarray(output._value) for output in outputs]


def note_constants(outputs: Sequence[GraphTensor]) -> None:
    """Marks the outputs of a loop, a branch or a call that follows from constants, to be run if asked for."""
    node = outputs[0].op
    if not node.effects and all(x._known for x in node.inputs) and not any(map(is_flow, outputs)):
        origin = Application(_Folding(node), node.inputs, outputs)
        for output in outputs:
            output._node, output._known = origin, True


GraphBuilder.first_value = first_value
