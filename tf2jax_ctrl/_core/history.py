"""What `tf.gradients` walks back through on NumPy, where a function has no graph: the ops that it has run.

Keeping them costs memory, and few functions need them. So a function keeps them on its first call, up to a
limit, and from then on only if it asked for them. One that asks too late is run again.
"""

import contextlib
import dataclasses
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._errors import shown_as_base
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.op import Node

T = TypeVar("T")

_MOST_BYTES, _NODE_BYTES = 1 << 28, 1 << 10
_asks: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


@shown_as_base
class HistoryNeeded(RuntimeError):
    """`tf.gradients` was called where no history is kept."""


@dataclasses.dataclass
class Fence:
    """The earlier steps of a loop that is running. As in a graph, its body cannot look back into them."""

    start: int
    end: int


class History:
    """A recorder of every op."""

    _runs_ops = False

    def __init__(self, bounded: bool) -> None:
        self.count = self.questions = 0
        self._room = _MOST_BYTES if bounded else float("inf")
        self._makers: dict[int, tuple[int, Node]] = {}  # by the id of an output
        self._fences: list[Fence] = []

    @property
    def is_whole(self) -> bool:
        return self._room > 0

    def _record(self, node: Node) -> None:
        if self._room > 0 and (made := [t for t in node.outputs if t.dtype._differentiable]):
            self._makers.update({id(t): (self.count, node) for t in made})
            self.count += 1
            self._room -= _NODE_BYTES + sum(t._value.nbytes for t in made if not t._traced)
            if self._room <= 0:
                self._makers.clear()

    def _tracks(self, tensor: Any) -> bool:
        return False

    def _lose(self, tensor: Any) -> None:
        pass

    def behind(self, targets: Sequence[Any]) -> list[Node]:
        """The nodes that the targets come from, oldest first."""
        self.questions += 1
        found: dict[int, Node] = {}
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


def keeping(owner: Any, run: Callable[[], T]) -> T:
    """`run()`, with a history if the function `owner` may ask for one. It must undo its work if it fails."""
    asks, history = _asks.get(owner), current()
    with contextlib.suppress(HistoryNeeded):
        if history is None and asks is False:
            return run()
        recorders = context.recorders
        if history is None or asks:
            history = History(bounded=not asks)
            recorders = (history, *recorders)
        before = history.questions
        with setting(recorders=recorders):
            result = run()
        _asks[owner] = bool(asks) or history.questions > before
        return result
    if asks:
        raise HistoryNeeded("tf.gradients cannot see the ops of the function here. Use tf.GradientTape.")
    _asks[owner] = True
    message = "On NumPy this function runs again for its tf.gradients, with its Python side effects."
    warnings.warn_explicit(message, UserWarning, *_errors.user_site())
    return keeping(owner, run)
