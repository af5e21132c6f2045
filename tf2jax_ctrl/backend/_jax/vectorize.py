"""Lanes: `vmap`, on one device or on each device of a mesh."""

from collections.abc import Callable
from typing import Any

import jax

from tf2jax_ctrl.backend._jax import arrays, cache, memory, tracing
from tf2jax_ctrl.backend._jax.arrays import split
from tf2jax_ctrl.backend._jax.program import Program, gate_for, trace_gated
from tf2jax_ctrl.backend._protocol import Flat


def pfor(lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
    program, consts = trace_gated(lane, tracing.row_avals(xs))
    memory.require(arrays.size(length) * arrays.nbytes(program.out_avals), length)
    args = [gate_for(program), *consts, *xs]
    return cache.lowering(_compile, [program], (1 + len(consts), length, mesh), args)(args)


def _compile(program: Program, n_fixed: int, length: int, mesh: Any) -> Any:
    def pfor(args: Flat) -> Flat:
        fixed, xs = split(args, n_fixed)
        return jax.vmap(lambda x: program(fixed + x), axis_size=length)(xs)

    return jax.jit(pfor)
