"""Nests every transformation in every other, and compares each way of running that with the NumPy backend.

    python -m tests.function.nestings              every pair
    python -m tests.function.nestings --depth 3    every triple; --sample N takes so many, by --seed

Each wrapper turns a function of a vector of two float64s into another. The reference is eager NumPy, where
loops are Python's, `tf.function` is a plain call, and each derivative goes by the rules that the op table
holds to TensorFlow's.
"""

import argparse
import contextlib
import itertools
import random
import sys

import numpy as np

from tests.programs.runner import compiling_at_once
from tf2jax_ctrl import tf, use_backend

X, SEED = np.array([0.4, -0.7]), np.array([0.6, -0.3])


class Model(tf.Module):
    def __init__(self):
        self.w = tf.Variable(np.array([1.1, 0.8]))

    def __call__(self, x):
        return tf.sin(x * self.w + 0.5) * (x[::-1] * x + 1)


MODEL = Model()


def pair(x):
    return tf.reshape(x, [2])


def rows(x):
    return tf.stack([x, x * 0.3])


def taped(f, x, persistent=False):
    with tf.GradientTape(persistent) as tape:
        tape.watch(x)
        return tape, f(x)


def slope(f, x, source):
    tape, y = taped(f, x)
    return tape.gradient(y, source, tf.constant(SEED), "zero")


def jacobian(f, x):
    tape, y = taped(f, x, True)
    return tf.linalg.matvec(tape.jacobian(y, x, "zero"), SEED)


def tangent(f, x):
    with tf.autodiff.ForwardAccumulator(x, tf.constant(SEED)) as accumulator:
        y = f(x)
    return accumulator.jvp(y, "zero")


def while_loop(f, x, **options):
    count = tf.cast(x[0] < 99, tf.int32) + 1
    return tf.while_loop(
        lambda i, _: i < count, lambda i, y: (i + 1, pair(f(y)) / 2), (0, pair(x)), **options
    )[1]


def growing_array(f, x):
    def step(i, array):
        return i + 1, array.write(i, pair(f(x / tf.cast(i + 1, x.dtype))))

    empty = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[2])
    array = tf.while_loop(lambda i, _: i <= tf.cast(x[0] < 99, tf.int32), step, (0, empty))[1]
    return tf.reduce_sum(array.stack(), 0)


def over_a_dataset(f, x):
    scales = iter(tf.data.Dataset.from_tensor_slices(np.array([0.5, 0.9])))
    return tf.while_loop(
        lambda i, _: i < 2, lambda i, y: (i + 1, pair(f(y)) * scales.get_next()), (0, pair(x))
    )[1]


def custom_gradient(f, x):
    @tf.custom_gradient
    def scaled(y):
        return y * y, lambda upstream: upstream * tf.cos(y)

    return f(scaled(x) / 2) + scaled(x)


def function(fn, *specs):
    return tf.function(fn, specs or None, autograph=False)


WRAPPERS = {
    "function": lambda f, x: function(f)(x),
    "any_size": lambda f, x: function(f, tf.TensorSpec([None], tf.float64))(x),
    "closure": lambda f, x: function(lambda: f(x))(),
    "graph_break": lambda f, x: f(pair(tf.boolean_mask(x, x < 99))),
    "py_function": lambda f, x: f(pair(tf.py_function(tf.sin, [x], x.dtype))),
    "cond": lambda f, x: tf.cond(x[0] < 99, lambda: f(x), lambda: x),
    "while_loop": while_loop,
    "bounded": lambda f, x: while_loop(f, x, maximum_iterations=3),
    "growing_array": growing_array,
    "scan": lambda f, x: tf.reduce_sum(tf.scan(lambda y, row: pair(f(y * row)), rows(pair(x)), pair(x)), 0),
    "vectorized_map": lambda f, x: tf.reduce_sum(tf.vectorized_map(f, rows(x)), 0),
    "dataset": over_a_dataset,
    "custom_gradient": custom_gradient,
    "recompute_grad": lambda f, x: tf.recompute_grad(f)(x),
    "gradient": lambda f, x: slope(f, x, x),
    "jacobian": jacobian,
    "tangent": tangent,
    "named_variable": lambda f, x: slope(f, x, MODEL.w),
    "passed_variable": lambda f, x: function(lambda x, ws: slope(lambda x: f(x) * ws[0], x, ws[0]))(
        x, [MODEL.w]
    ),
    "passed_module": lambda f, x: function(lambda x, model: slope(lambda x: model(f(x)), x, model.w))(
        x, MODEL
    ),
}


def fault_of(names):
    """None if every way agrees."""
    fn = MODEL.__call__
    for name in reversed(names):
        fn = lambda x, inner=fn, name=name: WRAPPERS[name](inner, x)  # noqa: E731
    with use_backend("numpy"):
        wanted = fn(tf.constant(X)).numpy()
    ways = {
        "op by op": (function(fn, tf.TensorSpec([None], tf.float64)), contextlib.nullcontext()),
        "compiled": (function(fn), compiling_at_once()),
    }
    for way, (run, policy) in ways.items():
        try:
            with use_backend("jax"), policy:
                value = run(tf.constant(X)).numpy()
        except Exception as error:
            return f"{way}, it raises {type(error).__name__}: {error}"
        if not np.allclose(value, wanted, 1e-9, 1e-12):
            return f"{way}, it gives {value} for {wanted}"
    return None


def nestings(depth, sample=None, seed=0):
    every = list(itertools.product(WRAPPERS, repeat=depth))
    return random.Random(seed).sample(every, sample) if sample else every


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-k", default="", help="only those with this in their name, outermost first")
    options = parser.parse_args()
    chosen = [x for x in nestings(options.depth, options.sample, options.seed) if options.k in ".".join(x)]
    wrong = 0
    for names in chosen:
        if fault := fault_of(names):
            wrong += 1
            print(".".join(names), fault[:200], flush=True)
    print(f"{len(chosen) - wrong} of {len(chosen)} nestings agree")
    sys.exit(bool(wrong))
