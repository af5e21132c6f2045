"""Runs a while loop as compiled code, but for the few steps at which a shape differs.

Compiled code that meets such a step fails and changes nothing, and does not tell which step it was. So the
loop goes in strides, which double while they succeed. Once one fails, halving finds the step, and the host
takes it. The distance is remembered, since the next epoch is likely to have its short batch there too.
"""

import sys
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._program.control.recorded import Cost

# From the values of the loop's uses and the most steps to take, to its results, or None if it fails.
Compiled = Callable[[list[Any], int], list[Any] | None]

_LONGEST = 1 << 24
_LEAST_DISTANCE = 8  # between odd steps, on average, for strides to repay themselves


class Strides:
    def __init__(self, loop: Cost) -> None:
        self._loop, self._distance = loop, 0
        self.repay = True

    def run(self, values: list[Any], compiled: Compiled) -> list[Any]:
        """The loop's results."""
        advance, resumed = self._loop.advance, self._loop.resumed
        assert advance and resumed
        stride, credit = self._distance or 1, 2 * _LEAST_DISTANCE
        clean = suspects = 0  # the steps since the last odd one, and those ahead of which one is odd
        outputs, rest = advance(values, 0)
        while rest is not None:
            if not self.repay:
                return advance(rest, sys.maxsize)[0]
            if suspects == 1:
                outputs, rest = advance(rest, 1)
                credit += clean - _LEAST_DISTANCE
                self.repay, self._distance = credit >= 0, min(clean, _LONGEST)
                stride, clean, suspects = self._distance or 1, 0, 0
            elif (found := compiled(rest, stride)) is None:
                stride, suspects = stride // 2, stride
            else:
                outputs, rest = advance(resumed(rest, found, stride), 0)
                clean, suspects = clean + stride, max(suspects - stride, 0)
                longer = 1 if clean == self._distance else min(2 * stride, _LONGEST)
                stride = suspects // 2 if suspects else longer
        return outputs
