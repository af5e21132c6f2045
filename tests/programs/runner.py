"""Runs a generated program on any module that stands for TensorFlow."""

import contextlib
import itertools
import linecache
from unittest import mock

import numpy as np

START = {"s": np.float64(0.37), "v": np.float64([0.9, -0.45, 0.16]), "w": np.float64(0.83)}
_serial = itertools.count()


def load(source):
    """The program's function. AutoGraph finds its source as it does for a notebook's cell."""
    name, namespace = f"<program {next(_serial)}>", {"__name__": "generated"}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["program"]


def function(tf, program):
    """A `wrap` for `outcome`: `tf.function`, with the program's signature."""
    vector = tf.TensorSpec([program.__globals__["SIZE"]], tf.float64)
    specs = [tf.TensorSpec([], tf.float64), vector, tf.TensorSpec([], tf.int32)]
    # TensorFlow's AutoGraph would be most of the time, so it is on only where it is needed.
    return lambda fn: tf.function(fn, specs, autograph=program.__globals__["CONVERTS"])


@contextlib.contextmanager
def compiling_at_once():
    """A block in which every segment of a graph is compiled the first time that it runs."""
    with mock.patch.multiple("tf2jax_ctrl._runtime.policy", _COMPILE=0, _COMPILE_OP=0, _COMPILE_LOOP=0):
        yield


def outcome(tf, program, wrap=lambda fn: fn, gradients=False, start=START):
    """Its results, Variables and Python calls, and a loss of its float64 results, with its gradients."""
    w, acc, count = tf.Variable(start["w"]), tf.Variable(np.float64(0), trainable=False), tf.Variable(1)
    traced, calls = (program.__globals__[name] for name in ("traced", "calls"))
    traced.clear(), calls.clear()

    def forward(s, v, n):
        results = program(tf, s, v, n, w, acc, count)
        terms = [tf.reduce_sum(tf.sin(y + k)) for k, y in enumerate(results) if y.dtype == tf.float64]
        return {"results": results, "loss": tf.add_n(terms)}

    def both_ways(s, v, n, forward=forward):
        with tf.GradientTape() as tape:
            tape.watch([s, v])
            found = forward(s, v, n)
        slopes = tape.gradient(found["loss"], [s, v, w], unconnected_gradients="zero")
        return {**found, "gradients": [tf.convert_to_tensor(slope) for slope in slopes]}

    arguments = tf.constant(start["s"]), tf.constant(start["v"]), tf.constant(2)
    if gradients and program.__globals__["TAPE_OUTSIDE"]:
        found = both_ways(*arguments, wrap(forward))
    else:
        found = wrap(both_ways if gradients else forward)(*arguments)
    found = tf.nest.map_structure(lambda t: np.asarray(t.numpy()), {**found, "variables": [acc, count]})
    return {**found, "calls": [np.array(calls, int)], "traced": [np.array(traced, "U20")]}


def assert_agree(found, wanted, both_graphs=False):
    for key in (found.keys() & wanted.keys()) - (set() if both_graphs else {"traced"}):
        for a, b in zip(
            *([side[key]] if key == "loss" else side[key] for side in (found, wanted)), strict=True
        ):
            if a.dtype.kind == "f":
                tolerance = 1e-4 if a.dtype == np.float32 else 1e-8
                np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=key, strict=True)
            else:
                np.testing.assert_array_equal(a, b, err_msg=key, strict=True)
