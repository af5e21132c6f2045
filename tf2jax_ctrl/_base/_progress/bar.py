"""A bar's settings, and which bar a loop gets."""

import dataclasses
import operator
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._base._progress.renderers import Style

DEFAULT_COUNT = 20
Describe = Callable[[dict[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class Caption:
    """A format string, and how to fill it from a flat list of values."""

    template: str
    structure: _nest.Structure

    def fill(self, values: list[Any]) -> str:
        """The text for these NumPy values."""
        fields = self.structure.unflatten([value.item() if value.ndim == 0 else value for value in values])
        try:
            if isinstance(fields, Mapping):
                return self.template.format(**fields)
            return self.template.format(*(fields if isinstance(fields, tuple | list) else [fields]))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"ProgressBar: desc's format {self.template!r} does not fit what its function returns "
                f"({error!r}). Return a scalar or a tuple for {{}} fields, or a dict for named ones."
            ) from None


class ProgressBar:
    """Shows how far a loop has come. Pass it as `progress=`, or use it as a context manager.

    As a context manager it covers the outermost loops that this thread runs or traces in the block.
    It holds settings only, so one bar serves any number of loops, calls and threads.

    Args:
        freq: Steps between updates.
        count: The most updates over the loop's bound; 20 by default. With no bound, the interval
            grows with the steps done, to `12 / count` of them.
        desc: A label, or `(format, function)`. The function gets `{"i", "carry", "y"}`: the steps done,
            the loop's state and the last step's output. It returns a value, a tuple or a dict for the
            format, and is traced with the loop.
        tqdm_type: "auto", "std" or "notebook".
        per_lane: Under `vmap`, a bar for each lane instead of one for all.
        **tqdm_options: Passed to tqdm. Plain lines honour `file`, `disable`, `unit` and `ascii`.
    """

    def __init__(
        self,
        freq: int | None = None,
        count: int | None = None,
        desc: str | tuple[str, Describe] | None = None,
        tqdm_type: str = "auto",
        *,
        per_lane: bool = False,
        **tqdm_options: Any,
    ) -> None:
        if freq is not None and count is not None:
            raise ValueError("ProgressBar: freq and count both set how often it updates. Pass one of them.")
        self.freq, self.count = _at_least_one("freq", freq), _at_least_one("count", count)
        self._template, self._describe = _split_desc(desc)
        label = "" if self._describe else self._template
        self._style = Style(label, tqdm_type, bool(per_lane), tqdm_options)

    def _interval(self, total: Any, done: Any) -> Any:
        """Steps until the next update, or less than 1 for the very next. The arguments may be traced."""
        if self.freq is not None:
            return self.freq
        count = self.count or DEFAULT_COUNT
        return done * 12 // count if total is None else (total - 1) // count + 1

    def _caption(self, done: Any, state: Callable[[], dict[str, Any]]) -> tuple[Caption | None, list[Any]]:
        """What `desc` shows after `done` steps."""
        if self._describe is None:
            return None, []
        with inside_loop():
            values, structure = _nest.flatten(self._describe({"i": done, **state()}))
        return Caption(self._template, structure), values

    def _key(self) -> Hashable:
        return self.freq, self.count, self._template, self._describe, self._style

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProgressBar) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __enter__(self) -> Self:
        _scope.bars.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.bars.pop()


def _at_least_one(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if not isinstance(value, float) or value >= 1:
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"ProgressBar: {name} must be an integer, not {value!r}.") from None
    if not value >= 1:
        raise ValueError(f"ProgressBar: {name} must be 1 or more, not {value}.")
    return value


def _split_desc(desc: Any) -> tuple[str, Describe | None]:
    match desc:
        case None | str():
            return desc or "", None
        case (str(template), function) if callable(function):
            return template, function
    raise TypeError(
        f"ProgressBar: desc must be a string or a pair of a format and a function, such as "
        f'("loss {{:.3f}}", lambda step: step["y"]), not {desc!r}.'
    )


class _Scope(threading.local):
    def __init__(self) -> None:
        self.bars: list[ProgressBar | None] = [None]


_scope = _Scope()


class inside_loop:
    """Hides the ambient bar while a loop's body runs or is traced."""

    def __enter__(self) -> None:
        _scope.bars.append(None)

    def __exit__(self, *exception: object) -> None:
        _scope.bars.pop()


def ambient() -> ProgressBar | None:
    """The bar that a loop with no `progress=` would get here. Bars with equal settings are equal."""
    return _scope.bars[-1]


def resolve(progress: Any) -> ProgressBar | None:
    """The bar that a loop's `progress` argument asks for."""
    if progress is None or progress is False:
        bar = ambient() if progress is None else None
    elif progress is True:
        bar = ProgressBar()
    elif isinstance(progress, ProgressBar):
        bar = progress
    else:
        raise TypeError(f"progress must be a ProgressBar(...), True, False or None, not {progress!r}.")
    return None if bar is None or bar._style.options.get("disable") else bar
