"""Bars under jit, vmap, grad and shard_map."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl import ProgressBar, backend


@pytest.fixture(autouse=True)
def on_jax():
    with tf2jax_ctrl.use_backend("jax"):
        yield


@pytest.fixture
def out():
    return io.StringIO()


def essence(text):
    """Each line without its meter and its times."""
    return [re.sub(r" *\d+%\|.*\| | \[[^,]*, [^,\]]*|\]|(?<=:) ", "", line) for line in text.splitlines()]


def lines(stream):
    jax.effects_barrier()
    return essence(stream.getvalue())


def count_down(n, bar, bound=10):
    return backend.while_loop(
        lambda n: n > 0, lambda n: (n - 1,), (n,), maximum_iterations=bound, progress=bar
    )[0]


def test_each_call_of_a_compiled_function_starts_afresh(out):
    compiled = jax.jit(lambda n, bound: count_down(n, ProgressBar(count=2, file=out), bound))

    assert [compiled(3, 4), compiled(9, 6)] == [0, 3]
    assert lines(out) == ["2/4", "3/4", "3/6", "6/6"]


def test_an_equal_bar_does_not_compile_again(out, caplog):
    def call():
        bar = ProgressBar(freq=2, desc=("{}", lambda step: step["i"]), file=out)
        return count_down(jnp.int32(3), bar), backend.scan(lambda a, x: a + x, np.ones(6, "f"), progress=bar)

    call()
    with jax.log_compiles():
        call()

    assert "Compiling" not in caplog.text


def test_no_bar_leaves_no_callback():
    def text(bar):
        return str(jax.make_jaxpr(lambda n: count_down(n, bar))(3))

    assert "callback" in text(True)
    assert "callback" not in text(None) + text(False) + text(ProgressBar(disable=True))


def test_one_bar_shows_the_furthest_lane_and_the_lanes_done(out):
    bar = ProgressBar(desc=("n={}", lambda step: step["carry"][0]), file=out)

    assert jax.vmap(lambda n: count_down(n, bar))(jnp.array([4, 3, 2])).tolist() == [0, 0, 0]
    assert lines(out) == [f"n={4 - i}:{i}/10, {i - 1}/3 lanes done" for i in (1, 2, 3, 4)]


def test_each_lane_gets_a_bar_that_stops_with_it(out):
    bar = ProgressBar(freq=2, per_lane=True, file=out)

    jax.vmap(lambda n, bound: count_down(n, bar, bound))(jnp.array([5, 0, 7]), jnp.array([9, 8, 3]))

    assert sorted(lines(out)) == [
        *["lane 0:2/9", "lane 0:4/9", "lane 0:5/9"],
        *["lane 1:0/8", "lane 2:2/3", "lane 2:3/3"],
    ]


def test_nested_vmaps_count_every_lane(out):
    bar = ProgressBar(freq=2, file=out)

    jax.vmap(jax.vmap(lambda n: count_down(n, bar)))(jnp.array([[1, 3], [0, 2]]))

    assert lines(out) == ["2/10, 3/4 lanes done", "3/10, 4/4 lanes done"]


def test_scan_has_lanes_too(out):
    bar = ProgressBar(count=1, per_lane=True, file=out)

    backend.pfor(lambda i: backend.map_fn(lambda x: x * i, jnp.arange(3, dtype=i.dtype), progress=bar), 2)

    assert lines(out) == ["lane 0:3/3", "lane 1:3/3"]


def test_an_untaken_branch_shows_nothing(out):
    def maybe(n):
        return backend.cond(n < 3, lambda: count_down(n, ProgressBar(file=out)), lambda: n)

    assert jax.vmap(maybe)(jnp.array([5, 6])).tolist() == [5, 6]
    assert lines(out) == []


def power_by_while(bound):
    def power(x, bar):
        start = 0, jnp.ones_like(x)
        body = lambda i, y: (i + 1, y * x)  # noqa: E731
        return backend.while_loop(lambda i, y: y < 20, body, start, maximum_iterations=bound, progress=bar)[1]

    return power


def power_by_fold(x, bar):
    return backend.foldl(lambda y, _: y * x, jnp.arange(3), jnp.ones_like(x), progress=bar)


@pytest.mark.parametrize(
    ("power", "derivative", "expected"),
    [
        (power_by_while(None), jax.grad, 27),
        (power_by_while(9), jax.grad, 27),
        (power_by_while(9), jax.jacfwd, 27),
        (power_by_while(9), lambda f: jax.jit(jax.grad(jax.grad(f))), 18),
        (power_by_fold, jax.jacfwd, 27),
        (power_by_fold, lambda f: jax.jit(jax.grad(jax.grad(f))), 18),
    ],
)
def test_derivatives_are_unchanged_and_do_not_replay_the_bar(out, power, derivative, expected):
    bar = ProgressBar(freq=2, desc=("{:.0f}", lambda step: jax.tree.leaves(step["carry"])[-1]), file=out)

    assert derivative(lambda x: power(x, bar))(3.0) == expected
    assert [re.findall(r"\d+", line)[:2] for line in lines(out)] == [["9", "2"], ["27", "3"]]


def test_the_replay_of_an_outer_loop_does_not_show_an_inner_bar(out):
    def cube_twice(x):
        cube = lambda y: (power_by_fold(y, ProgressBar(count=1, file=out)),)  # noqa: E731
        return backend.while_loop(lambda y: y < 100, cube, (x,))[0]

    assert jax.grad(cube_twice)(2.0) == 9 * 2**8
    assert lines(out) == ["3/3", "3/3"]


def test_gradients_of_lanes_are_unchanged(out):
    def total(xs):
        return jax.vmap(lambda x: power_by_while(9)(x, ProgressBar(freq=2, file=out)))(xs).sum()

    assert jax.grad(total)(jnp.array([3.0, 5.0])).tolist() == [27, 10]
    assert lines(out) == ["2/9, 1/2 lanes done", "3/9, 2/2 lanes done"]


def test_random_keys_can_be_carried(out):
    def split_often(key, bar):
        return backend.foldl(lambda key, _: jax.random.split(key)[0], jnp.arange(3), key, progress=bar)

    key = jax.random.key(0)
    assert split_often(key, ProgressBar(freq=2, file=out)) == split_often(key, None)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_each_device_gets_a_bar(kind):
    program = f"""
