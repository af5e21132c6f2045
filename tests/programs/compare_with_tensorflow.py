"""Compares random programs with real TensorFlow, which must be installed beside this package.

    python -m tests.programs.compare_with_tensorflow --count 2000

TensorFlow runs each program eagerly. This package runs it compiled on JAX, with gradients, and on NumPy.
"""

import argparse
import collections
import functools
import sys
import traceback

import jax
import tensorflow
from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.programs import runner
from tests.programs.generator import programs
from tf2jax_ctrl import tf, use_backend


class LanesInTurn:
    """TensorFlow, with `vectorized_map` as the Python loop that it is defined to equal."""

    def __getattr__(self, name):
        return getattr(tensorflow, name)

    def map_fn(self, fn, *args, **options):
        # Its AutoGraph, which is on even in an eager map_fn, fails on some `for` loops there.
        return tensorflow.map_fn(tensorflow.autograph.experimental.do_not_convert(fn), *args, **options)

    def vectorized_map(self, fn, elems):
        nest = tensorflow.nest
        rows = [
            fn(nest.map_structure(lambda x, k=k: x[k], elems)) for k in range(len(nest.flatten(elems)[0]))
        ]
        return nest.map_structure(lambda *column: tensorflow.stack(column), *rows)


def compare(source):
    program = runner.load(source)
    try:
        verdict, wanted = "agree", runner.outcome(tensorflow, program, gradients=True)
    except Exception:
        # Its vectorized_map cannot take, or cannot differentiate, many kinds of nested control flow.
        verdict = "agree, with TensorFlow's lanes run in turn"
        wanted = runner.outcome(LanesInTurn(), program, gradients=True)
    with use_backend("jax"):
        compiled = runner.outcome(
            tf, program, functools.partial(tf.function, jit_compile=True), gradients=True
        )
    with use_backend("numpy"):
        runner.assert_agree(runner.outcome(tf, program), compiled)
    try:
        runner.assert_agree(compiled, wanted)
    except AssertionError:
        runner.assert_agree(compiled, runner.outcome(LanesInTurn(), program, gradients=True))
        print(f"TensorFlow's vectorized_map differs from its own lanes run in turn:\n{source}", flush=True)
        return "TensorFlow's vectorized_map differs from its own lanes run in turn, which agree"
    return verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, tally, seen = parser.parse_args(), collections.Counter(), set()
    tensorflow.get_logger().setLevel("ERROR")
    jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time

    @seed(options.seed)
    @settings(
        max_examples=2 * options.count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def check(source):
        if source in seen or len(seen) == options.count:
            return
        seen.add(source)
        try:
            tally[compare(source)] += 1
        except Exception:
            tally["differ"] += 1
            print(source, traceback.format_exc(limit=-6), flush=True)
        if len(seen) % 50 == 0:
            jax.clear_caches()
            print(f"{len(seen)} programs: {dict(tally)}", flush=True)

    check()
    print(f"In all, {len(seen)} programs: {dict(tally)}")
    return int(tally["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
