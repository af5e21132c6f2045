"""Times published TensorFlow libraries, unchanged, on this package and on TensorFlow's graph and XLA modes.

    pip install tensorflow-cpu attrs absl-py six tabulate wrapt
    pip install --no-deps tf-quant-finance trfl dm-sonnet tensorflow-graphics tf-models-official
    python benchmarks/libraries.py

`install()` and TensorFlow cannot share a process, so each side runs in its own, and they take turns.
"""

import argparse
import importlib
import importlib.util
import multiprocessing
import os
import statistics
import sys
import time
import types
import warnings

import numpy as np

WORKLOADS = {}


def workload(title):
    return lambda build: WORKLOADS.setdefault(title, build)


def load(name, bare=2):
    """Imports a module without the `__init__` of its first `bare` parents, which want Keras and more."""
    parts = name.split(".")
    for parent in (".".join(parts[:n]) for n in range(1, min(bare + 1, len(parts)))):
        if parent not in sys.modules:
            sys.modules[parent] = importlib.util.module_from_spec(importlib.util.find_spec(parent))
    return importlib.import_module(name)


def finance(name, bare=2):
    sampling = load("tf_quant_finance.math.random_ops")
    sys.modules["tf_quant_finance.math"].random = sampling
    return load(f"tf_quant_finance.{name}", bare)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def unit(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).random(shape).astype(dtype)


@workload("tf-quant-finance: Brent's method on 10,000 Kepler equations")
def brent(tf):
    search = finance("math.root_search")

    def solve(mean, e):
        return search.brentq(lambda x: x - e * tf.sin(x) - mean, 0 * mean, 0 * mean + 4).estimated_root

    return solve, [3 * unit(10_000, dtype=float), 0.95 * unit(10_000, dtype=float)[::-1]]


@workload("tf-quant-finance: delta and vega from 10,000 Euler paths of 100 steps")
def greeks(tf):
    euler = finance("models.euler_sampling")

    def price(spot, sigma, draws):
        with tf.GradientTape() as tape:
            tape.watch([spot, sigma])
            drift, volatility = (lambda t, x: 0.03 * x), (lambda t, x: sigma * x[..., None])
            options = {"num_time_steps": 100, "normal_draws": draws, "dtype": tf.float64}
            paths = euler.sample(1, drift, volatility, [1.0], initial_state=spot, **options)
            value = tf.reduce_mean(tf.nn.relu(paths - 100.0))
        return tape.gradient(value, [spot, sigma])

    return price, [np.array([100.0]), np.array(0.2), noise(10_000, 100, 1, dtype=float)]


@workload("tf-quant-finance: American put by Crank-Nicolson, 1,024 points, 500 steps")
def pde_put(tf):
    pde = finance("math.pde")

    def price(sigma):
        grid = pde.grids.uniform_grid([1.0], [300.0], [1024], dtype=tf.float64)
        exercise = tf.nn.relu(100.0 - grid[0])
        return pde.fd_solvers.solve_backward(
            1.0,
            0.0,
            grid,
            exercise,
            num_steps=500,
            second_order_coeff_fn=lambda t, g: [[0.5 * (sigma * g[0]) ** 2]],
            first_order_coeff_fn=lambda t, g: [0.05 * g[0]],
            zeroth_order_coeff_fn=lambda t, g: -0.05,
            values_transform_fn=lambda t, g, v: (g, tf.maximum(v, exercise)),
            dtype=tf.float64,
        )[0]

    return price, [np.array(0.3)]


@workload("trfl: V-trace, 100 steps, batch 256, 18 actions")
def vtrace(tf):
    ops = load("trfl.vtrace_ops")

    def returns(behaviour, target, actions, discounts, rewards, values):
        return ops.vtrace_from_logits(behaviour, target, actions, discounts, rewards, values, values[-1]).vs

    logits, signal = noise(100, 256, 18), noise(100, 256)
    return returns, [logits, logits[::-1], np.int32(18 * unit(100, 256)), unit(100, 256), signal, -signal]


