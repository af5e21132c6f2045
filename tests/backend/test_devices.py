"""`pfor` over a mesh: on several devices of one process, and across two processes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose

import tf2jax_ctrl
from tf2jax_ctrl import backend

LANE = """
import contextlib, json, sys
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import AxisType, NamedSharding
from tf2jax_ctrl import backend

def lane(w, i):
    body = lambda k, x: (k - 1, x + jnp.sqrt(w * k).sum())
    return backend.while_loop(lambda k, _: k > 0, body, (i, w[0]), maximum_iterations=9)[1]

def lanes(w, n, mesh):
    return backend.pfor(lambda i: lane(w, i), n, mesh=mesh)

def loss(w, n, mesh):
    return (lanes(w, n, mesh) ** 2).sum()

W = np.float32([1, 2])
"""
ONE_PROCESS = """
AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
both, report = jax.jit(jax.value_and_grad(loss), static_argnums=(1, 2)), {}
for name, kinds, n, spec, context in [
    ("auto", (AUTO, AUTO), 8, (), False),
    ("auto, uneven", (AUTO, AUTO), 3, ("a",), True),
    ("explicit", (EXPLICIT, EXPLICIT), 8, (), True),
    ("explicit, uneven", (EXPLICIT, EXPLICIT), 3, (), False),
    ("mixed", (EXPLICIT, AUTO), 8, (), False),
]:
    mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=kinds)
    w = jax.device_put(W, NamedSharding(mesh, jax.P(*spec)))
    with jax.set_mesh(mesh) if context else contextlib.nullcontext():
        found = both(w, n, mesh)
        shards = [len(shard.data) for shard in lanes(w, n, mesh).addressable_shards]
    report[name] = np.hstack(found).tolist(), np.hstack(both(W, n, None)).tolist(), shards

mesh = jax.make_mesh((4,), ("a",), axis_types=(EXPLICIT,))
def onward(w, mesh):
    x = lanes(w, 4, mesh)
    x = backend.while_loop(lambda y: y.sum() < 99, lambda y: y + x, [jnp.zeros(4)], maximum_iterations=9)[0]
    return jax.vmap(lambda x: backend.cond(x > 20, lambda: x, lambda: x * x))(x).sum()
def simple(w, mesh):
    return backend.pfor(lambda i: jnp.sin(w * i).sum(), 6, mesh=mesh).sum()
for name, fn in [
    ("further loops", jax.grad(onward)),
    ("hessian", jax.hessian(simple)),
    ("vmap", lambda w, mesh: jax.vmap(jax.grad(simple), (0, None))(jnp.stack([w, 2 * w]), mesh)),
]:
    report[name] = *[jax.jit(fn, static_argnums=1)(W, m).tolist() for m in (mesh, None)], None

steps = []
def counted(i):
    body = lambda k: (jax.debug.callback(steps.append, 0), k - 1)[1]
    return backend.while_loop(lambda k: k > 0, body, [i])[0]
backend.pfor(counted, 4, mesh=mesh)
jax.effects_barrier()
report["steps"] = len(steps)

from tf2jax_ctrl import tf
def taped(mesh):
    w = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(tf.vectorized_map(lambda x: tf.sin(x * w), tf.range(3.0), mesh=mesh))
    return float(tape.gradient(total, w))
report["tape"] = taped(mesh), taped(None), None
print(json.dumps(report))
"""
TWO_PROCESSES = """
from jax.experimental.multihost_utils import process_allgather
# Left alone, the CPU's collectives would connect by way of the machine's host name.
import functools
from jaxlib import _jax
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
address = sys.argv[1]
jax.distributed.initialize(
    address, 2, int(sys.argv[2]), cluster_detection_method="deactivate", coordinator_bind_address=address
)
mesh = jax.make_mesh((4,), ("lanes",))
values, slopes = lanes(W, 8, mesh), jax.jit(jax.grad(loss), static_argnums=(1, 2))(W, 7, mesh)
found = [*process_allgather(values, tiled=True), *np.asarray(slopes)]
expected = [*lanes(W, 8, None), *jax.grad(loss)(W, 7, None)]
print(json.dumps([np.float64(found).tolist(), np.float64(expected).tolist(), len(values.addressable_shards)]))
"""


def start(program, devices, *args):
    env = {
        **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
        "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]),
        "JAX_MODE": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XLA_FLAGS": "",
    }
    command = [sys.executable, "-c", LANE + program, *args]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(err for _, err in outputs)
    return [json.loads(out.splitlines()[-1]) for out, _ in outputs]


@pytest.fixture(scope="module")
def report():
    return finish(start(ONE_PROCESS, 4))[0]


@pytest.mark.parametrize(
    "case",
    [
        "auto",
        "auto, uneven",
        "explicit",
        "explicit, uneven",
        "mixed",
        "further loops",
        "hessian",
        "vmap",
        "tape",
    ],
)
def test_results_and_gradients_equal_the_unsharded_ones(report, case):
    found, expected, _ = report[case]

    assert_allclose(found, expected, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("case", ["auto", "explicit"])
def test_results_stay_sharded(report, case):
    assert report[case][2] == [2, 2, 2, 2]


def test_each_devices_loop_stops_on_its_own(report):
    assert report["steps"] == 0 + 1 + 2 + 3


def test_two_processes_share_the_lanes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    for found, expected, local_shards in finish(*(start(TWO_PROCESSES, 2, address, rank) for rank in "01")):
        assert_allclose(found, expected, rtol=1e-5, equal_nan=False)
        assert local_shards == 2


def test_both_backends_take_a_mesh(both):
    mesh = jax.make_mesh((1,), ("lanes",))

    assert backend.pfor(lambda i: i * i, 3, mesh=mesh).tolist() == [0, 1, 4]
    assert backend.pfor(lambda i: i, 0, mesh=mesh).shape == (0,)


def test_a_mesh_inside_a_mesh_is_refused(on_jax):
    mesh = jax.make_mesh((1,), ("lanes",))

    with pytest.raises(ValueError, match="one level only"):
        backend.pfor(lambda i: backend.pfor(lambda j: i + j, 2, mesh=mesh), 2, mesh=mesh)


@pytest.mark.parametrize(
    "diverge",
    [
        lambda x, w: backend.while_loop(lambda y: y < 20, lambda y: y * w, [x])[0],
        lambda x, w: backend.cond(x > 4, lambda: x, lambda: x * w**3),
    ],
)
def test_in_the_users_shard_map_a_gradient_that_would_hang_is_refused(on_jax, diverge):
    mesh = jax.make_mesh((1,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))

    def slope(prepare):
        @jax.shard_map(mesh=mesh, in_specs=(jax.P("d"), jax.P()), out_specs=jax.P("d"))
        def fn(x, w):
            return diverge(x[0], prepare(w))[None]

        return jax.jit(jax.grad(lambda w: fn(jax.numpy.array([3.0]), w).sum()))(2.0)

    with pytest.raises(ValueError, match=r"pcast\(value, \('d',\), to='varying'\)"):
        slope(lambda w: w)
    assert slope(lambda w: jax.lax.pcast(w, ("d",), to="varying")) == 36
