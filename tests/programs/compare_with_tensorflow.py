"""Compares random programs with real TensorFlow, in two steps:

    python -m tests.programs.compare_with_tensorflow record answers.pickle --count 2000   # needs TensorFlow
    python -m tests.programs.compare_with_tensorflow check answers.pickle

Both run each program under `tf.function`, with gradients. This package runs it as a user's first call would,
every fourth one also with each segment compiled at once, and on NumPy. Its graph is also written out as plain
data, read back and run.
"""

import argparse
import collections
import pickle
import random
import sys
import traceback
import warnings

import numpy as np

from tests.programs import runner
from tests.programs.generator import Writer


class CallsInOrder:
    """TensorFlow, whose Python calls keep the program's order.

    It orders a loop or branch that uses a Variable only against other users of that Variable.
    """

    def __init__(self, tensorflow):
        self._tf, self._turn = tensorflow, tensorflow.Variable(0, trainable=False)

    def __getattr__(self, name):
        return getattr(self._tf, name)

    def numpy_function(self, *args):
        with self._tf.control_dependencies([self._turn.assign_add(1)]):
            result = self._tf.numpy_function(*args)
        with self._tf.control_dependencies([result]):
            self._turn.assign_add(1)
        return result


class LanesInTurn(CallsInOrder):
    """The same, with `vectorized_map` and a Jacobian as the Python loops that they are defined to equal."""

    def vectorized_map(self, fn, elems):
        nest = self._tf.nest
        rows = [fn(nest.map_structure(lambda x, k=k: x[k], elems)) for k in range(3)]
        return nest.map_structure(lambda *column: self._tf.stack(column), *rows)

    def jacobian_by_rows(self, tape, y, x):
        seeds = [self._tf.reshape(self._tf.one_hot(k, 3, dtype=y.dtype), self._tf.shape(y)) for k in range(3)]
        return self._tf.stack([tape.gradient(y, x, seed, "zero") for seed in seeds])


def record(file, count, seed, depth):
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    tensorflow.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})  # for speed
    tally, source = collections.Counter(), random.Random(seed)
    with open(file, "wb") as answers:
        while tally["as it is"] + tally["with lanes in turn"] < count:
            text, how = Writer(source).program(depth), "refused by TensorFlow"
            program = runner.load(text)
            # Its vectorized_map cannot take, or cannot differentiate, many kinds of nested control flow.
            for name, module in {
                "as it is": CallsInOrder(tensorflow),
                "with lanes in turn": LanesInTurn(tensorflow),
            }.items():
                try:
                    wanted = runner.outcome(
                        module, program, runner.function(tensorflow, program), gradients=True
                    )
                except Exception:
                    if "vectorized_map" in text or text.count("jacobian(tf") > 1:
                        continue
                else:
                    pickle.dump((text, how := name, wanted), answers)
                    answers.flush()
                break
            tally[how] += 1
    print(dict(tally))


def recorded(file):
    with open(file, "rb") as answers:
        while answers.peek(1):
            yield pickle.load(answers)


def check(file, only=None):
    import jax

    from tests.programs.plain_data import read_back
    from tf2jax_ctrl import tf, use_backend

    jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time
    warnings.simplefilter("error", UserWarning)
    tally = collections.Counter()
    for number, (text, how, wanted) in enumerate(recorded(file)):
        if only is not None and number not in only:
            continue
        program = runner.load(text)
        wrap, both_graphs = runner.function(tf, program), how == "as it is"
        once = list(dict.fromkeys(wanted["traced"][0]))
        if both_graphs and program.__globals__["CONVERTS"] and len(once) < len(wanted["traced"][0]):
            # See docs/differences.md: a `def` in the body of a `for` reads the loop's item.
            how, wanted["traced"] = "tracing a body twice", [np.array(once, "U20")]
        try:
            runner.assert_agree(runner.outcome(tf, program, wrap, True), wanted, both_graphs)
            runner.assert_agree(runner.outcome(tf, program, read_back(wrap), True), wanted)
            if number % 4 == 0:
                with runner.compiling_at_once():
                    runner.assert_agree(runner.outcome(tf, program, wrap, True), wanted)
            with use_backend("numpy"):
                runner.assert_agree(runner.outcome(tf, program, wrap, True), wanted)
            tally[f"agree, TensorFlow {how}"] += 1
        except Exception:
            tally["differ"] += 1
            print(f"Program {number}:\n{text}{traceback.format_exc(limit=-6)}", flush=True)
        if number % 100 == 99:
            jax.clear_caches()
            print(dict(tally), flush=True)
    print(f"In all: {dict(tally)}")
    return int(tally["differ"] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["record", "check"])
    parser.add_argument("file")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--only", type=int, nargs=2, metavar=("FIRST", "END"), help="which programs to check")
    options = parser.parse_args()
    sys.exit(
        check(options.file, options.only and range(*options.only))
        if options.step == "check"
        else record(options.file, options.count, options.seed, options.depth)
    )
