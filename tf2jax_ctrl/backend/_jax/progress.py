"""Compiled loops that report progress: an outer loop that reports, around an inner one that only works.

A callback in the working loop, even under a `cond`, can slow it many times over.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tf2jax_ctrl.backend._jax import cache, gate
from tf2jax_ctrl.backend._jax.arrays import split
from tf2jax_ctrl.backend._jax.computations import Computation, gate_for, trace_gated
from tf2jax_ctrl.backend._jax.reports import Reporter
from tf2jax_ctrl.backend._jax.routine import Shortcut
from tf2jax_ctrl.backend._protocol import Array, Flat
from tf2jax_ctrl.backend._watched import Watched

_LONGEST_INTERVAL = 2**30


class WatchedInChunks(Watched):
    """For a backend that traces the body."""

    def while_loop(
        self,
        cond: Callable[[Flat], Array],
        body: Callable[[Flat], Flat],
        init: Flat,
        bound: Array | None = None,
        healthy: Callable[[Flat], Array] | None = None,
    ) -> Flat:
        return _as_one_call(lambda: self._while_loop(cond, body, init, bound, healthy))

    def _while_loop(
        self,
        cond: Callable[[Flat], Array],
        body: Callable[[Flat], Flat],
        init: Flat,
        bound: Array | None,
        healthy: Callable[[Flat], Array] | None,
    ) -> Flat:
        counter = jnp.result_type(int)
        total = _as_count(bound, counter)
        reporter = Reporter(self.bar, total)
        steps: int | None = None
        if isinstance(total, int) or self.bar.freq is not None:
            steps = min(max(self.bar._interval(total, 0), 1), _LONGEST_INTERVAL)

        def has_more(done: Array, carry: Flat) -> Array:
            with gate.scope(False):  # the inner loop makes the same test
                more = jnp.asarray(cond(carry), bool).reshape(())
            return more if total is None else more & (done < total)

        def after(skip: int) -> Callable[[Flat], Array] | None:
            return None if healthy is None else lambda state: healthy(state[skip:])

        def has_a_chunk(state: Flat) -> Array:
            _, _, more, *_ = state
            return more

        def chunk(state: Flat) -> Flat:
            ticket, start, live, *carry = state
            interval = self.bar._interval(total, start.astype(jnp.float32)) if steps is None else steps
            interval = jnp.clip(interval, 1, _LONGEST_INTERVAL).astype(counter)
            stop = start + (interval if total is None else jnp.minimum(interval, total - start))

            def goes_on(counted: Flat) -> Array:
                done, *carry = counted
                return jnp.logical_and(cond(carry), done != stop)

            def step(counted: Flat) -> Flat:
                done, *carry = counted
                return [done + 1, *body(carry)]

            done, *carry = self.impl.while_loop(goes_on, step, [start, *carry], None, after(1))
            more = has_more(done, carry)
            ticket = reporter.update(ticket, live, done, more, lambda: self.view(carry, None))
            return [ticket, done, more, *carry]

        zero, init = jnp.zeros((), counter), [jnp.asarray(value) for value in init]
        chunks = -(-total // steps) if steps and isinstance(total, int) else None
        first = [reporter.open(), zero, has_more(zero, init), *init]
        ticket, _, _, *carry = self.impl.while_loop(has_a_chunk, chunk, first, chunks, after(3))
        reporter.close(ticket)
        return carry

    def scan(
        self,
        step: Callable[[Flat, Flat], tuple[Flat, Flat]],
        init: Flat,
        xs: Flat,
        length: int,
        reverse: bool = False,
    ) -> tuple[Flat, Flat]:
        carry, ys = split(_as_one_call(lambda: self._scan(step, init, xs, length, reverse)), len(init))
        return carry, ys

    def _scan(
        self,
        step: Callable[[Flat, Flat], tuple[Flat, Flat]],
        init: Flat,
        xs: Flat,
        length: int,
        reverse: bool,
    ) -> Flat:
        reporter = Reporter(self.bar, length)
        if length == 0:
            reporter.close(reporter.open())
            carry, ys = self.impl.scan(step, init, xs, length, reverse)
            return carry + ys

        def run(state: Flat, rows: Flat, chunks: int, steps: int) -> tuple[Flat, Flat]:
            def chunk(state: Flat, rows: Flat) -> tuple[Flat, Flat]:
                ticket, before, *carry = state
                done = before + steps
                carry, ys = self.impl.scan(step, carry, rows, steps, reverse)

                def latest() -> dict[str, Any]:
                    return self.view(carry, [y[0 if reverse else -1] for y in ys])

                ticket = reporter.update(ticket, True, done, done < length, latest, [*carry, *ys])
                return [ticket, done, *carry], ys

            rows = [x.reshape(chunks, steps, *x.shape[1:]) for x in rows]
            state, ys = self.impl.scan(chunk, state, rows, chunks, reverse)
            return state, [y.reshape(chunks * steps, *y.shape[2:]) for y in ys]

        steps = min(self.bar._interval(length, 0), length)
        chunks, rest = divmod(length, steps)
        state = [reporter.open(), jnp.zeros((), jnp.result_type(int)), *init]
        if rest == 0:
            state, ys = run(state, xs, chunks, steps)
        else:
            cut = rest if reverse else length - rest
            order = -1 if reverse else 1
            most, last = [[x[:cut] for x in xs], [x[cut:] for x in xs]][::order]
            state, most = run(state, most, chunks, steps)
            state, last = run(state, last, 1, rest)
            ys = [jnp.concatenate(parts[::order]) for parts in zip(most, last)]
        ticket, _, *carry = state
        reporter.close(ticket)
        return carry + ys

    def pfor(self, lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
        with self.bar:  # lanes run together, so only the loops in them have steps to count
            return self.impl.pfor(lane, xs, length, mesh)


def _as_one_call(fn: Callable[[], Flat]) -> Flat:
    """`fn()`, traced whole before any of it runs, so that an error in a loop's body leaves no bar open."""
    computation, consts = trace_gated(lambda _: fn(), [])
    args = [gate_for(computation), *consts]
    return cache.lowering(_compile, [computation], (), args)(args)


def _compile(computation: Computation) -> Callable[[Flat], Flat]:
    def with_progress(args: Flat) -> Flat:
        return Shortcut(computation, computation)(args)  # for its rule for lanes on Explicit axes

    return jax.jit(with_progress)


def _as_count(bound: Array | None, counter: Any) -> Array | None:
    if bound is None:
        return None
    if isinstance(bound, jax.Array):
        return jnp.clip(bound, 0, min(jnp.iinfo(bound.dtype).max, jnp.iinfo(counter).max)).astype(counter)
    return min(max(int(bound), 0), int(jnp.iinfo(counter).max))