@workload("Sonnet: gradient of an LSTM, 200 steps, batch 32, width 128")
def lstm(tf):
    sonnet = load("sonnet")
    core = sonnet.LSTM(128)
    core(tf.zeros([32, 64]), core.initial_state(32))
    for variable in core.trainable_variables:
        variable.assign(0.05 * noise(*variable.shape))

    def gradients(xs):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(sonnet.dynamic_unroll(core, xs, core.initial_state(32))[0] ** 2)
        return tape.gradient(loss, core.trainable_variables)

    return gradients, [noise(200, 32, 64)]


@workload("Model Garden: non-max suppression, 4 images of 4,096 boxes")
def suppression(tf):
    sys.modules.setdefault("tf_keras", types.ModuleType("tf_keras"))  # imported there, and not used
    nms, corners = load("official.vision.ops.nms"), unit(4, 4096, 2)
    boxes = np.concatenate([corners, corners + 0.1], -1)
    scores = -np.sort(-unit(4, 4096))
    return lambda *args: nms.sorted_non_max_suppression_padded(*args, 300, 0.4), [scores, boxes]


@workload("Model Garden: beam search that grows its state, 32 steps, batch 16, 4,000 words")
def beam_search(tf):
    sys.modules.setdefault("tf_keras", types.ModuleType("tf_keras"))
    search = load("official.nlp.modeling.ops.beam_search", bare=4)

    def decode(table):
        def scores(ids, step, memory):
            h = tf.tanh(0.5 * memory["h"] + tf.gather(table, ids[:, -1]))
            return tf.matmul(h, table[::-1], transpose_b=True), {"h": h}

        return search.sequence_beam_search(
            scores, tf.range(16), {"h": tf.zeros([16, 256])}, 4000, 4, 0.6, 32, 1
        )[1]

    return decode, [0.3 * noise(4000, 256)]


def serve(side, pipe):
    """Answers each `(title, jit_compile)` with the results and the best time of some calls."""
    warnings.simplefilter("ignore")
    if side == "ours":
        importlib.import_module("tf2jax_ctrl").install()
    tf, built = importlib.import_module("tensorflow"), {}
    for key in iter(pipe.recv, None):
        try:
            if key not in built:
                fn, arrays = WORKLOADS[key[0]](tf)
                built[key] = tf.function(fn, jit_compile=key[1]), [tf.constant(x) for x in arrays]
            (fn, args), times = built[key], []
            while len(times) < 3 or sum(times) < 0.5:
                start = time.perf_counter()
                results = [np.asarray(t) for t in tf.nest.flatten(fn(*args))]
                times.append(time.perf_counter() - start)
            pipe.send((results, min(times)))
        except Exception as error:
            pipe.send((f"{type(error).__name__}: {error}", float("inf")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the workloads with this in their title")
    parser.add_argument("--rounds", type=int, default=3)
    options, spawn, pipes, ratios = parser.parse_args(), multiprocessing.get_context("spawn"), {}, []
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for side in ("ours", "tensorflow"):
        pipes[side], end = spawn.Pipe()
        spawn.Process(target=serve, args=(side, end), daemon=True).start()

    print("| Workload | tf2jax_ctrl | TF graph | TF XLA | Over the better |\n|---|---|---|---|---|")
    for title in (title for title in WORKLOADS if options.k in title):
        modes = [("ours", False), ("tensorflow", False), ("tensorflow", True)]
        best, results = dict.fromkeys(modes, float("inf")), {}
        for mode in modes * options.rounds:
            pipes[mode[0]].send((title, mode[1]))
            results[mode], seconds = pipes[mode[0]].recv()
            best[mode] = min(best[mode], seconds)
        for mode in modes[:2]:
            if isinstance(results[mode], str):
                raise RuntimeError(f"{title} fails on {mode[0]}: {results[mode]}")
        for found, wanted in zip(results[modes[0]], results[modes[1]], strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())
        ours, *theirs = best.values()
        ratios.append(ours / min(theirs))
        cells = ["fails" if t == float("inf") else f"{t * 1e3:.1f} ms" for t in best.values()]
        print(f"| {title} | {' | '.join(cells)} | {ratios[-1]:.2f}x |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}x |")
    for pipe in pipes.values():
        pipe.send(None)


if __name__ == "__main__":
    main()
