"""The bars of one run of a loop, from its first step to its last."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base._progress.bar import ProgressBar
from tf2jax_ctrl._base._progress.renderers import Renderer, Style

State = Callable[[], dict[str, Any]]


class Display:
    """One bar for all lanes, or one for each. A loop outside `vmap` has lanes of shape `()`."""

    def __init__(self, style: Style, total: np.ndarray | None, place: str = "") -> None:
        self._style, self._place, self._start = style, place, time.time()
        self._done = np.zeros((), np.int64)
        self._bars: dict[tuple[int, ...], Renderer | None] = {}  # None once closed
        self._total = total
        if not style.per_lane:
            self._bar((), self._join(style.label))

    def update(
        self,
        live: np.ndarray,
        done: np.ndarray,
        more: np.ndarray,
        label: Callable[[tuple[int, ...]], str] | None,
    ) -> None:
        """Takes each `live` lane's count, and whether it has `more` steps. Other lanes have stopped."""
        if not done.ndim and not self._style.per_lane:
            # The common case, without NumPy's overhead, which is most of the cost of an update.
            if bar := self._bars[()]:
                bar.show(int(done), self._join(label(()) if label else self._style.label), "")
            return
        known = self._done if self._done.shape == done.shape else 0
        self._done, running = np.where(live, done, known), live & more
        if self._total is not None and self._total.shape != done.shape:
            self._total = np.full(done.shape, self._total.max())
        if self._style.per_lane:
            lanes = list(np.ndindex(done.shape))
        else:
            furthest = np.where(live, done, -1).argmax()
            lanes = [tuple(int(i) for i in np.unravel_index(furthest, done.shape))]
        for lane in lanes:
            text = label(lane) if label and live[lane] else self._style.label
            if self._style.per_lane:
                self._show_lane(lane, text, bool(running[lane]))
            elif bar := self._bars[()]:
                note = f"{running.size - running.sum()}/{running.size} lanes done"
                bar.show(int(self._done.max()), self._join(text), note)

    def _show_lane(self, lane: tuple[int, ...], text: str, running: bool) -> None:
        label = self._join(f"lane {','.join(map(str, lane))}" if lane else "", text)
        if bar := self._bar(lane, label):
            bar.show(int(self._done[lane]), label, "")
            if not running:
                self._bars[lane] = None
                bar.close()

    def _bar(self, lane: tuple[int, ...], label: str) -> Renderer | None:
        if lane not in self._bars:
            total = None if self._total is None else max(int(np.max(self._total[lane])), 0)
            self._bars[lane] = self._style.open(total, label, self._start)
        return self._bars[lane]

    def _join(self, *parts: str) -> str:
        return " ".join(filter(None, (self._place, *parts)))

    def close(self, keep: bool = True) -> None:
        """Closes whatever is still open, and takes it off the screen unless `keep` is set."""
        if keep and not self._bars:
            self._bar((), self._join(self._style.label))
        for lane, bar in self._bars.items():
            self._bars[lane] = None
            if bar:
                bar.close(keep)


def track(
    bar: ProgressBar | None, total: int | None
) -> contextlib.AbstractContextManager[Callable[[State], None]]:
    """For a Python loop: gives the function to call after each step, with a way to get the loop's state."""
    return _UNTRACKED if bar is None else _track(bar, None if total is None else int(total))


_UNTRACKED = contextlib.nullcontext(lambda state: None)


@contextlib.contextmanager
def _track(bar: ProgressBar, total: int | None) -> Iterator[Callable[[State], None]]:
    limit, yes = None if total is None else np.asarray(total), np.asarray(True)
    display = Display(bar._style, limit)
    done, shown, due, text = 0, 0, max(bar._interval(total, 0), 1), bar._style.label
    latest: State = dict

    def show(state: State | None) -> None:
        nonlocal shown, text
        if state is not None:
            caption, values = bar._caption(done, state)
            text = caption.fill([np.asarray(value) for value in values]) if caption else text
        shown = done
        display.update(yes, np.asarray(done), yes, lambda lane: text)

    def step(state: State) -> None:
        nonlocal done, due, latest
        done, latest = done + 1, state
        if done == due:
            due += max(bar._interval(total, done), 1)
            show(state)

    try:
        yield step
        if shown < done:
            show(latest)
    except BaseException:
        if shown < done:
            show(None)
        display.close(keep=done > 0)
        raise
    display.close()
