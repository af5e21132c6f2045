"""The backward pass of a loop whose trip count is found at run time.

The forward pass has left a few states in a store (see `checkpoints`). For each segment, last to first, its
first state is restored, its steps are replayed while their residuals go on a short tape, and the cotangents
are pulled back along that tape. So memory does not grow with the steps, and no step that did not run is
visited. Only values that a cotangent reaches take part, since a zero cotangent could meet an infinite slope.

JAX cannot reverse that sweep, whose own trip counts are dynamic. A derivative of the gradient takes nested,
checkpointed scans that give the same values.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import alarm, arrays, transforms
from tf2jax_ctrl.backend._jax.arrays import fill, pick, present, split
from tf2jax_ctrl.backend._jax.checkpoints import Schedule
from tf2jax_ctrl.backend._jax.computations import Computation, trace
from tf2jax_ctrl.backend._jax.routine import Shortcut
from tf2jax_ctrl.backend._protocol import Array, Flat

CEILING = 10**7  # the steps through which a gradient can itself be differentiated, at the least

Replay = Callable[[Array, Flat, Flat], Flat]  # from the step's number, the constants and the state


@dataclasses.dataclass(frozen=True)
class Backward:
    """Pulls cotangents back through `step`, applied a number of times that is known only at run time."""

    step: Replay
    schedule: Schedule
    most: int | None
    saved: list[bool]  # the state that the store holds; no derivative depends on the values of the rest
    active_fixed: list[bool]  # the constants and the state that depend on what is being differentiated
    active_state: list[bool]
    diverging: frozenset[Any]  # the axes of a `shard_map` along which the trip count may differ

    def __call__(self, steps: Array, fixed: Flat, init: Flat, store: Flat, cotangents: Flat) -> Flat:
        """The cotangents of the constants and of the first state, from those of the last state."""
        narrowed = self._narrowed(steps, fixed, init, present(cotangents))
        counts = (1, len(fixed), len(init), len(store))

        def fast(args: Flat) -> Flat:
            return narrowed._sweep(*split(args, *counts))

        def exact(args: Flat) -> Flat:
            (steps,), fixed, init, _, cotangents = split(args, *counts)
            return narrowed._through_scans(steps, fixed, init, cotangents)

        cotangents = transforms.materialize(cotangents, init, narrowed.active_state)
        found = Shortcut(fast, exact)([steps, *fixed, *init, *store, *cotangents])
        return fill(narrowed.active_fixed + narrowed.active_state, found)

    def _narrowed(self, steps: Array, fixed: Flat, init: Flat, given: list[bool]) -> "Backward":
        """The same, with only those values active that a cotangent reaches."""
        reached: list[bool] = []

        def spread(flags: list[bool]) -> list[bool]:
            def pull_once(args: Flat) -> list[bool]:
                (t,), constants, state = split(args, 1, len(fixed))
                outs, pull = self._vjp(t, constants, state, flags)
                return present(pull([transforms.tangent_zeros(out) for out in pick(outs, flags)]))

            reached[:] = transforms.dry_run(pull_once, arrays.avals([steps, *fixed, *init]))
            return reached[len(fixed) :]

        state = transforms.settle(given, spread)
        return dataclasses.replace(self, active_fixed=reached[: len(fixed)], active_state=state)

    def _vjp(self, t: Array, fixed: Flat, state: Flat, given: list[bool]) -> tuple[Flat, transforms.Function]:
        wanted = self.active_fixed + self.active_state
        return transforms.vjp(
            lambda args: self.step(t, *split(args, len(fixed))), fixed + state, wanted, given
        )

    def _sweep(self, counted: Flat, fixed: Flat, init: Flat, store: Flat, cotangents: Flat) -> Flat:
        """Replays one segment at a time, from the last to the first, and keeps its residuals."""
        (steps,), length = counted, self.schedule.segment
        step = _Linearized(self, steps, fixed, init)
        step.pullback.require_no_meeting(self.diverging)
        segments = lax.div(steps - 1, arrays.count(length)) + 1 if length > 1 else steps
        segments = jnp.where(steps > 0, segments, 0)

        def advance(segment: Array, state: Flat) -> Flat:
            return _repeat(length, lambda k, state: step.advance(segment * length + k, state), state)

        def sweep_segment(done: Array, carry: tuple[Flat, Flat, Flat]) -> tuple[Flat, Flat, Flat]:
            store, tape, totals = carry
            segment = segments - 1 - done
            first = segment * length
            taken = jnp.minimum(steps - first, length)
            state, store = self.schedule.restore(store, segment, done == 0, pick(init, self.saved), advance)
            if length == 1:
                return store, tape, step.pull(first, step.residuals(first, state), totals)

            def record(k: Array, carry: tuple[Flat, Flat]) -> tuple[Flat, Flat]:
                state, residuals = step.record(first + k, carry[0])
                return state, [arrays.put_row(column, k, value) for column, value in zip(carry[1], residuals)]

            def unwind(undone: Array, totals: Flat) -> Flat:
                k = taken - 1 - undone
                return step.pull(first + k, [arrays.take_row(column, k) for column in tape], totals)

            _, tape = _repeat(taken, record, (state, tape))
            return store, tape, _repeat(taken, unwind, totals)

        tape = [arrays.zeros(aval, length) for aval in step.residual_avals]
        totals = [transforms.tangent_zeros(value) for value in pick(fixed, self.active_fixed)] + cotangents
        return _repeat(segments, sweep_segment, (store, tape, totals))[2]

    def _through_scans(self, steps: Array, fixed: Flat, init: Flat, cotangents: Flat) -> Flat:
        """The same result from nested scans, which JAX can differentiate again but which have a ceiling."""
        wanted = self.active_fixed + self.active_state
        radices = _scan_lengths(self.most, arrays.nbytes(arrays.avals(init)))

        def block(level: int, first: Array, fixed: Flat, state: Flat) -> Flat:
            if level == len(radices):
                return self.step(first, fixed, state)
            span = math.prod(radices[level + 1 :])

            # Checkpointed outside the `cond`, so that the constants are not kept once for each step.
            @jax.checkpoint
            def visit(state: Flat, start: Array) -> tuple[Flat, None]:
                return lax.cond(
                    start < steps, lambda: block(level + 1, start, fixed, state), lambda: state
                ), None

            return lax.scan(visit, state, first + span * arrays.count(jnp.arange(radices[level])))[0]

        def run(args: Flat) -> Flat:
            return block(0, arrays.count(0), *split(args, len(fixed)))

        found = transforms.vjp(run, fixed + init, wanted, self.active_state)[1](cotangents)
        return _unless(steps > math.prod(radices), transforms.materialize(found, fixed + init, wanted))


def _unless(too_long: Array, values: Flat) -> Flat:
    """`values`, or an error if the loop was too long for them to be right."""
    failure = jnp.stack([too_long, too_long]).astype(jnp.int32)
    return alarm.guarded(failure, values, _refuse) if values else values


def _refuse(failure: Array) -> None:
    if failure[0] > 0:
        raise NotImplementedError(
            f"A gradient can be differentiated through at most {CEILING:,} iterations of a while loop. Split "
            "the loop in two, or use a scan."
        )


def _scan_lengths(most: int | None, state_bytes: int) -> list[int]:
    steps = CEILING if most is None else max(min(most, CEILING), 1)
    longest = 216 if state_bytes <= 256 << 10 else 15
    levels = next(n for n in range(1, 8) if longest**n >= steps)
    return [next(length for length in range(1, longest + 1) if length**levels >= steps)] * levels


def _repeat(times: Array, step: Callable[[Array, Any], Any], carry: Any) -> Any:
    return lax.fori_loop(arrays.count(0), arrays.count(times), step, carry)


class _Linearized:
    """One step, split into a half that records residuals and a half that pulls cotangents back.

    Only the residuals that depend on the state are recorded. The others are computed once if they are
    the same on every step, and again on the way back if they depend on the step's number.
    """

    def __init__(self, backward: Backward, t: Array, fixed: Flat, state: Flat) -> None:
        self.fixed, self.state, self.backward = fixed, state, backward
        traced, self.consts = trace(self._linearize, arrays.avals([t, *fixed, *state]))
        self.kept = kept = sum(backward.saved)
        inputs = range(-len(self.consts), 1 + len(fixed) + len(state))
        self.recorded = traced.downstream([k > len(fixed) for k in inputs])[kept:]
        timed = traced.downstream([k == 0 for k in inputs])[kept:]
        self.timed = [a and not b for a, b in zip(timed, self.recorded)]
        steady = [not flag for flag in arrays.either(timed, self.recorded)]
        self.forward = traced.only([True] * kept + self.recorded)
        self.residuals_only = traced.only([False] * kept + self.recorded)
        self.plain = traced.only([True] * kept + [False] * len(steady))
        self.recompute = traced.only([False] * kept + self.timed)
        self.steady = fill(steady, traced.only([False] * kept + steady)([*self.consts, t, *fixed, *state]))
        self.residual_avals = self.forward.out_avals[kept:]

    def _linearize(self, args: Flat) -> Flat:
        backward = self.backward
        (t,), fixed, state = split(args, 1, len(self.fixed))
        outs, pull = backward._vjp(t, fixed, state, given=backward.active_state)
        wanted = backward.active_fixed + backward.active_state
        types = [aval.to_tangent_aval() for aval in arrays.avals(pick(outs, backward.active_state))]
        pullback, residuals = trace(lambda cts: transforms.materialize(pull(cts), args[1:], wanted), types)
        pullback = pullback.only([True] * sum(wanted))
        used = pullback.reads()[: len(residuals)]
        invars = pick(pullback.jaxpr.invars, used + [True] * len(types))
        self.pullback: Computation = pullback.rewired(invars=invars)
        return pick(outs, backward.saved) + pick(residuals, used)

    def _inputs(self, t: Array, saved: Flat) -> Flat:
        return [*self.consts, t, *self.fixed, *fill(self.backward.saved, saved, self.state)]

    def advance(self, t: Array, saved: Flat) -> Flat:
        return self.plain(self._inputs(t, saved))

    def record(self, t: Array, saved: Flat) -> list[Flat]:
        return split(self.forward(self._inputs(t, saved)), self.kept)

    def residuals(self, t: Array, saved: Flat) -> Flat:
        return self.residuals_only(self._inputs(t, saved))

    def pull(self, t: Array, recorded: Flat, totals: Flat) -> Flat:
        """`totals` holds the sums for the constants, then the cotangents of the state."""
        timed = self.recompute([*self.consts, t, *self.fixed, *self.state])
        residuals = fill(self.recorded, recorded, fill(self.timed, timed, self.steady))
        sums, cotangents = split(totals, sum(self.backward.active_fixed))
        shares, cotangents = split(self.pullback(residuals + cotangents), len(sums))
        return [total + share for total, share in zip(sums, shares)] + cotangents
