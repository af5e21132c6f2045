"""A run of a graph's steps, which is compiled for the shapes that it meets often enough.

Work is counted in small eager ops. A piece runs op by op until, at one set of shapes, it has done about as
much work as compiling it would take. No clock is read, so a program takes the same path on every run.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError, OpError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.shapes import shape_of
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.replay import Replay
from tf2jax_ctrl._graph.steps import Step
from tf2jax_ctrl._graph.tensors import GraphTensor, is_flow, is_small, is_static
from tf2jax_ctrl._program.control.growth import Room
from tf2jax_ctrl._program.control.tensor_array import BufferFullError, TensorArray
from tf2jax_ctrl._program.function.forms import StandIn
from tf2jax_ctrl._program.function.strides import Strides

if TYPE_CHECKING:
    from tf2jax_ctrl._program.function.compiled import Compiled
    from tf2jax_ctrl._program.function.runner import Hosting

# What a compile costs: to begin with, for each op, and for each loop or branch.
_COMPILE, _COMPILE_OP, _COMPILE_LOOP = 1200, 120, 2500
_COMPILED_CALL = 4  # and what a compiled call costs, so a lighter piece never gains
_TAPED_CALL = 24  # one that keeps its residuals, with the call for its gradient
_COMPILED_BODY = 10  # the most that a step of a host loop costs, once its body is compiled
_DIFFERENTIATED = 3  # how many times as long a piece takes to compile with its gradient
_ELEMENTS_IN_AN_OP = 1 << 14
MOST_SHAPES = 64  # for each piece; the one that has gone unused longest is dropped


class Cut(Exception):
    """These steps cannot be compiled with the others."""

    def __init__(self, steps: Sequence[Step], error: DynamicShapeError, at_run_time: bool = False) -> None:
        self.steps, self.error, self.at_run_time = steps, error, at_run_time


class _Entry:
    """What a piece knows of one set of shapes."""

    work = 0
    compiled: "Compiled | None" = None
    cells: Sequence[Cell] = ()  # of the Variables that were passed in when it was compiled
    doubts: Sequence[Step] = ()  # the steps that may yet find a shape to depend on data


class Piece:
    def __init__(
        self, graph: Graph, steps: Sequence[Step], needed: dict[int, Any], inputs: Any = None
    ) -> None:
        """`needed` has all that later steps and the graph's results use, by id."""
        self.graph, self.steps = graph, steps
        made = {id(x): x for step in steps for x in (step, *step.outputs)}
        uses = {id(use): use for step in steps for use in step.uses}
        free = [use for key, use in uses.items() if key not in made]
        self.inputs = [x for x in free if type(x) is GraphTensor] if inputs is None else inputs
        self.outputs = [x for key, x in made.items() if key in needed and not isinstance(x, Step)]
        self._logged_for_later = [step for step in steps if id(step) in needed]
        self._logged_here = {key for key, use in uses.items() if isinstance(use, Step)}
        self._passed = [x for x in free if isinstance(x, StandIn) or (isinstance(x, Cell) and x.stands_in)]
        # What follows from sizes may become a size again, so it is a constant of the compiled code.
        self._fixed = [(x._from_shapes or x._known) and not x.dtype._differentiable for x in self.inputs]
        self.is_static = not any(self._fixed) and all(map(is_static, self.inputs))
        self._has_arrays = any(map(is_flow, self.inputs))
        self._weight = sum(step.weight for step in steps)
        nested = sum(1 for step in steps if step.subgraphs)
        self._price = _COMPILE + _COMPILE_OP * self._weight + _COMPILE_LOOP * nested
        self._price *= _DIFFERENTIATED if any(step.loop and step.logged for step in steps) else 1
        self.loop = steps[0].loop if len(steps) == 1 else None
        self.compiles = not any(isinstance(x, Step) for x in free) and not any(step.cut for step in steps)
        self._is_plain = not nested
        self.gains = bool(nested) or self._weight > _COMPILED_CALL
        self._entries: collections.OrderedDict[Hashable, _Entry] = collections.OrderedDict()
        self._loops = {} if self.loop else {id(s): Piece(graph, [s], _all_of(s)) for s in steps if s.loop}

    def run(self, replay: Replay, hosting: "Hosting", first_at_once: bool = False) -> None:
        """Runs the steps, and sets their outputs in `replay`. If they must part, it only raises Cut."""
        taped = self._is_plain and not first_at_once and bool(context.recorders or self._logged_for_later)
        gains = self._weight > _TAPED_CALL if taped else self.gains
        if not (self.compiles and (gains or hosting.at_once)):
            return self._op_by_op(replay, hosting)
        if self.takes_strides:
            return self._in_strides(replay, hosting)
        values, is_first = replay.get(self.inputs), not self._entries
        entry = self.entry(values, replay)
        if entry.compiled is None and not (
            hosting.at_once or (first_at_once and is_first and self.is_static)
        ):
            before = hosting.work
            price = self._price * (_DIFFERENTIATED if taped else 1)
            finished = self._until_it_repays(replay, hosting, values, price - entry.work)
            entry.work += hosting.work - before
            if finished:
                return None
            values = replay.get(self.inputs) if self.loop is None else values
        hosting.work += _COMPILED_CALL
        if self._logged_for_later:
            outputs = replay.logging(self._logged_for_later, lambda _: self.call(entry, values, replay), None)
        else:
            outputs = self.call(entry, values, replay)
        return replay.set(self.outputs, outputs)

    def _until_it_repays(self, replay: Replay, hosting: "Hosting", values: list[Any], budget: int) -> bool:
        """Runs op by op, and says so, unless the budget is spent or a loop would spend it."""
        if self.loop is not None and budget > 0:
            (step,) = self.steps
            each = min(step.weight, _COMPILED_BODY) + 2
            if self.loop.trips is not None:
                budget -= self.loop.trips(replay.get(step.uses)) * each
            elif self.loop.advance is not None:
                return self._advance(replay, hosting, max(budget // each, 1))
            else:
                budget = 0
        if budget > 0:
            hosting.work += (
                sum(x._value.size for x in values if isinstance(x, Tensor))
                * min(self._weight, 8)
                // _ELEMENTS_IN_AN_OP
            )
            self._op_by_op(replay, hosting)
        return budget > 0

    def _advance(self, replay: Replay, hosting: "Hosting", most: int) -> bool:
        """A while loop takes some steps on the host. If it has not ended by then, the rest is compiled."""
        (step,) = self.steps

        def run(values: list[Any]) -> list[Any]:
            assert self.loop
            outputs, rest = self.loop.advance(values, most)
            if rest is None:
                return list(outputs)
            if self._rest is None:
                self._rest = _restarted(self.graph, step)
            piece, keys = self._rest
            later = Replay(keys, rest)
            later.values.update({k: v for k, v in replay.values.items() if k not in later.values})
            with hosting.compiling():
                hosting.run_loop(piece, later)
            return later.get(step.outputs)

        replay.step(step, step.logged, run)
        return True

    @property
    def takes_strides(self) -> bool:
        loop = self.loop
        return bool(loop and loop.falters and loop.advance and loop.limited and not context.observer)

    def _in_strides(self, replay: Replay, hosting: "Hosting") -> None:
        """A while loop with a few odd steps, such as a short last batch, takes only those on the host."""
        (step,) = self.steps
        assert self.loop
        if self._strides is None:
            piece, keys = _restarted(self.graph, step, limited=True)
            self._strides = Strides(self.loop), piece, keys
        strides, piece, keys = self._strides

        def compiled(values: list[Any], most: int) -> list[Any] | None:
            later = Replay(keys, [*values, Tensor(np.asarray(most, np.int32))])
            later.values.update({k: v for k, v in replay.values.items() if k not in later.values})
            try:
                with hosting.compiling():
                    piece.run(later, hosting)
            except Cut as cut:
                strides.repay &= cut.at_run_time
                return None
            return later.get(step.outputs)

        replay.step(step, step.logged, lambda values: strides.run(values, compiled))
        self.compiles = strides.repay

    _rest: Any = None
    _strides: Any = None

    def _op_by_op(self, replay: Replay, hosting: "Hosting") -> None:
        hosting.work += self._weight
        for step in self.steps:
            if step.loop is None or self.loop is not None:
                replay.step(step, step.logged)
            else:
                hosting.run_loop(self._loops[id(step)], replay)

    def entry(self, values: Sequence[Any], replay: Replay) -> _Entry:
        key: list[Hashable] = [_type(x, fixed) for x, fixed in zip(values, self._fixed)]
        # A Variable that is both passed in and used by name is one cell of the compiled code.
        key += [cell if cell in self.graph.touched else None for cell in self._cells(replay)]
        entries, found = self._entries, tuple(key)
        if (entry := entries.get(found)) is None:
            entry = entries[found] = _Entry()
            if len(entries) > MOST_SHAPES:
                entries.popitem(last=False)
        else:
            with contextlib.suppress(KeyError):  # another thread may have dropped it
                entries.move_to_end(found)
        return entry

    def _cells(self, replay: Replay) -> list[Cell]:
        return [_cell(x) for x in replay.get(self._passed)]

    def call(self, entry: _Entry, values: Sequence[Any], replay: Replay) -> list[Any]:
        """The outputs, by compiled code."""
        layout, tensors = self._packed(values)
        if entry.compiled is None or not entry.compiled.is_reusable():
            grows = self.loop is not None and self._has_arrays and not tracing()
            self.compile(entry, layout, tensors, replay, Room() if grows else None)
        while True:
            compiled = entry.compiled
            assert compiled is not None
            try:
                outputs = compiled(tensors, dict(zip(entry.cells, self._cells(replay))))
            except BufferFullError:
                if compiled.room is None:
                    raise
                self.compile(entry, layout, tensors, replay, compiled.room.enlarged())
            except DynamicShapeError as error:
                for step in entry.doubts:
                    if step.loop and not context.observer:
                        step.loop.falters = True
                raise Cut(entry.doubts or self.steps, error, at_run_time=True) from None
            else:
                return [x._settled(int(x.size())) if isinstance(x, TensorArray) else x for x in outputs]

    def _packed(self, values: Sequence[Any]) -> tuple[list[Any], list[Tensor]]:
        forms: list[Any] = []
        tensors: list[Tensor] = []
        for value, fixed in zip(values, self._fixed):
            if isinstance(value, TensorArray):
                form, parts = value._decompose()
            else:
                form, parts = (
                    (packing.Static(value), []) if _is_constant(value, fixed) else (packing.TENSOR, [value])
                )
            forms.append(form)
            tensors += parts
        return forms, tensors

    def compile(
        self, entry: _Entry, forms: list[Any], tensors: list[Tensor], replay: Replay, room: Room | None
    ) -> None:
        from tf2jax_ctrl._program.function.compiled import Compiled

        doubtful: list[Step] = []
        passed, may_wait = replay.get(self._passed), can_run_op_by_op()

        def trace(args: list[Tensor]) -> list[Any]:
            given = iter(args)
            inner = Replay([*self.inputs, *self._passed], [*(form.rebuild(given) for form in forms), *passed])
            for step in self.steps:
                count = len(doubts)
                try:
                    inner.step(step, id(step) in self._logged_here)
                except DynamicShapeError as error:
                    raise Cut([step], error) from None
                except (OpError, ValueError) as error:
                    if not (step.subgraphs and may_wait):
                        raise
                    # A branch or a body that does not suit these sizes is at fault only if it runs.
                    cause = f"{step.op.name} holds code that fails for these sizes ({error})"
                    raise Cut([step], DynamicShapeError(cause, step.site)) from None
                if len(doubts) > count:
                    doubtful.append(step)
            return inner.get(self.outputs)

        doubts: list[DynamicShapeError] = []
        with setting(graph=True, convert=None, loose_shapes=True, doubts=doubts):
            compiled = Compiled(self.graph.name, trace, tensors, room)
        if compiled.program.has_effects and not tracing():
            # Such code cannot be tried, since what it has printed would be printed again.
            if doubts:
                raise Cut(doubtful, doubts[0])
            if compiled.room:
                cause = "a TensorArray grows in a loop that has side effects"
                raise Cut(self.steps, DynamicShapeError(cause, self.steps[0].site))
        entry.compiled, entry.cells, entry.doubts = compiled, [_cell(x) for x in passed], doubtful


def _cell(value: Any) -> Cell:
    return value if isinstance(value, Cell) else value._cell


def _is_constant(value: Any, fixed: bool) -> bool:
    return fixed and value._known and is_small(value)


def _type(value: Any, fixed: bool) -> Hashable:
    if isinstance(value, TensorArray):
        return value._summary()
    array = value._value
    return (array.shape, np.asarray(value).tobytes()) if _is_constant(value, fixed) else array.shape


def _all_of(step: Step) -> dict[int, Any]:
    return {id(x): x for x in (*step.outputs, *[step] * step.logged)}


def _restarted(graph: Graph, step: Step, limited: bool = False) -> tuple[Piece, list[Any]]:
    """A piece for the rest of a loop, and the uses to which its state is given."""
    again = Step(step.op, step.run, step.uses, step.inputs)
    for name in ("outputs", "site", "streams", "loop", "subgraphs", "weight", "cut"):
        setattr(again, name, getattr(step, name))
    # The state has moved on, so none of it is a constant, nor the same tensor as another part.
    again.uses = [
        GraphTensor(graph, use.shape, use.dtype) if k in step.loop.moving else use
        for k, use in enumerate(step.uses)
    ]
    if limited:
        again.run, again.loop = step.loop.limited, dataclasses.replace(step.loop, limited=None)
        again.uses.append(GraphTensor(graph, shape_of(()), dtypes.int32))
    return Piece(graph, [again], _all_of(again)), list(again.uses)
