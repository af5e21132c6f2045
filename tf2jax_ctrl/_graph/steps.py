"""`Step`, one node of a graph, and `Template`, the arguments of a call without their tensors."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core.context import outside_traces, setting
from tf2jax_ctrl._core.op import Flat, Node, Op, Reach
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import frozen
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import GraphTensor, snapshot

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph

Run = Callable[[list[Any]], Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Region:
    """The steps that one derivative goes through."""

    steps: Sequence["Step"]
    taped: Sequence["Step"]  # those, and the others on the tape that depend on a source
    marks: Sequence[Any]  # the sources, and the tensors at which the derivative stops


class Step(Node):
    """A call that the graph makes each time it runs: `run` maps the values of `uses` to those of `outputs`.

    A use is a graph's tensor, a constant, a cell, a Variable, or an earlier step, whose value is the list of
    ops that it ran. To a tape a step is a node like any other, from `inputs` to `outputs`.
    """

    outputs: Sequence[GraphTensor]
    stateful = False  # it runs even if nothing uses its results
    serves: Sequence[Tensor] = ()  # a check is needed only if one of these is
    cut: _errors.DynamicShapeError | None = None  # why it can never be compiled
    calls_python = False
    shapes: Sequence[tuple[int | None, ...] | None] | None = None  # as inferred, to be checked as it runs
    subgraphs: Sequence["Graph"] = ()
    loop: Any = None  # what a loop tells of its cost; see `_control.recorded`
    weight = 1  # about how many ops it runs
    regions: Sequence[Region] = ()  # of the derivatives that it takes, itself or in a subgraph
    logged = False  # a later step differentiates it
    varying: Sequence[Any] = ()  # the inputs that it is differentiated for
    needs_tape = False  # JAX's derivative of it would not be TensorFlow's
    effects_in_gradient = False
    late_reads: frozenset[Any] = frozenset()  # the cells that its custom gradients read
    reads: Any = None  # the cell whose value it gives
    is_constant = False
    renews = False  # its results may be tensors that it was given, which a derivative must tell apart

    def __init__(self, op: Op, run: Run, uses: Sequence[Any], inputs: Sequence[Any]) -> None:
        super().__init__(op, inputs, ())
        self.run, self.uses, self.site = run, uses, _errors.user_site()
        self.streams: dict[Hashable, Any] = {}  # the positions of its seeded random ops


class StepOp(Op):
    """What a step that is no single kernel shows to tapes, and to the folding of constants."""

    def __init__(self, name: str, run: Run, reach: Reach | None, closed: bool) -> None:
        super().__init__(name, self._unavailable, reach, closed)
        self._replay = run

    def _unavailable(self, values: Flat) -> Flat:
        raise _errors.InaccessibleTensorError(
            f"A derivative goes through {self.name} in a tf.function that has ended. Take it inside the "
            "function, or open the tape around the call."
        )

    def evaluate(self, values: Flat) -> Flat:
        with outside_traces(), setting(graph=True, loose_shapes=True, observer=None):
            return [np.asarray(t._value) for t in self._replay([Tensor(value) for value in values])]


Filler = Callable[[Sequence[Any]], Any]


class Template:
    """A call's arguments. `slots` are its tensors and Variables, and `fill` puts others in their places."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.slots: list[Any] = []
        self.plain: list[Any] = []  # the other leaves
        self.lengths: list[int] = []  # of its lists of numbers
        self._places: dict[int, int] = {}
        self._mentions = 0
        self.fill, self.key = self._compile((args, kwargs))

    def _compile(self, value: Any) -> tuple[Filler, Hashable]:
        if isinstance(value, Operand):
            place = self._places.setdefault(id(value), len(self.slots))
            if place == len(self.slots):
                self.slots.append(value)
            self._mentions += 1
            return operator.itemgetter(place), (Tensor, place)
        level = _opened(value)
        cls: Any = type(value)
        if level is None:
            value = snapshot(value)
            self.plain.append(value)
            return (lambda _: value), (cls, frozen(value))
        before = self._mentions
        pairs, rebuild = [self._compile(child) for child in level.children], level.rebuild
        if type(value) is list and value and type(value[0]) in (int, float):
            self.lengths.append(len(value))
        fillers = [filler for filler, _ in pairs]
        key = cls, level.keys, level.spec, *(key for _, key in pairs)
        if self._mentions == before:
            whole = rebuild([filler(()) for filler in fillers])
            return (lambda _: whole), key
        rebuild = type(value) if type(value) in (list, tuple) else rebuild
        return (lambda values: rebuild([filler(values) for filler in fillers])), key


def _opened(value: Any) -> _nest.Level | None:
    if type(value) is slice:
        return _nest.Level([value.start, value.stop, value.step], (), lambda parts: slice(*parts))
    if isinstance(value, list | tuple | dict) or composites.is_composite(value):
        return composites.split(value)
    return None


def tensors_in(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [leaf for leaf in composites.flatten(result)[0] if isinstance(leaf, Tensor)]


def dependence(steps: Sequence[Node], sources: Sequence[Any], results: Sequence[Any]) -> list[frozenset[int]]:
    """For each result, the numbers of the sources that it has a derivative with respect to."""
    none: frozenset[int] = frozenset()
    found = {id(x): frozenset([i]) for i, x in enumerate(sources) if x.dtype._differentiable}

    def reaching(x: Any) -> frozenset[int]:
        # A loop or branch is linked to the Variables in it by reads that nothing runs, which are pruned.
        cell = x._node.reads if isinstance(x._node, Step) else None
        return found.get(id(x)) or found.get(id(cell), none)

    for step in steps:
        given = list(map(reaching, step.inputs))
        if any(given):
            reach = step.op.reach(step)
            for j, output in enumerate(step.outputs):
                if output.dtype._differentiable:
                    used = given if reach is None else [given[i] for i in reach[j]]
                    found[id(output)] = frozenset(itertools.chain(*used))
    return [found.get(id(result), none) for result in results]
