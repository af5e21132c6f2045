"""While loops: which form a loop takes, and the forms themselves.

A loop whose trip count is known becomes a scan. Any other is a `lax.while_loop` until a transformation meets
it, and is then exchanged for an equal loop that the transformation can take. Under `vmap` that is one in
which lanes wait for each other. Under a derivative it is one bounded scan if the bound is small and static
(`bounded`), and otherwise a chain of segments with checkpoints between them (`lockstep`).

No lane ever runs the body on values that its own loop would not have given it, unless the body is harmless
and no derivative is taken.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, cache, counters, idling, plan, write_only
from tf2jax_ctrl.backend._jax.arrays import Aval, fill, split
from tf2jax_ctrl.backend._jax.bounded import BoundedScan
from tf2jax_ctrl.backend._jax.branches import recomputed
from tf2jax_ctrl.backend._jax.computations import gate_for
from tf2jax_ctrl.backend._jax.lockstep import Lockstep
from tf2jax_ctrl.backend._jax.routine import Routine, Shortcut, SizedShortcut
from tf2jax_ctrl.backend._jax.transforms import Function
from tf2jax_ctrl.backend._protocol import Array, Flat


def while_loop(
    cond: Callable[[Flat], Array],
    body: Callable[[Flat], Flat],
    init: Flat,
    bound: Array | None = None,
    healthy: Callable[[Flat], Array] | None = None,
) -> Flat:
    computations, consts, init = plan.trace_while(cond, body, init, healthy)
    args = [gate_for(*computations), *consts, *init]
    loop = cache.lowering(plan.Analysis, computations, (1 + len(consts),), [*args, bound])
    trips = loop.trips(loop.arrange(args), bound)
    if (length := loop.scan_length(trips)) is not None:
        return cache.lowering(_counter_loop, [], (loop, length, trips.counter), args)(args)
    if bound is not None and counters.is_static(bound):
        bound = max(int(bound), 0) if plan.is_countable(int(bound)) else None
    # Only a derivative needs the very bound, as the length of its scan.
    most = trips.most if plan.is_short(trips.most) and cache.is_traced(args) else plan.rounded_up(trips.most)
    return cache.lowering(_while_loop, [], (loop, most), args)(args, bound)


def _counter_loop(loop: plan.Analysis, length: int, counter: counters.Counter | None) -> Function:
    def counter_loop(args: Flat) -> Flat:
        return fill(loop.moves, loop.run_scan(loop.arrange(args), length, counter), args[loop.n_consts :])

    return cache.jit(counter_loop, loop.body)


def _while_loop(loop: plan.Analysis, most: int | None) -> Callable[[Flat, Array | None], Flat]:
    def while_loop(args: Flat, bound: Array | None) -> Flat:
        fixed, init = split(loop.arrange(args), loop.n_fixed)
        bounds = [] if bound is None else [_as_count(bound)]
        final = _Forms(loop, bool(bounds), most).routine()([*fixed, *bounds, *init])
        return fill(loop.moves, final, args[loop.n_consts :])

    return cache.jit(while_loop, loop.body, loop.test)


def _as_count(bound: Array) -> Array:
    bound = jnp.asarray(bound)
    largest = min(jnp.iinfo(bound.dtype).max, jnp.iinfo(arrays.count(0).dtype).max)
    return arrays.count(jnp.minimum(bound, jnp.asarray(largest, bound.dtype))).reshape(())


class _Forms:
    """Equal ways to map `[*fixed, bound, *state]` to the last state. The bound may be absent."""

    def __init__(self, loop: plan.Analysis, bounded: bool, most: int | None) -> None:
        self.loop, self.most = loop, most
        self.n_fixed = loop.n_fixed + bounded
        self.bounded = bounded or most is not None

    def routine(self) -> Routine:
        """The loop that takes whichever form a transformation needs."""
        loop = self.loop
        harmless = loop.body.is_harmless and loop.test.is_harmless and not loop.apart.writes
        in_lanes = self.masked if harmless else self.in_lockstep
        if not plan.is_short(most := self.most):
            return Shortcut(self.plain, self.in_lockstep, in_lanes)

        def differentiable(lanes: int) -> Function:
            kept = loop.kept_by_one_scan(most, lanes)
            return (
                self.in_lockstep
                if kept is None
                else functools.partial(self.scanned, kept is plan.Kept.STATES)
            )

        return SizedShortcut(self.plain, differentiable, in_lanes)

    def _goes_on(self, taken: Array, fixed: Flat, state: Flat) -> Array:
        own, bounds = split(fixed, self.loop.n_fixed)
        first, *others = self.loop.test(own + state) + [taken < bound for bound in bounds]
        for flag in others:
            first &= flag
        return first

    def _own(self, fixed: Flat) -> Flat:
        """What the body takes of `fixed`."""
        return fixed[: self.loop.n_fixed]

    def plain(self, args: Flat) -> Flat:
        """The loop as one would write it, for use outside `vmap`."""
        fixed, init = split(args, self.n_fixed)

        def step(carry: tuple[Array, Flat]) -> tuple[Array, Flat]:
            taken, state = carry
            return taken + 1, self.loop.body(self._own(fixed) + state)

        return lax.while_loop(lambda c: self._goes_on(c[0], fixed, c[1]), step, (arrays.count(0), init))[1]

    def masked(self, args: Flat) -> Flat:
        """The same for a harmless body under `vmap`, where finished lanes drop what it gives them."""
        fixed, init = split(args, self.n_fixed)

        def step(carry: tuple[Array, Flat]) -> tuple[Array, Flat]:
            taken, state = carry
            new = self.loop.body(self._own(fixed) + state)
            live = self._goes_on(taken, fixed, state)
            return taken + 1, [jnp.where(live, after, before) for after, before in zip(new, state)]

        return lax.while_loop(
            lambda carry: idling.any_lane(self._goes_on(carry[0], fixed, carry[1])),
            step,
            (arrays.count(0), init),
        )[1]

    def _start(self, fixed: Flat, init: Flat, blank: Callable[[Aval], Array]) -> tuple[Array, Flat, Flat]:
        """Whether the lane starts, and its constants and state, with a `blank` for each write-only array.

        A lane that never starts takes the first step of another, and one that has finished will take its
        last step again. So no lane runs the body on values that the loop would not have given it.
        """
        gate, *consts = fixed
        started = self._goes_on(arrays.count(0), [gate, *lax.stop_gradient(consts)], lax.stop_gradient(init))
        state = [
            blank(jax.typeof(value)) if k in self.loop.apart.writes else idling.borrow(started, [value])[0]
            for k, value in enumerate(init)
        ]
        return started, [gate, *idling.borrow(started, consts)], state

    def scanned(self, recomputes: bool, args: Flat) -> Flat:
        """The loop as one bounded scan. Write-only arrays stay out of it, and get their rows afterwards."""
        fixed, init = split(args, self.n_fixed)
        started, fixed, state = self._start(fixed, init, lambda _: jnp.array(False))
        length = max(self.most or 0, 1)
        scan = BoundedScan(functools.partial(self._scan_step, recomputes), len(fixed), length)
        outs = scan([idling.any_lane(started), *fixed, started, *state])
        (steps, _), final, written = split(outs, 2, len(init))
        ran = arrays.count(jnp.arange(length))[:, None] < steps
        for place, slots, rows in zip(self.loop.apart.writes, written[::2], written[1::2]):
            final[place] = write_only.scatter(init[place], jnp.where(ran, slots, len(init[place])), rows)
        return idling.hold(started, final, init)

    def _scan_step(self, recomputes: bool, args: Flat) -> Flat:
        (t, gate), consts, (live,), carried = split(args, 2, self.n_fixed - 1, 1)
        apart, fixed = self.loop.apart, [gate & live, *consts]
        types = self.loop.body.out_avals

        def body(inputs: Flat) -> Flat:
            own, state = split(inputs, self.loop.n_fixed)
            blanked = [arrays.zeros(types[k]) if k in apart.writes else x for k, x in enumerate(state)]
            new, writes = apart(own + blanked)
            new = [state[k] if k in apart.writes else x for k, x in enumerate(new)]
            return new + [jnp.stack(part) for chain in writes.values() for part in zip(*chain)]

        inputs = self._own(fixed) + carried
        new, written = split(recomputed(body, inputs) if recomputes else body(inputs), len(carried))
        tested = [arrays.zeros(types[k]) if k in apart.writes else x for k, x in enumerate(new)]
        live &= self._goes_on(t + 1, *lax.stop_gradient((fixed, tested)))
        return [idling.any_lane(live), live, *self._hold(live, new, carried), *written]

    def in_lockstep(self, args: Flat) -> Flat:
        """The loop that is safe under `vmap`, and whose derivatives need no bound."""
        fixed, init = split(args, self.n_fixed)
        places = self.loop.apart.writes
        started, fixed, state = self._start(fixed, init, arrays.zeros)
        # The notes: whether the lane is live, the steps it takes, and the last write to each slot.
        writers = [arrays.vary(jnp.full(init[k].shape[0], arrays.count(-1)), _axes(init[k])) for k in places]
        notes = [started, arrays.count(started), *writers]
        loop = Lockstep(
            self._forward,
            self._replay,
            len(fixed),
            len(notes),
            self.loop.saved,
            self.loop.step_bytes,
            self.most,
            self.loop.scan.recomputes,
            self.bounded,
        )
        _, writers, final = split(loop([idling.any_lane(started), *fixed, *notes, *state]), 2, len(places))
        for place, writer in zip(places, writers):
            final[place] = write_only.where_written(writer >= 0, final[place], init[place])
        return idling.hold(started, final, init)

    def _forward(self, t: Array, fixed: Flat, notes: Flat, state: Flat) -> Flat:
        (live, taken), writers = split(notes, 2)
        fixed = [fixed[0] & live, *fixed[1:]]
        new, writes = self.loop.apart(self._own(fixed) + state)
        for number, (place, chain) in enumerate(writes.items()):
            for k, (slot, row) in enumerate(chain):
                new[place] = arrays.put_row(new[place], slot, row)
                writers[number] = arrays.put_row(writers[number], slot, t * len(chain) + k)
        live &= self._goes_on(t + 1, fixed, new)
        return [
            idling.any_lane(live),
            live,
            taken + arrays.count(live),
            *writers,
            *self._hold(live, new, state),
        ]

    def _replay(self, t: Array, fixed: Flat, notes: Flat, state: Flat) -> Flat:
        (_, taken), writers = split(notes, 2)
        apart = self.loop.apart
        inputs = self._own(fixed) + state
        outs = recomputed(apart.core, inputs) if self.loop.scan.recomputes else apart.core(inputs)
        new, writes = apart.separate(outs)
        for writer, (place, chain) in zip(writers, writes.items()):
            new[place] = state[place]
            for k, (slot, row) in enumerate(chain if arrays.is_inexact(jax.typeof(state[place])) else ()):
                # Adding only the rows that survive gives the same buffer, and its transpose is a read.
                survives = arrays.take_row(writer, slot) == t * len(chain) + k
                new[place] = new[place].at[slot].add(jnp.where(survives, row, 0), mode="promise_in_bounds")
        return self._hold(t + 1 < taken, new, state)

    def _hold(self, live: Array, new: Flat, old: Flat) -> Flat:
        """Keeps a finished lane at the start of its last step until the loop ends."""
        saved = self.loop.saved
        return fill(saved, idling.hold(live, arrays.pick(new, saved), arrays.pick(old, saved)), new)


def _axes(value: Array) -> frozenset[str]:
    return arrays.varying(jax.typeof(value))
