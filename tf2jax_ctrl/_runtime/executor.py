"""`Executor`: one call of a function, which runs its graph and each subgraph as host nodes and segments."""

from collections.abc import Callable, Hashable
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.tensors import stays_on_host
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import Instruction, Program, Slots
from tf2jax_ctrl._runtime.loops import LoopSegment
from tf2jax_ctrl._runtime.partition import needing_a_tape, partition
from tf2jax_ctrl._runtime.segments import GraphBreak, Segment


class Plan:
    """The parts of one program.

    A graph break is found when a segment fails to compile, and holds from then on.
    """

    def __init__(self, program: Program, is_taped: bool, is_body: bool) -> None:
        self._program, self._is_body = program, is_body
        self._interpreted = needing_a_tape(program, is_taped, is_body)
        self._breaks = set(self._interpreted)
        self._parts: dict[
            int, tuple[int, Segment | Instruction]
        ] = {}  # by where each begins: its end, and itself
        self.whole: Segment | None = None  # the one part of a function that has no break
        self._divide()

    def _divide(self) -> None:
        program, graph = self._program, self._program.graph
        edges, alone = partition(program, self._breaks, self._is_body)
        is_whole = not (
            alone
            or self._is_body
            or any(map(stays_on_host, (*graph.inputs, *graph.captures, *graph.outputs)))
        )
        parts: dict[int, tuple[int, Segment | Instruction]] = {}
        for start, end in zip(edges, edges[1:]):
            first, (old_end, old) = program.instructions[start], self._parts.get(start, (None, None))
            if end == start + 1 and "loop" in first.node.attrs:
                part: Any = old if old_end == end else LoopSegment(program, start, is_whole)
                part.compiles &= start not in self._interpreted and Effects.HOST not in first.node.effects
            elif start in alone:
                part = first
            else:
                part = old if old_end == end and old is not None else Segment(program, start, end, is_whole)
            parts[start] = end, part
        self._parts, self.whole = parts, part if is_whole and parts else None

    def run(self, slots: Slots, executor: "Executor") -> None:
        place, count = 0, len(self._program.instructions)
        while place < count:
            end, part = self._parts[place]
            if isinstance(part, Instruction):
                executor.work += part.node.cost
                part.step(slots)
            else:
                try:
                    part.run(slots, executor)
                except GraphBreak as error:
                    self._break_at(error, executor)
                    continue
            place = end

    def _break_at(self, error: GraphBreak, executor: "Executor") -> None:
        places = [k for k, each in enumerate(self._program.instructions) if each in error.at]
        self._breaks.update(places)
        executor.report(error.error)
        self._divide()
        for place in places if error.at_run_time and not context.observer else ():
            if isinstance(part := self._parts[place][1], LoopSegment):
                part.is_resumed = part.can_resume


class Executor:
    def __init__(
        self, name: str, compiles_first_call: bool, chunked: Callable[[Program, Instruction], Any]
    ) -> None:
        """`chunked` gives a loop in the form that serves every length, or None."""
        self._name, self._observer, self.chunked = name, context.observer, chunked
        self._own_plans: dict[
            Program, dict[Hashable, Plan]
        ] = {}  # an observer must see each break found anew
        self.work = 0
        self.at_once = policy.compiles_everything()
        self.compiles_first_call = compiles_first_call  # of a segment on static shapes, outside any body

    def plan(self, program: Program, is_body: bool) -> Plan:
        key = bool(context.recorders), is_body
        plans = self._own_plans.setdefault(program, {}) if self._observer else program.plans
        if key not in plans:
            plans[key] = Plan(program, *key)
            for instruction in program.instructions if self._observer else ():
                if Effects.HOST in instruction.node.effects:
                    self.report(passes.break_reason(instruction.node), instruction)
                self._report_chunks(program, instruction)
        return plans[key]

    def _report_chunks(self, program: Program, instruction: Instruction) -> None:
        attrs = instruction.node.attrs
        if self._observer and "loop" in attrs and self.chunked(program, instruction):
            self._observer.runs_in_chunks(attrs["loop"])
        for inner in instruction.programs:
            for each in inner.instructions:
                self._report_chunks(inner, each)

    def run(self, program: Program, slots: Slots, is_body: bool) -> None:
        previous = self.compiles_first_call
        self.compiles_first_call &= not is_body
        try:
            self.plan(program, is_body).run(slots, self)
        finally:
            self.compiles_first_call = previous

    loop_segment = LoopSegment

    def report(self, error: DynamicShapeError, instruction: Instruction | None = None) -> None:
        if self._observer:
            self._observer.fell_back(self._name, error)
            if instruction is not None and "loop" in instruction.node.attrs:
                self._observer.gave_up(instruction.node.attrs["loop"], error)
