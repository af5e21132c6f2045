"""`tensor.op`, for the ops that libraries look behind: a loss takes a softmax's logits, not its result."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Operation(NamedTuple):
    type: str
    inputs: tuple[Tensor, ...]
    graph: weakref.ref[Any]  # as in TensorFlow, an op is not seen from another function


def shown_as(kind: str, applies: Callable[..., bool] = lambda *args, **kwargs: True) -> Callable[[F], F]:
    """Decorates a recordable op of one tensor. In a graph its result has an `op`, if the call `applies`."""

    def decorate(op: F) -> F:
        first = op.__wrapped__.__code__.co_varnames[0]  # type: ignore[attr-defined]

        def shown(*args: Any, **kwargs: Any) -> Any:
            result = op(*args, **kwargs)
            if context.graph and isinstance(result, Tensor) and (graph := result._graph_now()) is not None:
                x = args[0] if args else kwargs[first]
                if isinstance(x, Tensor) and applies(*args, **kwargs):
                    result._op = Operation(kind, (x,), weakref.ref(graph))
            return result

        shown.__dict__ = vars(op)  # one table of forms and rules for the two
        shown.__name__, shown.__qualname__, shown.__doc__ = op.__name__, op.__qualname__, op.__doc__
        shown.__module__ = op.__module__
        return cast(F, shown)

    return decorate
