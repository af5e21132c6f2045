"""A loop with a small static bound, as one `lax.scan` whose steps past the exit are skipped.

JAX could differentiate a scan around a `cond` by itself, but it would keep the loop's constants once for
each step, and a skipped step would cost as much on the way back as a real one. So the step is linearized
here. The forward scan writes the residuals that differ from step to step on a tape, inside the `cond`, and
the backward scan reads them inside its own. The body runs once, and a skipped step costs one test.

The tape only saves time. A derivative of a derivative ignores it, and differentiates the plain scan.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, transforms
from tf2jax_ctrl.backend._jax.arrays import Aval, fill, pick, present, put_row, split, take_row
from tf2jax_ctrl.backend._jax.computations import Computation, trace
from tf2jax_ctrl.backend._jax.routine import Linear, Routine, Shortcut, transpose, with_lanes
from tf2jax_ctrl.backend._jax.transforms import Axis, Function
from tf2jax_ctrl.backend._protocol import Array, Flat

T = TypeVar("T")


def scan_while(
    length: int,
    runs: Callable[[Array, T], Array],
    step: Callable[[Array, T], T],
    carry: T,
    reverse: bool = False,
) -> T:
    """`carry = step(t, carry)` for each `t` below `length` at which `runs(t, carry)`."""

    def guarded(counted: tuple[Array, T], _: None) -> tuple[tuple[Array, T], None]:
        t, carry = counted
        carry = lax.cond(runs(t, carry), lambda: step(t, carry), lambda: carry)
        return (t - 1 if reverse else t + 1, carry), None

    return lax.scan(guarded, (arrays.count(length - 1 if reverse else 0), carry), length=length)[0][1]


class _Carry(NamedTuple):
    t: Array  # the steps taken
    go: Array
    state: Flat
    stacks: Flat

    @property
    def outputs(self) -> Flat:
        return [self.t, *self.state, *self.stacks]


class _Active(NamedTuple):
    """Which values have a derivative."""

    fixed: list[bool]
    state: list[bool]
    rows: list[bool]

    @property
    def inputs(self) -> list[bool]:
        return self.fixed + self.state

    @property
    def outputs(self) -> list[bool]:
        return self.state + self.rows


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BoundedScan(Routine):
    """Maps `[go, *fixed, *state]` to `[steps, *state, *stacks]`. The gate is `fixed[0]`.

    Each stack has a row for each step, and zeros past the exit.
    """

    step: Function  # maps `[t, *fixed, *state]` to `[go, *state, *rows]`, where no vmap batches `go`
    n_fixed: int
    length: int

    def run(self, args: Flat) -> Flat:
        """When it turns out that no result has a derivative, it is a while loop after all."""
        step, consts = self._traced(args)
        start, advance = self.stepper(step, consts, args)
        return lax.while_loop(lambda carry: carry.go, advance, start).outputs

    def stepper(
        self, step: Computation, consts: Flat, args: Flat
    ) -> tuple[_Carry, Callable[[_Carry], _Carry]]:
        """The first carry, and the function to the next, for a traced step that may give more rows."""
        (go,), fixed, init = split(args, 1, self.n_fixed)
        _, _, row_types = split(step.out_avals, 1, len(init))

        def advance(carry: _Carry) -> _Carry:
            (go,), state, rows = split(step([*consts, carry.t, *fixed, *carry.state]), 1, len(init))
            stacks = [put_row(stack, carry.t, row) for stack, row in zip(carry.stacks, rows)]
            return _Carry(carry.t + 1, go, state, stacks)

        return _Carry(
            arrays.count(0), go, init, [arrays.zeros(aval, self.length) for aval in row_types]
        ), advance

    def plain(self, args: Flat) -> Flat:
        """The last state and the stacks, from a scan that JAX can differentiate to any order."""
        (go,), fixed, init = split(args, 1, self.n_fixed)
        step, consts = self._traced(args)
        _, _, row_types = split(step.out_avals, 1, len(init))

        # Checkpointed outside the `cond`, so that the constants are not kept once for each step.
        @jax.checkpoint
        def guarded(carry: Flat, t: Array) -> tuple[Flat, Flat]:
            go, *state = carry
            outs = lax.cond(
                go,
                lambda: step([*consts, t, *fixed, *state]),
                lambda: carry + [arrays.zeros(aval) for aval in row_types],
            )
            carry, rows = split(outs, len(carry))
            return carry, rows

        (_, *final), stacks = lax.scan(guarded, [go, *init], arrays.count(jnp.arange(self.length)))
        return final + stacks

    def _traced(self, args: Flat) -> tuple[Computation, Flat]:
        _, *inputs = args
        return trace(self.step, arrays.avals([arrays.count(0), *inputs]))

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        (go,), fixed, init = split(args, 1, self.n_fixed)
        shared, initially = split(batched, 1 + self.n_fixed)  # the step's number takes the place of `go`
        rows: list[bool] = []

        def spread(flags: list[bool]) -> list[bool]:
            def step_once(values: Flat) -> list[bool]:
                constants, state = split(values, self.n_fixed)
                inputs = [arrays.count(0), *constants, *with_lanes(state, initially, flags, axis)]
                return transforms.vmap(self.step, inputs, shared + flags, axis)[1]

            _, state, rows[:] = split(transforms.dry_run(step_once, arrays.avals(fixed + init)), 1, len(init))
            return state

        flags = transforms.settle(initially, spread)

        def step(values: Flat) -> Flat:
            return transforms.vmap(self.step, values, shared + flags, axis, [False, *flags, *rows])[0]

        mapped = dataclasses.replace(self, step=step)
        outs = mapped([go, *fixed, *with_lanes(init, initially, flags, axis)])
        last, stacks = split(outs, 1 + len(init))
        stacks = [jnp.swapaxes(stack, 0, 1) if flag else stack for stack, flag in zip(stacks, rows)]
        return last + stacks, [False, *flags, *rows]

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        (go,), fixed, init = split(args, 1, self.n_fixed)
        _, d_fixed, d_init = split(tangents, 1, self.n_fixed)
        active = self._active(fixed, init, present(d_fixed), present(d_init))
        if not any(active.outputs):
            return self(args), [None] * (1 + len(active.outputs))
        taped = _Taped(self, active, arrays.avals(args))
        (steps,), outs, tape = split(taped.record(args), 1, len(active.outputs))
        known = [steps, go, arrays.shut(jax.typeof(fixed[0])), *fixed[1:], *init, *tape]
        directions = pick(d_fixed, active.fixed) + transforms.materialize(d_init, init, active.state)
        found = Linear(len(known), taped.push, taped.pull)(known + directions)
        return [steps, *outs], [None, *fill(active.outputs, found)]

    def _active(self, fixed: Flat, init: Flat, active_fixed: list[bool], given: list[bool]) -> _Active:
        rows: list[bool] = []

        def spread(flags: list[bool]) -> list[bool]:
            def step_once(values: Flat) -> list[bool]:
                moving = active_fixed + flags
                tangents = fill(moving, map(transforms.tangent_zeros, pick(values, moving)))
                return present(transforms.jvp(self.step, [arrays.count(0), *values], [None, *tangents])[1])

            _, state, rows[:] = split(transforms.dry_run(step_once, arrays.avals(fixed + init)), 1, len(init))
            return state

        state = transforms.settle(given, spread)
        return _Active(active_fixed, state, rows)


class _Known(NamedTuple):
    """What the derivatives of a scan that has run are given."""

    steps: Array
    args: Flat  # the scan's, with the gate shut
    tape: Flat


class _Taped:
    """A bounded scan's three passes: the one that fills the tape, and the two that read it."""

    def __init__(self, scan: BoundedScan, active: _Active, types: list[Aval]) -> None:
        self.scan, self.active, self.types = scan, active, types
        whole, self.consts = trace(self._linearize, [jax.typeof(arrays.count(0)), *types[1:]])
        whole, n_outs = whole.inlined(), 1 + len(active.outputs)
        # A residual is steady if it follows from the constants alone. The step's number and gate are none.
        changing = [False] * len(self.consts) + [True, True] + [False] * (scan.n_fixed - 1)
        _, self.on_tape = split(whole.downstream(changing + [True] * len(active.state), effects=True), n_outs)
        self.forward = whole.only([True] * n_outs + self.on_tape)
        self.steady = whole.without_effects([False] * n_outs + [not flag for flag in self.on_tape])

    def _linearize(self, args: Flat) -> Flat:
        """One step's outputs and residuals. Sets `linear`, from those and tangents to tangents."""
        wanted, given = [False, *self.active.inputs], [False, *self.active.outputs]

        def step(*moving: Array) -> tuple[Flat, Flat]:
            outs = self.scan.step(fill(wanted, moving, args))
            return pick(outs, given), outs

        _, push, outs = jax.linearize(step, *pick(args, wanted), has_aux=True)
        self.tangent_types = [aval.to_tangent_aval() for aval in arrays.avals(pick(args, wanted))]
        self.linear, residuals = trace(lambda tangents: push(*tangents), self.tangent_types)
        return outs + residuals

    def record(self, args: Flat) -> Flat:
        """The scan's outputs, and then the tape."""

        def fast(args: Flat) -> Flat:
            start, advance = self.scan.stepper(self.forward, self.consts, args)
            return scan_while(self.scan.length, lambda _, c: c.go, lambda _, c: advance(c), start).outputs

        def exact(args: Flat) -> Flat:
            go, gate, *rest = args
            outs = self.scan(args)
            return outs + fast([go, arrays.shut(jax.typeof(gate)), *lax.stop_gradient(rest)])[len(outs) :]

        return Shortcut(fast, exact)(args)

    def _unpack(self, values: Flat) -> tuple[_Known, Flat]:
        (steps,), args, tape, rest = split(values, 1, len(self.types), sum(self.on_tape))
        return _Known(steps, args, tape), rest

    def _residuals(self, known: _Known) -> Callable[[Array], Flat]:
        """From a step's number to its residuals."""
        off_tape = [not flag for flag in self.on_tape]
        steady = fill(off_tape, self.steady([*self.consts, arrays.count(0), *known.args[1:]]))
        return lambda t: fill(self.on_tape, [take_row(column, t) for column in known.tape], steady)

    def push(self, values: Flat) -> Flat:
        """The tangents of the active outputs."""
        active = self.active

        def fast(values: Flat) -> Flat:
            known, directions = self._unpack(values)
            d_fixed, d_init = split(directions, sum(active.fixed))
            residuals = self._residuals(known)

            def step(t: Array, carry: tuple[Flat, Flat]) -> tuple[Flat, Flat]:
                d_state, stacks = carry
                d_state, rows = split(self.linear(residuals(t) + d_fixed + d_state), len(d_state))
                return d_state, [put_row(stack, t, row) for stack, row in zip(stacks, rows)]

            stacks = [arrays.zeros(aval, self.scan.length) for aval in self.linear.out_avals[len(d_init) :]]
            d_final, stacks = scan_while(
                self.scan.length, lambda t, _: t < known.steps, step, (d_init, stacks)
            )
            return d_final + stacks

        def exact(values: Flat) -> Flat:
            known, directions = self._unpack(values)
            outs, found = transforms.jvp(
                self.scan.plain, known.args, [None, *fill(active.inputs, directions)]
            )
            return transforms.materialize(found, outs, active.outputs)

        return Shortcut(fast, exact)(values)

    def pull(self, values: Flat, cotangents: Flat) -> Flat:
        """The cotangents of the active inputs, with None for those that nothing reaches."""
        cotangents = fill(self.active.outputs, cotangents)
        pullback, reached = self._pullback(present(cotangents))

        def fast(values: Flat) -> Flat:
            known, given = self._unpack(values)
            d_final, stacks = split(given, sum(reached.state))
            residuals = self._residuals(known)

            def step(t: Array, carry: tuple[Flat, Flat]) -> tuple[Flat, Flat]:
                sums, d_state = carry
                rows = [take_row(stack, t) for stack in stacks]
                shares, d_state = split(pullback(residuals(t) + d_state + rows), len(sums))
                return [total + share for total, share in zip(sums, shares)], d_state

            _, fixed, _ = split(known.args, 1, self.scan.n_fixed)
            start = [transforms.tangent_zeros(value) for value in pick(fixed, reached.fixed)], d_final
            sums, d_init = scan_while(
                self.scan.length, lambda t, _: t < known.steps, step, start, reverse=True
            )
            return sums + d_init

        def exact(values: Flat) -> Flat:
            known, given = self._unpack(values)
            wanted = [False, *reached.inputs]
            found = transforms.vjp(self.scan.plain, known.args, wanted, reached.outputs)[1](given)
            return transforms.materialize(found, known.args, wanted)

        _, _, init = split(self._unpack(values)[0].args, 1, self.scan.n_fixed)
        d_final, stacks = split(cotangents, len(init))
        given = transforms.materialize(d_final, init, reached.state) + pick(stacks, reached.rows)
        return pick(fill(reached.inputs, Shortcut(fast, exact)(values + given)), self.active.inputs)

    def _pullback(self, given: list[bool]) -> tuple[Function, _Active]:
        """One step back, from residuals and cotangents, and the values that the `given` outputs reach."""
        active = self.active
        residual_types = self.linear.in_avals[: len(self.on_tape)]
        given_state, rows = split(given, len(active.state))
        attempts: list[tuple[Function, _Active]] = []

        def spread(state: list[bool]) -> list[bool]:
            used = pick(state + rows, active.outputs)
            reached: list[bool] = []

            def step_back(values: Flat) -> Flat:
                residuals, cotangents = split(values, len(residual_types))
                pulled = transpose(
                    lambda tangents: pick(self.linear(residuals + tangents), used),
                    self.tangent_types,
                    cotangents,
                )
                reached[:] = present(fill(active.inputs, pulled))
                kept = pick(arrays.either(reached, [False] * len(active.fixed) + state), active.inputs)
                pairs = pick(zip(pulled, self.tangent_types), kept)
                return [arrays.zeros(aval) if ct is None else ct for ct, aval in pairs]

            pullback, consts = trace(step_back, residual_types + pick(self.linear.out_avals, used))
            pullback.require_no_meeting(arrays.varying(self.types[0]))
            fixed, earlier = split(reached, len(active.fixed))
            attempts.append((lambda values: pullback(consts + values), _Active(fixed, state, rows)))
            return earlier

        transforms.settle(given_state, spread)
        return attempts[-1]
