"""Exception types: TensorFlow's own, and the few that this package adds."""

import importlib
import os
import sys
import sysconfig
import threading
import weakref
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from tf2jax_ctrl._runtime.interpreter import Instruction

E = TypeVar("E", bound=type[BaseException])

_PUBLIC = "tf2jax_ctrl.tf.errors"
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUMBING = ("jax", "jaxlib", "numpy", "malt")
_STDLIB = sysconfig.get_paths()["stdlib"]

# The code that AutoGraph could not convert, with the reason and the way out.
UNCONVERTED: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()


class Site(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_own(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def is_plumbing(frame: FrameType) -> bool:
    """Whether a frame belongs to what this package runs on."""
    file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
    return package in _PLUMBING or (
        package in sys.stdlib_module_names and file.startswith((_STDLIB, "<frozen"))
    )


class _Running(threading.local):
    instruction: "Instruction | None" = None  # for the node of a graph that this thread is running


running = _Running()


def user_site() -> Site:
    """The line that recorded the running node, or the innermost one on the stack that is the user's."""
    if running.instruction is not None:
        return running.instruction.site
    frame: Any = sys._getframe(1)
    while frame is not None:
        if not (is_own(frame) or is_plumbing(frame)):
            return Site(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Site("<unknown>", 0)


def advice_on_tracing() -> str:
    """What to do about Python that needs a traced value. AutoGraph may be on, but have passed it over."""
    frame: Any = sys._getframe(1)
    file = user_site().file
    while frame is not None:
        if (advice := UNCONVERTED.get(frame.f_code)) and frame.f_code.co_filename == file:
            return advice
        frame = frame.f_back
    return (
        "Use tf ops such as tf.cond and tf.while_loop, or put the code under tf.function with AutoGraph on."
    )


def _rebuilt(module: str, name: str, args: tuple[Any, ...]) -> BaseException:
    return getattr(importlib.import_module(module), name)(*args)


def shown_as_base(cls: E) -> E:
    """Gives a private exception class the name of its first public base, which is what a user would catch."""
    home = cls.__module__, cls.__qualname__
    base = next(c for c in cls.__mro__[1:] if c.__module__ in ("builtins", _PUBLIC))
    cls.__module__, cls.__name__, cls.__qualname__ = base.__module__, base.__name__, base.__qualname__
    setattr(cls, "__reduce__", lambda self: (_rebuilt, (*home, self.args), vars(self)))  # noqa: B010
    return cls


class DynamicShapeError(Exception):
    """A shape depends on data, so the code cannot be compiled. `tf.function` has a graph break there.

    It is no ValueError or TypeError, which libraries catch and carry on from.
    """

    __module__ = "tf2jax_ctrl"
    iterations = 0  # how many a resumable loop had begun, where compiled code has found this as it ran

    def __init__(self, cause: str, site: Site | None = None) -> None:
        super().__init__(cause, site or user_site())
        self.cause: str = cause
        self.site: Site = self.args[1]

    def __str__(self) -> str:
        return (
            f"{self.site}: {self.cause}, and compiled code needs fixed shapes. Use a fixed size and a "
            "mask, or call it from a tf.function, outside jax.jit. A call into Python also needs "
            "jit_compile off."
        )


@shown_as_base
class BufferFullError(DynamicShapeError):
    """A compiled loop wrote past the capacity of a growing TensorArray."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked for the value of a tensor that is being traced."""


class InaccessibleTensorError(ValueError, TypeError):
    """A tensor was used outside the traced function or loop body that made it."""


class OpError(Exception):
    """The base of the errors that an op raises when it runs."""

    _code = 2

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message, *args)
        self.node_def, self.op, self.message = node_def, op, message
        self.error_code: int = args[0] if args and isinstance(args[0], int) else self._code

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError):
    """The operation was cancelled."""

    _code = 1


class UnknownError(OpError):
    """An error of no other kind."""

    _code = 2


class InvalidArgumentError(OpError):
    """An op was given a value that it cannot take, or an assertion failed."""

    _code = 3


@shown_as_base
class PrintsOnManyDevices(DynamicShapeError):
    """JAX keeps effects in order only on one device, so they must run on the host."""


class NotCompilableError(DynamicShapeError, InvalidArgumentError):
    """The same under `jit_compile=True`, with the class that TensorFlow's XLA raises."""

    def __init__(self, cause: str, site: Site) -> None:
        self.cause, self.site = cause, site
        InvalidArgumentError.__init__(self, None, None, str(self))
        self.args = cause, site


class DeadlineExceededError(OpError):
    """A deadline passed."""

    _code = 4


class NotFoundError(OpError):
    """Something that was asked for does not exist."""

    _code = 5


class AlreadyExistsError(OpError):
    """Something to be made exists already."""

    _code = 6


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    _code = 7


class ResourceExhaustedError(OpError):
    """There is not enough memory."""

    _code = 8


class FailedPreconditionError(OpError):
    """The program is not in the state that the op needs."""

    _code = 9


class AbortedError(OpError):
    """The operation was aborted."""

    _code = 10


class OutOfRangeError(OpError):
    """An index or a read went past the end."""

    _code = 11


class UnimplementedError(OpError):
    """The op does not support these arguments."""

    _code = 12


class InternalError(OpError):
    """An invariant is broken."""

    _code = 13


class UnavailableError(OpError):
    """The runtime cannot be reached."""

    _code = 14


class DataLossError(OpError):
    """Data is lost or corrupt."""

    _code = 15


class UnauthenticatedError(OpError):
    """The caller is not authenticated."""

    _code = 16


# Tracebacks and pickles name each class by its public home.
for _class in (OperatorNotAllowedInGraphError, OpError, *OpError.__subclasses__()):
    _class.__module__ = _PUBLIC
shown_as_base(NotCompilableError)
