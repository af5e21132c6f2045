"""A function of tensors, traced for one set of shapes and compiled."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax_ctrl._core import jax_runtime, ownership
from tf2jax_ctrl._core.cells import LOCK, Cell, store_all
from tf2jax_ctrl._core.checks import FAILURE, raise_if_failed, raise_if_shapes_differ
from tf2jax_ctrl._core.context import context, tracing
from tf2jax_ctrl._core.op import CachedOp, Flat, Indices, Op, Pullback, Reach, calculus
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._graph.tensors import frameless
from tf2jax_ctrl._runtime import overwriting, staging
from tf2jax_ctrl._runtime.interpreter import is_small_integer
from tf2jax_ctrl.backend._jax import cache, gate

# XLA takes quadratic time to compile a long chain of ops that returns every link. It is run twice instead.
_MOST_RECORDED = 100
_UNPLANNED = object()


class Compiled:
    """Traces `fn(tensors)` when it is made, and runs the trace on other tensors of the same types."""

    def __init__(self, name: str, fn: Callable[[list[Tensor]], Any], tensors: Sequence[Tensor]) -> None:
        def flat(args: list[Tensor]) -> list[Tensor]:
            leaves, structure = composites.flatten(fn(args))
            self.layout, results = packing.pack_leaves(structure, map(_as_result, leaves))
            return results

        self.program = program = staging.stage(flat, staging.like(tensors))
        self._closure, plain = staging.as_op(name, program, len(tensors))
        self._op = _FunctionOp(plain, program)
        self._read = [cell for cell in self._closure.cells if cell is not FAILURE]
        self._written = [cell for cell in self._closure.written if cell is not FAILURE]
        forms, children = self.layout.forms, self.layout.structure.children
        self._is_flat = all(form is packing.TENSOR for form in forms) and self.layout.structure.cls is list
        self._is_flat &= all(child.cls is None for child in children)
        self._borrowed = [t for t in program.captures if t._traced]
        self.fits_any_call = program.closed and not self._borrowed
        self._captured = [
            t._value if t._traced else jax_runtime.to_device(t._value) for t in self._closure.captures
        ]
        self._count = len(tensors)
        options = cache.compiler_options(program._jaxpr)
        self._alone = jax.jit(functools.partial(self._run_alone, len(tensors)), compiler_options=options)
        self.may_overwrite = overwriting.is_worth_planning(program._jaxpr, program.count)

    def feed_back(self, count: int) -> None:
        """Says that it is called again and again, with its first results as its first arguments."""
        self._op.fed_back, self.may_overwrite = count, False

    def is_reusable(self) -> bool:
        """False once a trace that it took values from has ended."""
        if not self._borrowed:
            return self.program.closed
        return self.program.closed and all(
            t._frame and t._frame.encloses(context.trace) for t in self._borrowed
        )

    def __call__(self, tensors: Sequence[Tensor], instead: Mapping[Cell, Cell] = staging.SAME) -> Any:
        """`instead` has the cells to use in place of some that it was traced with."""
        if jax_runtime.is_narrowed():
            return jax_runtime.wide(self.__call__)(tensors, instead)
        if self._written:
            with LOCK:
                results = self._call(tensors, instead)
        else:
            results = self._call(tensors, instead)
        return results if self._is_flat else self.layout.rebuild(results)

    def _call(self, tensors: Sequence[Tensor], instead: Mapping[Cell, Cell]) -> list[Tensor]:
        if context.recorders or context.keep_origins or jax_runtime.transforming():
            return self._closure.call(self._op, tensors, instead)
        # With nothing to record or trace, this is all that the funnel would do.
        read, written = self._read, self._written
        if instead:
            read, written = ([instead.get(cell, cell) for cell in cells] for cells in (read, written))
        if self.may_overwrite and (found := self._call_in_place(tensors, read, written)) is not None:
            return found
        outside = [*self._captured, *map(_held, read)] if read else self._captured
        try:
            results, state, failure = self._alone(*map(_for_device, tensors), *outside)
        except ValueError as error:
            values = [*map(_for_device, tensors), *outside]
            results, state, failure = jax_runtime.on_one_mesh(lambda xs: self._alone(*xs), values, error)
        if self.program.has_effects:
            self._op.finished(results)
        if failure is not None and (failure := np.asarray(failure))[0] > 0:
            raise_if_shapes_differ(failure)
            store_all(written, state)
            raise_if_failed(failure)
        if written:
            store_all(written, state)
        return [*map(Tensor, results)]

    def _call_in_place(
        self, tensors: Sequence[Tensor], read: list[Cell], written: list[Cell]
    ) -> list[Tensor] | None:
        """The results of a call that overwrites large arrays, or None if it must be an ordinary one."""
        values = [*map(_for_device, tensors), *self._captured, *map(_held, read)]
        if self._plan is _UNPLANNED:
            self._plan = self._planned(values)
        count = self.program.count
        places = [] if self._plan is None else [target.output - count for target in self._plan.targets]
        cells = [written[k] for k in places]
        if self._plan is None or not self._plan.suits(values, cells):
            return None
        with ownership.uninterrupted():
            outs = self._plan(values, cells, self._op.finished)
            rest = [k for k in range(len(written)) if k not in places]
            store_all([written[k] for k in rest], [outs[count + k] for k in rest])
        if len(outs) > count + len(written):
            raise_if_failed(outs[-1])
        return list(map(Tensor, outs[:count]))

    _plan: Any = _UNPLANNED

    def _planned(self, values: Flat) -> overwriting.Overwriting | None:
        first = len(values) - len(self._read)
        targets = [
            overwriting.Target(first + self._read.index(cell), self.program.count + k)
            for k, cell in enumerate(self._written)
            if values[first + self._read.index(cell)].nbytes >= ownership.LARGE
        ]

        def flat(values: Flat) -> Flat:
            results, state, failure = self._run_alone(self._count, *values)
            return [*results, *state, *([] if failure is None else [failure])]

        return overwriting.plan(flat, values, targets)

    def _run_alone(self, count: int, *values: Any) -> tuple[Flat, Flat, Any]:
        """The results, the new state, and the failed check unless no check can fail."""
        closure, given, clean = self._closure, iter(values[count:]), jax.numpy.zeros(2, np.int32)
        outside = [
            clean if source is FAILURE else next(given) for source in (*closure.captures, *closure.cells)
        ]
        with gate.scope(True):
            results, state = closure.run(self.program, list(values[:count]), outside, closure.state(outside))
        written = dict(zip(closure.written, state))
        failure = written.pop(FAILURE, clean)
        return results, list(written.values()), None if failure is clean else failure


def _for_device(tensor: Tensor) -> Any:
    """A small tensor stays on the host, but one that is passed again and again is copied only once."""
    if type(tensor._value) is not np.ndarray:
        return (resolve(tensor) if tensor._traced else tensor)._value
    if tensor._copy is None:
        tensor._passes += 1
        if tensor._passes < 3:
            return tensor._value
        tensor._copy = jax_runtime.to_device(tensor._value)
    return tensor._copy


def _held(cell: Cell) -> Any:
    value, last = cell.value, cell.last_passed
    if type(value) is not np.ndarray:
        return value
    if last is None or last._value is not value:
        last = cell.last_passed = Tensor(value)
    return _for_device(last)


def _as_result(leaf: Any) -> Any:
    """A shape that is returned stays known to the caller."""
    leaf = packing.to_tensor(leaf)
    if isinstance(leaf, Tensor) and leaf.dtype._numpy.hasobject:
        return _Constant(leaf)
    if isinstance(leaf, Tensor) and not leaf._traced and is_small_integer(leaf):
        return _Constant(frameless(leaf))
    return leaf


class _Constant(packing.Carried):
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def _decompose(self) -> tuple[packing.Form, list[Tensor]]:
        return self, []

    def rebuild(self, tensors: Any) -> Tensor:
        return self._tensor


class _FunctionOp(CachedOp):
    """Under an eager tape it keeps its residuals, so that the gradient does not run it a second time."""

    fed_back: int | None = None

    def __init__(self, plain: Op, program: staging.Program) -> None:
        super().__init__(plain.name, plain.run, plain._reach)
        self.closed, self.run, self._has_effects = plain.closed, self._run, program.has_effects
        self._keeps_residuals = program.size <= _MOST_RECORDED
        self._gated = jax.jit(self._behind_gate, inline=True)
        self._open = calculus().compile_inline(lambda values: self._behind_gate(True, values), self.name)
        self._recording = jax.jit(self._record, static_argnums=1)
        self._pulling = jax.jit(
            lambda pull, cotangents: calculus().conjugate(pull(calculus().conjugate(cotangents)))
        )

    def _behind_gate(self, live: Any, values: Flat) -> Flat:
        with gate.scope(live):
            return self._plain(values)

    def _run(self, values: Flat) -> Flat:
        live = gate.current()
        try:
            return self.finished(self._open(values) if live is True else self._gated(live, values))
        except ValueError as error:
            return self.finished(jax_runtime.on_one_mesh(self._open, values, error))

    def finished(self, results: Flat) -> Flat:
        if self._has_effects and not tracing():
            # What it prints must come before what follows, and a callback's error before any assignment.
            jax.block_until_ready(results)
            jax.effects_barrier()
        return results

    def _affected(self, wrt: Indices) -> Indices:
        reach: Reach = self._reach or ()
        return tuple(j for j, sources in enumerate(reach) if not sources.isdisjoint(wrt))

    def vjp(self, count: int, wrt: Indices, used: Indices) -> Op:
        """In a chain of calls, the first and the last share the compiled gradient of those between them."""
        if not self.fed_back:
            return super().vjp(count, wrt, used)
        reach: Reach = self._reach or ()
        state = {i for j in used for i in reach[j] if i < self.fed_back}
        all_wrt, all_used = (tuple(sorted(state.union(each))) for each in (wrt, used))
        shared = super().vjp(count, all_wrt, all_used)

        def run(values: Flat) -> Flat:
            given = dict(zip(used, values[count:]))
            cotangents = [
                given[j] if j in given else np.zeros(values[j].shape, values[j].dtype) for j in all_used
            ]
            gradients = dict(zip(all_wrt, shared.run([*values[:count], *cotangents])))
            return [gradients[i] for i in wrt]

        return Op(shared.name, run)

    def _record(self, values: Flat, wrt: Indices) -> tuple[Flat, Any]:
        def fn(*chosen: Any) -> tuple[Flat, Flat]:
            results = calculus().run_with(lambda xs: self._behind_gate(True, xs), values, wrt, chosen)
            return [results[j] for j in self._affected(wrt)], results

        _, pull, results = jax.vjp(fn, *(values[i] for i in wrt), has_aux=True)
        return results, pull

    def linearize(self, values: Flat, wrt: Indices) -> tuple[Flat, Pullback | None]:
        if tracing():
            return calculus().linearize(self, values, wrt)
        affected = self._affected(wrt)
        if not (affected and self._keeps_residuals and self.fed_back is None):
            return self.run(values), None
        results, pull = self._recording(values, wrt)

        def pullback(used: Indices, cotangents: Flat) -> Flat:
            if used == affected:
                return self._pulling(pull, cotangents)
            # A zero cotangent for an unused result could meet an infinity.
            return self.vjp(len(values), wrt, used).run([*values, *cotangents])

        return self.finished(results), pullback
