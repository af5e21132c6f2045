"""Runs a library's own tests, here or on real TensorFlow, and compares the two.

    python tools/library_suites.py run sonnet --out here.jsonl
    python tools/library_suites.py run sonnet --out real.jsonl --tensorflow --failed-in here.jsonl
    python tools/library_suites.py compare real.jsonl here.jsonl

The second line needs an environment with TensorFlow, and finds the failures that it shares.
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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Results = dict[str, dict[str, Any]]  # by the name of a test, or of a file


def read(path: str) -> Results:
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return {row["test"]: row for row in map(json.loads, lines)}


class Helpers:
    """Finds, in a library's repository, the modules that its tests import and its wheel lacks."""

    def __init__(self, repository: str) -> None:
        self.repository = Path(repository)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(
            name, [str(self.repository.joinpath(*name.split(".")[:-1]))]
        )


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def load(path: Path, name: str) -> list[unittest.TestCase]:
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return list(cases(unittest.defaultTestLoader.loadTestsFromModule(module)))


def outcome(case: unittest.TestCase, seconds: float) -> tuple[str, str]:
    def give_up(*_: object) -> None:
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


def named(results: Results, wanted: str) -> set[str]:
    return {name for name, row in results.items() if row["outcome"] == wanted}


def results(args: argparse.Namespace, done: set[str]) -> Iterator[tuple[str, str, str, float]]:
    """The name, outcome, detail and CPU time of each test that is asked for."""
    from absl import flags

    root = Path(args.tests).resolve()  # a test may change the working directory
    root = root if root.is_dir() else Path(importlib.util.find_spec(args.tests).origin).parent
    only = named(read(args.passed_in), "passed") if args.passed_in else None
    only = named(read(args.failed_in), "failed") if args.failed_in else only
    files = None if only is None else {name.partition("::")[0] for name in only - done}
    for path in sorted(root.rglob("*_test.py")):
        file = str(path.relative_to(root))
        if (
            re.search(args.skip, file)
            or not re.search(args.files, file)
            or not (only is None or file in files)
        ):
            continue
        try:
            found = load(path, re.sub(r"\W", "_", file))
        except Exception:
            yield file, "failed", traceback.format_exc(), 0
            continue
        yield file, "loaded", "", 0
        flags.FLAGS.mark_as_parsed()
        for case in found:
            name = f"{file}::{type(case).__name__}.{case._testMethodName}"
            sampled = zlib.crc32(name.encode()) % args.one_in == 0 and (only is None or only & {name, file})
            if sampled and name not in done and not re.search(args.skip, name):
                start = time.process_time()
                yield name, *outcome(case, args.seconds), round(time.process_time() - start, 2)


def run(args: argparse.Namespace) -> None:
    if not args.tensorflow:
        importlib.import_module("tf2jax_ctrl").install()
    if args.repository:
        sys.meta_path.append(Helpers(args.repository))
    earlier = read(args.out)
    done = {name for name in earlier if "::" in name} - (named(earlier, "failed") if args.again else set())
    with open(args.out, "a", buffering=1) as out:
        for row in results(args, done):
            print(json.dumps(dict(zip(("test", "outcome", "detail", "seconds"), row))), file=out)


def compare(args: argparse.Namespace) -> None:
    """A test counts unless TensorFlow has run it and not passed it."""
    real, here = read(args.real), read(args.here)
    untried = {name for name in named(here, "passed") | named(here, "failed") if name not in real}
    names = [
        name for name in named(real, "passed") | untried if "::" in name and not re.search(args.skip, name)
    ]
    reasons = collections.defaultdict(list)
    for name in sorted(set(names) - named(here, "passed")):
        row = here.get(name) or here.get(name.partition("::")[0], {"outcome": "", "detail": ""})
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", row["detail"], re.MULTILINE)
        reasons[errors[-1][:160] if errors else "skipped" if name in here else "not run"].append(name)
    for reason, failed in sorted(reasons.items(), key=lambda item: -len(item[1])):
        print(f"{len(failed):5} {reason}\n      {failed[0]}")
    same = len(names) - sum(map(len, reasons.values()))
    print(f"{same} of {len(names)} tests pass here: {same / len(names):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    runner, comparer = commands.add_parser("run"), commands.add_parser("compare")
    runner.add_argument("tests", help="an installed package, or a folder")
    runner.add_argument("--out", required=True, help="the file of results")
    runner.add_argument("--tensorflow", action="store_true", help="use real TensorFlow")
    runner.add_argument("--repository", metavar="FOLDER", help="where the tests' helper modules are")
    runner.add_argument("--passed-in", metavar="RESULTS", help="run just the tests that passed there")
    runner.add_argument("--failed-in", metavar="RESULTS", help="run just the tests that failed there")
    runner.add_argument("--again", action="store_true", help="run the tests that failed again")
    runner.add_argument("--files", default="", metavar="REGEX", help="run only these files")
    runner.add_argument("--one-in", type=int, default=1, metavar="N", help="a fixed sample of one test in N")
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
