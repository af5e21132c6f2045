"""The workloads in plain JAX. The floors are told their trip count; Equinox finds it at run time."""

import jax
import jax.numpy as jnp
from jax import lax


def repeat(step, state, steps):
    return lax.scan(lambda state, _: (step(state), None), state, length=steps)[0]


def recurrence(w, h, x, n, *, steps):
    return repeat(lambda x: jnp.tanh(x @ w + h), x, steps)


def lstm(w, xs, zeros):
    def cell(state, x):
        h, c = state
        i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ w, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(cell, (zeros, zeros), xs)[1]


def read_and_write(w, xs):
    return lax.scan(lambda x, row: (jnp.tanh(x * w + row),) * 2, jnp.zeros_like(w), xs)[1]


def growing(w, h, x, n, *, steps):
    def step(x, _):
        x = jnp.tanh(x @ w + h)
        return x, x[0]

    return lax.scan(step, x, length=steps)[1]


def fold(xs):
    return lax.scan(lambda total, x: (jnp.tanh(total * 0.5 + x), None), jnp.zeros_like(xs[0]), xs)[0]


def repeat_in_lanes(step, state, steps):
    """Each lane is told its own trip count, which `steps` broadcasts against the state."""

    def masked(state, i):
        return jnp.where(i < steps, step(state), state), None

    return lax.scan(masked, state, jnp.arange(steps.max(), dtype="int32"))[0]


def newton(squares, *, steps):
    return repeat_in_lanes(lambda x: 0.5 * (x + squares / x), squares, steps)


def ragged(w, h, x, ns, *, steps):
    return repeat_in_lanes(lambda x: jnp.tanh(x @ w + h), x, steps[:, None])


def scalar(x, n, *, steps):
    return repeat(lambda x: x * 0.999 + 0.5, x, steps)


def equinox_loop(cond, step, state, bound, **options):
    import equinox.internal

    return equinox.internal.while_loop(
        lambda s: cond(*s),
        lambda s: (s[0] + 1, *step(*s)),
        (jnp.int32(0), *state),
        max_steps=bound,
        kind="checkpointed",
        checkpoints=None if bound else 64,
        **options,
    )


def equinox_recurrence(w, h, x, n, *, bound):
    return equinox_loop(lambda i, _: i < n, lambda _, x: [jnp.tanh(x @ w + h)], [x], bound)[1]


def equinox_read_and_write(w, xs):
    def step(t, x, rows):
        x = jnp.tanh(x * w + xs[t])
        return x, rows.at[t].set(x)

    state = jnp.zeros_like(w), jnp.zeros_like(xs)
    return equinox_loop(lambda t, *_: t < len(xs), step, state, len(xs), buffers=lambda s: s[2])[2]


def equinox_newton(squares):
    def root(a):
        return equinox_loop(
            lambda _, x: abs(x * x - a) > 1e-5 * a, lambda _, x: [0.5 * (x + a / x)], [a], 1000
        )[1]

    return jax.vmap(root)(squares)


def equinox_ragged(w, h, x, ns):
    return jax.vmap(lambda h, x, n: equinox_recurrence(w, h, x, n, bound=1000))(h, x, ns)


def equinox_scalar(x, n):
    return equinox_loop(lambda i, _: i < n, lambda _, x: [x * 0.999 + 0.5], [x], None)[1]
