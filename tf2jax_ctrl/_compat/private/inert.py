"""Stand-ins for private names that have no effect on results: documentation, counters and v1's hooks."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def nothing(*args: Any, **kwargs: Any) -> None:
    return None


def itself(value: T) -> T:
    return value


def decorator(*args: Any, **kwargs: Any) -> Callable[[T], T]:
    return itself


def block(*args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


class Gauge:
    """A usage counter that nothing collects."""

    __init__ = set = increase_by = nothing

    def get_cell(self, *labels: str) -> "Gauge":
        return self
