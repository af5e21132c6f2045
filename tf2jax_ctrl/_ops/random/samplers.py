"""Kernels for the distributions that take more than a formula. They work in the widest float there is."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.xp import Array, Namespace, lax, no_gradient, per_backend, scipy, stop_gradient
from tf2jax_ctrl._ops.math._common import partials
from tf2jax_ctrl._ops.random import philox

Shape = tuple[int, ...]
Attempt = Callable[..., tuple[Array, Array]]  # gives values, and which of them are accepted
Hat = tuple[Array, Array, Array, Array]

_WIDE = dtypes.float64 if dtypes.X64 else dtypes.float32
_MOST_ATTEMPTS = 100
_RETRIED_SHARE = 16  # one element in so many can be tried again at a time
_LEAST_BATCH = 256
_SMALL_MEAN = 10  # Hörmann's hat functions hold from here on


@per_backend
def _while(xp: Namespace, cond: Callable[[Any], Array], body: Callable[[Any], Any], state: Any) -> Any:
    while cond(state):
        state = body(state)
    return state


@_while.on_jax
def _(xp: Namespace, cond: Callable[[Any], Array], body: Callable[[Any], Any], state: Any) -> Any:
    return lax().while_loop(cond, body, state)


def _first_accepted(xp: Namespace, attempt: Attempt, wanted: Array, *parameters: Array) -> Array:
    """For each wanted element, the value of the first attempt that accepts it. NaN for the others.

    `attempt(number, index, *parameters)` works element by element. Nearly all are accepted at once, so only
    the rejected ones are tried again, gathered into batches of a fixed size.
    """
    size, parameters = wanted.size, tuple(x.ravel() for x in parameters)
    every = xp.arange(size, dtype=np.uint32)
    if xp is not np and size <= _LEAST_BATCH:  # one loop over them all is half as much to compile
        drawn = _retried(xp, lambda number: attempt(number, every, *parameters), wanted.ravel(), first=0)
        return drawn.reshape(wanted.shape)
    value, accepted = attempt(np.uint32(0), every, *parameters)
    found, waiting = xp.where(wanted.ravel() & accepted, value, np.nan), wanted.ravel() & ~accepted

    def retry_a_batch(state: Any) -> Any:
        found, waiting = state
        places = _some_places(xp, waiting, max(size // _RETRIED_SHARE, _LEAST_BATCH))
        index = xp.minimum(places, size - 1).astype(np.uint32)
        values = _retried(
            xp, lambda number: attempt(number, index, *(x[index] for x in parameters)), places < size
        )
        return _put(xp, found, places, values), _put(xp, waiting, places, False)

    if size:
        found, _ = _while(xp, lambda state: xp.any(state[1]), retry_a_batch, (found, waiting))
    return found.reshape(wanted.shape)


def _retried(xp: Namespace, attempt: Attempt, wanted: Array, first: int = 1) -> Array:
    def retry(state: Any) -> Any:
        number, found, waiting = state
        value, accepted = attempt(number)
        return number + np.uint32(1), xp.where(waiting & accepted, value, found), waiting & ~accepted

    start = np.uint32(first), xp.full(wanted.shape, np.nan, _WIDE._numpy), wanted
    return _while(xp, lambda state: xp.any(state[2]) & (state[0] < _MOST_ATTEMPTS), retry, start)[1]


def _some_places(xp: Namespace, flags: Array, count: int) -> Array:
    """Where the first `count` flags are set, and then a place past the end. NumPy gives them all."""
    if xp is np:
        return np.flatnonzero(flags)
    turns = xp.where(flags, xp.cumsum(flags, dtype=np.int32) - 1, count)
    return _put(xp, xp.full(count, len(flags), np.int32), turns, xp.arange(len(flags), dtype=np.int32))


def _put(xp: Namespace, x: Array, places: Array, values: Array) -> Array:
    if xp is not np:
        return x.at[places].set(values, mode="drop")
    x = x.copy()
    x[places] = values
    return x


def _own_block(xp: Namespace, stream: Array, index: Array, number: Array) -> philox.Words:
    """For each element, one of the blocks that are set aside for it."""
    return philox.blocks(
        stream, index, xp.asarray(number, np.uint32), philox.BLOCKS_PER_ELEMENT, in_a_loop=True
    )


def _two_fractions(xp: Namespace, stream: Array, index: Array, number: Array) -> list[Array]:
    return philox.fractions(_own_block(xp, stream, index, number), _WIDE)[:2]


def _widened(xp: Namespace, shape: Shape, *parameters: Array) -> list[Array]:
    return [xp.broadcast_to(x.astype(_WIDE._numpy), shape) for x in parameters]


def _gamma_slope(xp: Namespace, tangent: Array, drawn: Array, alpha: Array, *_: Array) -> Array:
    return tangent * lax().random_gamma_grad(alpha, drawn)


@partials(_gamma_slope)
def _standard_gamma(xp: Namespace, alpha: Array, stream: Array) -> Array:
    """Marsaglia and Tsang (2000). A shape below one is drawn as `alpha + 1`, and scaled down."""

    def attempt(number: Array, index: Array, alpha: Array) -> tuple[Array, Array]:
        d = xp.where(alpha < 1, alpha + 1, alpha) - 1 / 3
        x = philox.gaussians(xp, _own_block(xp, stream, index, 2 * number), _WIDE)[0]
        u, scale = _two_fractions(xp, stream, index, 2 * number + 1)
        v = (1 + x / xp.sqrt(9 * d)) ** 3
        accepted = (v > 0) & (xp.log(u) < x * x / 2 + d * (1 - v + xp.log(v)))
        return d * v * xp.where(alpha < 1, xp.exp(xp.log(1 - scale) / alpha), 1), accepted

    drawn = _first_accepted(xp, attempt, (alpha > 0) & xp.isfinite(alpha), alpha)
    return xp.maximum(xp.where(xp.isposinf(alpha), alpha, drawn), np.finfo(alpha.dtype).tiny)


@kernel(cost=32)
def gamma(xp: Namespace, stream: Array, alpha: Array, beta: Array, *, shape: Shape, dtype: DType) -> Array:
    alpha, beta = _widened(xp, shape, alpha, beta)
    drawn = _standard_gamma(xp, alpha, stream) / beta
    return xp.maximum(drawn, float(dtype._range().tiny)).astype(dtype._numpy)


def _by_search(xp: Namespace, u: Array, log_mass: Callable[[Array], Array], wanted: Array) -> Array:
    """The least count whose cumulative mass passes `u`."""

    def step(state: Any) -> Any:
        k, left, count, waiting = state
        mass = xp.exp(log_mass(k))
        waiting = waiting & (left >= mass) & (mass > 0)
        return k + 1, left - mass, count + waiting, waiting

    start = xp.zeros((), u.dtype), u, xp.zeros_like(u), wanted
    return _while(xp, lambda state: xp.any(state[3]) & (state[0] < _MOST_ATTEMPTS), step, start)[2]


def _count(
    xp: Namespace, stream: Array, mean: Array, log_mass: Callable[..., Array], hat: Hat, *parameters: Array
) -> Array:
    """A count: by search for a small mean, and else by transformed rejection (Hörmann, 1993)."""

    def attempt(number: Array, index: Array, *given: Array) -> tuple[Array, Array]:
        a, b, centre, log_height, *own = given
        u, v = _two_fractions(xp, stream, index, number)
        edge = 0.5 - xp.abs(u - 0.5)
        k = xp.floor((2 * a / edge + b) * (u - 0.5) + centre)
        return k, (k >= 0) & (xp.log(v / (a / edge**2 + b)) + log_height < log_mass(k, *own))

    small, index = mean < _SMALL_MEAN, xp.arange(mean.size, dtype=np.uint32).reshape(mean.shape)
    searched = _by_search(
        xp, _two_fractions(xp, stream, index, 0)[0], lambda k: log_mass(k, *parameters), small
    )
    return xp.where(
        small, searched, _first_accepted(xp, attempt, ~small & xp.isfinite(mean), *hat, *parameters)
    )


@no_gradient
def poisson(xp: Namespace, stream: Array, rate: Array, *, shape: Shape, dtype: DType) -> Array:
    special, (rate,) = scipy(xp, "special"), _widened(xp, shape, rate)
    b = 0.931 + 2.53 * xp.sqrt(rate)
    hat = -0.059 + 0.02483 * b, b, rate + 0.43, xp.log(1.1239 + 1.1328 / (b - 3.4))

    def log_mass(k: Array, rate: Array) -> Array:
        return xp.where(k == 0, 0, k * xp.log(rate)) - rate - special.gammaln(k + 1)

    drawn = _count(xp, stream, rate, log_mass, hat, rate)
    return xp.where(xp.isposinf(rate), rate, drawn).astype(dtype._numpy)


@no_gradient
def binomial(xp: Namespace, stream: Array, n: Array, probs: Array, *, shape: Shape, dtype: DType) -> Array:
    special, (n, probs) = scipy(xp, "special"), _widened(xp, shape, n, probs)
    p = xp.maximum(xp.minimum(probs, 1 - probs), 0)

    def log_mass(k: Array, n: Array, p: Array) -> Array:
        ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return xp.where(k <= n, ways + special.xlogy(k, p) + special.xlog1py(n - k, -p), -np.inf)

    spread = xp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    log_height = xp.log((2.83 + 5.1 / b) * spread) + log_mass(xp.floor((n + 1) * p), n, p)
    hat = -0.0873 + 0.0248 * b + 0.01 * p, b, n * p + 0.5, log_height
    drawn = _count(xp, stream, n * p, log_mass, hat, n, p)
    drawn = xp.minimum(drawn, xp.maximum(n, 0))
    return xp.where(probs > 0.5, n - drawn, drawn).astype(dtype._numpy)


def bounded_normal(xp: Namespace, stream: Array, *parameters: Array, shape: Shape, dtype: DType) -> Array:
    """By the inverse of the distribution function, on the side of the mean where that is accurate."""
    special, (mean, stddev, low, high) = scipy(xp, "special"), _widened(xp, shape, *parameters)
    u = philox.uniform(xp, stream, shape=shape, dtype=_WIDE) + np.finfo(mean.dtype).eps / 2
    # Infinite bounds are brought in, since they would put NaN into the gradient.
    reach = stop_gradient(xp, 1e6 * stddev + xp.abs(mean - xp.clip(mean, low, high)))
    a, b = ((xp.clip(bound, mean - reach, mean + reach) - mean) / stddev for bound in (low, high))
    mirrored = a + b > 0
    a, b = xp.where(mirrored, -b, a), xp.where(mirrored, -a, b)
    # Where the mass underflows, the tail is a Rayleigh distribution's to one part in b**2.
    far = b < (-35 if dtypes.X64 else -11)
    below, above = special.ndtr(xp.where(far, -1, a)), special.ndtr(xp.where(far, 1, b))
    a, b = xp.where(far, a, -2), xp.where(far, b, -1)
    tail = -xp.sqrt(b * b - 2 * xp.log1p(u * xp.expm1((b * b - a * a) / 2)))
    z = xp.where(far, tail, special.ndtri(below + u * (above - below)))
    return xp.clip(mean + stddev * xp.where(mirrored, -z, z), low, high).astype(dtype._numpy)


@per_backend
def _places(xp: Namespace, rows: Array, values: Array) -> Array:
    return np.array([np.searchsorted(*pair, side="right") for pair in zip(rows, values)]).reshape(
        values.shape
    )


@_places.on_jax
def _(xp: Namespace, rows: Array, values: Array) -> Array:
    method = "compare_all" if values.shape[1] <= 4 else "scan"
    vmap = importlib.import_module("jax").vmap
    return vmap(lambda row, value: xp.searchsorted(row, value, side="right", method=method))(rows, values)


@no_gradient
def categorical(xp: Namespace, stream: Array, logits: Array, *, shape: Shape, dtype: DType) -> Array:
    """As in TensorFlow, a logit that is not finite is never drawn, and a row of them gives its length."""
    logits = logits.astype(_WIDE._numpy)
    finite = xp.isfinite(logits)
    top = xp.max(xp.where(finite, logits, -np.inf), -1, keepdims=True)
    weights = xp.where(finite, xp.exp(logits - top), 0)
    totals = xp.cumsum(weights, -1)
    # A parallel sum may round upwards at a class of no weight, which would then be drawn.
    totals = xp.maximum.accumulate(xp.where(weights > 0, totals, 0), axis=1)
    u = philox.uniform(xp, stream, shape=shape, dtype=_WIDE)
    return _places(xp, totals, u * totals[:, -1:]).astype(dtype._numpy)


def shuffled(xp: Namespace, stream: Array, rows: Array) -> Array:
    """Fisher and Yates's shuffle, in which step `i` swaps rows `i` and `target[i]`."""
    count = len(rows)
    if count < 2:
        return rows
    steps = xp.arange(count, dtype=np.uint32)
    target = steps + philox.bits(xp, stream, shape=(count,), dtype=dtypes.uint32) % (count - steps)
    in_turn = xp is not np and importlib.import_module("jax").default_backend() == "cpu"
    return rows[(_swapped_in_turn if in_turn else _swapped_at_once)(xp, steps, target)]


