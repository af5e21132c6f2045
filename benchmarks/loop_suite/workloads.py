"""The rows of the table: a program, its floor, its inputs and its target."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from loop_suite import by_hand, programs


class Workload(NamedTuple):
    name: str
    target: float  # a multiple of the floor's time
    gradient: bool  # of the sum of the result, with respect to the first argument
    args: tuple
    program: Callable
    floor: Callable
    equinox: Callable | None = None
    expected: Callable = np.asarray  # from the floor's result to the program's; it is not timed


def normal(*shape, scale=1.0):
    return np.float32(np.random.default_rng(shape).normal(size=shape) * scale)


def recurrence_inputs(rows=32, width=64):
    """Weights that forget their input slowly, and without chaos, so that every contender can agree."""
    w = np.float32(np.linalg.qr(normal(width, width))[0] * 1.02)
    return w, normal(rows, width, scale=0.1), normal(rows, width)


def recurrence(name, target, steps, bound, gradient=True, **size):
    return Workload(
        name,
        target,
        gradient,
        (*recurrence_inputs(**size), np.int32(steps)),
        partial(programs.recurrence, bound=bound),
        partial(by_hand.recurrence, steps=steps),
        partial(by_hand.equinox_recurrence, bound=bound),
    )


def read_and_write(steps):
    return Workload(
        f"Read xs[t], write a TensorArray, {steps:,} steps, gradient",
        2,
        True,
        (normal(256, scale=0.3), normal(steps, 256)),
        programs.read_and_write,
        by_hand.read_and_write,
        by_hand.equinox_read_and_write,
    )


def newton(lanes):
    squares = np.float32(np.geomspace(1, 1e6, lanes))
    x, steps = squares, np.zeros(lanes, "int32")
    while (far := abs(x * x - squares) > 1e-5 * squares).any():
        x, steps = (x + squares / x) / 2, steps + far
    return Workload(
        f"vectorized_map of Newton's root, {lanes:,} lanes",
        1.3,
        False,
        (squares,),
        programs.newton,
        partial(by_hand.newton, steps=steps),
        by_hand.equinox_newton,
    )


def table(scale=1):
    """Every row, with `scale` times the steps. Newton's method gets that many times the lanes."""
    s100, s200, s500, s1000 = (round(steps * scale) for steps in (100, 200, 500, 1000))
    ns = np.int32(np.linspace(1, s100, 32))
    return [
        recurrence(f"R, {s100:,} steps, bound 10,000, forward", 1.1, s100, 10_000, gradient=False),
        recurrence(f"R, {s100:,} steps, bound 10,000, gradient", 1.5, s100, 10_000),
        recurrence(
            f"R with x of 1 by 8, {s100:,} steps, bound 10,000, gradient", 4, s100, 10_000, rows=1, width=8
        ),
        recurrence(f"R, {s1000:,} steps, bound {s1000:,}, gradient", 1.2, s1000, s1000),
        recurrence(f"R, {s1000:,} steps, no bound, gradient", 1.5, s1000, None),
        Workload(
            f"LSTM by scan, {s200:,} steps, gradient",
            1.1,
            True,
            (normal(128, 256, scale=0.1), normal(s200, 16, 64), np.zeros((16, 64), "f")),
            programs.lstm,
            by_hand.lstm,
        ),
        read_and_write(s500),
        read_and_write(10 * s500),
        Workload(
            f"R, {s1000:,} steps into a dynamic_size TensorArray, summed",
            1.3,
            False,
            (*recurrence_inputs(), np.int32(s1000)),
            programs.growing,
            partial(by_hand.growing, steps=s1000),
            expected=lambda rows: rows.sum(0),
        ),
        Workload(f"foldl over {s500:,} rows", 1.2, False, (normal(s500, 64),), programs.fold, by_hand.fold),
        newton(round(4096 * scale)),
        Workload(
            f"vectorized_map of R, 1 to {s100:,} steps a lane, gradient",
            1.7,
            True,
            (*recurrence_inputs(), ns),
            programs.ragged,
            partial(by_hand.ragged, steps=ns),
            by_hand.equinox_ragged,
        ),
        Workload(
            f"Scalar loop, {100 * s1000:,} steps",
            1.1,
            False,
            (np.float32(1), np.int32(100 * s1000)),
            programs.scalar,
            partial(by_hand.scalar, steps=100 * s1000),
            by_hand.equinox_scalar,
        ),
    ]
