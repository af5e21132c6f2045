"""Takes a loop's body apart, so that what is left does not depend on the number of iterations.

What does not change is hoisted. A read at the counter, such as `x[:, t]`, becomes a stream of rows that come
in. A write to a TensorArray becomes a stream of rows that go out.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.registry import ELEMENTWISE
from tf2jax_ctrl._graph.node import Input, Node
from tf2jax_ctrl._graph.tensors import GraphTensor, is_cell, is_flow
from tf2jax_ctrl._runtime.interpreter import NOTHING, Instruction, Program


@dataclasses.dataclass(frozen=True)
class Read:
    """The slots of the tensor or TensorArray that is read, and of the index."""

    source: int
    index: int
    axis: int = 0
    wraps: bool = False  # a negative index counts from the end


def _is_count(value: GraphTensor) -> bool:
    return value.dtype.is_integer and value.shape.rank == 0


def _read_in(instruction: Instruction) -> Read | None:
    """For a node that takes one slice at an index, along an axis whose size may be unknown."""
    node, slots, attrs = instruction.node, instruction.inputs, instruction.node.attrs
    if len(slots) != 2 or not _is_count(node.inputs[1]):
        return None
    if node.op.name == "TensorArray.read":
        return Read(slots[0], slots[1])
    shape, axis = node.inputs[0].shape, attrs.get("axis") or 0
    if node.op.name == "array.indexed":
        key = list(attrs["key"]) if type(attrs["key"]) in (tuple, list) else [attrs["key"]]
        key = [item for item in key if item is not None]
        if not all(type(item) in (Input, int, slice, type(...)) for item in key) or Input(1) not in key:
            return None
        place = key.index(Input(1))
        axis = place - len(key) if ... in key[:place] else place
    elif node.op.name != "gather" or attrs.get("batch_dims") or type(axis) is not int:
        return None
    if not shape.rank or shape[axis] is not None:
        return None
    return Read(slots[0], slots[1], axis % shape.rank, wraps=node.op.name == "array.indexed")


def has_static_size(flow: GraphTensor) -> bool:
    """Whether a TensorArray is known to have one size on every call."""
    while flow._link is not None:
        flow = flow._link.inputs[0]
    node: Node = flow.op
    if node.op.name == "TensorArray":
        return node.inputs[0]._known
    if node.op.name == "TensorArray.unstack":
        return node.inputs[1].shape[0] is not None
    return node.op.name in ("TensorArray.write", "TensorArray.scatter") and has_static_size(node.inputs[0])


def _may_vary(source: GraphTensor) -> bool:
    return not (is_flow(source) and has_static_size(source))


class Parts:
    """A body or a condition, whose parameters with the numbers `moving` differ between iterations."""

    def __init__(self, program: Program, moving: Sequence[int], carried: Sequence[int] = ()) -> None:
        self.program, values = program, program.values
        parameters = [slot for k, slot in enumerate(program.parameters) if k not in moving]
        fixed = {NOTHING, *program.constants, *(slot for slot in parameters if not is_cell(values[slot]))}
        self.hoisted: list[Instruction] = []
        self.rest: list[Instruction] = []
        for each in program.instructions:
            is_fixed = not (each.node.effects or each.log) and fixed.issuperset(each.inputs)
            (self.hoisted if is_fixed else self.rest).append(each)
            fixed.update(each.outputs if is_fixed else ())

        makers = {each.outputs[0]: each for each in self.rest if each.outputs and not each.log}
        ends = {program.parameters[k]: makers.get(program.outputs[k]) for k in carried}
        # By its slot, the node that adds a fixed amount to each counter.
        self.counters = {slot: end for slot, end in ends.items() if end and _counts(end, slot, fixed)}
        self._find_reads(fixed)
        uses = collections.Counter([*program.outputs, *(slot for each in self.rest for slot in each.inputs)])
        # By its number in the state, each array of which the body does nothing but write one element.
        self.writes = {
            k: end
            for k, (slot, end) in zip(carried, ends.items())
            if end and end.node.op.name == "TensorArray.write" and end.inputs[0] == slot
            if uses[slot] == uses[end.outputs[0]] == 1
        }

        used = [slot for each in self.rest for slot in each.inputs[each in self.reads :]] + program.outputs
        self.cells = [slot for slot in parameters if is_cell(values[slot])]
        self.inputs = [k for k in dict.fromkeys(used) if k in fixed and k and k not in program.constants]
        self.specialized = [not is_flow(values[slot]) and self._is_a_size(slot) for slot in self.inputs]

    def _find_reads(self, fixed: set[int]) -> None:
        """Those whose indices follow from the counters alone, so that the host can list them ahead."""
        values, counted = self.program.values, set(self.counters)
        self.reads: dict[Instruction, Read] = {}
        self.indexing: list[Instruction] = []  # the arithmetic that leads to those indices
        for each in (each for each in self.rest if not (each.log or each.node.effects)):
            read, on_counts = _read_in(each), all(map(_is_count, (*each.operands, *each.node.outputs)))
            if each.node.op.shape is ELEMENTWISE and on_counts and (counted | fixed).issuperset(each.inputs):
                self.indexing.append(each)
                counted.update(each.outputs)
            elif read and read.source in fixed and read.index in counted and _may_vary(values[read.source]):
                self.reads[each] = read
        needed = {read.index for read in self.reads.values()}
        for each in reversed(self.indexing.copy()):
            if needed.isdisjoint(each.outputs):
                self.indexing.remove(each)
            else:
                needed.update(each.inputs)

    def _is_a_size(self, slot: int) -> bool:
        """Whether compiled code may need the value itself.

        One that is only counted up to stays an argument.
        """
        value, following = self.program.values[slot], {slot}
        if value.dtype._differentiable or not (value._known or value._from_shapes):
            return False
        for each in self.rest:
            if not following.isdisjoint(each.inputs) and each not in (*self.reads, *self.writes.values()):
                if each.node.op.shape is not ELEMENTWISE and "branches" not in each.node.attrs:
                    return True
                following.update(k for k, x in zip(each.outputs, each.node.outputs) if x._from_shapes)
        return bool(value._known)

    def hoist(self, args: Sequence[Any], captures: Sequence[Any]) -> list[Any]:
        """The slots, with all that does not change."""
        slots = self.program.slots(args, captures)
        for each in self.hoisted:
            run_keeping(each, slots)
        return slots


def _counts(end: Instruction, slot: int, fixed: set[int]) -> bool:
    name, first = end.node.op.name, end.node.attrs.get("x")
    adds = name == "math.add" or (name == "math.subtract" and type(first) is Input and end.inputs[0] == slot)
    others = [k for k in end.inputs if k not in fixed]
    return adds and others == [slot] and _is_count(end.node.outputs[0])


def run_keeping(instruction: Instruction, slots: list[Any]) -> None:
    """Runs a node out of its turn, so it must free nothing."""
    for slot, value in zip(instruction.outputs, instruction.run([slots[k] for k in instruction.inputs])):
        slots[slot] = value
