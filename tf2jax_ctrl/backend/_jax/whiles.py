"""While loops: a scan where the trip count is known, and otherwise `lax.while_loop`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, cache, counters, idling, plan, write_only
from tf2jax_ctrl.backend._jax.arrays import fill, split
from tf2jax_ctrl.backend._jax.branches import recomputed
from tf2jax_ctrl.backend._jax.lockstep import Lockstep
from tf2jax_ctrl.backend._jax.program import Computation, gate_for
from tf2jax_ctrl.backend._jax.routine import Shortcut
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
    lowered = cache.lowering(_Lowered, computations, (1 + len(consts),), [*args, bound])
    return lowered(args, bound)


class _Lowered:
    """One loop, compiled for each kind of bound that it is given."""

    def __init__(self, body: Computation, test: Computation, n_consts: int) -> None:
        self.loop = loop = plan.Analysis(body, test, n_consts)

        def counter_loop(args: Flat, length: int, counter: counters.Counter | None) -> Flat:
            final = loop.run_scan(loop.arrange(args), length, counter)
            return fill(loop.moves, final, args[n_consts:])

        def while_loop(args: Flat, bound: Array | None, most: int | None) -> Flat:
            fixed, init = split(loop.arrange(args), loop.n_fixed)
            bounds = [] if bound is None else [_as_count(bound)]
            steps = _Forms(loop, bool(bounds), most)
            harmless = loop.body.is_harmless and loop.test.is_harmless and not loop.apart.writes
            whole = Shortcut(steps.plain, steps.exact, steps.masked if harmless else steps.exact)
            final = whole([*fixed, *bounds, *init])
            return fill(loop.moves, final, args[n_consts:])

        self.counter_loop = jax.jit(counter_loop, static_argnums=(1, 2))
        self.while_loop = jax.jit(while_loop, static_argnums=2)

    def __call__(self, args: Flat, bound: Array | None) -> Flat:
        trips = self.loop.trips(self.loop.arrange(args), bound)
        if (length := self.loop.scan_length(trips)) is not None:
            return self.counter_loop(args, length, trips.counter)
        if bound is not None and counters.is_static(bound):
            bound = max(int(bound), 0) if plan.is_countable(int(bound)) else None
        return self.while_loop(args, bound, plan.rounded_up(trips.most))


def _as_count(bound: Array) -> Array:
    bound = jnp.asarray(bound)
    largest = min(jnp.iinfo(bound.dtype).max, jnp.iinfo(arrays.count(0).dtype).max)
    return arrays.count(jnp.minimum(bound, jnp.asarray(largest, bound.dtype))).reshape(())


class _Forms:
    """Three ways to map `[*fixed, bound, *state]` to the last state. The bound may be absent."""

    def __init__(self, loop: plan.Analysis, bounded: bool, most: int | None) -> None:
        self.loop, self.most = loop, most
        self.n_fixed = loop.n_fixed + bounded

    def _goes_on(self, taken: Array, fixed: Flat, state: Flat) -> Array:
        own, bounds = split(fixed, self.loop.n_fixed)
        first, *others = self.loop.test(own + state) + [taken < bound for bound in bounds]
        for flag in others:
            first &= flag
        return first

    def plain(self, args: Flat) -> Flat:
        """The loop as one would write it, for use outside `vmap`."""
        fixed, init = split(args, self.n_fixed)
        return lax.while_loop(
            lambda carry: self._goes_on(carry[0], fixed, carry[1]),
            lambda carry: (carry[0] + 1, self.loop.body(fixed[: self.loop.n_fixed] + carry[1])),
            (arrays.count(0), init),
        )[1]

    def masked(self, args: Flat) -> Flat:
        """The same for a harmless body under `vmap`, where finished lanes drop what it gives them."""
        fixed, init = split(args, self.n_fixed)

        def step(carry: tuple[Array, Flat]) -> tuple[Array, Flat]:
            taken, state = carry
            new = self.loop.body(fixed[: self.loop.n_fixed] + state)
            live = self._goes_on(taken, fixed, state)
            return taken + 1, [jnp.where(live, after, before) for after, before in zip(new, state)]

        return lax.while_loop(
            lambda carry: idling.any_lane(self._goes_on(carry[0], fixed, carry[1])),
            step,
            (arrays.count(0), init),
        )[1]

    def exact(self, args: Flat) -> Flat:
        """The loop that is safe under `vmap` and can be differentiated.

        A lane that has finished takes its last step again, and one that never starts takes the first step
        of another. So no lane runs the body on values that the loop would not have given it.
        """
        fixed, init = split(args, self.n_fixed)
        places = self.loop.apart.writes
        started = self._goes_on(arrays.count(0), fixed, init)
        fixed = [fixed[0], *idling.borrow(started, fixed[1:])]
        state = [
            arrays.zeros(jax.typeof(value)) if k in places else idling.borrow(started, [value])[0]
            for k, value in enumerate(init)
        ]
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
        )
        _, writers, final = split(loop([idling.any_lane(started), *fixed, *notes, *state]), 2, len(places))
        for place, writer in zip(places, writers):
            final[place] = write_only.where_written(writer >= 0, final[place], init[place])
        return idling.hold(started, final, init)

    def _forward(self, t: Array, fixed: Flat, notes: Flat, state: Flat) -> Flat:
        (live, taken), writers = split(notes, 2)
        fixed = [fixed[0] & live, *fixed[1:]]
        new, writes = self.loop.apart(fixed[: self.loop.n_fixed] + state)
        for number, (place, chain) in enumerate(writes.items()):
            for k, (slot, row) in enumerate(chain):
                new[place] = write_only.put(new[place], slot, row)
                writers[number] = write_only.put(writers[number], slot, t * len(chain) + k)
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
        inputs = fixed[: self.loop.n_fixed] + state
        outs = recomputed(apart.core, inputs) if self.loop.scan.recomputes else apart.core(inputs)
        new, writes = apart.separate(outs)
        for writer, (place, chain) in zip(writers, writes.items()):
            new[place] = state[place]
            for k, (slot, row) in enumerate(chain if arrays.is_inexact(jax.typeof(state[place])) else ()):
                # Adding only the rows that survive gives the same buffer, and its transpose is a read.
                survives = write_only.take(writer, slot) == t * len(chain) + k
                new[place] = new[place].at[slot].add(jnp.where(survives, row, 0), mode="promise_in_bounds")
        return self._hold(t + 1 < taken, new, state)

    def _hold(self, live: Array, new: Flat, old: Flat) -> Flat:
        """Keeps a finished lane at the start of its last step until the loop ends."""
        saved = self.loop.saved
        return fill(saved, idling.hold(live, arrays.pick(new, saved), arrays.pick(old, saved)), new)


def _axes(value: Array) -> frozenset[str]:
    return arrays.varying(jax.typeof(value))
