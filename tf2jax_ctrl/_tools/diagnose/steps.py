"""Records every step of every loop, compiled or not, to find where two runs part."""

import collections
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import runtime, tracing
from tf2jax_ctrl._core.lanes import LANE
from tf2jax_ctrl._core.op import calculus
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._program.control.running import Loop
from tf2jax_ctrl._tools.diagnose.observer import Observer

State = dict[str, np.ndarray]  # by path


class Steps(Observer):
    """`states` has each step's state in the order of the run, by loop, lane, call of the loop and step."""

    def __init__(self) -> None:
        self.states: dict[tuple[str, int, int, int], State] = {}
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._taken: collections.Counter[Hashable] = collections.Counter()

    def start(self, loop: Loop) -> None:
        def begin(lane: int) -> None:
            self._calls[_name(loop), lane] += 1
            self._taken[_name(loop), lane] = 0

        _when_run(begin, [])

    def step(self, loop: Loop, state: dict[str, Tensor]) -> None:
        paths = list(state)

        def keep(lane: int, *values: Any) -> None:
            key = _name(loop), lane
            self._taken[key] += 1
            self.states[(*key, self._calls[key], self._taken[key])] = dict(zip(paths, map(np.array, values)))

        _when_run(keep, list(state.values()))


def _name(loop: Loop) -> str:
    return f"{loop.op} at {loop.site}"


def _when_run(action: Callable[..., None], tensors: list[Tensor]) -> None:
    def if_live(live: Any, lane: Any, *values: Any) -> None:
        if live:
            action(int(lane), *values)

    values = [resolve(t)._value for t in (LANE.read(), *tensors)]
    if not tracing():
        return if_live(True, *values)
    jax = runtime().jax
    runtime().callbacks.debug(
        if_live, calculus().gate.current(), *jax.lax.stop_gradient(values), ordered=True
    )


def first_difference(found: Steps, wanted: Steps, differ: Callable[[Any, Any], str | None]) -> str | None:
    """Where the loops of the compiled run first leave those of the reference."""
    for key in {**wanted.states, **found.states}:
        loop, _, call, step = key
        place = f"The {loop} first differs at step {step}" + (
            f" of its run number {call}" if call > 1 else ""
        )
        if key not in found.states or key not in wanted.states:
            return f"{place}, which only the {'compiled loop' if key in found.states else 'reference'} takes."
        for path, value in wanted.states[key].items():
            if path in found.states[key] and (how := differ(found.states[key][path], value)):
                return f"{place}: {path} {how}."
    return None
