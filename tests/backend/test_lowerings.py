"""What each loop becomes on JAX, read from its jaxpr and from the compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxprs_in_params

from tf2jax_ctrl import backend

pytestmark = pytest.mark.usefixtures("on_jax")
X = np.float32(1.5)


def equations(jaxpr):
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in_params(eqn.params):
            yield from equations(inner)


def control_flow(fn, *args):
    """Each while, cond and scan in `fn`, where a scan is given by its length."""
    eqns = equations(jax.make_jaxpr(fn)(*args).jaxpr)
    return [
        e.params.get("length", e.primitive.name)
        for e in eqns
        if e.primitive.name in ("while", "cond", "scan")
    ]


def scratch_bytes(fn, *args):
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes


def power(x, **options):
    return backend.while_loop(lambda y: y < 20, lambda y: y * x, [x], **options)[0]


@pytest.mark.parametrize("bound", [None, 9, 10**6, jnp.int32(9)])
def test_with_no_gradient_it_is_one_while_loop(bound):
    assert control_flow(lambda x: power(x, maximum_iterations=bound), X) == ["while"]


@pytest.mark.parametrize("bound", [None, 9])
def test_without_back_prop_a_gradient_adds_nothing(bound):
    both = jax.value_and_grad(lambda x: x * power(x, maximum_iterations=bound, back_prop=False))

    assert control_flow(both, X) == ["while"]
    assert both(X)[1] == power(X)


@pytest.mark.parametrize("loop", [backend.scan, backend.foldl, backend.foldr, backend.map_fn])
def test_each_fold_is_one_scan(loop):
    def total(xs, **options):
        first = {} if loop is backend.map_fn else {"initializer": X}
        return loop(lambda *args: jnp.sin(sum(args)), xs, **first, **options).sum()

    xs = np.ones(1000, "f")
    assert control_flow(total, xs) == [1000]
    assert control_flow(jax.grad(total), xs) == [1000, 1000]
    assert not jax.grad(total)(xs, back_prop=False).any()


def test_pfor_is_no_loop_and_cond_is_one_branch():
    assert control_flow(lambda x: backend.pfor(lambda i: x * i, 100), X) == []
    assert control_flow(lambda x: backend.cond(x > 0, lambda: x, lambda: -x), X) == ["cond"]


@pytest.mark.parametrize(
    ("start", "cond", "advance", "bound", "expected"),
    [
        (0, lambda i, x: i < 7, lambda i, x: i + 1, None, 7),
        (0, lambda i, x: 7 >= i, lambda i, x: 2 + i, None, 4),  # noqa: SIM300
        (9, lambda i, x: i > 0, lambda i, x: i - 4, None, 3),
        (0, lambda i, x: (i < 7) & (i < 5), lambda i, x: i + 1, 6, 5),
        (0, lambda i, x: i < 7, lambda i, x: i + 1, 4, 4),
        (0, lambda i, x: True, lambda i, x: i + 1, 4, 4),
        (8, lambda i, x: i < 7, lambda i, x: i + 1, None, 0),
        (0, lambda i, x: (i < 7) & (x < 9), lambda i, x: i + 1, None, "while"),
        (0, lambda i, x: (i < 7) | (x < 9), lambda i, x: i + 1, None, "while"),
        (0, lambda i, x: i < 7, lambda i, x: i + 1 + (x > 3), None, "while"),
        (1, lambda i, x: i < 7, lambda i, x: i * 2, None, "while"),
        (0, lambda i, x: i < 7, lambda i, x: i - 1, 3, "while"),
        (0.0, lambda i, x: i < 1, lambda i, x: i + 0.25, None, "while"),
        (np.int8(120), lambda i, x: i < 127, lambda i, x: i + 5, 9, "while"),
        (250, lambda i, x: i.astype("uint8") < 255, lambda i, x: i + 3, 9, "while"),
    ],
)
def test_a_counter_becomes_a_scan_only_where_that_is_exact(start, cond, advance, bound, expected):
    def loop(x):
        body = lambda i, x: (advance(i, x), x * 2)  # noqa: E731
        return backend.while_loop(cond, body, (start, x), maximum_iterations=bound)

    i, x, steps = jnp.asarray(start), X, 0
    while cond(i, x) and steps != bound:
        i, x, steps = advance(i, x), x * 2, steps + 1
    assert control_flow(loop, X) == [expected]
    assert loop(X) == (i, x)


def test_a_traced_limit_is_not_a_counter_loop():
    assert control_flow(lambda n: backend.while_loop(lambda i: i < n, lambda i: i + 1, [0]), 5) == ["while"]


@pytest.mark.parametrize("bound", [10**6, 10**12, None])
def test_the_gradients_memory_does_not_follow_the_bound(bound):
    def loss(w, n):
        body = lambda i, x: (i + 1, jnp.tanh(x @ w))  # noqa: E731
        start = 0, jnp.ones((32, 64), "f")
        return backend.while_loop(lambda i, _: i < n, body, start, maximum_iterations=bound)[1].sum()

    assert scratch_bytes(jax.grad(loss), np.eye(64, dtype="f"), 100) < 4e6


@pytest.mark.parametrize("limit", [300, jnp.int32(300)])
def test_a_buffers_gradient_writes_no_row_of_its_cotangent(limit):
    def loss(w):
        def body(i, x, rows):
            return i + 1, x * w, lax.dynamic_update_index_in_dim(rows, x, i, 0)

        return backend.while_loop(lambda i, *_: i < limit, body, (0, w, jnp.zeros((300, 5))))[2].sum()

    def writes(fn):
        eqns = equations(jax.make_jaxpr(fn)(np.ones(5)).jaxpr)
        return sum(
            e.primitive.name == "dynamic_update_slice" and e.outvars[0].aval.shape == (300, 5) for e in eqns
        )

    assert writes(jax.grad(loss)) <= writes(loss) == 1


def test_a_counter_loop_too_long_to_keep_every_step_is_checkpointed():
    def loss(x):
        return backend.while_loop(lambda i, _: i < 10**8, lambda i, x: (i + 1, jnp.sin(x)), (0, x))[1].sum()

    assert scratch_bytes(jax.grad(loss), np.ones(1000, "f")) < 4e6


@pytest.mark.parametrize("bound", [None, 9])
def test_shared_weights_stay_shared_under_vmap(bound):
    def lane(w, n):
        def body(i, x):
            return i + 1, backend.cond(i % 2 == 0, lambda: jnp.tanh(x @ w), lambda: x)

        return backend.while_loop(lambda i, _: i < n, body, (0, jnp.ones(11)), maximum_iterations=bound)[
            1
        ].sum()

    def shapes(fn):
        jaxpr = jax.make_jaxpr(fn)(np.eye(11)).jaxpr
        return {var.aval.shape for eqn in equations(jaxpr) for var in eqn.outvars}

    assert (7, 11, 11) not in shapes(jax.grad(lambda w: backend.pfor(lambda n: lane(w, n), 7).sum()))


def test_loops_and_their_gradients_survive_export():
    def fn(xs):
        powers = backend.map_fn(power, xs)
        return backend.foldl(jnp.add, powers * backend.pfor(lambda i: power(xs[i]), xs.shape[0]), 0.0)

    xs = np.float32([2, 3, 5])
    exported = jax.export.export(jax.jit(jax.value_and_grad(fn)))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    )
    value, slopes = exported.call(xs)

    assert value == 32**2 + 27**2 + 25**2
    assert slopes.tolist() == [10 * 2**9, 6 * 3**5, 4 * 5**3]


@pytest.mark.parametrize(("limit", "is_checked"), [(8, False), (9, True)])
def test_a_counter_loop_drops_only_the_checks_that_its_range_settles(limit, is_checked):
    def loop(xs):
        def body(i, total, in_range):
            return i + 1, total + xs[i], in_range & (i >= 0) & (i < len(xs))

        return backend.while_loop(lambda i, *_: i < limit, body, (0, X, True))[2]

    xs = jnp.ones(8, "f")
    assert ("lt" in {eqn.primitive.name for eqn in equations(jax.make_jaxpr(loop)(xs).jaxpr)}) == is_checked
    assert loop(xs) != is_checked
