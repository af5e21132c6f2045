"""Loops of known length: one `lax.scan`, made cheap to differentiate.

JAX differentiates the scan, with two changes to what it sees. Write-only state is updated in place when the
loop just runs, but under a derivative its rows leave the scan as outputs, and are written afterwards (see
`write_only`). And a step that holds a while loop is run again on the way back, in place of keeping that
loop's checkpoints once for each step.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend import _memory
from tf2jax_ctrl.backend._jax import arrays, cache, primitives, tracing, write_only
from tf2jax_ctrl.backend._jax.arrays import split
from tf2jax_ctrl.backend._jax.branches import recomputed
from tf2jax_ctrl.backend._jax.computations import Computation, gate_for
from tf2jax_ctrl.backend._jax.counters import Counter
from tf2jax_ctrl.backend._jax.routine import Shortcut
from tf2jax_ctrl.backend._protocol import Flat

_SPARE_ROWS_BYTES = 64 << 20


def scan(
    step: Callable[[Flat, Flat], tuple[Flat, Flat]], init: Flat, xs: Flat, length: int, reverse: bool = False
) -> tuple[Flat, Flat]:
    def flat(args: Flat) -> Flat:
        carry, ys = step(*split(args, len(init)))
        return [*carry, *ys]

    [computation], consts, init = tracing.trace_loop([flat], init, tracing.row_avals(xs))
    _memory.require_for_stack(arrays.size(length) * arrays.nbytes(computation.out_avals[len(init) :]), length)
    args = [gate_for(computation), *consts, *init, *xs]
    lowered = cache.lowering(_compile, [computation], (1 + len(consts), len(init), length, reverse), args)
    carry, ys = split(lowered(args), len(init))
    return carry, ys


def _compile(computation: Computation, n_fixed: int, n_state: int, length: int, reverse: bool) -> Any:
    body = computation.inlined()
    steps = Scan(body, write_only.find(body, n_fixed, [False] * n_state), n_fixed, n_state)

    def scan(args: Flat) -> Flat:
        return steps.run(args, length, reverse)

    return cache.jit(scan, body)


class Scan:
    """Runs a body that maps `[*fixed, *state, *x]` to `[*state, *y]`. The gate is `fixed[0]`."""

    def __init__(
        self,
        body: Computation,
        apart: write_only.WritesApart,
        n_fixed: int,
        n_state: int,
        counter: Counter | None = None,
    ) -> None:
        self.body, self.apart, self.n_fixed, self.n_state = body, apart, n_fixed, n_state
        self.counter = counter  # what the last `x` runs through, if that is known
        # An inner loop's checkpoints would be kept once for each step. Making them again is cheaper.
        self.recomputes = body.contains(primitives.WHILE)

    def run(self, args: Flat, length: int, reverse: bool = False) -> Flat:
        def in_place(args: Flat) -> Flat:
            return self._scan(self.body, args, length, reverse)

        def by_rows(args: Flat) -> Flat:
            return self._by_rows(args, length, reverse)

        if self.collects_rows(length):
            return Shortcut(in_place, by_rows)(args)
        return in_place(args)

    def collects_rows(self, length: int) -> bool:
        """Whether the gradient takes each buffer's rows as outputs of the scan."""
        if not self.apart.writes or not isinstance(length, int) or length == 0:
            return False
        held = written = 0
        for place, writes in self.apart.writes.items():
            aval = self.body.out_avals[place]
            held += arrays.nbytes([aval])
            written += length * writes * arrays.nbytes([aval]) // aval.shape[0]
        return written <= max(4 * held, _SPARE_ROWS_BYTES)

    def gradient_bytes(self, length: int) -> int:
        """An estimate of what the gradient keeps."""
        state = [aval for k, aval in enumerate(self.body.out_avals) if k not in self.apart.writes]
        return length * (arrays.nbytes(state) if self.recomputes else self.apart.core.footprint)

    def _scan(self, body: Callable[[Flat], Flat], args: Flat, length: int, reverse: bool) -> Flat:
        fixed, init, xs = split(args, self.n_fixed, self.n_state)

        def step(state: Flat, x: Flat) -> tuple[Flat, Flat]:
            inputs = [*fixed, *state, *x]
            state, y = split(recomputed(body, inputs) if self.recomputes else body(inputs), self.n_state)
            return state, y

        final, ys = lax.scan(step, init, xs, None if xs else length, reverse)
        return final + ys

    def _by_rows(self, args: Flat, length: int, reverse: bool) -> Flat:
        places = self.apart.writes
        n_outs = len(self.body.out_avals)
        blanks = {self.n_fixed + k: self.body.out_avals[k] for k in places}

        def body(inputs: Flat) -> Flat:
            # The buffers do not travel through this scan: a placeholder does.
            outs, writes = self.apart(
                [arrays.zeros(blanks[k]) if k in blanks else x for k, x in enumerate(inputs)]
            )
            outs = [inputs[self.n_fixed + k] if k in places else out for k, out in enumerate(outs)]
            return outs + [jnp.stack(part) for chain in writes.values() for part in zip(*chain)]

        light = [jnp.array(False) if k in blanks else arg for k, arg in enumerate(args)]
        outs, written = split(self._scan(body, light, length, reverse), n_outs)
        for place, slots, rows in zip(places, written[::2], written[1::2]):
            buffer = args[self.n_fixed + place]
            if (first := self._first_in_a_run(place, length)) is None:
                outs[place] = write_only.scatter(buffer, slots, rows, reverse)
            else:
                run = rows[:: self.counter.stride, 0]  # type: ignore[union-attr]
                outs[place] = (
                    run if length == len(buffer) else lax.dynamic_update_slice_in_dim(buffer, run, first, 0)
                )
        return outs

    def _first_in_a_run(self, place: int, length: int) -> int | None:
        """The lowest slot written, if the counter goes through neighbouring slots of this buffer."""
        counter = self.counter
        if counter is None or abs(counter.stride) != 1 or not self.apart.is_indexed_by(place, -1):
            return None
        low, high = counter.span(length)
        return low if low >= 0 and high < self.body.out_avals[place].shape[0] else None
