"""The user's functions of elements: recorded once as graphs, and bound to what they close over."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import as_users_code, context, setting
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._library.data import elements
from tf2jax_ctrl._library.data.base import DatasetSpec
from tf2jax_ctrl._library.data.calls import Recorded
from tf2jax_ctrl._library.data.elements import Layout
from tf2jax_ctrl._library.data.streams import Streams
from tf2jax_ctrl._program.function.forms import Form
from tf2jax_ctrl._program.function.modes import call_in_graph
from tf2jax_ctrl._program.function.trace import Trace


def _handle(recorded: Recorded, borrowed: Sequence[Any], values: Sequence[Any]) -> list[Tensor]:
    """A handle on the function, with the values that the graphs around it have for what it borrows."""
    if (graph := context.recording) is None:
        return [Handle(recorded.given(dict(zip(map(id, borrowed), values))))]
    again, cut = (
        functools.partial(_handle, recorded, borrowed),
        DynamicShapeError("a dataset runs on the host"),
    )
    return list(
        graph.add("Function", again, values, [(TensorShape([]), dtypes.resource)], inputs=(), cut=cut).outputs
    )


class ElementFunction:
    """`fn`, traced for elements of one layout. A plain tuple is spread over its parameters.

    A pipeline is given `handle`, and calls `start` on the object behind it for each pass.
    """

    result: Layout

    def __init__(self, op: str, fn: Callable[..., Any], given: Layout) -> None:
        if not callable(fn):
            raise TypeError(f"{op} needs a function, not a {type(fn).__name__}.")
        self._op = op

        def flat(tensors: Sequence[Tensor], no_keywords: Any) -> list[Tensor]:
            value = given.rebuild(tensors)
            result = call_in_graph(fn, True, value if type(value) is tuple else [value], {})
            try:
                self.result, leaves = elements.describe(tuple(result) if isinstance(result, list) else result)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{op}: the function's result cannot be an element. {error}") from None
            return self.result.components(leaves)

        arguments: Any = tuple(TensorSpec(spec.shape, spec.dtype) for spec in given.specs), {}
        streams = Streams()
        with as_users_code(), setting(created=[], loose_shapes=False, observer=None, own_streams=streams):
            trace = Trace(Graph(op), flat, Form.of(arguments), arguments, ())
        borrowed = trace._borrowed
        [self.handle] = _handle(Recorded(trace, given, streams), borrowed, borrowed)

    def returning_scalar(self, dtype: dtypes.DType) -> Tensor:
        """`handle`, for a function that must return one scalar."""
        spec = self.result.spec
        if not (isinstance(spec, TensorSpec) and TensorSpec([], dtype).is_compatible_with(spec)):
            raise ValueError(f"{self._op}: the function must return a scalar {dtype!r} tensor, not {spec}.")
        return self.handle

    def inner_layout(self) -> Layout:
        """The layout of the elements of the dataset that the function must return."""
        spec = self.result.spec
        if not isinstance(spec, DatasetSpec):
            raise TypeError(f"{self._op}: the function must return a Dataset, not {spec}.")
        return Layout(spec.element_spec)


def with_state(
    op: str, fn: Callable[..., Any], state: Layout, given: Layout, new_state: Callable[[Layout], Layout]
) -> tuple[ElementFunction, Layout]:
    """`fn(state, element)`, traced until the layout of the state covers that of `new_state(its result)`."""
    while True:
        traced = ElementFunction(op, fn, Layout((state.spec, given.spec)))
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
