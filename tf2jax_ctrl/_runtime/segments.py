"""A segment: a run of a graph's nodes, which is compiled for the shapes that it meets often enough."""

import threading
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import cachetools
import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError, OpError, PrintsOnManyDevices
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import LOG, is_cell, is_small, is_static
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import NOTHING, Instruction, Log, Program, Slots

if TYPE_CHECKING:
    from tf2jax_ctrl._runtime.compiled import Compiled
    from tf2jax_ctrl._runtime.executor import Executor

MOST_SHAPES = 64  # for each segment; the one that has gone unused longest is dropped


class GraphBreak(Exception):
    """These nodes cannot be compiled with the others. Nothing has been changed."""

    def __init__(
        self, at: Sequence[Instruction], error: DynamicShapeError, at_run_time: bool = False
    ) -> None:
        self.at, self.error, self.at_run_time = at, error, at_run_time


class _FailsForTheseSizes(Exception):
    """A node raises as it is traced. The nodes before it must run first, so the segment is interpreted."""


class Entry:
    """What a segment knows of one set of shapes."""

    work = 0
    compiled: "Compiled | None" = None
    cells: Sequence[Cell] = ()  # those that it was compiled with
    shape_checks: Sequence[Instruction] = ()  # the nodes that may yet find a shape to depend on data


