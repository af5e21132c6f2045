"""Runs a recorded function on element after element, each time in the cheapest way that fits it."""

import copy
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import runtime, setting
from tf2jax_ctrl._core.op import KernelOp
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.steps import Step, StepOp
from tf2jax_ctrl._library.data.base import invalid
from tf2jax_ctrl._library.data.elements import Element, Layout, on_the_host
from tf2jax_ctrl._library.data.streams import Draw, Streams
from tf2jax_ctrl._library.data.threads import Transform
from tf2jax_ctrl._program.function.trace import Trace

# Up to this many ops, NumPy is about as quick as a compiled call, and need not wait for a training step.
_LIGHT = 50

Kernel = Callable[[list[Any]], list[Any]]


def _as_kernel(step: Step, streams: Streams) -> Kernel | None:
    """The step as a function of arrays, where it is no more than that."""
    if isinstance(step.op, KernelOp):
        return step.op.on_numpy if step.reads is None else None
    if isinstance(draw := step.run, Draw):
        return lambda _: [streams.next(step, draw)]
    if step.op.name == "check":
        return lambda arrays: [] if arrays[0].all() else list(step.run(list(map(Tensor, arrays))))
    return None


def _of_kernels(graph: Graph, streams: Streams) -> Transform | None:
    """The graph as plain calls on NumPy's arrays, with no tensor in between, if its steps allow that."""
    places = {id(x): at for at, x in enumerate(graph.inputs)}
    start: list[Any] = []  # what follows the element in the list of values: constants, and room for results
    program: list[tuple[Kernel, list[int], slice]] = []

    def place(tensor: Tensor) -> int:
        if id(tensor) not in places:
            places[id(tensor)] = len(places)
            start.append(origins.evaluate(tensor) if tensor._known else None)
        return places[id(tensor)]

    are_arrays = (
        isinstance(x, Tensor) and x.dtype is not dtypes.resource for x in (*graph.free, *graph.results)
    )
    if not (dtypes.X64 and all(are_arrays)):
        return None
    for step in graph.steps:
        if step.outputs and step.outputs[0]._known:
            continue
        if (kernel := _as_kernel(step, streams)) is None:
            return None
        inputs, first = list(map(place, step.uses)), len(places)
        program.append((kernel, inputs, slice(first, first + len(list(map(place, step.outputs))))))
    results = list(map(place, graph.results))

    def call(element: Element) -> Element:
        values = element + start
        try:
            for kernel, inputs, outputs in program:
                values[outputs] = kernel([values[at] for at in inputs])
        except (TypeError, ValueError, IndexError, _errors.OutOfRangeError) as error:
            raise _as_op_error(error) from error.__cause__
        return [values[at] for at in results]

    return call


def _needs_jax(graph: Graph) -> bool:
    """Whether it has a loop, or a step that is code for JAX alone."""
    return any(
        step.loop or not isinstance(step.op, KernelOp | StepOp) or any(map(_needs_jax, step.subgraphs))
        for step in graph.steps
    )


class Recorded:
    """A function of elements, as a pipeline has it."""

    def __init__(self, trace: Trace, layout: Layout, streams: Streams) -> None:
        self._trace, self._layout, self._streams = trace, layout, streams
        self._outside: dict[int, Any] = {}
        self._needs_jax = _needs_jax(trace.graph)
        self._kernels = None if trace._borrowed else _of_kernels(trace.graph, streams)
        trace.is_lazy = True
        # Streams come from the host. Fetched first, they leave the rest of the graph in one piece.
        trace.graph.steps.sort(key=lambda step: not isinstance(step.run, Draw))

    def given(self, outside: dict[int, Any]) -> "Recorded":
        """The function with these values, by id, for the tensors of the graphs around it."""
        bound = copy.copy(self)
        bound._outside = outside
        return bound

    @property
    def draws(self) -> bool:
        return self._streams.are_used

    def start(self) -> Transform:
        graph = self._trace.graph
        if _config.on_jax():
            # An accelerator would compile each op for each new size.
            gains = graph.weight > _LIGHT and (runtime().on_cpu() or not graph.has_unknowns)
            if gains or self._needs_jax:
                return self._compiled_once_it_repays
        return self._kernels or self._step_by_step

    def _step_by_step(self, element: Element) -> Element:
        graph, replay = self._trace.graph, self._trace.replay(self._layout.tensors(element), self._outside)
        modes = setting(graph=True, convert=None, loose_shapes=True, own_streams=self._streams)
        with modes, _config.use_backend("numpy"), journaled(ends_with_data=True):
            try:
                replay.run(graph.steps)
            except (ValueError, _errors.OutOfRangeError) as error:
                raise _as_op_error(error) from error.__cause__
        return list(map(on_the_host, replay.get(graph.results)))

    def _compiled_once_it_repays(self, element: Element) -> Element:
        with setting(own_streams=self._streams):
            try:
                return list(map(on_the_host, self._trace(self._layout.tensors(element), self._outside)))
            except (ValueError, _errors.OutOfRangeError) as error:
                raise _as_op_error(error) from error.__cause__


def _as_op_error(error: Exception) -> Exception:
    """A size that turns out wrong is the element's error, and no error may pass for the end of the data."""
    is_plain = isinstance(error, _errors.OpError) and not isinstance(error, _errors.OutOfRangeError)
    return error if is_plain else invalid(str(error))
