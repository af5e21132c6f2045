"""Decides how a while loop is lowered, and says so.

The decision rests on what can be read from the traced body and test: which state moves, which is only
written, whether a counter fixes the trip count, and how many bytes a step leaves for its gradient. `whiles`
acts on it and `explain` prints it, from the same `Analysis`, so the two cannot disagree.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax_ctrl.backend._jax import arrays, counters, intervals, tracing, write_only
from tf2jax_ctrl.backend._jax.arrays import pick, split
from tf2jax_ctrl.backend._jax.checkpoints import Schedule
from tf2jax_ctrl.backend._jax.computations import Computation, trace
from tf2jax_ctrl.backend._jax.counters import Trips
from tf2jax_ctrl.backend._jax.scans import Scan
from tf2jax_ctrl.backend._protocol import Array, Flat

_SCAN_BYTES = 2 << 30  # a counter loop whose gradient would keep more than this is checkpointed instead
SHORT = 64  # the largest bound under which a loop's derivative is one scan
_TAPE_BYTES = 512 << 20  # the most that such a scan may keep, all of which it allocates
_LISTED_COUNTS = 1 << 20  # the longest loop whose counter's values are put in an array


class Kept(enum.Enum):
    """What a bounded scan keeps of each step."""

    RESIDUALS = "with no second forward pass"
    STATES = "with each step run again on the way back"


@dataclasses.dataclass(frozen=True)
class Plan:
    """How a while loop runs."""

    forward: str
    gradient: str
    steps: int | None  # the trip count, where it is known before the loop runs
    gradient_bytes: int  # an estimate of what the gradient keeps


def describe_while(
    cond: Callable[[Flat], Array], body: Callable[[Flat], Flat], init: Flat, bound: Array | None = None
) -> Plan:
    """The plan for `while_loop` on the same arguments. It traces them and runs nothing."""
    (step, test), consts, init = trace_while(cond, body, init)
    loop = Analysis(step, test, 1 + len(consts))
    trips = loop.trips(loop.arrange([True, *consts, *init]), bound)
    steps = trips.most if trips.exact else None
    rows = ", with the rows of write-only buffers set apart" if loop.apart.writes else ""
    if (length := loop.scan_length(trips)) is not None:
        rows = rows if loop.scan.collects_rows(length) else ""
        forward = f"lax.scan of {length} steps"
        return Plan(forward, f"the same scan, in reverse{rows}", steps, loop.scan.gradient_bytes(length))
    forward = "lax.while_loop" if bound is None else "counted lax.while_loop"
    if is_short(trips.most) and (kept := loop.kept_by_one_scan(trips.most)):
        size = trips.most * (loop.step_bytes if kept is Kept.RESIDUALS else loop.state_bytes)
        return Plan(forward, f"one bounded lax.scan of {trips.most} steps, {kept.value}{rows}", steps, size)
    schedule = Schedule.choose(
        loop.state_bytes, loop.step_bytes, rounded_up(trips.most), loop.scan.recomputes
    )
    if bound is None and trips.most is None:
        gradient = f"replay in segments of {schedule.segment} steps, from {schedule.slots} checkpoints"
    else:
        gradient = (
            f"a chain of bounded lax.scans of {schedule.segment} steps that stops after the exit, "
            f"replayed from {schedule.slots} checkpoints"
        )
    size = schedule.slots * loop.state_bytes + schedule.segment * loop.step_bytes
    return Plan(forward, gradient + rows, steps, size)


def step_bytes(step: Callable[[Flat], Flat], state: Flat, xs: Flat) -> int:
    """An estimate of what the gradient keeps of one call of `step`, on `state` and a row of `xs`."""
    return trace(step, arrays.avals(state) + tracing.row_avals(xs))[0].footprint


def trace_while(
    cond: Callable[[Flat], Array],
    body: Callable[[Flat], Flat],
    init: Flat,
    healthy: Callable[[Flat], Array] | None = None,
) -> tuple[list[Computation], Flat, Flat]:
    """The body and the test as computations, what they close over, and the state to start from."""

    def test(state: Flat) -> Flat:
        return [_flag(fn(state)) for fn in (cond, healthy) if fn is not None]

    return tracing.trace_loop([body, test], init)


def _flag(value: Array) -> Array:
    aval = jax.typeof(value)
    return value if aval.shape == () and aval.dtype == bool else jnp.reshape(value, ()).astype(bool)


def rounded_up(most: int | None) -> int | None:
    """A power of two in place of a bound, so that loops with nearly the same bound compile once."""
    return None if most is None else 1 << max(most - 1, 0).bit_length()


def is_short(most: int | None) -> TypeGuard[int]:
    return most is not None and most <= SHORT


def is_countable(bound: int) -> bool:
    return bound <= np.iinfo(jax.dtypes.canonicalize_dtype(np.int64)).max


class Analysis:
    """What can be read from a loop's computations, both of which take `[gate, *consts, *state]`.

    State that the body passes through joins the constants. All that stays the same is called fixed.
    """

    def __init__(self, body: Computation, test: Computation, n_consts: int) -> None:
        body, test = body.inlined(), test.inlined()
        pairs = zip(body.jaxpr.invars[n_consts:], body.jaxpr.outvars)
        self.moves = [before is not after for before, after in pairs]
        self.n_consts, self.n_fixed = n_consts, n_consts + self.moves.count(False)
        self.body = body.rewired(self.arrange(body.jaxpr.invars), pick(body.jaxpr.outvars, self.moves))
        self.body = self.body.only([True] * sum(self.moves))
        self.test = test.rewired(self.arrange(test.jaxpr.invars)).only([True] * len(test.out_avals))
        self.apart = write_only.find(self.body, self.n_fixed, self.test.reads()[self.n_fixed :])
        self.scan = Scan(self.body, self.apart, self.n_fixed, sum(self.moves))

    def arrange(self, args: Flat) -> Flat:
        """`[gate, *consts, *state]` with the state that moves put last."""
        consts, state = split(args, self.n_consts)
        return consts + pick(state, [not flag for flag in self.moves]) + pick(state, self.moves)

    def trips(self, args: Flat, bound: Array | None) -> Trips:
        found = counters.trips(self.test, self.body, args)
        if bound is None:
            return found
        if not counters.is_static(bound):
            return found & Trips()
        return found & Trips(max(int(bound), 0) if is_countable(int(bound)) else None, exact=True)

    def scan_length(self, trips: Trips) -> int | None:
        """The length of the scan that the loop becomes, if it becomes one."""
        if not trips.exact or trips.most is None or trips.most >= 2**31:
            return None
        return trips.most if self.scan.gradient_bytes(trips.most) <= _SCAN_BYTES else None

    def run_scan(self, args: Flat, length: int, counter: counters.Counter | None) -> Flat:
        """The last state of a loop of known length. A counter leaves the state, and is scanned over."""
        if counter is None or not 0 < length <= _LISTED_COUNTS or self.body.in_avals[counter.place].shape:
            return self.scan.run(args, length)
        body = intervals.simplified(self.body, counter.place, *counter.span(length))
        stays = [k != counter.place for k in range(len(args))]
        variable = body.jaxpr.invars[counter.place]
        body = body.rewired([*pick(body.jaxpr.invars, stays), variable]).only(stays[self.n_fixed :])
        n_state = len(body.out_avals)
        scan = Scan(
            body, write_only.find(body, self.n_fixed, [False] * n_state), self.n_fixed, n_state, counter
        )
        counts = counter.values(length + 1, variable.aval.dtype)
        final = scan.run([*pick(args, stays), counts[:-1]], length)
        final.insert(counter.place - self.n_fixed, counts[-1])
        return final

    def kept_by_one_scan(self, length: int, lanes: int = 1) -> Kept | None:
        """What fits, for a bounded scan of this length. None if not even its states do."""
        if not self.scan.recomputes and length * lanes * self.step_bytes <= _TAPE_BYTES:
            return Kept.RESIDUALS
        return Kept.STATES if length * lanes * self.state_bytes <= _TAPE_BYTES else None

    @property
    def state_bytes(self) -> int:
        return arrays.nbytes(pick(self.body.out_avals, self.saved))

    @functools.cached_property
    def saved(self) -> list[bool]:
        """The state whose values a replay needs."""
        read = self.apart.core.reads()[self.n_fixed :]
        return [flag and place not in self.apart.writes for place, flag in enumerate(read)]

    @property
    def step_bytes(self) -> int:
        """An estimate of the residuals of one step."""
        return self.scan.gradient_bytes(1)