class Segment:
    """With `is_whole` it takes all of its graph's inputs, and gives its outputs."""

    _has_compiled = False
    is_resumed = False  # it is a loop that has met other shapes, or an array that grows by data
    can_restart = False  # a call that fails may be made again, so it must leave every array as it was

    def __init__(self, program: Program, start: int, end: int, is_whole: bool = False) -> None:
        self.program, self.instructions, self.is_whole = program, program.instructions[start:end], is_whole
        own, values = self.instructions, program.values
        made = {slot for each in own for slot in (*each.outputs, each.log)}
        used = dict.fromkeys(slot for each in own for slot in each.inputs)
        later = {*program.outputs, *(slot for each in program.instructions[end:] for slot in each.inputs)}
        free = [k for k in used if k != NOTHING and k not in made and k not in program.constants]
        free = program.parameters if is_whole else free
        self.outputs = (
            program.outputs if is_whole else [k for each in own for k in each.outputs if k in later]
        )
        self._cells = [k for k in free if is_cell(values[k])]
        self._externals = [k for k in free if values[k]._is_external]
        self.inputs = [k for k in free if not (is_cell(values[k]) or values[k]._is_external)]
        self._logged_for_later = [each for each in own if each.log in later]
        self._used = set(used)
        self._last_uses = [slot for each in own for slot in each.last_uses]
        # What follows from sizes may become a size again, so compiled code is specialized on its value.
        declared = [values[k] for k in self.inputs]
        self._specialized = [(x._from_shapes or x._known) and not x.dtype._differentiable for x in declared]
        self.is_static = not any(self._specialized) and all(map(is_static, declared))
        self.compiles = not any(x.dtype is LOG for x in declared)
        self._cost = sum(each.node.cost for each in own)
        self._nested = len(policy.control_flow([each.node for each in own]))
        self._has_logged_loop = any("loop" in each.node.attrs and each.log for each in own)
        self._entries: cachetools.LRUCache[Hashable, Entry] = cachetools.LRUCache(MOST_SHAPES)
        self._lock = threading.Lock()
        self._loops: dict[Instruction, Segment] = {}
        self._start = start

    def run(self, slots: Slots, executor: "Executor") -> None:
        """Runs the nodes. If they must part, it only raises GraphBreak."""
        is_first = executor.compiles_first_call and self.is_static
        is_taped = not (self._nested or executor.compiles_first_call) and bool(
            context.recorders or self._logged_for_later
        )
        # However light a whole function is, its compiled code is reached without the executor.
        is_whole_call = self.is_whole and not is_taped
        is_worth = is_whole_call or policy.worth_compiling(self._cost, self._nested, is_taped)
        if not (self.compiles and (is_worth or executor.at_once)):
            return self.interpret(slots, executor)
        is_first = is_first and not (self._has_compiled or self.is_chunked(executor))
        entry = self.entry(slots)
        if entry.compiled is None and not (executor.at_once or is_first):
            before = executor.work
            budget = (
                policy.compile_cost(self._cost, self._nested, is_taped or self._has_logged_loop) - entry.work
            )
            has_run = budget > 0 and self._within_budget(slots, executor, budget)
            entry.work += executor.work - before
            if has_run:
                return None
        executor.work += policy.COMPILED_CALL
        try:
            return self.call(entry, slots)
        except _FailsForTheseSizes:
            pass
        return self.interpret(slots, executor)

    def is_chunked(self, executor: "Executor") -> bool:
        """Whether it is a loop that one compile serves at every length."""
        return False

    def _within_budget(self, slots: Slots, executor: "Executor", budget: int) -> bool:
        """Interprets the nodes, and says so, unless they are known to cost more than `budget`."""
        executor.work += policy.element_work([slots[k] for k in self.inputs], self._cost)
        self.interpret(slots, executor)
        return True

    def interpret(self, slots: Slots, executor: "Executor") -> None:
        executor.work += self._cost
        for place, instruction in enumerate(self.instructions, self._start):
            if "loop" not in instruction.node.attrs:
                instruction.step(slots)
            else:
                if instruction not in self._loops:
                    self._loops[instruction] = executor.loop_segment(self.program, place)
                self._loops[instruction].run(slots, executor)

    def entry(self, slots: Slots) -> Entry:
        key = tuple([type_key(slots[k], flag) for k, flag in zip(self.inputs, self._specialized)])
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                entry = self._entries[key] = Entry()
        return entry

    def call(self, entry: Entry, slots: Slots) -> None:
        """Runs the compiled code, after compiling it if need be."""
        log, later = None, self._logged_for_later
        if later:
            log = Log(x for each in later for i in each.wrt if (x := slots[each.inputs[i]]) is not None)
        # Packing a TensorArray stacks its elements, which a derivative must see too.
        forms, tensors = self._packed(slots) if log is None else log.around(self._packed, slots)
        if entry.compiled is None or not entry.compiled.is_reusable():
            self._compile(entry, forms, tensors, slots)
        compiled, cells = entry.compiled, [slots[k] for k in self._cells]
        assert compiled is not None
        instead = {} if cells == entry.cells else dict(zip(entry.cells, cells))
        try:
            if log is not None:
                outputs = log.around(lambda given: compiled(given, instead), tensors)
                for instruction in later:
                    slots[instruction.log] = log.applications
            else:
                outputs = compiled(tensors, instead)
        except DynamicShapeError as error:
            if isinstance(error, PrintsOnManyDevices):
                printing = [each for each in self.instructions if Effects.EXTERNAL in each.node.effects]
                raise GraphBreak(printing or self.instructions, error) from None
            raise GraphBreak(entry.shape_checks or self.instructions, error, at_run_time=True) from None
        for k in self._last_uses:
            slots[k] = None
        for k, value in zip(self.outputs, outputs):
            slots[k] = value._settled() if isinstance(value, packing.Carried) else value

    def compiled_for(self, slots: Slots) -> "Compiled | None":
        """The code that serves every call of these shapes by itself, if there is such yet."""
        compiled = self.entry(slots).compiled if self.compiles and not self.is_resumed else None
        return compiled if compiled is not None and compiled.fits_any_call else None

    def trace(self, slots: Slots) -> None:
        """Traces it for JAX, and runs nothing."""
        self._compile(Entry(), *self._packed(slots), slots)

    def _packed(self, slots: Slots) -> tuple[list[packing.Form], list[Tensor]]:
        values = [slots[k] for k in self.inputs]
        self.require_compilable(values)
        return packed(values, self._specialized)

    def require_compilable(self, values: Sequence[Any]) -> None:
        if not can_be_compiled(values):
            cause = "the elements of a TensorArray differ in shape"
            raise GraphBreak(self.instructions, DynamicShapeError(cause, self.instructions[0].site))

    def _compile(self, entry: Entry, forms: list[packing.Form], tensors: list[Tensor], slots: Slots) -> None:
        from tf2jax_ctrl._runtime.compiled import Compiled

        errors: list[DynamicShapeError] = []
        checking: list[Instruction] = []
        may_wait = can_run_op_by_op()

        def trace(args: list[Tensor]) -> list[Any]:
            inner, given = self.program.slots(), iter(args)
            for k in (*self._cells, *self._externals):
                inner[k] = slots[k]
            for k, form in zip(self.inputs, forms):
                inner[k] = form.rebuild(given)
            for instruction in self.instructions:
                count, node = len(errors), instruction.node
                try:
                    instruction.step(inner, logs=instruction.log in self._used)
                except DynamicShapeError as error:
                    raise GraphBreak([instruction], error) from None
                except (OpError, ValueError) as error:
                    if not may_wait:
                        raise
                    if not instruction.programs:
                        raise _FailsForTheseSizes from None
                    # A branch or a body that does not suit these sizes is at fault only if it runs.
                    cause = f"{node.name} holds code that fails for these sizes ({error})"
                    raise GraphBreak([instruction], DynamicShapeError(cause, node.site)) from None
                if len(errors) > count:
                    checking.append(instruction)
            return [inner[k] for k in self.outputs]

        with setting(in_function=True, convert=None, loose_shapes=True, shape_checks=errors):
            compiled = Compiled(self.program.graph.name, trace, tensors)
        if compiled.program.has_effects and not tracing() and (errors or self.can_restart):
            # Such code cannot be tried, since what it has printed would be printed again.
            cause = "a TensorArray grows in a loop that has side effects"
            raise GraphBreak(
                checking or self.instructions,
                errors[0] if errors else DynamicShapeError(cause, self.instructions[0].site),
            )
        compiled.may_overwrite &= not (errors or self.can_restart)
        self._has_compiled = True
        entry.cells, entry.shape_checks, entry.compiled = [slots[k] for k in self._cells], checking, compiled


def _is_constant(value: Tensor, is_specialized: bool) -> bool:
    return is_specialized and value._known and is_small(value)


def can_be_compiled(values: Sequence[Any]) -> bool:
    return all(x._can_be_compiled() for x in values if isinstance(x, packing.Carried))


def packed(
    values: Sequence[Any], specialized: Sequence[bool] = ()
) -> tuple[list[packing.Form], list[Tensor]]:
    """How to make each value again in compiled code, and the tensors which that takes."""
    forms: list[packing.Form] = []
    tensors: list[Tensor] = []
    for value, is_specialized in zip(values, specialized or [False] * len(values)):
        if isinstance(value, packing.Carried):
            form, parts = value._decompose()
        elif isinstance(value, Cell) or _is_constant(value, is_specialized):
            form, parts = packing.Static(value), []
        else:
            form, parts = packing.TENSOR, [value]
        forms.append(form)
        tensors += parts
    return forms, tensors


def type_key(value: Any, is_specialized: bool) -> Hashable:
    """What compiled code depends on in a value."""
    if not isinstance(value, Tensor):
        return value if isinstance(value, Cell) else value._summary()
    shape = value._value.shape
    return (shape, np.asarray(value).tobytes()) if _is_constant(value, is_specialized) else shape
