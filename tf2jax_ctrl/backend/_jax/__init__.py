"""The JAX backend."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._protocol import Array, Flat


def while_loop(
    cond: Callable[[Flat], Array],
    body: Callable[[Flat], Flat],
    init: Flat,
    bound: Array | None = None,
    healthy: Callable[[Flat], Array] | None = None,
) -> Flat:
    def going(state: Any) -> Array:
        live = cond(state[1])
        live = live if bound is None else live & (state[0] < bound)
        return live if healthy is None else live & healthy(state[1])

    return lax.while_loop(going, lambda s: (s[0] + 1, list(body(s[1]))), (jnp.int32(0), list(init)))[1]


def scan(
    step: Callable[[Flat, Flat], tuple[Flat, Flat]], init: Flat, xs: Flat, length: int, reverse: bool = False
) -> tuple[Flat, Flat]:
    return lax.scan(lambda c, x: tuple(map(list, step(c, x))), list(init), list(xs), length, reverse)


def switch(index: Array, branches: Sequence[Callable[[], Flat]]) -> Flat:
    return lax.switch(index, [lambda b=b: list(b()) for b in branches])


def pfor(lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
    return jax.vmap(lambda x: list(lane(x)), axis_size=length)(list(xs))
