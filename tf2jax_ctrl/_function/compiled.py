"""One trace of a `tf.function`, compiled."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax_ctrl._core import jax_runtime, staging
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.checks import FAILURE
from tf2jax_ctrl._core.context import context, tracing
from tf2jax_ctrl._core.frame import is_small_integer
from tf2jax_ctrl._core.op import CachedOp, Flat, Indices, Op, Pullback, Reach, calculus
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._nest import flatten
from tf2jax_ctrl._ops.autodiff.sparse import kept_sparse
from tf2jax_ctrl._ops.control import packing
from tf2jax_ctrl.backend._jax import gate


class Compiled:
    """Traces `fn(tensors)` when it is made, and runs the trace on other tensors of the same types."""

    def __init__(self, name: str, fn: Callable[[list[Tensor]], Any], tensors: Sequence[Tensor]) -> None:
        def flat(args: list[Tensor]) -> list[Tensor]:
            leaves, structure = flatten(fn(args))
            self.layout, results = packing.pack_leaves(structure, map(_as_result, leaves))
            return results

        self.program = program = staging.stage(flat, staging.like(tensors), folds=True)
        self._closure, plain = staging.as_op(name, program, len(tensors))
        self._op = _FunctionOp(plain, program.has_effects)
        # Threads that share state take turns. A callback may need the lock from another thread.
        locks = any(cell is not FAILURE for cell in program.written) and not program.has_effects
        self._lock: Any = LOCK if locks else contextlib.nullcontext()
        self._borrowed = [t for t in program.captures if t._traced]
        for capture in program.captures:
            if type(capture._value) is np.ndarray and capture.dtype._differentiable:
                capture._value = jax_runtime.to_device(capture._value)

    def is_reusable(self) -> bool:
        """False once a trace that it took values from has ended."""
        return self.program.closed and all(
            t._frame and t._frame.encloses(context.frame) for t in self._borrowed
        )

    def __call__(self, tensors: Sequence[Tensor]) -> Any:
        with self._lock:
            return self.layout.rebuild(self._closure.call(self._op, tensors))


def _as_result(leaf: Any) -> Any:
    """A shape that is returned stays known to the caller."""
    leaf = packing.to_tensor(kept_sparse(leaf))
    if isinstance(leaf, Tensor) and not leaf._traced and is_small_integer(leaf):
        return _Constant(np.asarray(leaf._value))
    return leaf


class _Constant(packing.Composite):
    def __init__(self, value: np.ndarray) -> None:
        self._value = value

    def _decompose(self) -> tuple[packing.Form, list[Tensor]]:
        return self, []

    def rebuild(self, tensors: Any) -> Tensor:
        return Tensor(self._value)


class _FunctionOp(CachedOp):
    """Under an eager tape it keeps its residuals, so that the gradient does not run it a second time."""

    def __init__(self, plain: Op, has_effects: bool) -> None:
        super().__init__(plain.name, plain.run, plain._reach)
        self.closed, self.run, self._has_effects = plain.closed, self._run, has_effects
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
        return self._finished(self._open(values) if live is True else self._gated(live, values))

    def _finished(self, results: Flat) -> Flat:
        if self._has_effects and not tracing():
            # What it prints must come before what follows, and a callback's error before any assignment.
            jax.block_until_ready(results)
            jax.effects_barrier()
        return results

    def _affected(self, wrt: Indices) -> Indices:
        reach: Reach = self._reach or ()
        return tuple(j for j, sources in enumerate(reach) if not sources.isdisjoint(wrt))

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
        if not affected:
            return self.run(values), None
        results, pull = self._recording(values, wrt)

        def pullback(used: Indices, cotangents: Flat) -> Flat:
            if used == affected:
                return self._pulling(pull, cotangents)
            # A zero cotangent for an unused result could meet an infinity.
            return self.vjp(len(values), wrt, used).run([*values, *cotangents])

        return self._finished(results), pullback
