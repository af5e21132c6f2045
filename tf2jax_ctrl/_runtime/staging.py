"""Traces a Python function on tensors into a `Program`: a pure function of arrays and of state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.extend.core

from tf2jax_ctrl._core import jax_runtime, origins
from tf2jax_ctrl._core.cells import Cell, write_all
from tf2jax_ctrl._core.checks import FAILURE, raise_if_shapes_differ
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.funnel import call
from tf2jax_ctrl._core.op import Flat, Op, Reach, reach_of
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._runtime.frame import Frame
from tf2jax_ctrl.backend._jax import gate, manual, primitives

SAME: Mapping[Cell, Cell] = {}


class Argument(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any  # NumPy's
    start: Tensor | None = None  # its value the first time, where that is known


def like(tensors: Iterable[Tensor], keep: bool = True) -> list[Argument]:
    return [Argument(t._value.shape, t._value.dtype, t if keep else None) for t in tensors]


def rows_of(tensors: Iterable[Tensor]) -> list[Argument]:
    return [Argument(t._value.shape[1:], t._value.dtype) for t in tensors]


class _Slot(NamedTuple):
    """Where one of a jaxpr's constants comes from."""

    kind: str  # "capture", "handle", "entry" or "fixed"
    source: Any  # the outside tensor, the cell, or the array itself


class Program:
    """A traced function. It holds no tracer of its own trace, so it can be kept and run many times."""

    def __init__(self, traced: Any, frame: Frame, args: list[Tensor], results: list[Tensor]) -> None:
        self._jaxpr = primitives.opened(traced)
        slots = {
            id(inside._value): _Slot("capture", t) for t, inside in frame.captures.values() if inside._traced
        }
        slots |= {id(t._value): _Slot("handle", cell) for cell, t in frame.handles.items()}
        slots |= {id(t._value): _Slot("entry", cell) for cell, t in frame.entries.items()}
        self._slots = [slots.get(id(const)) or _Slot("fixed", const) for const in traced.consts]
        self.captures: list[Tensor] = [slot.source for slot in self._slots if slot.kind == "capture"]
        self.cells, self.written = list(frame.entries), list(frame.writes)
        self.count, self.size = len(results), len(self._jaxpr.eqns)
        self.types = like(results, keep=False)
        self.has_effects = bool(self._jaxpr.effects)
        self.closed = not any(s.kind == "fixed" and jax_runtime.is_tracer(s.source) for s in self._slots)
        # For each result, the argument numbers, captures and cells that it has a derivative for.
        self.sources = _sources(frame, args, results)


def _sources(frame: Frame, args: list[Tensor], results: list[Tensor]) -> list[set[Any]]:
    keys: list[Any] = [*range(len(args)), *(("capture", key) for key in frame.captures), *frame.handles]
    starts = [*args, *(inside for _, inside in frame.captures.values()), *frame.handles.values()]
    ends = set(map(id, (*starts, *frame.entries.values())))
    nodes = origins.ancestry(results, lambda t: id(t) in ends or not t.dtype._differentiable)
    # A tracer with no history, or from an op that is not closed, comes from plain JAX. It may use anything.
    opaque = [t for node in nodes if not node.op.closed for t in node.outputs]
    opaque += [t for t in (*results, *(t for node in nodes for t in node.inputs)) if t._node is None]
    opaque = [t for t in {id(t): t for t in opaque}.values() if t._traced and id(t) not in ends]
    return [
        set(keys) if max(numbers, default=-1) >= len(keys) else {keys[k] for k in numbers}
        for numbers in reach_of(nodes, [*starts, *opaque], results)
    ]


@jax_runtime.wide
def stage(
    fn: Callable[[list[Tensor]], Sequence[Tensor]],
    arguments: Sequence[Argument],
    follows_itself: bool = False,
) -> Program:
    """Traces `fn` once. Tapes outside do not see its ops, and its assignments do not happen yet."""
    parent = context.trace
    made: list[Any] = []

    def inner(live: Any, *tracers: Any) -> Flat:
        frame = Frame(parent, made.pop(), follows_itself)
        with (
            setting(trace=frame, recorders=(), graph=None, executor=None, keep_origins=True),
            gate.scope(live),
        ):
            args = [frame.adopt(tracer, argument.start) for tracer, argument in zip(tracers, arguments)]
            results = [resolve(t) for t in fn(args)]
        made.extend([frame, args, results])
        return [t._value for t in (*results, *frame.writes.values())]

    def outer() -> None:
        with jax.extend.core.take_current_trace() as trace:
            made.append(trace)
        specs = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
        traced = jax.make_jaxpr(inner)(jax.ShapeDtypeStruct((), bool), *specs)
        made.append(Program(traced, *made))

    jax.make_jaxpr(outer)()
    return made[-1]


