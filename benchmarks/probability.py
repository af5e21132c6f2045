"""Times TensorFlow Probability here, in TensorFlow's graph and XLA modes, and on its own JAX substrate.

    pip install --no-deps tensorflow-probability absl-py cloudpickle decorator gast six wrapt setuptools
    python benchmarks/probability.py --tensorflow PYTHON --substrate PYTHON

Each side runs in a process of its own, under the interpreter given for it, and is left out if that cannot
import it. TensorFlow's side needs tf-keras. Times are wall times: the first call, and the best later one.
The sides' results must be close in the mean. They are not equal, since the substrate draws other numbers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np

SIDES = {"ours": "tf2jax_ctrl", "graph": "TF graph", "xla": "TF XLA", "substrate": "JAX substrate"}
DRAW = np.random.RandomState(0)
FEATURES = DRAW.normal(size=(200, 10)).astype(np.float32)
LABELS = (FEATURES @ DRAW.normal(size=10) + DRAW.normal(size=200) > 0).astype(np.float32)
SERIES = np.cumsum(DRAW.normal(size=(1000, 1)), 0).astype(np.float32)


def chain(kind, draws, **options):
    """Four chains on the posterior of a logistic regression."""

    def build(tfp, total, seed, scale):
        tfd = tfp.distributions

        def log_prob(weights):
            labels = tfd.Independent(tfd.Bernoulli(logits=weights @ FEATURES.T), 1)
            return total(tfd.Normal(0.0, 2.0).log_prob(weights)) + labels.log_prob(LABELS)

        def run(start):
            kernel = getattr(tfp.mcmc, kind)(log_prob, step_size=0.05, **options)
            return tfp.mcmc.sample_chain(draws // scale, start, kernel=kernel, trace_fn=None, seed=seed)

        return run, np.zeros((4, 10), np.float32)

    return build


def lbfgs(tfp, total, seed, scale):
    def rosenbrock(x):
        return total(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def run(start):
        found = tfp.optimizer.lbfgs_minimize(
            lambda x: tfp.math.value_and_gradient(rosenbrock, x), start, max_iterations=60 // scale
        )
        return found.position

    return run, np.linspace(-1, 0.5, 20, dtype=np.float32)


def kalman(tfp, total, seed, scale):
    def noise(*sizes):
        return tfp.distributions.MultivariateNormalDiag(scale_diag=np.float32(sizes))

    def run(series):
        moves, sees = np.float32([[1, 0.5], [0, 0.9]]), np.float32([[1, 0]])
        model = tfp.distributions.LinearGaussianStateSpaceModel(
            series.shape[0], moves, noise(0.3, 0.2), sees, noise(1), noise(1, 1)
        )
        return model.log_prob(series)

    return run, SERIES[: 1000 // scale]


WORKLOADS = {
    "HMC, 200 draws": chain("HamiltonianMonteCarlo", 200, num_leapfrog_steps=10),
    "NUTS, 50 draws": chain("NoUTurnSampler", 50, max_tree_depth=6),
    "L-BFGS, 60 steps": lbfgs,
    "Kalman filter, 1,000 steps": kalman,
}


def contender(side):
    """TensorFlow Probability, a sum over the last axis, a seed, a compiler and a maker of tensors."""
    if side == "substrate":
        import jax
        from tensorflow_probability.substrates import jax as tfp

        return tfp, lambda x: x.sum(-1), jax.random.PRNGKey(1), jax.jit, jax.numpy.asarray
    if side == "ours":
        import tf2jax_ctrl

        tf2jax_ctrl.install()
    import tensorflow as tf
    import tensorflow_probability as tfp

    compiler = tf.function(autograph=False, jit_compile=side == "xla")
    return tfp, lambda x: tf.reduce_sum(x, -1), (1, 2), compiler, tf.constant


def measure(side, titles, quick):
    """Prints the first and the best time of each workload, and the mean of its result."""
    warnings.simplefilter("ignore")
    tfp, total, seed, compiler, tensor = contender(side)
    for title in titles:
        run, argument = WORKLOADS[title](tfp, total, seed, 10 if quick else 1)
        run, argument, times = compiler(run), tensor(argument), []
        while len(times) < 2 or (not quick and (len(times) < 4 or sum(times[1:]) < 0.3)):
            start = time.perf_counter()
            result = np.asarray(run(argument))
            times.append(time.perf_counter() - start)
        if not np.isfinite(result).all():
            raise RuntimeError(f"{title} gives {result} on {SIDES[side]}.")
        print(json.dumps([title, times[0], min(times[1:]), float(result.mean())]), flush=True)


def times_of(side, python):
    done = subprocess.run(
        [python, __file__, *sys.argv[1:], "--side", side],
        capture_output=True,
        text=True,
        env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ},
    )
    if done.returncode:
        if side == "ours":
            sys.exit(done.stderr)
        print(f"{SIDES[side]} stopped: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
    rows = (json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))
    return {title: times for title, *times in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-k", default="", help="only the workloads with this in their title")
    parser.add_argument("--quick", action="store_true", help="a tenth of the steps, on this package alone")
    parser.add_argument("--tensorflow", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--substrate", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    titles = [title for title in WORKLOADS if options.k in title]
    if options.side:
        return measure(options.side, titles, options.quick)

    pythons = dict(zip(SIDES, [sys.executable, options.tensorflow, options.tensorflow, options.substrate]))
    found = {side: times_of(side, pythons[side]) for side in (["ours"] if options.quick else SIDES)}
    for side, rows in found.items():
        for title, (*_, mean) in rows.items():
            ours = found["ours"][title][-1]
            np.testing.assert_allclose(
                ours, mean, rtol=1e-3, atol=0.05, err_msg=f"{title}, beside {SIDES[side]}"
            )
    print(f"| Warm ms / first call s | {' | '.join(SIDES[side] for side in found)} |")
    print("|---" * (len(found) + 1) + "|")
    for title in titles:
        cells = [
            f"{t[title][1] * 1e3:,.2f} / {t[title][0]:.1f}" if title in t else "" for t in found.values()
        ]
        print(f"| {title} | {' | '.join(cells)} |")
    for rival, sides in (("TensorFlow's better mode", ["graph", "xla"]), ("the substrate", ["substrate"])):
        best = {t: [found[side][t][1] for side in sides if t in found.get(side, ())] for t in titles}
        if ratios := [found["ours"][title][1] / min(times) for title, times in best.items() if times]:
            mean = statistics.geometric_mean(ratios)
            print(f"Warm, over {rival}: geometric mean {mean:.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
