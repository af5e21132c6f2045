"""The user's functions of elements, as a pipeline calls them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl import _config
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import context, outside_traces
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._data import elements
from tf2jax_ctrl._data.base import DatasetSpec, Pipeline
from tf2jax_ctrl._data.elements import Element, Layout
from tf2jax_ctrl._data.threads import Transform
from tf2jax_ctrl._function.function import function
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._structure.specs import TensorSpec


def _stand_in(spec: TensorSpec, size: int) -> Any:
    if spec.dtype is dtypes.resource:
        return Pipeline.of([])
    shape = [size if n is None else n for n in spec.shape or ()]
    return np.broadcast_to(np.array(b"" if spec.dtype is dtypes.string else 0, spec.dtype._numpy), shape)


class ElementFunction:
    """`fn`, traced for elements of one layout. A plain tuple is spread over its parameters.

    A pipeline is given `handle`, and calls `start` on the object behind it for each pass.
    """

    def __init__(self, op: str, fn: Callable[..., Any], given: Layout) -> None:
        if not callable(fn):
            raise TypeError(f"{op} needs a function, not a {type(fn).__name__}.")
        self._op, self._given = op, given
        found: list[Layout] = []

        def flat(*tensors: Tensor) -> Sequence[Tensor]:
            value = given.rebuild(tensors)
            result = context.convert(fn)(*(value if type(value) is tuple else [value]))
            layout, leaves = _described(op, result)
            found[:] = [layout]
            return layout.components(leaves)

        self._function = function(flat)
        layouts = []
        for size in (2, 3) if any(not s.shape.is_fully_defined() for s in given.specs) else (2,):
            with outside_traces(), journaled() as journal:
                self._call([_stand_in(spec, size) for spec in given.specs])
                journal.undo()
            layouts += found
        self.result = layouts[0].joined(layouts[-1]) or layouts[0]
        self.handle: Tensor = Handle(self)

    def _call(self, element: Element) -> Element:
        with _config.use_backend("numpy"):
            return list(map(elements.on_the_host, self._function(*self._given.tensors(element))))

    def start(self) -> Transform:
        return self._call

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


def _described(op: str, result: Any) -> tuple[Layout, Sequence[Any]]:
    try:
        return elements.describe(tuple(result) if isinstance(result, list) else result)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{op}: the function's result cannot be an element. {error}") from None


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
