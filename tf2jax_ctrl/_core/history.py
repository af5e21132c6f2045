"""What `tf.gradients` walks back through on NumPy, where a function has no graph: the ops that it has run.

Keeping them costs memory, and few functions need them. So a function keeps them on its first call of each
signature, up to a limit, and from then on only if it asked for them or its code names `gradients`.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, MutableMapping, Sequence
from typing import Any, TypeVar

from tf2jax_ctrl._base._errors import shown_as_base
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.op import Application

T = TypeVar("T")

_MOST_BYTES, _NODE_BYTES = 1 << 29, 1 << 10


@dataclasses.dataclass
class Fence:
    """The earlier iterations of a loop that is running.

    As in a graph, its body cannot look back into them.
    """

    start: int
    end: int


class History:
    """A recorder of every op."""

    _runs_ops = False

    def __init__(self, bounded: bool) -> None:
        self.count = self.questions = 0
        self._bytes_left = _MOST_BYTES if bounded else float("inf")
        self._makers: dict[int, tuple[int, Application]] = {}  # by the id of an output
        self._fences: list[Fence] = []

    @property
    def is_whole(self) -> bool:
        return self._bytes_left > 0

    def _record(self, node: Any) -> None:
        if self._bytes_left > 0 and (made := [t for t in node.outputs if t.dtype._differentiable]):
            self._makers.update({id(t): (self.count, node) for t in made})
            self.count += 1
            self._bytes_left -= _NODE_BYTES + sum(t._value.nbytes for t in made if not t._traced)
            if self._bytes_left <= 0:
                self._makers.clear()

    def _tracks(self, tensor: Any) -> bool:
        return False

    def _lose(self, tensor: Any) -> None:
        pass

    def behind(self, targets: Sequence[Any]) -> list[Application]:
        """The nodes that the targets come from, oldest first."""
        self.questions += 1
        found: dict[int, Application] = {}
        pending = list(targets)
        while pending:
            number, node = self._makers.get(id(pending.pop()), (-1, None))
            if node and number not in found and not any(f.start <= number < f.end for f in self._fences):
                found[number] = node
                pending += node.inputs
        return [found[number] for number in sorted(found)]

    @contextlib.contextmanager
    def fenced(self) -> Iterator[Fence]:
        self._fences.append(Fence(self.count, self.count))
        try:
            yield self._fences[-1]
        finally:
            self._fences.pop()


def current() -> History | None:
    """The history that has all that the running function has done, if there is one."""
    return next((r for r in context.recorders if type(r) is History and r.is_whole), None)


@shown_as_base
class NoHistoryError(RuntimeError):
    """`tf.gradients` was called where no whole history is kept."""


def required() -> History:
    if (history := current()) is None:
        raise NoHistoryError(
            f"On NumPy, tf.gradients sees a tf.function's first {_MOST_BYTES >> 20} MB of values. "
            "Use tf.GradientTape, or call the function again: it now keeps them all."
        )
    return history


def keeping(
    asks: MutableMapping[Hashable, bool], key: Hashable, run: Callable[[], T], may_ask: bool = False
) -> T:
    """`run()`, with a history if it may ask for one. `asks` remembers that for each signature."""
    has_asked, history, recorders = asks.get(key), current(), context.recorders
    try:
        if history is None and has_asked is False and not may_ask:
            return run()
        if history is None or has_asked:
            history = History(bounded=not has_asked)
            recorders = (history, *recorders)
        before = history.questions
        with setting(recorders=recorders):
            result = run()
    except NoHistoryError:
        asks[key] = True
        raise
    asks[key] = bool(has_asked) or history.questions > before
    return result
