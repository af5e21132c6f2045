"""What a backend supplies: four control-flow forms on flat lists of arrays.

The functions passed in may close over arrays and tracers. They return arrays of the right dtype and
shape: callers check that, and word the errors.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

Array = Any
Flat = list[Array]


class Backend(Protocol):
    def while_loop(
        self,
        cond: Callable[[Flat], Array],
        body: Callable[[Flat], Flat],
        init: Flat,
        bound: Array | None = None,
        healthy: Callable[[Flat], Array] | None = None,
    ) -> Flat:
        """Applies `body` while the scalar `cond` holds, at most `bound` times.

        `healthy` turns false once the result no longer matters, because a check has failed. A loop
        that might not end must stop then; one with a known trip count need not.
        """

    def scan(
        self,
        step: Callable[[Flat, Flat], tuple[Flat, Flat]],
        init: Flat,
        xs: Flat,
        length: int,
        reverse: bool = False,
    ) -> tuple[Flat, Flat]:
        """The last carry and the stacked outputs of `step(carry, x)`, aligned with `xs`."""

    def switch(self, index: Array, branches: Sequence[Callable[[], Flat]]) -> Flat:
        """The result of `branches[index]`. The int32 scalar `index` is in range."""

    def pfor(self, lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
        """The stacked results of `lane(x)` for each row of `xs`."""