def _swapped_in_turn(xp: Namespace, steps: Array, target: Array) -> Array:
    # Each write waits for the next step. Were it after the reads, XLA would copy the array for them.
    def swap(state: Any, pair: Any) -> tuple[Any, Array]:
        order, place, value = state
        order = lax().dynamic_update_index_in_dim(order, value, place, 0)
        here, there = (lax().dynamic_index_in_dim(order, i, keepdims=False) for i in pair)
        return (order, pair[1], here), there

    return lax().scan(swap, (steps, steps[0], steps[0]), (steps, target))[1]


def _swapped_at_once(xp: Namespace, steps: Array, target: Array) -> Array:
    """The same order, with no loop over the rows.

    Step `i` takes from its target what the last earlier step with that target left there, if there is
    one. That step left what it had found at its own place, which is traced back in the same way.
    """
    order = xp.argsort(target, stable=True).astype(np.uint32)
    targets = target[order]
    last = xp.maximum(xp.searchsorted(targets, steps, side="right") - 1, 0)
    found = xp.where(targets[last] == steps, order[last], steps)
    for _ in range(len(steps).bit_length()):
        found = found[found]
    follows = (targets == xp.roll(targets, 1)) & (steps > 0)
    return xp.where(follows, found[xp.roll(order, 1)], targets)[xp.argsort(order)]
