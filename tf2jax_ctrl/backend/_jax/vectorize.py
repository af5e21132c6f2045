"""Lanes: `vmap`, on one device or on each device of a mesh."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend import _checks, _memory
from tf2jax_ctrl.backend._jax import arrays, cache, devices, primitives, tracing
from tf2jax_ctrl.backend._jax.arrays import split
from tf2jax_ctrl.backend._jax.computations import Computation, gate_for, trace_gated
from tf2jax_ctrl.backend._protocol import Array, Flat


def pfor(lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
    _checks.require_mesh(mesh)
    if mesh is not None:
        xs = [devices.placed(x, mesh, length % mesh.size == 0) for x in xs]
    computation, consts = trace_gated(lane, tracing.row_avals(xs))
    _memory.require_for_stack(arrays.size(length) * arrays.nbytes(computation.out_avals), length)
    if mesh is not None and computation.contains(primitives.SHARD_MAP):
        raise ValueError("pfor: the lanes use a mesh themselves. Pass mesh= to one level only.")
    args = [gate_for(computation), *consts, *xs]
    if mesh is None or length == 0 or not devices.can_take(consts, mesh):
        return cache.lowering(_in_step, [computation], (1 + len(consts), length), args)(args)
    return cache.lowering(_on_mesh, [computation], (1 + len(consts), length, mesh), args)(args)


def _in_step(computation: Computation, n_fixed: int, length: int) -> Any:
    def pfor(args: Flat) -> Flat:
        fixed, xs = split(args, n_fixed)
        return jax.vmap(lambda x: computation(fixed + x), axis_size=length)(xs)

    return jax.jit(pfor)


def _on_mesh(computation: Computation, n_fixed: int, length: int, mesh: Any) -> Any:
    spare = -length % mesh.size
    share = (length + spare) // mesh.size

    def block(args: Flat) -> Flat:
        (gate, *fixed), (is_real, *xs) = split(args, n_fixed)
        return jax.vmap(lambda real, x: computation([gate & real if spare else gate, *fixed, *x]))(
            is_real, xs
        )

    def padded(x: Array) -> Array:
        # Spare lanes repeat a real one, so they can neither hang nor make a NaN of their own.
        return jnp.concatenate([x, jnp.repeat(lax.stop_gradient(x[-1:]), spare, 0)]) if spare else x

    fixed, rows = split(computation.in_avals, n_fixed)
    types = fixed + [arrays.stacked(aval, share) for aval in [fixed[0], *rows]]
    on_each = devices.OnEachDevice.tracing(block, types, [k >= n_fixed for k in range(len(types))], mesh)

    def pfor(args: Flat) -> Flat:
        fixed, xs = split(args, n_fixed)
        outs = on_each.apply([*fixed, jnp.arange(length + spare) < length, *map(padded, xs)])
        return [devices.placed(out, mesh, False)[:length] for out in outs] if spare else outs

    return jax.jit(pfor)
