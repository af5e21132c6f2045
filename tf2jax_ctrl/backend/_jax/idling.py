"""Questions about the lanes of every enclosing `vmap`. Outside one they cost nothing.

Lanes run in step, so code that is meant for some lanes runs in all. A lane for which it is not meant
is idle.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, mlir

from tf2jax_ctrl.backend._jax import primitives
from tf2jax_ctrl.backend._protocol import Array, Flat


def any_lane(pred: Array) -> Array:
    """Whether `pred` holds in any lane: a scalar that no `vmap` batches."""
    return _any_lane.bind(pred)


def idle(live: Array) -> Array:
    """Whether `live` is false here and true in another lane. With no lanes it is the constant False."""
    return _idle.bind(live)


def hold(live: Array, new: Flat, old: Flat) -> Flat:
    """`old` in the idle lanes, and `new` in the others."""
    waiting = idle(live)
    return [jnp.where(waiting, before, after) for after, before in zip(new, old, strict=True)]


def borrow(live: Array, values: Sequence[Array]) -> Flat:
    """`values`, with those of one live lane in the idle lanes. Values that lanes share stay shared.

    Code then sees only inputs that it would have seen anyway, so it cannot hang or make a NaN of its
    own. No derivative flows through a borrowed value.
    """
    return [_borrow.bind(live, value, tangent=False) for value in values]


def _define(name: str, without_lanes: Callable[..., Array], rule: Callable[..., Any]) -> Any:
    primitive = core.Primitive(name)
    primitive.def_impl(without_lanes)
    primitive.def_abstract_eval(lambda *avals, **_: avals[-1])
    mlir.register_lowering(primitive, mlir.lower_fun(without_lanes, multiple_results=False))
    primitives.define_batching(primitive, rule)
    return primitive


def _any_lane_in_vmap(args: Flat, dims: Any) -> Any:
    # On the CPU, a maximum of bytes is faster than `any`.
    return any_lane(jnp.max(args[0].astype("uint8"), initial=0) > 0), None


def _idle_in_vmap(args: Flat, dims: Any) -> Any:
    return ~args[0] & _any_lane_in_vmap(args, dims)[0], 0


def _borrow_in_vmap(args: Flat, dims: Any, *, tangent: bool) -> Any:
    (live, value), (live_dim, dim) = args, dims
    if live_dim is not None and dim is not None and live.shape != (0,):
        value, dim = jnp.moveaxis(value, dim, 0), 0
        keep = jnp.expand_dims(live | ~jnp.any(live), tuple(range(1, value.ndim)))
        lent = jnp.zeros((), value.dtype) if tangent else lax.stop_gradient(value)[jnp.argmax(live)]
        value = jnp.where(keep, value, lent)
    return _borrow.bind(live if live_dim is None else jnp.any(live), value, tangent=tangent), dim


def _mute(derivative: Array, live: Array, *_: Array, tangent: bool) -> Array:
    return _borrow.bind(live, derivative, tangent=True)


def _mute_cotangent(cotangent: Array, live: Array, _: Array, *, tangent: bool) -> Flat:
    return [None, None if type(cotangent) is ad.Zero else _mute(cotangent, live, tangent=tangent)]


_any_lane = _define("any_lane", lambda pred: pred, _any_lane_in_vmap)
_idle = _define("idle_lane", jnp.zeros_like, _idle_in_vmap)
_borrow = _define("borrow_lane", lambda live, value, *, tangent: value, _borrow_in_vmap)
ad.defjvp(_borrow, None, _mute)
ad.primitive_transposes[_borrow] = _mute_cotangent
