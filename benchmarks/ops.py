"""Times the op table's rows at a realistic size, as multiples of TensorFlow's CPU time. Needs TensorFlow.

    python benchmarks/ops.py [FAMILY ...] [-k TEXT] [--all] [--over 3]

A row's inputs are grown until it reads or makes about 130,000 elements, in the first way that TensorFlow
accepts. An op whose literal arguments fix its sizes also has a row in sized_ops.txt, the family `sized`.
Each row is timed eagerly and under `tf.function`, alone and with its gradient. Without `--all`, only the
first row of each op is taken. That takes about 15 minutes of CPU time.
"""

import argparse
import copy
import functools
import os
import re
import statistics
import sys
import time
import warnings
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[1]))

import jax
import numpy as np
import tensorflow

from tests.ops import table
from tf2jax_ctrl import tf

ELEMENTS = 1 << 17
LONG_ENOUGH = 0.005  # seconds of TensorFlow's at which a row stops growing
MODES = ("eager", "+gradient", "compiled", "+gradient")
SIZED = "sized"


def every_axis(shapes, growth):
    factor = round(growth ** (1 / max(map(len, shapes))))
    return [tuple(size * factor for size in shape) for shape in shapes]


def all_but_the_last_axis(shapes, growth):
    factor = round(growth ** (1 / max(len(shapes[0]) - 1, 1)))
    return [(*(size * factor for size in shape[:-1]), *shape[-1:]) for shape in shapes]


def first_axis(shapes, growth):
    return [(shape[0] * growth, *shape[1:]) if shape else () for shape in shapes]


def first_input(shapes, growth):
    return first_axis(shapes[:1], growth) + shapes[1:]


def first_image(shapes, growth):
    return all_but_the_last_axis(shapes[:1], growth) + shapes[1:]


def ways_to_grow(row):
    """In order of preference. Filters keep their size, and an image its channels."""
    if re.search("conv[1-3o]|dilation|erosion", row.text):
        return [first_image]
    is_image = "image" in row.text or next(iter(row.inputs.values())).ndim > 3
    return [*[every_axis] * (not is_image), all_but_the_last_axis, first_axis, first_input]


def grown(array, shape, draw):
    """Values like those of `array`. A square matrix stays symmetric and well conditioned."""
    if shape == array.shape:
        return array
    if array.dtype.kind not in "fcV":
        return draw.choice(array.ravel(), shape)
    finite = array.real[np.isfinite(array)].astype(float)
    values = draw.uniform(*np.percentile(finite, [10, 90]), shape)  # the edges' extremes are left out
    if len(shape) > 1 and shape[-1] == shape[-2]:
        values = (values + values.mT) / shape[-1] + np.abs(finite).max() * 4 * np.eye(shape[-1])
    return values.astype(array.dtype)


def realistic(row):
    """The row with large inputs, or None if TensorFlow accepts none."""
    arrays, draw = list(row.inputs.values()), np.random.default_rng(0)
    if not any(array.ndim for array in arrays) or not all(array.size for array in arrays):
        return None
    for way in ways_to_grow(row):
        large = copy.copy(row)
        for growth in (4**power for power in range(2, 10)):
            shapes = way([array.shape for array in arrays], growth)
            large.inputs = {
                name: grown(x, shape, draw) for (name, x), shape in zip(row.inputs.items(), shapes)
            }
            try:
                call = functools.partial(large.values, tensorflow, large.tensors(tensorflow))
                results = [x for x in call() if hasattr(x, "numpy")]
            except Exception:
                break
            size = max(np.prod(x.shape) for x in [*large.inputs.values(), *results])
            if results and (size >= ELEMENTS / 2 or seconds(call, 1) > LONG_ENOUGH):
                return large
    return None


def seconds(call, repeats):
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        jax.block_until_ready(call())
        spent.append(time.process_time() - start)
    return statistics.median(spent)


def timed(tf, row, compiled, differentiated):
    def values(*tensors):
        return row.values(tf, tensors)

    def gradients(*tensors):
        sources = [x for x in tensors if x.dtype.is_floating or x.dtype.is_complex]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = values(*tensors)
        targets = [x for x in results if tf.is_tensor(x) and (x.dtype.is_floating or x.dtype.is_complex)]
        return results, tape.gradient(targets, sources, targets)

    fn, tensors = gradients if differentiated else values, row.tensors(tf)
    fn = tf.function(fn, autograph=False) if compiled else fn
    return seconds(lambda: fn(*tensors), 5)


def measure(row, has_gradient):
    """For each mode, TensorFlow's seconds and this package's, or None where TensorFlow lacks the mode."""
    for compiled in (False, True):
        for differentiated in (False, True):
            if (differentiated and not has_gradient) or (compiled and "eager" in row.options):
                yield None
                continue
            try:
                theirs = timed(tensorflow, row, compiled, differentiated)
            except Exception:
                yield None
            else:
                yield theirs, timed(tf, row, compiled, differentiated)


def cases(family):
    """Each row that TensorFlow answers, and whether it has a gradient."""
    if family == SIZED:
        rows = table.parse(Path(__file__).with_name("sized_ops.txt").read_text())
        return [(row, "nograd" not in row.options) for row in rows]
    answers = table.answers(family)
    rows = [row for row in table.rows(family) if not answers[row.text][0].startswith("!")]
    return [(row, answers[row.text][1] != table.NO_GRADIENT) for row in rows]


def ops_in(row):
    """The functions that a row calls, or else its operators."""
    return frozenset(re.findall(r"[\w.]+(?=\()", row.source) or re.findall(r"[^\w\s]", row.source))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", default=[SIZED, *table.FAMILIES], metavar="FAMILY")
    parser.add_argument("-k", default="", metavar="TEXT", help="only rows with this, or one of a,b,c")
    parser.add_argument("--all", action="store_true", help="every row of each op")
    parser.add_argument("--over", type=float, default=0, help="print only the rows with a ratio above this")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios, met, done = [[] for _ in MODES], set(), set()
    print(*(f"{mode:>16}" for mode in MODES), " (TensorFlow's ms, and the ratio)")
    for family in options.families:
        for row, has_gradient in cases(family):
            if not any(text in row.text for text in options.k.split(",")):
                continue
            met.add(ops := ops_in(row))
            if family != SIZED and ((ops in done and not options.all) or not (row := realistic(row))):
                continue
            label = f"{row.text}  {[x.shape for x in row.inputs.values()]}"
            try:
                pairs = list(measure(row, has_gradient))
            except (tf.errors.InvalidArgumentError, ValueError) as error:
                # Grown indices may be out of order or of range, which TensorFlow does not always check.
                print(f"{label} is refused: {error}", flush=True)
                continue
            done.add(ops)
            for seen, pair in zip(ratios, pairs):
                seen += [pair[1] / pair[0]] if pair else []
            if any(pair and pair[1] > options.over * pair[0] for pair in pairs):
                cells = (f"{p[0] * 1e3:8.2f}{p[1] / p[0]:7.1f}x" if p else " " * 16 for p in pairs)
                print(*cells, "", label, flush=True)
        jax.clear_caches()
    print(f"Timed {len(done)} of {len(met)} ops. The others have no input that can grow.")
    for mode, seen in zip(MODES, ratios):
        if seen:
            mean, over = statistics.geometric_mean(seen), sum(ratio > 3 for ratio in seen)
            print(f"{mode:>10}: geometric mean {mean:.2f}, with {over} of {len(seen)} rows over 3")


if __name__ == "__main__":
    main()
