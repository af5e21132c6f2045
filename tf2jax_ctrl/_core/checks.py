"""Checks on values. Compiled code notes the first failure in a cell, and raises when the call returns.

It cannot stop at the failing op, so it drops each write that comes after it, and any while loop ends.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, outside_traces, runtime, setting
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.op import calculus
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace


class _Check(NamedTuple):
    error: type[Exception]
    message: str
    site: _errors.Site | None

    def fail(self, detail: Any) -> Exception:
        message = self.message.replace("{detail}", str(int(detail)))
        if issubclass(self.error, _errors.DynamicShapeError):
            error = self.error(message, self.site)
            error.iterations = int(detail)
            return error
        message += f" (at {self.site})" if self.site else ""
        return (
            self.error(None, None, message)
            if issubclass(self.error, _errors.OpError)
            else self.error(message)
        )


# A check keeps its number for good, so that tracing it again gives the same jaxpr. 0 means no failure.
# An odd number is no fault of the program: the shapes are not those that the code was compiled for.
_checks: list[_Check] = []
_codes: dict[_Check, int] = {}
_lock = threading.Lock()


def _code(check: _Check) -> int:
    with _lock:
        if check not in _codes:
            _checks.append(check)
            _codes[check] = 2 * len(_checks) + issubclass(check.error, _errors.DynamicShapeError)
        return _codes[check]


def raise_if_failed(failure: Array, live: Any = True) -> None:
    code, detail = np.asarray(failure).tolist()
    if code > 0 and live:
        raise _checks[code // 2 - 1].fail(detail)


def raise_if_shapes_differ(failure: Array) -> None:
    """Such a call is run again in another way, so this must come before any of its writes."""
    if int(np.asarray(failure)[0]) % 2:
        raise_if_failed(failure)


def _first_failure(xp: Namespace, failures: Array) -> Array:
    return failures[xp.argmax(failures[:, 0] != 0)]


class _FailureCell(Cell):
    """The number of the first check that failed, or -1 if checks are off, and one integer for its message."""

    merge = staticmethod(_first_failure)
    is_gated = False

    def read(self) -> Tensor:
        # A failure that is dropped must not be noted either, or it would cut loops short.
        if context.runtime_checks is False and not self.writable() and runtime().staging():
            return Tensor(np.array([-1, 0], np.int32))
        return super().read()

    def write(self, tensor: Tensor) -> None:
        if context.trace is not None and self.writable():
            return super().write(tensor)
        if not tensor._traced:
            return raise_if_failed(tensor._value)
        failure, live, gathering = tensor._value, calculus().gate.current(), context.failures
        # Under jax.grad or jax.vmap alone, a callback is just a call.
        if context.runtime_checks or not runtime().staging():
            runtime().jax.debug.callback(raise_if_failed, failure, live)
        elif context.runtime_checks is None:
            failure = failure if live is True else failure * live
            if gathering is not None and gathering[0] == runtime().trace_state():
                gathering[1].append(failure)
            else:
                runtime().alarm.announce(failure, raise_if_failed)
        return None


with outside_traces():
    FAILURE = _FailureCell(np.zeros(2, np.int32), "the failed check")


@contextlib.contextmanager
def runtime_checks(enabled: bool = True) -> Iterator[None]:
    """Chooses what assertions and index checks do in code that the block traces under your own `jax.jit`.

    If `enabled`, each raises from a callback of its own, also under `vmap`. That is slow, and `jax.export`
    refuses it. Otherwise they are dropped, and an index out of range reads a valid element.
    """
    with setting(runtime_checks=bool(enabled)):
        yield


def _is_clean(xp: Namespace, failure: Array) -> Array:
    return failure[0] <= 0


def no_failure_yet() -> Tensor | None:
    """In compiled code where a check may have failed, whether none has."""
    if context.trace is None or not context.trace.may_have_failed():
        return None
    return apply(_is_clean, FAILURE.read())


def _with_iterations(xp: Namespace, failure: Array, count: Array) -> Array:
    return xp.where(failure[0] % 2 == 1, xp.stack([failure[0], count]), failure)


def note_iterations(count: Tensor) -> None:
    """If a compiled loop has met other shapes, has the error say how many iterations it had begun."""
    if context.trace is not None and context.trace.has_written(FAILURE):
        FAILURE.write(apply(_with_iterations, FAILURE.read(), count))


def _note(xp: Namespace, failure: Array, ok: Array, detail: Array, *, code: int) -> Array:
    new = xp.stack([xp.asarray(code, np.int32), detail.astype(np.int32)])
    return xp.where(xp.all(ok) | (failure[0] != 0), failure, new)


def check(
    ok: Tensor,
    message: str,
    detail: Tensor | None = None,
    error: type[Exception] = _errors.InvalidArgumentError,
) -> None:
    """Raises `error` unless all of `ok` is true: at once, or when the compiled call returns.

    The integer scalar `detail` fills `{detail}` in the message. In compiled code the ops after a failed
    check still run, so they must be safe on bad values.
    With DynamicShapeError as the error, `tf.function` has a graph break there.
    """
    if ok._known and origins.evaluate(ok).all():
        return
    detail = Tensor(np.zeros((), np.int32)) if detail is None else detail
    if (graph := context.graph) is not None and graph.is_current():
        if error is _errors.DynamicShapeError:
            raise _errors.DynamicShapeError(message)
        return graph.check(ok=ok, message=message, detail=detail, error=error)
    if context.trace is None and not ok._traced:
        raise _Check(error, message, _errors.user_site() if _errors.running.instruction else None).fail(
            detail
        )
    if error is _errors.DynamicShapeError and context.shape_checks is not None:
        context.shape_checks.append(_errors.DynamicShapeError(message))
    code = _code(_Check(error, message, _errors.user_site()))
    FAILURE.write(apply(_note, FAILURE.read(), ok, detail, code=code))


def _in_range(xp: Namespace, indices: Array, *, low: int, high: int) -> tuple[Array, Array]:
    limits = np.iinfo(indices.dtype)
    ok = (indices >= max(low, limits.min)) & (indices <= min(high - 1, limits.max)) if high > low else False
    ok = xp.broadcast_to(ok, indices.shape)
    return ok, indices.ravel()[xp.argmin(ok.ravel())] if indices.ndim else indices


def check_indices(
    op: str, indices: Tensor, high: int, low: int = 0, error: type[Exception] = _errors.InvalidArgumentError
) -> None:
    """Checks that every index is in `[low, high)`."""
    known = indices._value
    if type(known) is np.ndarray and known.size and low <= known.min() and known.max() < high:
        return
    if known.size:
        ok, first_bad = apply_many(_in_range, indices, low=low, high=high)
        check(ok, f"{op}: index {{detail}} is not in [{low}, {high}).", first_bad, error)
