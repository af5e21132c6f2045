"""The decorator through which an op joins a graph, and through which composites give it their own form."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import hide_own_frames

F = TypeVar("F", bound=Callable[..., Any])
Form = tuple[Any, Callable[..., Any]]  # classes, and the op's form for a call that has one of them
_PLAIN = {Tensor, DType, np.ndarray, int, float, bool, type(None)}  # no op has a form for these


def recordable(fn: F) -> F:
    """Marks an op that reads its arguments' shapes or values, or runs a kernel.

    While a graph is recorded, `fn` sees only static shapes. Where one is unknown, or `fn` needs a value
    that the graph does not have, the whole call becomes one node, and `fn` runs when the graph does. So it
    must take tensors and plain values, and return a nest of tensors.
    """
    forms: list[Form] = []

    @functools.wraps(fn)
    def op(*args: Any, **kwargs: Any) -> Any:
        try:
            if forms and (result := _dispatched(forms, args, kwargs)) is not NotImplemented:
                return result
            graph = context.recording
            return fn(*args, **kwargs) if graph is None else graph.call(op, fn, args, kwargs)
        except Exception as error:
            hide_own_frames(error)
            raise

    vars(op)["_forms"] = forms
    return cast(F, op)


def elementwise(op: F) -> F:
    """Marks a recordable op whose tensors broadcast to the shape of its result."""
    vars(op)["_elementwise"] = True
    return op


def indivisible(fn: F) -> F:
    """`recordable`, for an op that changes state. It is one node, and gets its Variables as they are."""
    op = recordable(fn)
    vars(op)["_indivisible"] = True
    return op


def composed(fn: F) -> F:
    """Marks an op that only calls other ops, and copes with unknown sizes, so that `dispatch` can take it."""
    forms: list[Form] = []

    @functools.wraps(fn)
    def op(*args: Any, **kwargs: Any) -> Any:
        try:
            if forms and (result := _dispatched(forms, args, kwargs)) is not NotImplemented:
                return result
            return fn(*args, **kwargs)
        except Exception as error:
            hide_own_frames(error)
            raise

    vars(op)["_forms"] = forms
    return cast(F, op)


def dispatch(op: Callable[..., Any], *classes: type) -> Callable[[F], F]:
    """Decorates the form of `op` for calls with an instance of `classes`, alone or in a list.

    It gets the call's own arguments, and may return NotImplemented to pass.
    """

    def register(form: F) -> F:
        vars(op)["_forms"].append((classes, form))
        return form

    return register


def _dispatched(forms: list[Form], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not kwargs and _PLAIN.issuperset(map(type, args)):
        return NotImplemented
    given: set[type] = set()
    for arg in (*args, *kwargs.values()):
        given.update(map(type, arg)) if type(arg) in (list, tuple) else given.add(type(arg))
    for classes, form in forms:
        if _any_among(frozenset(given), classes) and (result := form(*args, **kwargs)) is not NotImplemented:
            return result
    return NotImplemented


@functools.lru_cache(maxsize=4096)
def _any_among(given: frozenset[type], classes: tuple[type, ...]) -> bool:
    return any(issubclass(cls, classes) for cls in given)
