"""One bar on the screen: through tqdm on a terminal or in a notebook, and as plain lines elsewhere."""

import codecs
import contextlib
import dataclasses
import importlib
import inspect
import sys
import time
from typing import Any, Protocol

_TQDM_TYPES = ("auto", "std", "notebook")
_SET_BY_THE_LOOP = ("iterable", "total", "initial")
_WIDTH = 20


class Renderer(Protocol):
    def show(self, done: int, label: str, note: str) -> None:
        """Moves the bar to `done` steps, with text before and after it."""

    def close(self, keep: bool = True) -> None:
        """Leaves the bar as it stands, or with `keep` false leaves no more of it than it must."""


@dataclasses.dataclass(frozen=True)
class Style:
    """How bars look and where they go."""

    label: str
    tqdm_type: str
    per_lane: bool
    options: dict[str, Any] = dataclasses.field(hash=False)

    def __post_init__(self) -> None:
        if self.tqdm_type not in _TQDM_TYPES:
            raise ValueError(f"ProgressBar: tqdm_type must be one of {_TQDM_TYPES}, not {self.tqdm_type!r}.")
        for name in self.options:
            if name in _SET_BY_THE_LOOP:
                raise ValueError(f"ProgressBar: the loop sets tqdm's {name!r}. Leave it out.")
            if (tqdm := _tqdm("std")) and name not in {
                *inspect.signature(tqdm.__init__).parameters,
                "display",
            }:
                raise TypeError(f"ProgressBar: {name!r} is an option of neither ProgressBar nor tqdm.")

    def open(self, total: int | None, label: str, start: float) -> Renderer:
        """A new bar at zero, for a loop that began at the `time.time()` of `start`."""
        stream = self.options.get("file") or sys.stderr
        in_notebook = "ipykernel" in sys.modules and "file" not in self.options
        if self.tqdm_type == "notebook" or (self.tqdm_type == "auto" and in_notebook):
            with contextlib.suppress(ImportError):  # tqdm is there, but ipywidgets is not
                if tqdm := _tqdm(self.tqdm_type):
                    return _Tqdm(tqdm(total=total, desc=label, **self.options), start)
        if (in_notebook or _is_terminal(stream)) and (tqdm := _tqdm("std")):
            options = {name: value for name, value in self.options.items() if name != "display"}
            return _Tqdm(tqdm(total=total, desc=label, **{"miniters": 0, **options}), start)
        return _Lines(stream, total, label, start, self.options)


def _tqdm(kind: str) -> Any:
    try:
        return importlib.import_module("tqdm") and importlib.import_module(f"tqdm.{kind}").tqdm
    except ImportError:
        return None


def _is_terminal(stream: Any) -> bool:
    try:
        return stream.isatty()
    except (AttributeError, ValueError):
        return False


class _Tqdm:
    def __init__(self, bar: Any, start: float) -> None:
        self._bar = bar
        bar.start_t = bar.last_print_t = start

    def show(self, done: int, label: str, note: str) -> None:
        self._bar.set_description_str(label, refresh=False)
        if note:
            self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self, keep: bool = True) -> None:
        if not keep:
            self._bar.leave = False
        self._bar.close()


class _Lines:
    """A whole line for each update, which suits a log."""

    def __init__(self, stream: Any, total: int | None, label: str, start: float, options: dict) -> None:
        self._stream, self._total, self._unit = stream, total, options.get("unit", "it")
        encoding = getattr(stream, "encoding", None)
        self._ascii = options.get("ascii") or not (
            isinstance(encoding, str) and codecs.lookup(encoding).name == "utf-8"
        )
        self._start = start
        self._shown: tuple[int, str, str] | None = None
        self._label = label

    def show(self, done: int, label: str, note: str) -> None:
        if self._shown == (done, label, note):
            return
        self._shown = done, label, note
        line = (f"{label}: " if label else "") + self._meter(done, note)
        if self._ascii:
            line = line.encode("ascii", "backslashreplace").decode()
        # A closed or full stream must not cost the loop its result.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            self._stream.write(line + "\n")
            self._stream.flush()

    def _meter(self, done: int, note: str) -> str:
        elapsed = max(time.time() - self._start, 1e-9)
        rate = done / elapsed
        speed = f"{rate:.2f}{self._unit}/s" if rate >= 1 or not done else f"{1 / rate:.2f}s/{self._unit}"
        tail = f"{speed}, {note}" if note else speed
        if self._total is None:
            return f"{done}{self._unit} [{_clock(elapsed)}, {tail}]"
        percent = 100 * done // self._total if self._total else 100
        filled = ("#" if self._ascii else "█") * (_WIDTH * percent // 100)
        left = _clock((self._total - done) / rate) if done else "?"
        return f"{percent:3d}%|{filled:{_WIDTH}}| {done}/{self._total} [{_clock(elapsed)}<{left}, {tail}]"

    def close(self, keep: bool = True) -> None:
        if keep and self._shown is None:
            self.show(0, self._label, "")


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02d}:{second:02d}" if hours else f"{minute:02d}:{second:02d}"
