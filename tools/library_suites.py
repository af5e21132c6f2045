"""Runs a library's own tests, here or on real TensorFlow, and compares the two.

    python tools/library_suites.py run sonnet --out here.jsonl
    python tools/library_suites.py run sonnet --out real.jsonl --tensorflow   # where TensorFlow is installed
    python tools/library_suites.py compare real.jsonl here.jsonl

The tests are the `*_test.py` files of an installed package, or of a folder. Results are added to the file as
they come, and a test that it already has is not run again, so a run that was stopped can be continued.
"""

import argparse
import collections
import importlib.machinery
import importlib.util
import json
import re
import signal
import sys
import time
import traceback
import unittest
import zlib
from pathlib import Path


def read(path):
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return {row["test"]: row for row in map(json.loads, lines)}


class Helpers:
    """Finds, in a library's repository, the modules that its tests import and its wheel lacks."""

    def __init__(self, repository):
        self.repository = Path(repository)

    def find_spec(self, name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(
            name, [str(self.repository.joinpath(*name.split(".")[:-1]))]
        )


def cases(suite):
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def load(path, name):
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return list(cases(unittest.defaultTestLoader.loadTestsFromModule(module)))


def outcome(case, seconds):
    def give_up(*_):
        raise TimeoutError(f"more than {seconds} s of CPU")

    result = unittest.TestResult()
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        unittest.TestSuite([case]).run(result)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    faults = [text for _, text in result.errors + result.failures]
    return ("failed", faults[0]) if faults else ("skipped" if result.skipped else "passed", "")


def chosen(name, one_in):
    return zlib.crc32(name.encode()) % one_in == 0


def run(args):
    if not args.tensorflow:
        import tf2jax_ctrl

        tf2jax_ctrl.install()
    from absl import flags

    if args.repository:
        sys.meta_path.append(Helpers(args.repository))
    root = (
        Path(args.tests)
        if Path(args.tests).is_dir()
        else Path(importlib.util.find_spec(args.tests).origin).parent
    )
    done = {name for name, row in read(args.out).items() if not (args.again and row["outcome"] == "failed")}
    wanted = (
        args.like and {name for name, row in read(args.like).items() if row["outcome"] == "passed"} - done
    )
    with open(args.out, "a", buffering=1) as out:

        def note(test, found, detail, seconds=0.0):
            out.write(
                json.dumps({"test": test, "outcome": found, "detail": detail, "seconds": seconds}) + "\n"
            )

        for path in sorted(root.rglob("*_test.py")):
            file = str(path.relative_to(root))
            if (
                re.search(args.skip, file)
                or not re.search(args.files, file)
                or not chosen(file, args.file_in)
            ):
                continue
            if args.like and not any(name.startswith(f"{file}::") for name in wanted):
                continue
            try:
                found = load(path, re.sub(r"\W", "_", file))
            except Exception:
                note(file, "failed", traceback.format_exc())
                continue
            flags.FLAGS.mark_as_parsed()
            for case in found:
                name = f"{file}::{type(case).__name__}.{case._testMethodName}"
                picked = name in wanted if args.like else chosen(name, args.test_in)
                if picked and name not in done and not re.search(args.skip, name):
                    start = time.process_time()
                    note(name, *outcome(case, args.seconds), round(time.process_time() - start, 2))


def compare(args):
    real, here = read(args.real), read(args.here)
    passing = [n for n, row in real.items() if row["outcome"] == "passed" and not re.search(args.skip, n)]
    reasons = collections.defaultdict(list)
    for name in passing:
        row = here.get(name) or here.get(name.partition("::")[0]) or {"outcome": "not run", "detail": ""}
        if row["outcome"] != "passed":
            errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", row["detail"], re.MULTILINE)
            reasons[errors[-1][:160] if errors else row["outcome"]].append(name)
    for reason, names in sorted(reasons.items(), key=lambda item: -len(item[1])):
        print(f"{len(names):5} {reason}\n      {names[0]}")
    same = len(passing) - sum(map(len, reasons.values()))
    print(f"{same} of the {len(passing)} tests that pass on TensorFlow pass here: {same / len(passing):.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    runner, comparer = commands.add_parser("run"), commands.add_parser("compare")
    runner.add_argument("tests", help="an installed package, or a folder")
    runner.add_argument("--out", required=True, help="the file of results")
    runner.add_argument("--tensorflow", action="store_true", help="use real TensorFlow")
    runner.add_argument("--repository", metavar="FOLDER", help="where the tests' helper modules are")
    runner.add_argument("--like", metavar="RESULTS", help="run just the tests that passed there")
    runner.add_argument("--again", action="store_true", help="run the tests that failed again")
    runner.add_argument("--files", default="", metavar="REGEX", help="run only these files")
    runner.add_argument("--file-in", type=int, default=1, metavar="N", help="a fixed sample of one file in N")
    runner.add_argument("--test-in", type=int, default=1, metavar="N", help="a fixed sample of one test in N")
    runner.add_argument("--seconds", type=float, default=120, help="a test fails after this much CPU time")
    comparer.add_argument("real")
    comparer.add_argument("here")
    for command, action in ((runner, run), (comparer, compare)):
        command.add_argument("--skip", default="$^", metavar="REGEX", help="leave out these files and tests")
        command.set_defaults(action=action)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
