"""Derivatives of compiled loops, against finite differences of the NumPy backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl import backend, use_backend
from tf2jax_ctrl.backend._jax import backward, checkpoints

pytestmark = pytest.mark.usefixtures("on_jax")
LANES = np.array([1.07, 30.0, 1.6])  # 40 steps or more, none, and a few


def grow(x, bound=None):
    xp = x.__array_namespace__()
    body = lambda y, total: (y * x, total + xp.sin(y))  # noqa: E731
    return sum(backend.while_loop(lambda y, _: y < 20, body, (x, x * x), maximum_iterations=bound))


def nested(x):
    def body(total, scale):
        return backend.cond(total < 40, lambda: total + grow(x * scale, 5), lambda: total * x)

    return backend.foldl(body, np.array([1.0, 2.0, 1.5]), x)


LOOPS = {
    "no bound": grow,
    "bound": lambda x: grow(x, 35),
    "long bound": lambda x: grow(x, 65),
    "traced bound": lambda x: grow(x, (x * 21).astype("int32")),
    "nested": nested,
}


def on_numpy(fn, order):
    """Finite differences of `fn` in each lane."""

    def difference(x, order, h=2e-6 if order == 1 else 2e-5):
        if order == 0:
            return fn(np.asarray(x))
        return (difference(x + h, order - 1) - difference(x - h, order - 1)) / (2 * h)

    with use_backend("numpy"):
        return np.array([difference(x, order) for x in LANES])


def each(fn):
    compiled = jax.jit(fn)
    return lambda xs: np.array([compiled(x) for x in xs])


TRANSFORMS = {
    "vmap": (0, lambda f: jax.jit(jax.vmap(f))),
    "grad": (1, lambda f: each(jax.grad(f))),
    "jacfwd": (1, lambda f: each(jax.jacfwd(f))),
    "vmap of grad": (1, lambda f: jax.jit(jax.vmap(jax.grad(f)))),
    "grad of vmap": (1, lambda f: jax.jit(jax.grad(lambda xs: jax.vmap(f)(xs).sum()))),
    "grad of grad": (2, lambda f: each(jax.grad(jax.grad(f)))),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("loop", LOOPS)
def test_against_finite_differences(loop, transform):
    order, apply = TRANSFORMS[transform]

    assert_allclose(apply(LOOPS[loop])(LANES), on_numpy(LOOPS[loop], order), rtol=2e-4)


def cube(x, bound):
    return backend.while_loop(lambda y: y < 20, lambda y: y * x, [x], maximum_iterations=bound)[0]


@pytest.mark.parametrize(
    ("derivative", "expected"),
    [
        (jax.hessian, 18),
        (lambda f: jax.grad(jax.jacfwd(f)), 18),
        (lambda f: jax.jacfwd(jax.grad(jax.grad(f))), 6),
        (lambda f: jax.grad(jax.checkpoint(f)), 27),
        (lambda f: lambda x: jax.linearize(f, x)[1](2.0), 54),
    ],
)
@pytest.mark.parametrize("bound", [4, 100])
def test_other_compositions(derivative, expected, bound):
    assert jax.jit(derivative(lambda x: cube(x, bound)))(3.0) == expected


def test_complex_and_32_bit_state(narrow):
    def fn(z):
        return backend.while_loop(lambda y: abs(y) < 20, lambda y: y * z, [z])[0]

    assert jax.grad(fn, holomorphic=True)(3j) == -27


@pytest.mark.parametrize("bound", [None, 9])
def test_a_custom_derivative_in_the_body_is_used(bound):
    def with_slope(slope):
        identity = jax.custom_vjp(lambda y: y)
        identity.defvjp(lambda y: (y, None), lambda _, ct: (slope * ct,))
        loop = lambda y: y < 3, lambda y: identity(y) + 1
        return jax.grad(lambda x: backend.while_loop(*loop, [x], maximum_iterations=bound)[0])(0.0)

    assert [with_slope(2.0), with_slope(3.0)] == [8, 27]


@pytest.mark.parametrize("bound", [None, 9])
def test_state_that_reaches_no_result_puts_no_nan_in_the_gradient(bound):
    def fn(x):
        body = lambda y, _: (y * x, jnp.sqrt(y - y))  # noqa: E731
        return backend.while_loop(lambda y, _: y < 20, body, (x, x), maximum_iterations=bound)[0]

    assert jax.grad(fn)(3.0) == 27


@pytest.mark.parametrize("bound", [None, 2000])
def test_every_trip_count_is_replayed_from_the_right_checkpoints(monkeypatch, bound):
    # A store this small is refilled at every level, and overflows, within 60 steps.
    monkeypatch.setattr(checkpoints.Schedule, "choose", lambda *_: checkpoints.Schedule(2, (3, 2, 2), False))

    def step(i, x, w):
        return jnp.sin(x * w + i) + x

    def loop(w, n):
        body = lambda i, x: (i + 1, step(i, x, w))  # noqa: E731
        return backend.while_loop(lambda i, _: i < n, body, (0, w), maximum_iterations=bound)[1]

    def every_state(w):
        return jax.lax.scan(lambda x, i: (step(i, x, w), x), w, jnp.arange(60))[1]

    slope = jax.jit(jax.grad(loop))
    assert_allclose([slope(0.3, n) for n in range(60)], jax.jacfwd(every_state)(0.3), rtol=1e-9)


def compound(rate, n):
    return backend.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, x * (1 + rate)), (0, 1.0))[1]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator takes minutes for so many steps")
def test_a_first_derivative_has_no_ceiling():
    steps = backward.CEILING + 10**6

    assert backward.CEILING >= 10**7
    assert jax.jit(jax.grad(compound))(np.float64(0), steps) == steps


def test_past_the_ceiling_a_second_derivative_in_lanes_names_the_limit(monkeypatch):
    monkeypatch.setattr(backward, "CEILING", 20)
    curvature = jax.jit(jax.vmap(jax.grad(jax.grad(lambda rate, n: compound(2 * rate, n)))))

    assert curvature(np.zeros(2), np.array([20, 2])).tolist() == [4 * 20 * 19, 4 * 2]
    with pytest.raises(Exception, match="at most 20 iterations"):
        curvature(np.zeros(2), np.array([20, 21])).block_until_ready()


@pytest.mark.parametrize(
    "setting", [jax.disable_jit, jax.checking_leaks, lambda: jax.numpy_dtype_promotion("strict")]
)
def test_under_jaxs_debugging_settings(setting):
    def fn(x):
        body = lambda y: backend.cond(y > 4, lambda: y * x, lambda: x * y)  # noqa: E731
        return backend.while_loop(lambda y: y < 20, body, [x], maximum_iterations=4)[0]

    with setting():
        assert jax.grad(fn)(3.0) == 27
