"""Finds the state that a loop writes row by row and never reads, such as a TensorArray.

Differentiating a write in place copies the whole buffer on each step. With the rows set apart, a row's
cotangent is one slot of the buffer's, provided that no later step wrote the same slot.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from tf2jax_ctrl.backend._jax import arrays, primitives
from tf2jax_ctrl.backend._jax.computations import Atom, Computation, is_literal, variables
from tf2jax_ctrl.backend._protocol import Array, Flat


class Write(NamedTuple):
    slot: Array  # in range
    row: Array


@dataclasses.dataclass(frozen=True)
class WritesApart:
    """A loop's body, with the writes to its buffers set apart."""

    core: Computation  # takes the body's inputs; returns its outputs, then an index and a row for each write
    writes: dict[int, int]  # for the place of each buffer in the state, the number of writes in a step

    def __call__(self, args: Flat) -> tuple[Flat, dict[int, list[Write]]]:
        """The body's outputs with the buffers left as they were, and the writes to each, in order."""
        return self.separate(self.core(args))

    def separate(self, flat: Flat) -> tuple[Flat, dict[int, list[Write]]]:
        outs, rest = arrays.split(flat, len(flat) - 2 * sum(self.writes.values()))
        pairs = zip(rest[::2], rest[1::2])
        found = {k: [_write(outs[k], *next(pairs)) for _ in range(n)] for k, n in self.writes.items()}
        return outs, found

    def is_indexed_by(self, place: int, source: int) -> bool:
        """Whether that buffer is written once in a step, at the index that is the body's input `source`."""
        from_here_on = sum(count for other, count in self.writes.items() if other >= place)
        jaxpr = self.core.jaxpr
        return self.writes[place] == 1 and jaxpr.outvars[-2 * from_here_on] is jaxpr.invars[source]


def _write(buffer: Array, index: Array, rows: Array) -> Write:
    last = min(buffer.shape[0] - 1, jnp.iinfo(index.dtype).max)
    return Write(jnp.clip(index, 0, last).astype("int32"), rows[0])


def where_written(written: Array, new: Array, old: Array) -> Array:
    """`new` in the slots that are flagged, and `old` in the others."""
    return jnp.where(jnp.expand_dims(written, tuple(range(1, new.ndim))), new, old)


def scatter(buffer: Array, slots: Array, rows: Array, reverse: bool = False) -> Array:
    """`buffer` after `buffer[slots[t, k]] = rows[t, k]` for each step `t` and write `k`, in order.

    A slot past the end is no write.
    """
    length, writes = slots.shape
    t = jnp.arange(length, dtype="int32")
    turn = ((length - 1 - t if reverse else t)[:, None] * writes + jnp.arange(writes, dtype="int32")).ravel()
    slots, rows = slots.ravel(), rows.reshape(length * writes, *rows.shape[2:])
    last = jnp.full(buffer.shape[0], -1, "int32").at[slots].max(turn, mode="drop")
    # Rows that are overwritten later go past the end, each to a place of its own, and are dropped.
    slots = jnp.where(last.at[slots].get(mode="clip") == turn, slots, buffer.shape[0] + turn)
    return buffer.at[slots].set(rows, mode="drop", unique_indices=True)


def find(body: Computation, first: int, read_elsewhere: Sequence[bool]) -> WritesApart:
    """Sets apart the buffers of a state that starts at input `first` and at output 0."""
    jaxpr = body.jaxpr
    makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
    uses = collections.Counter(variables([*jaxpr.outvars, *(a for eqn in jaxpr.eqns for a in eqn.invars)]))

    def chain(before: Atom, after: Atom) -> list[Any]:
        found: list[Any] = []
        while not is_literal(after) and uses[after] == 1:
            if after is before:
                return found
            eqn = makers.get(after)
            if eqn is None or not _writes_a_row(eqn):
                break
            found, after = [eqn, *found], eqn.invars[0]
        return []

    outvars, writes = list(jaxpr.outvars), {}
    dropped: set[int] = set()
    for place, is_read in enumerate(read_elsewhere):
        before = jaxpr.invars[first + place]
        if not is_read and (eqns := chain(before, outvars[place])):
            outvars[place], writes[place] = before, len(eqns)
            for _, rows, index, *_ in (eqn.invars for eqn in eqns):
                outvars += [index, rows]
            dropped.update(map(id, eqns))
    kept = [eqn for eqn in jaxpr.eqns if id(eqn) not in dropped]
    return WritesApart(body.rewired(outvars=outvars, eqns=kept), writes)


def _writes_a_row(eqn: Any) -> bool:
    if primitives.name(eqn) != primitives.UPDATE_SLICE:
        return False
    buffer, rows = (atom.aval.shape for atom in eqn.invars[:2])
    return bool(buffer) and isinstance(buffer[0], int) and rows == (1, *buffer[1:])
