"""Under a derivative, `maximum_iterations` becomes one bounded scan, or a chain of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

from tf2jax_ctrl import backend
from tf2jax_ctrl.backend._jax import plan, primitives

pytestmark = pytest.mark.usefixtures("on_jax")
X = np.float64(1.5)


def equations(fn, *args):
    return list(primitives.equations(primitives.opened(jax.make_jaxpr(fn)(*args))))


def outline(fn, *args):
    """The control flow of `fn` as nested lists, where a scan is given by its length."""

    def walk(jaxpr):
        for eqn in jaxpr.eqns:
            inside = [part for held in primitives.inner(eqn) for part in walk(held)]
            if eqn.primitive.name in ("while", "scan", "cond"):
                yield [eqn.params.get("length", eqn.primitive.name), *inside]
            else:
                yield from inside

    return list(walk(primitives.opened(jax.make_jaxpr(fn)(*args))))


def grow(bound, step=lambda y: y + jnp.tanh(y)):
    return lambda x: backend.while_loop(lambda y: y.sum() < 20, step, [x], maximum_iterations=bound)[0].sum()


@pytest.mark.parametrize("bound", [1, 10, 64])
def test_a_short_bound_is_one_scan_each_way_and_the_body_runs_once(bound):
    gradient = jax.value_and_grad(grow(bound))

    assert outline(gradient, X) == [[bound, ["cond"]], [bound, ["cond"]]]
    assert sum(eqn.primitive.name == "tanh" for eqn in equations(gradient, X)) == 1
    assert outline(grow(bound), X) == [["while"]]


@pytest.mark.parametrize("bound", [65, 10**6, jnp.int32(9)])
def test_a_long_or_traced_bound_is_a_chain_of_scans(bound):
    assert outline(jax.grad(grow(bound)), X)[0] == ["while", [16, ["cond"]]]


def test_a_counter_that_something_else_may_stop_is_a_bound_too():
    def fn(x):
        return backend.while_loop(lambda i, y: (i < 7) & (y < 20), lambda i, y: (i + 1, y * x), (0, x))[1]

    assert outline(jax.grad(fn), X) == [[7, ["cond"]], [7, ["cond"]]]
    assert jax.grad(fn)(3.0) == 27


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd, jax.hessian])
def test_a_users_callback_sees_each_step_that_runs(transform):
    seen = []

    def step(y):
        jax.debug.callback(lambda y: seen.append(float(y)), y)
        return y * y

    jax.block_until_ready(transform(grow(50, step))(2.0))
    jax.effects_barrier()
    assert set(seen) == {2, 4, 16}
    assert len(seen) == 3 or transform is jax.hessian


@pytest.mark.parametrize(
    ("bound", "start", "slope"), [(0, 2.0, 1), (5, 30.0, 1), (1, 2.0, 4), (5, 2.0, 1024)]
)
def test_the_edges(bound, start, slope):
    assert jax.grad(grow(bound, lambda y: y * y))(start) == slope


def test_what_is_kept_depends_on_the_size_with_every_lane():
    def passes(lanes):
        fn = jax.grad(lambda xs: jax.vmap(grow(64, lambda y: jnp.tanh(jnp.exp(y * y)) + 1))(xs).sum())
        xs = jax.ShapeDtypeStruct((lanes, 1024), "float64")
        return outline(fn, xs)[0][0], sum(eqn.primitive.name == "tanh" for eqn in equations(fn, xs))

    assert passes(8) == (64, 1)
    assert passes(512) == (64, 2)
    assert passes(4096)[0] == "while"


def test_constants_are_not_kept_for_each_step():
    def fn(w):
        return grow(64, lambda y: jnp.tanh(y @ jnp.cos(w)) + y)(jnp.ones(11))

    shapes = {var.aval.shape for eqn in equations(jax.grad(fn), np.eye(11)) for var in eqn.outvars}
    assert (64, 11) in shapes and (64, 11, 11) not in shapes


def with_rows(w, n, bound):
    def body(i, x, rows):
        x = jnp.sin(x * w) + w
        return i + 1, x, lax.dynamic_update_index_in_dim(rows, x, i % 4, 0)

    start = 0, w, jnp.outer(jnp.arange(5.0), w)
    _, x, rows = backend.while_loop(lambda i, *_: i < n, body, start, maximum_iterations=bound)
    return x.sum() + (rows**3).sum()


@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.grad(lambda w, ns: jax.vmap(f, (None, 0))(w, ns).sum()),
        lambda f: jax.vmap(jax.jacfwd(f), (None, 0)),
        lambda f: lambda w, ns: jax.jacrev(jax.grad(f))(w, ns[2]),
    ],
)
def test_rows_and_lanes_agree_with_the_unbounded_loop(monkeypatch, transform, fits):
    if not fits:
        monkeypatch.setattr(plan.Analysis, "kept_by_one_scan", lambda *_: plan.Kept.STATES)
    args = np.array([0.3, 0.7]), np.array([0, 2, 6])
    found, expected = (
        jax.jit(transform(lambda w, n, bound=bound: with_rows(w, n, bound)))(*args)
        for bound in (7 + fits, None)
    )

    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("bound", "size", "words"),
    [
        (10, 1, "one bounded lax.scan of 10 steps, with no second forward pass"),
        (64, 2**19, "one bounded lax.scan of 64 steps, with each step run again"),
        (64, 2**21, "a chain of bounded lax.scans"),
        (65, 1, "a chain of bounded lax.scans of 16 steps"),
        (None, 1, "replay in segments"),
    ],
)
def test_the_plan_says_which(bound, size, words):
    def body(state):
        return [jnp.exp(jnp.sin(state[0])) + 1]

    assert words in plan.describe_while(lambda state: state[0][0] < 9, body, [np.ones(size)], bound).gradient
