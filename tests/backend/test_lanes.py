"""Under vmap, a finished lane or an untaken branch changes nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl import backend
from tf2jax_ctrl.backend._jax import gate

pytestmark = pytest.mark.usefixtures("on_jax")
CAP = 10**5


def assert_lanes_act_alone(fn, xs):
    """`fn(w, x)` has the same values and gradients in a vmap over `xs` as it has lane by lane."""
    alone = jax.jit(jax.value_and_grad(fn, (0, 1)))
    values, (by_w, by_x) = jax.tree.map(lambda *parts: np.array(parts), *[alone(1.5, x) for x in xs])

    def together(w, xs):
        found = jax.vmap(fn, (None, 0))(w, xs)
        return found.sum(), found

    (d_w, d_xs), found = jax.jit(jax.grad(together, (0, 1), has_aux=True))(1.5, np.array(xs))
    assert np.isfinite(by_w).all()
    assert_allclose([*found, d_w, *d_xs], [*values, by_w.sum(), *by_x])


@pytest.mark.parametrize("bound", [30, 99])
def test_a_finished_lane_puts_no_nan_into_shared_weights(bound):
    def fn(w, x):
        body = lambda x, total: (x - 1, total + jnp.sqrt(w * x))  # noqa: E731
        return backend.while_loop(lambda x, _: x > 0, body, (x, w), maximum_iterations=bound)[1]

    assert_lanes_act_alone(fn, [-2.0, 0.0, 1.0, 20.5])


def test_an_untaken_branch_puts_no_nan_into_shared_weights():
    def fn(w, x):
        return backend.cond(x > 0, lambda: jnp.sqrt(w * x), lambda: w * jnp.log1p(-x))

    assert_lanes_act_alone(fn, [-2.0, 0.0, 1.0, 4.0])
    assert_lanes_act_alone(fn, [1.0, 4.0])


@pytest.mark.parametrize("bound", [None, 9])
def test_a_gate_with_lanes_is_shut_for_a_derivative(bound):
    seen = []

    def fn(w, x):
        def noisy(y):
            jax.debug.callback(lambda live, y: live and seen.append(float(y)), gate.current(), y)
            return backend.cond(w > 0, lambda: y * w, lambda: y)

        def loop():
            return backend.while_loop(lambda y: y < 5, noisy, [x], maximum_iterations=bound)[0]

        return backend.while_loop(lambda y: y < 5, lambda y: loop(), [x], maximum_iterations=bound)[0]

    total = jax.jit(jax.value_and_grad(lambda w: jax.vmap(fn, (None, 0))(w, np.array([2.0, 3, 7])).sum()))

    assert total(2.0) == (8 + 6 + 7, 8 + 3)
    jax.effects_barrier()
    assert sorted(seen) == [2, 3, 4]


def halvings(n, seen):
    """Steps to bring `n` down to 1. Only the cap ends it for `n` below 1, and `seen` is told if it does."""
    body = lambda n, k: (n // 2, k + 1)  # noqa: E731
    steps = backend.while_loop(lambda n, k: (n != 1) & (k < CAP), body, (n, 0))[1]
    jax.debug.callback(lambda steps: seen.append(int(steps)), steps)
    return steps


def test_a_finished_lane_cannot_keep_an_inner_loop_running():
    seen = []

    def lane(n):
        return backend.while_loop(lambda n, _: n > 0, lambda n, k: (n - 1, k + halvings(n, seen)), (n, 0))[1]

    assert backend.pfor(lane, 5).tolist() == [0, 0, 1, 2, 4]
    jax.effects_barrier()
    assert max(seen) == 2


@pytest.mark.parametrize(("ns", "expected"), [([0, 8, -3], [-1, 3, -1]), ([0, -1], [-1, -1])])
def test_an_untaken_branch_cannot_keep_an_inner_loop_running(ns, expected):
    seen = []
    lane = jax.vmap(lambda n: backend.cond(n > 0, lambda: halvings(n, seen), lambda: -1))

    assert lane(np.int32(ns)).tolist() == expected
    jax.effects_barrier()
    assert set(seen) == set(expected) - {-1}


def test_two_levels_of_lanes_with_their_own_bounds():
    def fn(w, x, bound):
        body = lambda x, total: (x - 1, total + jnp.sqrt(w * x))  # noqa: E731
        return backend.while_loop(lambda x, _: x > 0, body, (x, w * 0), maximum_iterations=bound)[1]

    def total(w):
        return jax.vmap(jax.vmap(fn, (None, 0, None)), (None, None, 0))(
            w, np.array([-1.0, 1, 4]), np.arange(3)
        )

    values, slopes = jax.jit(lambda w: (total(w), jax.jacrev(total)(w)))(1.0)
    assert_allclose(values, [[0, 0, 0], [0, 1, 2], [0, 1, 2 + 3**0.5]])
    assert_allclose(slopes, values / 2)


def test_each_lane_carries_its_own_random_key():
    def lane(n):
        body = lambda i, key: (i + 1, jax.random.split(key)[0])  # noqa: E731
        inner = lambda i, key: backend.while_loop(lambda j, _: j <= i, body, (i, key))  # noqa: E731
        return backend.while_loop(lambda i, _: i < n, inner, (0, jax.random.key(0)))[1]

    keys = backend.pfor(lane, 3)

    assert keys[0] == jax.random.key(0) and keys[2] == jax.random.split(keys[1])[0]


def test_a_named_axis_reaches_into_the_body():
    def lane(x):
        return backend.while_loop(lambda y: jax.lax.psum(y, "lanes") < 20, lambda y: y * 2, [x])[0]

    assert jax.vmap(lane, axis_name="lanes")(np.array([1.0, 2.0])).tolist() == [8, 16]
