"""A loop that all lanes leave together, with its rules for `vmap` and for derivatives."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, transforms
from tf2jax_ctrl.backend._jax.arrays import fill, pick, present, split
from tf2jax_ctrl.backend._jax.backward import Backward, spoil
from tf2jax_ctrl.backend._jax.checkpoints import Schedule
from tf2jax_ctrl.backend._jax.routine import Linear, Routine, Shortcut, with_lanes
from tf2jax_ctrl.backend._jax.transforms import Axis
from tf2jax_ctrl.backend._protocol import Array, Flat

Transition = Callable[
    [Array, Flat, Flat, Flat], Flat
]  # from the step's number, the constants, notes and state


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

    def run(self, args: Flat) -> Flat:
        (go,), fixed, moving = split(args, 1, self.n_fixed)
        return self._steps(fixed, [arrays.count(0), go, *moving], lambda _: True)[2:]

    def _steps(self, fixed: Flat, carry: Flat, may_take: Callable[[Array], Array]) -> Flat:
        """Continues from `[t, go, *notes, *state]` while `may_take(t)`."""

        def step(carry: Flat) -> Flat:
            (t, _), notes, state = split(carry, 2, self.n_notes)
            return [t + 1, *self.forward(t, fixed, notes, state)]

        return lax.while_loop(lambda carry: carry[1] & may_take(carry[0]), step, carry)

    def _flat(self, step: Transition) -> transforms.Function:
        return lambda args: step(args[0], *split(args[1:], self.n_fixed, self.n_notes))

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        (go,), fixed, moving = split(args, 1, self.n_fixed)
        shared, initially = split(batched, 1 + self.n_fixed)

        def spread(flags: list[bool]) -> list[bool]:
            def step_once(values: Flat) -> list[bool]:
                widened = [arrays.count(0), *values[: self.n_fixed]]
                widened += with_lanes(values[self.n_fixed :], initially, flags, axis)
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
        return self.replay(t, [jnp.array(False), *fixed], notes, state)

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
            (go,), fixed, notes, init = split(args, 1, self.n_fixed, self.n_notes)
            zero = arrays.count(0)

            def run_segment(progress: tuple[Array, Flat, Flat]) -> tuple[Array, Flat, Flat]:
                segment, carry, store = progress
                store = schedule.save(store, segment, pick(carry[2 + self.n_notes :], self.saved))
                return (
                    segment + 1,
                    self._steps(fixed, carry, lambda t: t - carry[0] < schedule.segment),
                    store,
                )

            start = (zero, [zero, go, *notes, *init], schedule.empty(pick(init, self.saved)))
            segments, (steps, _, *moving), store = lax.while_loop(lambda p: p[1][1], run_segment, start)
            if self.most is None and steps.dtype == "int32":
                steps = jnp.where(segments > (2**31 - 1) // schedule.segment, -1, steps)
            return [steps, *moving, *store]

        def exact(args: Flat) -> Flat:
            # The store only saves time: whatever reads it is differentiated from the loop's inputs instead.
            quiet = [args[0], jnp.array(False), *(lax.stop_gradient(arg) for arg in args[2:])]
            (steps,), _, store = split(fast(quiet), 1, len(args) - 1 - self.n_fixed)
            return [steps, *self(args), *store]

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
            return [t + 1 < fixed[1], *replay(t, fixed, notes, both)]

        fixed = [jnp.array(False), steps, *constants, *d_constants]
        saved = self.saved + pick(self.saved, active_state)
        loop = Lockstep(forward, replay, len(fixed), 0, saved, 2 * self.step_bytes, self.most)
        return _unless_overflowed(steps, loop([steps > 0, *fixed, *init, *d_init])[n_state:])


def _unless_overflowed(steps: Array, derivatives: Flat) -> Flat:
    """Without 64-bit types, a loop can take more steps than can be counted. Then `steps` is -1."""
    return spoil(steps < 0, derivatives) if steps.dtype == "int32" else derivatives
