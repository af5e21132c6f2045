"""Times TensorFlow-style loops beside plain JAX that is told the trip count, and beside installed peers."""

import argparse
import os
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from loop_suite import contenders, measure, report, scaling, workloads


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the workloads with this in their name")
    parser.add_argument("--quick", action="store_true", help="short loops and no peers: checks the results")
    parser.add_argument("--no-peers", action="store_true", help="only the floor and this package")
    parser.add_argument("--no-scaling", action="store_true", help="leave out the table of how cost grows")
    parser.add_argument("--cpu-time", action="store_true", help="time the process's CPU, on a busy machine")
    parser.add_argument(
        "--write", action="store_true", help="update docs/speed.md and, by matplotlib, its plot"
    )
    options = parser.parse_args()
    if options.write and (options.k or options.quick):
        parser.error("--write needs the whole table")
    if not any(options.k in work.name for work in workloads.table(0.1 if options.quick else 1)):
        parser.error(f"no workload has {options.k!r} in its name")
    return options


def main():
    options = parse()
    clock = time.process_time if options.cpu_time else time.perf_counter
    watch = measure.Stopwatch(clock, rounds=2 if options.quick else 25)
    field = contenders.installed(peers=not (options.quick or options.no_peers))
    scale = 0.1 if options.quick else 1

    def wanted(work):
        return options.k in work.name

    # Imports and start-up are no part of any workload's first call.
    measure.compare(workloads.recurrence("the warm-up", 0, 3, 5, rows=2), field, measure.Stopwatch(rounds=1))
    runs = []
    for work in filter(wanted, workloads.table(scale)):
        print(work.name, file=sys.stderr, flush=True)
        runs.append((work, measure.compare(work, field, watch)))
    kind = "CPU time" if options.cpu_time else "Wall time"
    sections = {
        "setting": f"{kind} on {report.machine()}. {report.versions()}.",
        "steady time": report.steady(runs),
        "first call": report.first_calls(runs),
        "gradient memory": report.memory(runs),
    }
    if not options.no_scaling:
        rows = [
            *scaling.loose_bound(watch),
            *([] if options.quick else scaling.more_steps(watch, scale, wanted)),
        ]
        rows += [
            *scaling.compile_time(watch),
            *scaling.fresh_lambdas(watch, 100 if options.quick else 10_000),
        ]
        sections["scaling"] = report.markdown(["Figure", "Measured", "Target"], rows)
    for name, text in sections.items():
        print(f"\n## {name.capitalize()}\n\n{text}")
    if options.write:
        report.rewrite(report.DOCS / "speed.md", sections)
        report.plot(runs, report.DOCS / "speed.svg")


if __name__ == "__main__":
    main()
