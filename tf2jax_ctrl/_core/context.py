"""What this thread is in the middle of: a trace, a `tf.function`, a tape."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

from tf2jax_ctrl._base import _config, _errors

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph
    from tf2jax_ctrl._runtime.frame import Frame


class Context(threading.local):
    frame: "Frame | Graph | None" = None  # of the function being traced
    recording: "Graph | None" = None  # where ops are being recorded
    recorders: tuple[Any, ...] = ()  # tapes and forward accumulators, outermost first
    graph = False  # inside tf.function, compiled or not
    jit_compile = False  # in the Python of a tf.function that has that option, or that such a one calls
    hosting: Any = None  # runs the bodies and branches of a graph that is running in parts
    doubts: list[_errors.DynamicShapeError] | None = None  # cuts that compiled code finds only as it runs
    streams: dict[Any, Any] | None = None  # the positions of the seeded random ops of the running tf.function
    own_streams: Any = None  # gives the random ops their streams, in a function of a dataset's elements
    features: tuple[Any, ...] = ()  # AutoGraph's optional conversions
    room: Any = None  # for growing TensorArrays, where the call being traced can be tried again with more
    keep_origins = False  # concrete tensors remember their op too, for tf.gradients
    journal: Any = None  # what each cell held before the running call wrote to it
    created: list[Any] | None = None  # the Variables made by the running tf.function
    creators: tuple[Any, ...] = ()  # those of `tf.variable_creator_scope`, outermost first
    on_mesh = False  # in the lanes of a pfor that is split over devices
    loose_shapes = False  # TensorFlow would not know every shape here, so loop variables may change theirs
    convert: Any = None  # AutoGraph's converter for functions, while it is on
    observer: Any = None  # `explain` or `verify`, which loops report to
    name_scope = ""  # empty, or ends with a slash
    runtime_checks = False  # checks raise from callbacks under the user's own jax.jit


context = Context()


class setting:
    """Sets fields of the context for a block. A class costs a third of what a generator does."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __enter__(self) -> None:
        self._previous = {name: getattr(context, name) for name in self._values}
        vars(context).update(self._values)

    def __exit__(self, *exception: object) -> None:
        vars(context).update(self._previous)


class Runtime(Protocol):
    """What `jax_runtime` offers, for code that must not import JAX before it is needed."""

    EAGER: Any
    jax: Any
    jnp: Any
    evaluating: Any
    trace_state: Any

    def transforming(self) -> bool: ...
    def staging(self) -> bool: ...
    def on_cpu(self) -> bool: ...
    def eager_on_cpu(self) -> bool: ...
    def is_plain(self, array: Any) -> bool: ...
    def is_tracer(self, value: Any) -> bool: ...
    def peek(self, tracer: Any) -> Any: ...
    def to_jax(self, value: Any) -> Any: ...
    def to_device(self, value: Any) -> Any: ...


def runtime() -> Runtime:
    """The module that touches JAX, loaded on first use."""
    try:
        return sys.modules["tf2jax_ctrl._core.jax_runtime"]
    except KeyError:
        from tf2jax_ctrl._core import jax_runtime

        return jax_runtime


def graph_being_recorded() -> "Graph":
    """For code that is reached only while there is one."""
    assert context.recording is not None
    return context.recording


def tracing() -> bool:
    """Whether ops are being traced, by this package or by one of JAX's transformations."""
    return _config.on_jax() and (context.frame is not None or runtime().transforming())


def can_run_op_by_op() -> bool:
    """Whether code that cannot be compiled may run step by step instead."""
    return context.frame is None and not (tracing() and runtime().staging())


@_errors.shown_as_base
class NeedsJaxError(NotImplementedError):
    """The NumPy backend was asked for a derivative."""


def require_jax(what: str) -> None:
    """Refuses `what` on the NumPy backend."""
    if not _config.on_jax():
        raise NeedsJaxError(
            f"{what} needs JAX, and this thread runs on NumPy. Set JAX_MODE=1, or call it under "
            'tf2jax_ctrl.use_backend("jax").'
        )


@_errors.shown_as_base
class _GraphArgumentError(_errors.InvalidArgumentError, ValueError):
    """TensorFlow raises ValueError where its shape inference sees the fault, else the other."""


def invalid_argument(message: str) -> Exception:
    """The error for a bad shape or option: TensorFlow raises another class while it builds a graph."""
    return (_GraphArgumentError if context.graph else _errors.InvalidArgumentError)(None, None, message)


def invalid_dtype(message: str) -> Exception:
    """The error for a bad dtype, likewise."""
    return TypeError(message) if context.graph else _errors.InvalidArgumentError(None, None, message)


@contextlib.contextmanager
def as_users_code() -> Iterator[None]:
    """A block of the user's own Python, which a step of a graph may have called."""
    outer, _errors.running.step = _errors.running.step, None
    try:
        yield
    finally:
        _errors.running.step = outer


@contextlib.contextmanager
def outside_traces() -> Iterator[None]:
    """Runs the block eagerly and unrecorded, whatever is being traced."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(setting(frame=None, recording=None, recorders=(), graph=False, hosting=None))
        stack.enter_context(as_users_code())
        stack.enter_context(
            setting(journal=None, created=None, room=None, keep_origins=False, own_streams=None)
        )
        if _config.on_jax():
            stack.enter_context(runtime().evaluating())
        yield