class Closure:
    """All that some programs take from outside. It travels as the last inputs of the op that runs them.

    The written cells' values, the "state", follow the op's own outputs.
    """

    def __init__(self, *programs: Program, carry: Sequence[Cell] = ()) -> None:
        self.captures = list({id(t): t for program in programs for t in program.captures}.values())
        self.written = list(dict.fromkeys([*carry, *(cell for p in programs for cell in p.written)]))
        self.cells = list(dict.fromkeys([*carry, *(cell for p in programs for cell in p.cells)]))
        self.closed = all(program.closed for program in programs)
        keys = [*(("capture", id(t)) for t in self.captures), *self.cells]
        self.position: dict[Any, int] = {key: i for i, key in enumerate(keys)}

    def inputs(self) -> list[Tensor]:
        return self.captures + [cell.read() for cell in self.cells]

    def state(self, outside: Flat) -> Flat:
        """The written cells' values before the first program runs."""
        values = [outside[self.position[cell]] for cell in self.written]
        return [
            jax.lax.stop_gradient(v) if c.dtype._differentiable else v for c, v in zip(self.written, values)
        ]

    def run(self, program: Program, args: Flat, outside: Flat, state: Flat) -> tuple[Flat, Flat]:
        """A program's results, and the state after it."""
        current = dict(zip(self.written, state))

        def fill(kind: str, source: Any) -> Any:
            if kind == "fixed":
                return source
            if kind == "entry" and source in current:
                return current[source]
            return outside[self.position[("capture", id(source)) if kind == "capture" else source]]

        consts = [fill(*slot) for slot in program._slots]
        results = manual.evaluate(program._jaxpr, consts, [gate.current(), *args])
        current.update(zip(program.written, results[program.count :]))
        return results[: program.count], list(current.values())

    def reach(self, program: Program, offset: int) -> list[frozenset[int]]:
        """Each result's sources as input numbers, for an op whose first `offset` inputs are its own."""

        def numbers(keys: set[Any]) -> Iterable[int]:
            yield from (key for key in keys if isinstance(key, int))
            yield from (offset + self.position[key] for key in keys if key in self.position)

        return [frozenset(numbers(keys)) for keys in program.sources]

    def op(self, name: str, run: Callable[[Flat], Flat], reach: Reach) -> Op:
        return Op(name, run, [*reach, *[frozenset()] * len(self.written)], self.closed)

    def call(self, op: Op, inputs: Sequence[Tensor], instead: Mapping[Cell, Cell] = SAME) -> list[Tensor]:
        """Runs `op` and makes its assignments, which stop at a failed check. `instead` swaps cells."""
        outputs = call(
            op, [*inputs, *self.captures, *[instead.get(cell, cell).read() for cell in self.cells]]
        )
        if not self.written:
            return outputs
        count = len(outputs) - len(self.written)
        writes = dict(zip(self.written, outputs[count:]))
        failure = writes.pop(FAILURE, None)
        if failure is not None and not failure._traced:
            raise_if_shapes_differ(failure._value)
        write_all([instead.get(cell, cell) for cell in writes], list(writes.values()), is_gated=True)
        if failure is not None:
            FAILURE.write(failure)
        return outputs[:count]


def as_op(name: str, program: Program, count: int) -> tuple[Closure, Op]:
    """The op that runs a program of `count` arguments once."""
    closure = Closure(program)

    def run(values: Flat) -> Flat:
        outside = values[count:]
        results, state = closure.run(program, values[:count], outside, closure.state(outside))
        return results + state

    return closure, closure.op(name, run, closure.reach(program, count))


def invoke(name: str, program: Program, args: Sequence[Tensor]) -> list[Tensor]:
    closure, op = as_op(name, program, len(args))
    return closure.call(op, args)
