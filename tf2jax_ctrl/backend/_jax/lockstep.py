"""A loop that all lanes leave together, with its rules for `vmap` and for derivatives.

JAX cannot reverse a `while_loop`, so this one brings its own derivative. Under `jvp` it runs in segments,
and stores the state at the start of each (`checkpoints`). The tangent is a linear routine: pushed forward
it is another such loop, and transposed it replays the segments from last to first (`backward`).

The test is evaluated only on the way forward. What it decided is left in integer notes, such as each lane's
trip count, so a replay has no test, no effects and no choice to make.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, transforms
from tf2jax_ctrl.backend._jax.arrays import fill, pick, present, split
from tf2jax_ctrl.backend._jax.backward import Backward
from tf2jax_ctrl.backend._jax.bounded import scan_while
from tf2jax_ctrl.backend._jax.checkpoints import Schedule
from tf2jax_ctrl.backend._jax.routine import Linear, Routine, Shortcut, with_lanes
from tf2jax_ctrl.backend._jax.transforms import Axis
from tf2jax_ctrl.backend._protocol import Array, Flat

Transition = Callable[
    [Array, Flat, Flat, Flat], Flat
]  # from the step's number, the constants, notes and state


class _Carry(NamedTuple):
    t: Array  # the steps taken
    go: Array  # whether any lane takes another
    notes: Flat
    state: Flat


class _Chain(NamedTuple):
    segments: Array  # how many have run
    carry: _Carry
    store: Flat


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Lockstep(Routine):
    """Maps `[go, *fixed, *notes, *state]` to the last `[*notes, *state]`. The gate is `fixed[0]`.

    Notes are integers that record what the loop did, such as how many steps each lane took. Derivatives
    come from `replay`, which is given the last notes, so it need not decide anything again.
    """

    forward: Transition  # returns `[go, *notes, *state]`, where no vmap batches `go`
    replay: Transition  # returns the state
    n_fixed: int
    n_notes: int
    saved: list[bool]  # the state whose values a replay needs
    step_bytes: int
    most: int | None  # a bound on the steps
    recomputes: bool = False  # whether the gradient of `replay` runs it again
    bounded: bool = False  # whether each segment is a bounded scan
    gate_lanes: tuple[int, ...] = ()  # the shape that `vmap` has given the gate

    def run(self, args: Flat) -> Flat:
        fixed, start = self._start(args)
        last = lax.while_loop(lambda carry: carry.go, functools.partial(self._advance, fixed), start)
        return last.notes + last.state

    def _start(self, args: Flat) -> tuple[Flat, _Carry]:
        (go,), fixed, notes, init = split(args, 1, self.n_fixed, self.n_notes)
        return fixed, _Carry(arrays.count(0), go, notes, init)

    def _advance(self, fixed: Flat, carry: _Carry) -> _Carry:
        (go,), notes, state = split(self.forward(carry.t, fixed, carry.notes, carry.state), 1, self.n_notes)
        return _Carry(carry.t + 1, go, notes, state)

    def _segment(self, fixed: Flat, first: _Carry, length: int) -> _Carry:
        """Takes `length` steps, or fewer if the loop ends."""
        advance = functools.partial(self._advance, fixed)
        if self.bounded:
            return scan_while(length, lambda _, carry: carry.go, lambda _, carry: advance(carry), first)
        return lax.while_loop(lambda carry: carry.go & (carry.t - first.t < length), advance, first)

    def _flat(self, step: Transition) -> transforms.Function:
        return lambda args: step(args[0], *split(args[1:], self.n_fixed, self.n_notes))

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        (go,), fixed, moving = split(args, 1, self.n_fixed)
        shared, initially = split(batched, 1 + self.n_fixed)

        def spread(flags: list[bool]) -> list[bool]:
            def step_once(values: Flat) -> list[bool]:
                constants, carried = split(values, self.n_fixed)
                widened = [arrays.count(0), *constants, *with_lanes(carried, initially, flags, axis)]
                forward, replay = (
                    transforms.vmap(self._flat(step), widened, shared + flags, axis)[1]
                    for step in (self.forward, self.replay)
                )
                return arrays.either(forward[1:], [False] * self.n_notes + replay)

            return transforms.dry_run(step_once, arrays.avals(fixed + moving))

        flags = transforms.settle(initially, spread)

        def mapped(step: Transition, outputs: list[bool]) -> Transition:
            def step_lanes(t: Array, fixed: Flat, notes: Flat, state: Flat) -> Flat:
                values = [t, *fixed, *notes, *state]
                return transforms.vmap(self._flat(step), values, shared + flags, axis, outputs)[0]

            return step_lanes

        loop = dataclasses.replace(
            self,
            forward=mapped(self.forward, [False, *flags]),
            replay=mapped(self.replay, flags[self.n_notes :]),
            step_bytes=self.step_bytes * arrays.size(axis.size),
            gate_lanes=jax.typeof(fixed[0]).shape,
        )
        return loop([go, *fixed, *with_lanes(moving, initially, flags, axis)]), flags

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        _, fixed, notes, init = split(args, 1, self.n_fixed, self.n_notes)
        _, d_fixed, _, d_init = split(tangents, 1, self.n_fixed, self.n_notes)
        # To a replay the notes are constants, and its gate is shut.
        active_fixed = present(d_fixed[1:]) + [False] * self.n_notes
        active_state = self._perturbed(fixed[1:] + notes, init, active_fixed, present(d_init))
        if not any(active_state):
            return self(args), [None] * (len(notes) + len(init))

        state_bytes = arrays.nbytes(arrays.avals(pick(init, self.saved)))
        schedule = Schedule.choose(state_bytes, self.step_bytes, self.most, self.recomputes)
        (steps,), notes, final, store = split(self._recording(schedule)(args), 1, len(notes), len(init))
        diverging = arrays.varying(*arrays.avals(args[:1]))
        backward = Backward(
            self._replayed, schedule, self.most, self.saved, active_fixed, active_state, diverging
        )
        known = [steps, *fixed[1:], *notes, *init, *store]
        counts = (1, len(active_fixed), len(init), len(store))

        def push(values: Flat) -> Flat:
            (steps,), constants, init, _, directions = split(values, *counts)
            return self._tangents(steps, constants, init, directions, active_fixed, active_state)

        def pull(values: Flat, cotangents: Flat) -> Flat:
            (steps,), constants, init, store, _ = split(values, *counts)
            found = backward(steps, constants, init, store, fill(active_state, cotangents))
            found = pick(found, active_fixed + active_state)
            return fill(present(found), _unless_overflowed(steps, pick(found, present(found))))

        directions = pick(d_fixed, present(d_fixed)) + transforms.materialize(d_init, init, active_state)
        d_final = Linear(len(known), push, pull)(known + directions)
        return notes + final, [None] * len(notes) + fill(active_state, d_final)

    def _replayed(self, t: Array, constants: Flat, state: Flat) -> Flat:
        fixed, notes = split(constants, self.n_fixed - 1)
        return self.replay(t, [jnp.zeros(self.gate_lanes, bool), *fixed], notes, state)

    def _replayed_jvp(self, t: Array, constants: Flat, state: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        def step(args: Flat) -> Flat:
            return self._replayed(t, *split(args, len(constants)))

        return transforms.jvp(step, constants + state, tangents)

    def _perturbed(
        self, constants: Flat, init: Flat, active_fixed: list[bool], given: list[bool]
    ) -> list[bool]:
        """The state that has a tangent on some step."""

        def spread(flags: list[bool]) -> list[bool]:
            def step_once(args: Flat) -> list[bool]:
                active = active_fixed + flags
                tangents = fill(active, [transforms.tangent_zeros(arg) for arg in pick(args, active)])
                fixed, state = split(args, len(constants))
                return present(self._replayed_jvp(arrays.count(0), fixed, state, tangents)[1])

            return transforms.dry_run(step_once, arrays.avals(constants + init))

        return transforms.settle(given, spread)

    def _recording(self, schedule: Schedule) -> Routine:
        """The loop, returning `[steps, *notes, *state, *store]`."""

        def fast(args: Flat) -> Flat:
            fixed, start = self._start(args)

            def run_segment(chain: _Chain) -> _Chain:
                store = schedule.save(chain.store, chain.segments, pick(chain.carry.state, self.saved))
                return _Chain(chain.segments + 1, self._segment(fixed, chain.carry, schedule.segment), store)

            empty = _Chain(arrays.count(0), start, schedule.empty(pick(start.state, self.saved)))
            segments, last, store = lax.while_loop(lambda chain: chain.carry.go, run_segment, empty)
            steps = last.t
            if self.most is None and steps.dtype == "int32":
                steps = jnp.where(segments > (2**31 - 1) // schedule.segment, -1, steps)
            return [steps, *last.notes, *last.state, *store]

        def exact(args: Flat) -> Flat:
            # The store only saves time: whatever reads it is differentiated from the loop's inputs instead.
            go, gate, *rest = args
            outs = self(args)
            (steps,), _, store = split(
                fast([go, arrays.shut(jax.typeof(gate)), *lax.stop_gradient(rest)]), 1, len(outs)
            )
            return [steps, *outs, *store]

        return Shortcut(fast, exact)

    def _tangents(
        self,
        steps: Array,
        constants: Flat,
        init: Flat,
        directions: Flat,
        active_fixed: list[bool],
        active_state: list[bool],
    ) -> Flat:
        """The tangents of the last state, from a loop of the same kind that carries them along."""
        d_constants, d_init = split(directions, sum(active_fixed))
        counts, n_state = (2, len(constants)), len(init)

        def replay(t: Array, fixed: Flat, _: Flat, both: Flat) -> Flat:
            _, constants, d_constants = split(fixed, *counts)
            state, d_state = split(both, n_state)
            tangents = fill(active_fixed + active_state, d_constants + d_state)
            state, d_state = self._replayed_jvp(t, constants, state, tangents)
            return state + transforms.materialize(d_state, state, active_state)

        def forward(t: Array, fixed: Flat, notes: Flat, both: Flat) -> Flat:
            _, steps, *_ = fixed
            return [t + 1 < steps, *replay(t, fixed, notes, both)]

        fixed = [jnp.array(False), steps, *constants, *d_constants]
        saved = self.saved + pick(self.saved, active_state)
        loop = Lockstep(forward, replay, len(fixed), 0, saved, 2 * self.step_bytes, self.most)
        return _unless_overflowed(steps, loop([steps > 0, *fixed, *init, *d_init])[n_state:])


def _unless_overflowed(steps: Array, derivatives: Flat) -> Flat:
    """Without 64-bit types, a loop can take more steps than can be counted. Then `steps` is -1."""
    if steps.dtype != "int32":
        return derivatives
    # An error would take a callback, which would keep every such gradient out of JAX's persistent cache.
    return [x * jnp.where(steps < 0, jnp.nan, 1).astype(x.dtype) for x in derivatives]