import sys, jax, jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from tf2jax_ctrl import ProgressBar, backend

mesh = jax.make_mesh((2,), ("x",), axis_types=(AxisType.{kind},))
bar, starts = ProgressBar(freq=3, file=sys.stdout), jnp.array([1, 2, 4, 3])
def down(n):
    return backend.while_loop(lambda n: n > 0, lambda n: (n - 1,), (n,), progress=bar)[0]
assert not backend.pfor(lambda i: down(starts[i]), 4, mesh=mesh).any()
jax.effects_barrier()
spread = jax.device_put(starts, NamedSharding(mesh, P("x")))
fold = jax.jit(lambda x: backend.foldl(lambda a, _: a * 2, jnp.arange(2), x, progress=bar))
assert fold(spread).tolist() == [4, 8, 16, 12]
assert not jax.jit(jax.vmap(down))(spread).any()
with jax.set_mesh(mesh):
    assert not jax.shard_map(lambda n: down(n[0])[None], in_specs=P("x"), out_specs=P("x"))(spread).any()
jax.effects_barrier()
"""
    root = str(Path(tf2jax_ctrl.__file__).parents[1])
    env = {
        "PYTHONPATH": root,
        "JAX_MODE": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "XLA_FLAGS": "",
    }
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    by_pfor, by_jit, by_shard_map = np.split(essence(done.stdout), [3, 6])
    assert sorted(by_pfor) == [
        "device 0:2it, 2/2 lanes done",
        "device 1:3it, 1/2 lanes done",
        "device 1:4it, 2/2 lanes done",
    ]
    assert list(by_jit) == ["2/2", "3it, 3/4 lanes done", "4it, 4/4 lanes done"]
    assert sorted(by_shard_map) == ["device 0:1it", "device 1:3it", "device 1:4it"]
