"""Runs a recorded function on element after element: on NumPy, or compiled where that is worth it."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import devices, funnel
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import ops, passes
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Input
from tf2jax_ctrl._library.data.base import invalid
from tf2jax_ctrl._library.data.elements import Element, ElementLayout, on_the_host
from tf2jax_ctrl._library.data.streams import Streams
from tf2jax_ctrl._library.data.threads import Transform
from tf2jax_ctrl._program.function.trace import Trace
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import Program


def _with_draws_first(graph: Graph) -> Graph:
    """Draws run on the host. Those that need no element go first, which leaves the rest in one segment."""
    first = [node for node in graph.nodes if node.op is ops.CONST]
    for node in (node for node in graph.nodes if Effects.RANDOM in node.effects):
        if node.subgraphs or not all(x.op.op is ops.CONST for x in node.inputs):
            break
        first.append(node)
    return dataclasses.replace(graph, nodes=list(dict.fromkeys([*first, *graph.nodes])))


def _is_plain_kernels(program: Program, captures: Sequence[Any]) -> bool:
    nodes = [instruction.node for instruction in program.instructions]
    return all(type(x) is Tensor and not x._traced for x in captures) and all(
        node.serial in program.graph.kernel_calls and not node.effects for node in nodes
    )


def _on_bare_arrays(program: Program, captures: Sequence[Tensor], interpreted: Transform) -> Transform:
    """A graph of plain kernels needs no tensors, which cost more than the ops on a small element do."""
    count, steps = len(program.graph.inputs), []
    start = [None if x is None else on_the_host(x) for x in program.slots([None] * count, captures)]
    for each in program.instructions:
        op, arguments = program.graph.kernel_calls[each.node.serial]
        sources = []
        for argument in arguments:
            if type(argument) is not Input:
                start.append(np.asarray(argument))
            sources.append(each.inputs[argument.index] if type(argument) is Input else len(start) - 1)
        steps.append((op, sources, each.outputs, each.last_uses))

    def run(element: Element) -> Element:
        slots = start.copy()
        for k, array in zip(program.parameters, element):
            slots[k] = np.asarray(array)
        try:
            for op, sources, targets, last_uses in steps:
                for k, array in zip(targets, funnel.on_numpy(op, [slots[k] for k in sources])):
                    slots[k] = array
                for k in last_uses:
                    slots[k] = None
        except Exception:
            return interpreted(element)  # whose error names the user's line
        return [slots[k] for k in program.outputs]

    return run


class Recorded:
    """A function of elements, as a pipeline has it."""

    def __init__(self, trace: Trace, layout: ElementLayout, streams: Streams) -> None:
        streams.number(trace.graph)
        trace.graph, trace.compile_on_first_call = _with_draws_first(trace.graph), False
        self._trace, self._layout, self._streams, self._captures = trace, layout, streams, trace.captures
        # A later call of the function around it may have other tensors here, and other Variables.
        self.borrowed = [*trace.borrowed, *(x for x in trace.captures if isinstance(x, Cell))]
        self.draws = Effects.RANDOM in passes.effects_of(trace.graph)

    def given(self, borrowed: Sequence[Any]) -> "Recorded":
        """The function with these values for what it borrows."""
        bound, values = copy.copy(self), dict(zip(map(id, self.borrowed), borrowed))
        bound._captures = tuple(values.get(id(x), x) for x in self._captures)
        return bound

    def start(self) -> Transform:
        is_compiled = _config.on_jax() and policy.elements_are_compiled(self._trace.graph)
        if is_compiled:
            return self._by_the_policy
        if self._layout.has_handles or not _is_plain_kernels(self._trace.program, self._captures):
            return self._on_numpy
        return _on_bare_arrays(self._trace.program, self._captures, self._on_numpy)

    def _on_numpy(self, element: Element) -> Element:
        modes = setting(
            in_function=True, convert=None, loose_shapes=True, executor=None, own_streams=self._streams
        )
        with modes, _config.use_backend("numpy"):
            try:
                results = self._trace.program(self._layout.tensors(element), self._captures, is_body=False)
            except (ValueError, _errors.OutOfRangeError) as error:
                raise _as_op_error(error) from error.__cause__
        return list(map(on_the_host, results))

    def _by_the_policy(self, element: Element) -> Element:
        with setting(own_streams=self._streams), devices.on_the_cpu():
            try:
                return list(map(on_the_host, self._trace.run(self._layout.tensors(element), self._captures)))
            except (ValueError, _errors.OutOfRangeError) as error:
                raise _as_op_error(error) from error.__cause__


def _as_op_error(error: Exception) -> Exception:
    """A size that turns out wrong is the element's error, and no error may pass for the end of the data."""
    is_plain = isinstance(error, _errors.OpError) and not isinstance(error, _errors.OutOfRangeError)
    return error if is_plain else invalid(str(error))
