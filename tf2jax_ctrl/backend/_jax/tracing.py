"""Traces the user's functions over a loop's state."""

from collections.abc import Callable, Sequence

import jax
from jax.extend import core

from tf2jax_ctrl.backend._jax import arrays
from tf2jax_ctrl.backend._jax.arrays import Aval
from tf2jax_ctrl.backend._jax.program import Program, share_consts, trace_gated
from tf2jax_ctrl.backend._protocol import Flat


def row_avals(xs: Flat) -> list[Aval]:
    return [core.mapped_aval(aval.shape[0], 0, aval) for aval in arrays.avals(xs)]


def trace_loop(
    fns: Sequence[Callable[[Flat], Flat]], init: Flat, rows: Sequence[Aval] = ()
) -> tuple[list[Program], Flat, Flat]:
    """Programs for a body and then any tests, what they close over, and the state to start from.

    Each is traced once, except inside `shard_map` when state starts alike on all devices and comes to
    differ. Then they are traced again, for state that differs from the start.
    """
    init = [arrays.strong(value) for value in init]
    while True:
        types = arrays.avals(init)
        tests = [trace_gated(fn, types) for fn in fns[1:]]
        stops = frozenset().union(*(arrays.varying(aval) for test, _ in tests for aval in test.out_avals))

        def body(args: Flat, types: list[Aval] = types) -> Flat:
            state, rest = arrays.split(fns[0](args), len(types))
            return [arrays.vary(value, arrays.varying(aval)) for value, aval in zip(state, types)] + rest

        traced = trace_gated(body, [*types, *rows])
        axes = [stops | arrays.varying(aval) for aval in traced[0].out_avals[: len(init)]]
        if all(over <= arrays.varying(jax.typeof(value)) for value, over in zip(init, axes)):
            return *share_consts([traced, *tests]), init
        init = [arrays.vary(value, over) for value, over in zip(init, axes)]
