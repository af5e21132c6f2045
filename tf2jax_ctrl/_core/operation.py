"""`tensor.op`, for the ops that libraries look behind: a loss takes a softmax's logits, not its result."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Operation(NamedTuple):
    type: str
    inputs: tuple[Tensor, ...]
    graph: weakref.ref[Any]  # as in TensorFlow, an op is not seen from another function


def show(kind: str, x: Any, result: Any) -> None:
    """In a graph the result of a softmax or a sigmoid has an `op`."""
    if context.graph and isinstance(x, Tensor) and (graph := result._graph_now()) is not None:
        result._op = Operation(kind, (x,), weakref.ref(graph))
