"""Tracebacks that show the user's frames, and not this package's.

An entry point catches an error, calls `hide_own_frames`, and raises it again with a bare `raise`, which adds
no frame. A call that succeeds pays nothing.
"""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from tf2jax_ctrl._base import _errors

F = TypeVar("F", bound=Callable[..., Any])

# What this package raises on purpose. Anything else from inside it may be its own fault, and is shown whole.
_DELIBERATE = (_errors.OpError, _errors.DynamicShapeError, ValueError, TypeError, RuntimeError, ImportError)
_switch = {"on": True}


def enable_traceback_filtering() -> None:
    """Leaves this package's frames, and JAX's below them, out of tracebacks. That is the default."""
    _switch["on"] = True


def disable_traceback_filtering() -> None:
    """Shows every frame."""
    _switch["on"] = False


def is_traceback_filtering_enabled() -> bool:
    return _switch["on"]


def _entries(trace: types.TracebackType | None) -> Iterator[types.TracebackType]:
    while trace is not None:
        yield trace
        trace = trace.tb_next


def _users(trace: types.TracebackType | None) -> Iterator[types.TracebackType]:
    """All but our frames, and those of the libraries that we called."""
    inside = False
    for entry in _entries(trace):
        inside = _errors.is_own(entry.tb_frame) or (inside and _errors.is_plumbing(entry.tb_frame))
        if not inside:
            yield entry


def hide_own_frames(error: BaseException) -> None:
    """Takes our frames out of the traceback of `error`, and out of those of the errors that led to it."""
    entries = list(_entries(error.__traceback__))
    if not (_switch["on"] and entries):
        return
    kept = list(_users(entries[0]))
    if not (isinstance(error, _DELIBERATE) or entries[-1] in kept):
        return
    trace = None
    for entry in reversed(kept):
        trace = types.TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = trace
    if notes := getattr(error, "__notes__", None):  # JAX's own switch would not bring the frames back
        notes[:] = [note for note in notes if "JAX_TRACEBACK_FILTERING" not in note]
    earlier = error.__cause__ or error.__context__
    if earlier is not None and earlier.__traceback__ is not None and len(kept) < len(entries):
        if any(_users(earlier.__traceback__)):
            hide_own_frames(earlier)
        else:
            error.__cause__ = None  # it only shows how we came to the message


def filtered(fn: F) -> F:
    """Makes `fn` an entry point. The decorators of ops do that already."""

    @functools.wraps(fn)
    def entry(*args: Any, **kwargs: Any) -> Any:
        try:
            return fn(*args, **kwargs)
        except Exception as error:
            hide_own_frames(error)
            raise

    return cast(F, entry)
