"""The user's functions of elements: recorded once as graphs, and bound to what they close over."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import as_users_code, context, setting
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import HANDLE, Handle
from tf2jax_ctrl._library.data import elements
from tf2jax_ctrl._library.data.base import DatasetSpec
from tf2jax_ctrl._library.data.calls import Recorded
from tf2jax_ctrl._library.data.elements import ElementLayout
from tf2jax_ctrl._library.data.evaluation import running
from tf2jax_ctrl._library.data.streams import Streams
from tf2jax_ctrl._program.function.forms import CallForm
from tf2jax_ctrl._program.function.modes import call_in_graph
from tf2jax_ctrl._program.function.trace import Trace


def _repeatable(value: Any) -> Any:
    """What an inner function closes over may come from a Variable, so a checkpoint holds it."""
    if type(value) is not Tensor or (evaluation := running.get()) is None:
        return value
    return Tensor(evaluation.logged("closures", lambda: np.asarray(value._value)))


def _handle(function: Recorded, borrowed: Sequence[Any]) -> Tensor:
    """A handle on the function, with the values that the graphs around it have for what it borrows."""
    if (builder := context.graph) is None:
        return Handle(function.given(list(map(_repeatable, borrowed))))
    arguments = {"function": function, "borrowed": list(borrowed)}
    return builder.add(_FUNCTION, arguments, [(HANDLE.shape, HANDLE.dtype)], sources=())[0]


_FUNCTION = register(OpDef("data.function", _handle, effects=Effects.HOST))


class ElementFunction:
    """`fn`, traced for elements of one layout. A plain tuple is spread over its parameters.

    A pipeline is given `handle`, and calls `start` on the object behind it for each pass.
    """

    result: ElementLayout

    def __init__(self, op: str, fn: Callable[..., Any], given: ElementLayout) -> None:
        if not callable(fn):
            raise TypeError(f"{op} needs a function, not a {type(fn).__name__}.")
        self._op = op

        def flat(tensors: Sequence[Tensor], no_keywords: Any) -> list[Tensor]:
            value = given.rebuild(tensors)
            result = call_in_graph(fn, True, value if type(value) is tuple else [value], {})
            self.opens_files = getattr(result, "_reads_files", False)
            try:
                self.result, leaves = elements.describe(tuple(result) if isinstance(result, list) else result)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{op}: the function's result cannot be an element. {error}") from None
            return self.result.components(leaves)

        arguments: Any = tuple(TensorSpec(spec.shape, spec.dtype) for spec in given.specs), {}
        streams = Streams()
        with as_users_code(), setting(created=[], loose_shapes=False, observer=None, own_streams=streams):
            trace = Trace(op, flat, CallForm.of(arguments), arguments, ())
        function = Recorded(trace, given, streams)
        self.handle = _handle(function, function.borrowed)

    def returning_scalar(self, dtype: dtypes.DType) -> Tensor:
        """`handle`, for a function that must return one scalar."""
        spec = self.result.spec
        if not (isinstance(spec, TensorSpec) and TensorSpec([], dtype).is_compatible_with(spec)):
            raise ValueError(f"{self._op}: the function must return a scalar {dtype!r} tensor, not {spec}.")
        return self.handle

    def inner_layout(self) -> ElementLayout:
        """The layout of the elements of the dataset that the function must return."""
        spec = self.result.spec
        if not isinstance(spec, DatasetSpec):
            raise TypeError(f"{self._op}: the function must return a Dataset, not {spec}.")
        return ElementLayout(spec.element_spec)


def with_state(
    op: str,
    fn: Callable[..., Any],
    state: ElementLayout,
    given: ElementLayout,
    new_state: Callable[[ElementLayout], ElementLayout],
) -> tuple[ElementFunction, ElementLayout]:
    """`fn(state, element)`, traced until the layout of the state covers that of `new_state(its result)`."""
    while True:
        traced = ElementFunction(op, fn, ElementLayout((state.spec, given.spec)))
        returned = new_state(traced.result)
        joined = state.joined(returned)
        if joined is None:
            raise TypeError(
                f"{op}: the state starts as {state.spec}, but the function returns {returned.spec}. Give "
                "the two the same structure and dtypes."
            )
        if joined.leaves == state.leaves:
            return traced, state
        state = joined
