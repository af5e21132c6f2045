"""A loop as a segment of its own, and the resumable while loop.

A resumable loop is compiled once, and takes a limit. It gives back its state, the number of iterations, and
whether it goes on. So the host can take some iterations itself: the first ones, while a compile is not yet
worth it; one whose shapes differ, such as a short last batch; or none, but give a growing TensorArray more
capacity.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base._errors import BufferFullError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, tracing
from tf2jax_ctrl._core.shapes import shape_of
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Input
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import Instruction, Program, Slots
from tf2jax_ctrl._runtime.segments import GraphBreak, Segment

if TYPE_CHECKING:
    from tf2jax_ctrl._runtime.executor import Executor

_UNKNOWN = object()
_NO_LIMIT = 2**31 - 1
_FIRST_CAPACITY, _GROWTH = 64, 4
_LEAST_DISTANCE = 8  # between iterations of other shapes, on average, for compiling the rest to be worth it


class LoopSegment(Segment):
    """If the loop does not compile, it runs on the host, with its body in segments."""

    def __init__(self, program: Program, place: int, is_whole: bool = False) -> None:
        super().__init__(program, place, place + 1, is_whole)
        (self._instruction,) = self.instructions
        attrs = self._instruction.node.attrs
        self.can_resume = "cond" in attrs and attrs["loop"].bar is None
        self._chunked: Any = _UNKNOWN
        self._resumable: ResumableLoop | None = None

    def run(self, slots: Slots, executor: "Executor") -> None:
        if self.is_resumed and self.compiles and not tracing():
            return self._resume(slots, executor)
        at_once = executor.at_once
        try:
            return super().run(slots, executor)
        except GraphBreak as error:
            executor.report(error.error, self._instruction)
            grows = any(getattr(slots[k], "dynamic_size", False) for k in self.inputs)
            if self.can_resume and not tracing() and (grows or (error.at_run_time and not context.observer)):
                self.is_resumed = True
                return self._resume(slots, executor)
            self.compiles = False
        executor.at_once = bool(at_once and context.observer)
        try:
            return self.interpret(slots, executor)
        finally:
            executor.at_once = at_once

    def interpret(self, slots: Slots, executor: "Executor") -> None:
        executor.work += self._cost
        self._instruction.step(slots)

    def is_chunked(self, executor: "Executor") -> bool:
        if self._chunked is _UNKNOWN:
            self._chunked = executor.chunked(self.program, self._instruction)
        return self._chunked is not None and self._chunked.compiles

    def _within_budget(self, slots: Slots, executor: "Executor", budget: int) -> bool:
        instruction = self._instruction
        if self.is_chunked(executor):
            instruction.step(slots, instead=lambda values: self._chunked.run(values, executor))
            return True
        attrs, affordable = instruction.node.attrs, budget // policy.iteration_cost(instruction.node)
        if self.can_resume:
            self._resume(slots, executor, on_host=max(affordable, 1))
            return True
        if "cond" in attrs or attrs.get("mesh") is not None:
            return False
        rows = [slots[instruction.inputs[x.index]] for x in attrs["rows"]]
        count = (
            max(len(x) if x.ndim else 0 for x in rows)
            if rows
            else int(slots[instruction.inputs[attrs["count"].index]])
        )
        return count < affordable and super()._within_budget(slots, executor, budget)

    def _resume(self, slots: Slots, executor: "Executor", on_host: int = 0) -> None:
        loop = self._resumable = self._resumable or ResumableLoop(self.program, self._instruction)
        self._instruction.step(slots, instead=lambda values: loop.run(values, executor, on_host))
        if self.is_resumed and not loop.compiles:
            self.compiles = False


class ResumableLoop:
    """A while loop's node, in a graph of its own where it has a limit."""

    def __init__(self, program: Program, instruction: Instruction) -> None:
        node, self._instruction = instruction.node, instruction
        attrs = dict(node.attrs)
        self._state = [attrs["state"][k].index for k in attrs["loop"].carried]
        self._bound, self._verdict = (x and x.index for x in (attrs["bound"], attrs["verdict"]))
        # The state moves on, so none of it is a constant, nor the same tensor as another part.
        inputs = [_like(x, k in (*self._state, self._verdict)) for k, x in enumerate(node.inputs)]
        limit, count, goes_on = (
            GraphTensor(None, shape_of(()), x) for x in (dtypes.int32, dtypes.int32, dtypes.bool)
        )
        attrs["limit"], outputs = Input(len(inputs)), (*node.outputs, count, goes_on)
        limited = dataclasses.replace(node, inputs=(*inputs, limit), attrs=attrs, outputs=outputs, reach=None)
        graph = Graph(program.graph.name, list(limited.inputs), nodes=[limited], outputs=list(outputs))
        self._program = Program(graph, program.children)
        self._segment = Segment(self._program, 0, 1)
        self._segment.can_restart = True
        self.compiles = self._segment.compiles
        self._capacity, self._distance = _FIRST_CAPACITY, 0

    def run(self, values: list[Any], executor: "Executor", on_host: int) -> list[Any]:
        """The loop's outputs. The host takes the first `on_host` iterations."""
        values, credit, clean = values.copy(), 2 * _LEAST_DISTANCE, 0
        left = _NO_LIMIT**2 if self._bound is None else max(int(values[self._bound]), 0)
        while True:
            # The next epoch is likely to have its short batch at the same place.
            limit = min(left, on_host or (self._distance if clean < self._distance else 0) or _NO_LIMIT)
            if on_host or not self.compiles or not limit:
                outputs, on_host = self._stretch(values, limit, compiled=False), 0
            else:
                try:
                    outputs = self._stretch(values, limit, compiled=True)
                except GraphBreak as error:
                    if isinstance(
                        error.error, BufferFullError
                    ):  # an iteration wrote several rows past the end
                        self._capacity *= _GROWTH
                        continue
                    if not error.at_run_time:
                        executor.report(error.error, self._instruction)
                        self.compiles = False
                        continue
                    # The state of a failed call is lost, so the iterations before the odd one run again.
                    limit, on_host = max(error.error.iterations - 1, 0), 1
                    self._distance, credit = clean + limit, credit + clean + limit - _LEAST_DISTANCE
                    self.compiles, clean = credit >= 0, -limit - 1
                    if not limit:
                        continue
                    outputs = self._stretch(values, limit, compiled=True)
            *results, count, goes_on = outputs
            left, clean = left - int(count), clean + int(count)
            if not (left and goes_on):
                return results
            for k, value in zip(self._state, results):
                values[k] = value
            if self._verdict is not None:
                values[self._verdict] = goes_on

    def _stretch(self, values: list[Any], limit: int, compiled: bool) -> list[Any]:
        """At most `limit` iterations."""
        values = [*values, Tensor(np.asarray(limit, np.int32))]
        if not compiled:
            return list(self._program.instructions[0].run(values))
        self._segment.require_compilable(values)
        growing = [k for k in self._state if getattr(values[k], "dynamic_size", False)]
        while any(int(values[k].size()) >= self._capacity for k in growing):
            self._capacity *= _GROWTH
        for k in growing:
            values[k] = values[k]._with_capacity(self._capacity)
        slots = self._program.slots(values)
        self._segment.call(self._segment.entry(slots), slots)
        return [slots[k] for k in self._program.outputs]


def _like(value: GraphTensor, moves: bool) -> GraphTensor:
    twin = GraphTensor(None, value.shape, value.dtype)
    if not moves:
        vars(twin).update(vars(value))
    return twin
