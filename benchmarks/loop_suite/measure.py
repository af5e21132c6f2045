"""Times contenders in turns, so that a change in the machine's load falls on all alike."""

import dataclasses
import math
import statistics
import sys
import time

import numpy as np

from loop_suite import FLOOR, OURS


@dataclasses.dataclass(frozen=True)
class Stopwatch:
    clock: object = time.perf_counter
    rounds: int = 25
    turn: float = 0.02  # seconds that a contender gets in each round, or one call if that is longer
    budget: float = 3.0  # seconds after which a slow contender sits out

    def once(self, call):
        start = self.clock()
        result = call()
        return self.clock() - start, result

    def best(self, calls):
        """For each call in a dict, the time that it takes when least disturbed."""
        turns = {name: [] for name in calls}
        for _ in range(self.rounds):
            for name, call in calls.items():
                if sum(map(sum, turns[name])) < self.budget:
                    turns[name].append(self._turn(call))
        if self.clock is time.process_time:
            # Other threads' time reaches this clock late, so one call can seem to take none.
            return {name: statistics.median(map(statistics.mean, found)) for name, found in turns.items()}
        return {name: min(map(min, found)) for name, found in turns.items()}

    def _turn(self, call):
        times, until = [], self.clock() + self.turn
        while not times or self.clock() < until:
            times.append(self.once(call)[0])
        return times


@dataclasses.dataclass
class Result:
    """One contender on one workload."""

    steady: float = math.nan
    first: float = math.nan
    memory: int | None = None
    problem: str = ""  # why it has no time


def agree(found, expected):
    return found.shape == expected.shape and np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max()


def compare(work, contenders, watch):
    """Each contender's `Result`. A peer may fail or disagree with the floor; this package may not."""
    results, calls = {}, {}
    for name, make in contenders.items():
        result = results[name] = Result()
        try:
            result.first, (runner, value) = watch.once(lambda make=make: _first_call(make(work)))
        except Exception as error:
            if name in (FLOOR, OURS):
                raise
            result.problem = "fails"
            print(f"{name} fails on {work.name}: {type(error).__name__}: {error}"[:200], file=sys.stderr)
            continue
        if name == FLOOR:
            value = expected = work.expected(value)
        if runner is None:
            result.problem = "n/a"
        elif not agree(value, expected):
            if name == OURS:
                raise AssertionError(f"{work.name}: the result differs from the floor's")
            result.problem = "differs"
        else:
            calls[name] = runner.call
            result.memory = runner.memory() if work.gradient and runner.memory else None
    for name, seconds in watch.best(calls).items():
        results[name].steady = seconds
    return results


def _first_call(runner):
    return runner, runner and runner.call()
