"""The compile cache: what it shares, what it must not, and that it stays bounded."""

import gc
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tf2jax_ctrl import backend, use_backend
from tf2jax_ctrl.backend._jax import cache

pytestmark = pytest.mark.usefixtures("on_jax")
XS = np.float32([1, 2, 3])

CALLS = {
    "scan": lambda w: backend.scan(lambda a, x: jax.nn.relu(a + x * w), XS, 0.0)[-1],
    "map_fn": lambda w: backend.map_fn(lambda x: x * w, XS).sum(),
    "while_loop": lambda w: backend.while_loop(lambda y: y < 6 * w, lambda y: y + w, [0.0])[0],
    "cond": lambda w: backend.cond(w > 0, lambda: 6 * w, lambda: w),
    "nested": lambda w: backend.pfor(lambda i: CALLS["while_loop"](w), 2)[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_fresh_lambdas_over_new_arrays_do_not_compile_again(name, caplog):
    first, second = jnp.float32(1), jnp.float32(2)
    assert CALLS[name](first) == 6
    with jax.log_compiles():
        assert CALLS[name](second) == 12

    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(
    "make",
    [
        lambda c: lambda x: x * c,
        lambda c: lambda x: jnp.take(x * np.full(300, c, "f"), 0),
        lambda c: jax.jit(lambda x: x * np.full(3, c, "f").take(0) * jnp.asarray(np.ones(300, "f"))[0]),
        lambda c: jax.jit(lambda x: x * jnp.asarray(np.full(300, c, "f"))[0]),
        lambda c: lambda x: jax.pure_callback(lambda x: np.float32(x * c), jax.typeof(x), x),
    ],
)
def test_bodies_that_differ_in_a_constant_are_kept_apart(make):
    results = [backend.map_fn(make(c), XS[:1] * 0 + 0.5)[0] for c in (2.0, 0.0, -0.0)]

    assert results == [1, 0, 0] and np.signbit(results).tolist() == [False, False, True]


def test_a_numpy_array_changed_in_place_is_read_again():
    limit, table = np.array(2, "i"), np.ones(3, "f")

    def run():
        return backend.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, x + table), (0, XS))[1][0]

    assert run() == 3
    limit[...], table[0] = 3, 10
    assert run() == 31


def test_so_is_a_large_one_that_an_inner_jit_closes_over():
    weights = np.ones(1000, "f")

    def run():
        return backend.foldl(lambda total, x: total + jax.jit(lambda x: (x * weights).mean())(x), XS, 0.0)

    assert run() == 6
    weights[:] = 10
    assert run() == 60


def test_repeated_calls_leave_memory_flat():
    def objects_after(calls):
        for _ in range(calls):
            CALLS["scan"](jnp.float32(1))
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(100)
    assert objects_after(500) - before < 250


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "_entries", type(cache._entries)(3))
    for n in range(6):
        jax.eval_shape(lambda n=n: backend.map_fn(lambda x: x + n, XS))

    assert len(cache._entries) == 3


def test_threads_get_their_own_answers():
    results = {}

    def work(n):
        with use_backend("numpy" if n % 2 else "jax"):
            results[n] = CALLS["while_loop"](np.float32(n // 4 + 1))

    threads = [threading.Thread(target=work, args=[n]) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert results == {n: 6 * (n // 4 + 1) for n in range(8)}


def test_each_length_of_one_loop_is_an_entry_of_its_own(monkeypatch):
    monkeypatch.setattr(cache, "_entries", type(cache._entries)(cache.CAPACITY))
    for bound in range(1, 6):
        jax.eval_shape(
            lambda n=bound: backend.while_loop(lambda x: True, jnp.sin, [XS], maximum_iterations=n)
        )

    assert len(cache._entries) == 1 + 5


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the level is a CPU's")
def test_the_quicker_compile_is_taken_unless_there_is_a_scatter_or_the_user_has_chosen(monkeypatch):
    def options(fn):
        return cache.compiler_options(jax.make_jaxpr(fn)(XS))

    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(jax.config, "read", lambda name: False)
    assert options(jnp.sin) == {"xla_backend_optimization_level": 1}
    assert options(jax.jit(lambda x: x.at[np.array([0, 0])].add(1))) is None
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=2")
    assert options(jnp.sin) is None
