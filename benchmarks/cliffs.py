"""Times ordinary programs that meet new shapes or call Python, beside TensorFlow where it is installed."""

import argparse
import importlib
import importlib.util
import os
import statistics
import time
import warnings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
from cliff_programs import PROGRAMS
from loop_suite import report

import tf2jax_ctrl
from tf2jax_ctrl import tf


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the programs with this in their name")
    parser.add_argument("--quick", action="store_true", help="two calls, checked against the NumPy backend")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    options = parser.parse_args()
    if options.write and (options.k or options.quick or not importlib.util.find_spec("tensorflow")):
        parser.error("--write needs the whole table, and TensorFlow")
    if not any(options.k in build.__name__ for build in PROGRAMS):
        parser.error(f"no program has {options.k!r} in its name")
    return options


def on_numpy(build):
    with tf2jax_ctrl.use_backend("numpy"):
        return tf2jax_ctrl.use_backend("numpy")(build(tf))


def measure(build, reference, turns):
    """The mean CPU time of a call after the first, on the reference and here. A late compile counts."""
    calls, spent = [reference(build), build(tf)], [0.0, 0.0]
    for turn in range(turns + 1):
        results = []
        for side, call in enumerate(calls):
            start = time.process_time()
            results.append(call())
            spent[side] += (time.process_time() - start) * bool(turn)
        slack = 2e-3 * np.abs(results[0]).max()
        np.testing.assert_allclose(results[1], results[0], atol=slack, err_msg=build.__name__)
    return spent[0] / turns, spent[1] / turns


def main():
    options = parse()
    warnings.simplefilter("ignore")
    name, reference = "NumPy backend", on_numpy
    if not options.quick and importlib.util.find_spec("tensorflow"):
        name, reference = "TensorFlow", lambda build: build(importlib.import_module("tensorflow"))
    rows, ratios = [], []
    for build in PROGRAMS:
        if options.k in build.__name__:
            theirs, ours = measure(build, reference, turns=1 if options.quick else 20)
            ratios.append(ours / theirs)
            rows.append([build.__doc__, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ratios[-1]:.2f}"])
    rows.append(["**Geometric mean**", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    table = report.markdown(["Program", "tf2jax_ctrl, ms", f"{name}, ms", "Ratio"], rows)
    print(table)
    if options.write:
        report.rewrite(report.DOCS / "speed.md", {"cliffs": f"CPU time on {report.machine()}.\n\n{table}"})


if __name__ == "__main__":
    main()
