"""Walks back from a traced tensor through the ops that made it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def ancestry(tensors: Iterable[Any], stop: Callable[[Any], bool]) -> list[Any]:
    """The nodes behind `tensors`, oldest first, going no further than tensors for which `stop` holds."""
    nodes, pending = {}, list(tensors)
    while pending:
        tensor = pending.pop()
        node = tensor._node
        if node is not None and node.serial not in nodes and not stop(tensor):
            nodes[node.serial] = node
            pending.extend(node.inputs)
    return [nodes[serial] for serial in sorted(nodes)]


def _has_value(tensor: Any) -> bool:
    return not tensor._traced or tensor._memo is not None


def _value(tensor: Any) -> np.ndarray:
    return tensor._memo if tensor._traced else np.asarray(tensor._value)


def evaluate(tensor: Any) -> np.ndarray:
    """The value of a tensor that follows from constants, worked out on the host and remembered."""
    if not _has_value(tensor):
        for node in ancestry([tensor], _has_value):
            for output, value in zip(node.outputs, node.op.evaluate([_value(t) for t in node.inputs])):
                output._memo = value
    return _value(tensor)


def first_value(tensor: Any) -> np.ndarray | None:
    """What `tensor` is on the first step of the call being traced, or None if that cannot be told.

    Arguments, loop variables and state remember where they start from, for this purpose.
    """
    return replay(ancestry([tensor], lambda t: t._known), {}, [tensor])[0]


def replay(nodes: Iterable[Any], values: dict[int, Any], results: list[Any]) -> list[Any]:
    """Runs `nodes` on the host, given some tensors' values by id. A result that needs more is None."""

    def find(t: Any) -> Any:
        return evaluate(t) if t._known else values.get(id(t))

    for node in nodes:
        inputs = [find(t) for t in node.inputs]
        if node.op.closed and all(value is not None for value in inputs):
            values.update(zip(map(id, node.outputs), node.op.evaluate(inputs)))
    return [find(t) for t in results]
