"""Traces the user's functions over a loop's state."""

from collections.abc import Callable, Sequence

import jax
from jax.extend import core

from tf2jax_ctrl.backend._jax import arrays
from tf2jax_ctrl.backend._jax.arrays import Aval
from tf2jax_ctrl.backend._jax.computations import Computation, share_consts, trace_gated
from tf2jax_ctrl.backend._protocol import Array, Flat


def row_avals(xs: Flat) -> list[Aval]:
    return [core.mapped_aval(aval.shape[0], 0, aval) for aval in arrays.avals(xs)]


def trace_loop(
    fns: Sequence[Callable[[Flat], Flat]], init: Flat, rows: Sequence[Aval] = ()
) -> tuple[list[Computation], Flat, Flat]:
    """Programs for a body and then any tests, what they close over, and the state to start from.

    Each is traced once, except when state starts alike on all devices and comes to differ, inside
    `shard_map` or on Explicit axes. Then they are traced again, for state that differs from the start.
    """
    init = [arrays.strong(value) for value in init]
    while True:
        types = arrays.avals(init)
        tests = [trace_gated(fn, types) for fn in fns[1:]]
        stops = frozenset().union(*(arrays.varying(aval) for test, _ in tests for aval in test.out_avals))

        def body(args: Flat, types: list[Aval] = types) -> Flat:
            state, rest = arrays.split(fns[0](args), len(types))
            return [_at_least_as_spread(value, aval) for value, aval in zip(state, types)] + rest

        traced = trace_gated(body, [*types, *rows])
        pairs = zip(init, traced[0].out_avals)
        init = [arrays.vary(_at_least_as_spread(value, aval), stops) for value, aval in pairs]
        if arrays.avals(init) == types:
            return *share_consts([traced, *tests]), init


def _at_least_as_spread(value: Array, aval: Aval) -> Array:
    if arrays.is_sharded(aval) and jax.typeof(value).sharding != aval.sharding:
        value = jax.sharding.reshard(value, aval.sharding)
    return arrays.vary(value, arrays.varying(aval))
