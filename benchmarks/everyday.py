"""Times everyday models and input pipelines beside TensorFlow, in wall time and in CPU time.

    python benchmarks/everyday.py [--tensorflow PYTHON] [--quick] [--write] [PROGRAM ...]

Keras binds to one TensorFlow, so each side has a process of its own, and they take turns. A figure is the
median of the calls after the first. "Start" is the wall time of building the program and of its first call.
The two sides' results must agree. Without TensorFlow, the NumPy backend takes its place.
"""

import argparse
import contextlib
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np
from everyday_programs import PROGRAMS

OURS, TENSORFLOW, ON_NUMPY = "tf2jax_ctrl", "TensorFlow", "NumPy backend"


def serve(side):
    """For each line of input, calls that program and prints the wall time, the CPU time and the result."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.update(KERAS_BACKEND="tensorflow", **({"JAX_MODE": "0"} if side == ON_NUMPY else {}))
    warnings.simplefilter("ignore")
    if side != TENSORFLOW:
        importlib.import_module("tf2jax_ctrl").install()
    tf, calls = importlib.import_module("tensorflow"), {}
    importlib.import_module("keras")
    for name in map(str.strip, sys.stdin):
        wall, cpu = time.perf_counter(), time.process_time()
        if name not in calls:
            calls[name] = PROGRAMS[name](tf)
        result = float(calls[name]())
        print(time.perf_counter() - wall, time.process_time() - cpu, result, flush=True)


def measure(name, servers, turns):
    """For each side: the wall time and CPU time of a call, and the wall time of the start."""
    seen = np.empty((turns + 1, len(servers), 3))
    for turn, k in np.ndindex(seen.shape[:2]):
        server = servers[k]
        print(name, file=server.stdin, flush=True)
        if not (line := server.stdout.readline()):
            sys.exit(f"{name} failed.")
        seen[turn, k] = line.split()
    np.testing.assert_allclose(seen[:, 0, 2], seen[:, 1, 2], rtol=5e-3, err_msg=name)
    return np.column_stack([np.median(seen[1:, :, :2], 0), seen[0, :, 0]])


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), metavar="PROGRAM")
    parser.add_argument("--tensorflow", default=importlib.util.find_spec("tensorflow") and sys.executable)
    parser.add_argument("--quick", action="store_true", help="two calls, checked against the NumPy backend")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no program is named {', '.join(unknown)}. Choose from {', '.join(PROGRAMS)}")
    if options.write and (options.quick or not options.tensorflow or set(options.programs) != set(PROGRAMS)):
        parser.error("--write needs the whole table, and TensorFlow")
    return options


def main():
    options = parse()
    if options.serve:
        return serve(options.serve)
    from loop_suite import report  # it imports JAX, which TensorFlow's interpreter may lack

    rival, python = TENSORFLOW, options.tensorflow
    if options.quick or not python:
        rival, python = ON_NUMPY, sys.executable
    rows, ratios, pipes = [], [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        commands = [sys.executable, __file__, "--serve", OURS], [python, __file__, "--serve", rival]
        servers = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for name in options.programs:
            ours, theirs = measure(name, servers, turns=1 if options.quick else 15)
            ratios.append(ours / theirs)
            times = (f"{side[0] * 1e3:.1f}" for side in (ours, theirs))
            rows.append([PROGRAMS[name].__doc__, *times, *(f"{ratio:.2f}" for ratio in ratios[-1])])
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios))
    header = ["Program", f"{OURS}, ms", f"{rival}, ms", "Wall ratio", "CPU ratio", "Start ratio"]
    table = report.markdown(header, [*rows, ["**Geometric mean**", "", "", *means]])
    report.publish(table, "speed.md", "everyday", options.write)


if __name__ == "__main__":
    main()
