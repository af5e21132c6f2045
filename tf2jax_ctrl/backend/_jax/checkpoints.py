"""A store of a loop's past states that has a fixed size, however many steps the loop takes.

Steps are grouped in segments, and a segment's number is written in a mixed radix. The state at the start
of a segment goes to the level given by the number's trailing zeros, in the slot given by the next digit.
So each level holds evenly spaced states from the current block of the level above. Walking backwards
into an earlier block, the lower levels are filled again from that block's first state. Each level in use
costs one more forward pass; past the top level, each block is reached again from the loop's start.
"""

import dataclasses
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays
from tf2jax_ctrl.backend._protocol import Array, Flat

_SEGMENT = 16
_SEGMENT_BYTES = 64 << 20  # the most that the residuals of one segment may take, unless it is one step
# Larger states get fewer slots, and pay with more passes.
_RADICES = ((32 << 10, (64, 32, 16, 16)), (512 << 10, (16, 16, 8, 8)), (8 << 20, (8, 8, 8, 4)))
_FEWEST = (4, 4, 4, 4)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The shape of the store."""

    segment: int  # steps
    radices: tuple[int, ...]
    whole: bool  # whether every segment has a slot of its own

    @classmethod
    def choose(cls, state_bytes: int, step_bytes: int, most: int | None, recomputes: bool) -> "Schedule":
        """A schedule for a loop of at most `most` steps, each of which has `step_bytes` of residuals.

        A step that `recomputes` runs again for its own gradient, so a segment would only add a pass.
        """
        segment = max(1, min(_SEGMENT, _SEGMENT_BYTES // max(step_bytes, 1), most or _SEGMENT))
        radices = next((radices for limit, radices in _RADICES if state_bytes <= limit), _FEWEST)
        if recomputes and most is not None and most <= math.prod(radices):
            segment = 1
        if most is None:
            return cls(segment, radices, whole=False)
        needed, blocks = [], -(-most // segment)
        for radix in radices:
            if blocks > 1:
                needed.append(min(radix, blocks))
                blocks = -(-blocks // radix)
        return cls(segment, tuple(needed), whole=len(needed) <= 1)

    @property
    def slots(self) -> int:
        return 1 + sum(radix - 1 for radix in self.radices)

    def empty(self, state: Flat) -> Flat:
        return [arrays.zeros(aval, self.slots) for aval in arrays.avals(state)]

    def save(self, store: Flat, segment: Array, state: Flat) -> Flat:
        slot = self._slot(segment)
        return [arrays.put_row(column, slot, value) for column, value in zip(store, state)]

    def restore(
        self, store: Flat, segment: Array, is_last: Array, init: Flat, advance: Callable[[Array, Flat], Flat]
    ) -> tuple[Flat, Flat]:
        """The state at the start of `segment`, and the store. Segments must be restored last to first.

        `advance(segment, state)` runs one whole segment.
        """
        if self.whole:
            return [arrays.take_row(column, segment) for column in store], store
        # Whatever block ends here has been overwritten by the next one, but for its first state.
        spans = [math.prod(self.radices[:level]) for level in range(1, len(self.radices) + 1)]
        ends = [~is_last & (lax.rem(segment + 1, arrays.count(span)) == 0) for span in spans]
        start = segment
        for span, ended in zip(spans, ends):
            start = jnp.where(ended, segment + 1 - span, start)
        start = jnp.where(ends[-1], 0, start)
        slot = self._slot(start)
        state = [
            jnp.where(ends[-1], first, arrays.take_row(column, slot)) for column, first in zip(store, init)
        ]

        def refill(passed: Array, carry: tuple[Flat, Flat]) -> tuple[Flat, Flat]:
            return advance(passed, carry[0]), self.save(carry[1], passed, carry[0])

        return lax.fori_loop(start, segment, refill, (state, store))

    def _slot(self, segment: Array) -> Array:
        if self.whole:
            return segment
        slot, span, offset = jnp.zeros_like(segment), 1, 0
        for radix in self.radices:
            digit = lax.rem(lax.div(segment, arrays.count(span)), arrays.count(radix))
            slot = lax.select((slot == 0) & (digit != 0), offset + digit, slot)
            span, offset = span * radix, offset + radix - 1
        return slot
