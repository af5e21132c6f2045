"""Seeded random loops: the special lowerings against NumPy, and against a plain masked `lax.scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

from tf2jax_ctrl import backend, use_backend

pytestmark = pytest.mark.usefixtures("on_jax")
MOST, SLOTS = 40, 6


def write(rows, slot, row):
    if isinstance(row, jax.Array):
        return lax.dynamic_update_index_in_dim(rows, row, slot, 0)
    return np.where(np.arange(len(rows))[:, None] == slot, row, rows)


def plain_while_loop(cond, body, state, maximum_iterations):
    def step(state, t):
        return lax.cond(cond(*state) & (t < (maximum_iterations or MOST)), body, lambda *s: s, *state), None

    return lax.scan(step, state, jnp.arange(MOST))[0]


def random_loop(seed):
    """A loss of `(w, rows, limit)`. The seed's bits choose what stands in the way of a special lowering."""
    rng = np.random.default_rng(seed)
    static_limit, reads_rows, skips = seed & 1, seed % 3 == 2, seed % 4 == 3
    start, stride = np.int32(rng.integers(-3, 3)), int(rng.choice([-2, -1, 1, 3]))
    steps, bound = int(rng.integers(3, MOST)), rng.choice([None, int(rng.integers(3, MOST))])
    # There are more writes than slots, so slots are written twice, within a step too.
    slots, weights = rng.integers(0, SLOTS - 1, (7, rng.integers(1, 3))), rng.normal(size=(SLOTS, 2))

    def loss(w, rows, limit, while_loop=backend.while_loop):
        xp = w.__array_namespace__()
        end = start + stride * (steps if static_limit else limit)

        def body(i, x, rows):
            x = xp.sin(x * w + i) + (rows[0] / 2 if reads_rows else x / 2)
            for k, slot in enumerate(xp.asarray(slots)[i % 7]):
                rows = write(rows, slot, x + k * w)
            return (i + stride * (1 + (x[0] > 0)).astype("int32") if skips else i + stride), x, rows

        cond = (lambda i, *_: i < end) if stride > 0 else (lambda i, *_: i > end)
        _, x, rows = while_loop(cond, body, (start, w, rows), maximum_iterations=bound)
        return x.sum() + (rows * rows * weights).sum()

    return loss, (rng.normal(size=2), rng.normal(size=(SLOTS, 2))), np.int32([steps, 0, 2])


@pytest.mark.parametrize("seed", range(8))
def test_counters_and_buffers(seed):
    loss, args, limits = random_loop(seed)
    plain = jax.jit(jax.value_and_grad(lambda *args: loss(*args, plain_while_loop), (0, 1)))
    expected = jax.tree.map(lambda *parts: np.array(parts), *[plain(*args, limit) for limit in limits])
    with use_backend("numpy"):
        assert_allclose([loss(*args, limit) for limit in limits], expected[0])

    special = jax.value_and_grad(loss, (0, 1))
    if seed % 8 < 4:
        found = jax.jit(jax.vmap(special, (None, None, 0)))(*args, limits)
    else:
        found = jax.jit(lambda *args: lax.map(lambda limit: special(*args, limit), limits))(*args)
    assert_allclose(jax.jit(loss)(*args, limits[0]), expected[0][0])
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-7, atol=1e-9), found, expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_fold_keeps_the_last_write_to_each_slot(reverse):
    rng = np.random.default_rng(int(reverse))
    elems, start = (rng.integers(0, SLOTS - 1, 20), rng.normal(size=(20, 2))), rng.normal(size=(SLOTS, 2))

    def special(fn, elems, start):
        return (backend.foldr if reverse else backend.foldl)(fn, elems, start)

    def plain(fn, elems, start):
        return lax.scan(lambda rows, elem: (fn(rows, elem), None), start, elems, reverse=reverse)[0]

    def loss(fold, values, start):
        return (fold(lambda rows, elem: write(rows, *elem), (elems[0], values), start) ** 3).sum()

    found, expected = (jax.value_and_grad(loss, (1, 2))(fold, elems[1], start) for fold in (special, plain))
    jax.tree.map(assert_allclose, found, expected)
    with use_backend("numpy"):
        assert_allclose(loss(special, elems[1], start), found[0])


def test_counters_agree_with_python_near_the_ends_of_their_dtype():
    rng = np.random.default_rng(0)
    for _ in range(40):
        dtype = rng.choice([np.int8, np.uint8])
        start, limit, stride = rng.integers(0, 256, 3).astype(dtype)
        compare = rng.choice([jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal])
        move = rng.choice([jnp.add, jnp.subtract])
        i, steps = start, 0
        while steps < 12 and compare(i, limit):
            i, steps = move(i, stride), steps + 1

        found = backend.while_loop(
            lambda i, _, compare=compare, limit=limit: compare(i, limit),
            lambda i, n, move=move, stride=stride: (move(i, stride), n + 1),
            (start, 0),
            maximum_iterations=12,
        )
        assert found == (i, steps)


@pytest.mark.parametrize(
    ("start", "stop", "stride", "offset"),
    [(0, 6, 1, 0), (1, 4, 1, 0), (5, 1, -1, 0), (0, 6, 2, 0), (0, 5, 1, 1), (-2, 3, 1, 0), (3, 9, 1, 0)],
)
def test_rows_written_at_the_counter(start, stop, stride, offset):
    rng = np.random.default_rng(0)
    args = rng.normal(size=2), rng.normal(size=(SLOTS, 2))

    def loss(x, rows, while_loop):
        def body(i, x, first, second):
            return i + stride, jnp.sin(x), write(first, i + offset if offset else i, x), write(second, 2, x)

        cond = (lambda i, *_: i < stop) if stride > 0 else (lambda i, *_: i > stop)
        i, _, first, second = while_loop(
            cond, body, (np.int32(start), x, rows, rows), maximum_iterations=None
        )
        return i + (first**3 * np.arange(SLOTS)[:, None]).sum() + (second**2).sum()

    both = jax.jit(jax.value_and_grad(loss, (0, 1)), static_argnums=2)
    jax.tree.map(assert_allclose, both(*args, backend.while_loop), both(*args, plain_while_loop))


@pytest.mark.parametrize("seed", range(6))
def test_what_follows_from_the_counters_range_is_true(seed):
    start, steps = np.int8(np.random.default_rng(seed).integers(-128, 100)), 1 + 5 * seed

    def expression(xp, i, rng, depth):
        if depth == 0:
            return i if rng.random() < 0.6 else np.int8(rng.integers(-128, 128) // rng.choice([1, 40]))
        a, b, c = (expression(xp, i, rng, depth - 1) for _ in range(3))
        choices = [
            lambda: rng.choice([xp.add, xp.subtract, xp.multiply, xp.maximum, xp.minimum])(a, b),
            lambda: xp.where(rng.choice([xp.less, xp.greater_equal])(a, b) & ~(c > a), b, xp.negative(c)),
            lambda: xp.where((a.astype("uint8") <= 100) | b.astype(bool), a, c),
        ]
        return rng.choice(choices, p=[0.6, 0.25, 0.15])()

    def digest(xp):
        def body(i, digests):
            rng = np.random.default_rng(seed)
            return i + 1, digests * 3 + xp.stack([expression(xp, i, rng, 2) for _ in range(30)])

        return backend.while_loop(lambda i, _: i < start + steps, body, (start, np.zeros(30, "int64")))[1]

    with use_backend("numpy"), np.errstate(over="ignore"):
        expected = digest(np)
    assert digest(jnp).tolist() == expected.tolist()
