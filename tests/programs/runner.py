"""Runs a generated program on any module that stands for TensorFlow."""

import itertools
import linecache

import numpy as np

START = {"s": np.float64(0.37), "v": np.float64([0.9, -0.45, 0.16]), "w": np.float64(0.83)}
_serial = itertools.count()


def load(source):
    """The program's function. AutoGraph finds its source as it does for a notebook's cell."""
    name, namespace = f"<program {next(_serial)}>", {"__name__": "generated"}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["program"]


def outcome(tf, program, wrap=lambda fn: fn, gradients=False, start=START):
    """Its results and Variables, and a loss made from its float64 results, with that loss's gradients."""
    w, acc, count = tf.Variable(start["w"]), tf.Variable(np.float64(0), trainable=False), tf.Variable(1)

    def forward(s, v, n):
        results = program(tf, s, v, n, w, acc, count)
        terms = [tf.reduce_sum(tf.sin(y + k)) for k, y in enumerate(results) if y.dtype == tf.float64]
        return {"results": results, "loss": tf.add_n(terms)}

    def both_ways(s, v, n):
        with tf.GradientTape() as tape:
            tape.watch([s, v])
            found = forward(s, v, n)
        slopes = tape.gradient(found["loss"], [s, v, w], unconnected_gradients="zero")
        return {**found, "gradients": [tf.convert_to_tensor(slope) for slope in slopes]}

    found = wrap(both_ways if gradients else forward)(
        tf.constant(start["s"]), tf.constant(start["v"]), tf.constant(2)
    )
    return tf.nest.map_structure(lambda t: np.asarray(t.numpy()), {**found, "variables": [acc, count]})


def assert_agree(found, wanted):
    for key in found.keys() & wanted.keys():
        for a, b in zip(
            *([side[key]] if key == "loss" else side[key] for side in (found, wanted)), strict=True
        ):
            if a.dtype.kind == "f":
                tolerance = 1e-4 if a.dtype == np.float32 else 1e-8
                np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=key, strict=True)
            else:
                np.testing.assert_array_equal(a, b, err_msg=key, strict=True)
