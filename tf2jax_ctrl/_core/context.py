"""What this thread is in the middle of: a trace, a `tf.function`, a tape."""

import contextlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, Unpack

from tf2jax_ctrl._base import _config, _errors

if TYPE_CHECKING:
    from tf2jax_ctrl._core.cells import Cell
    from tf2jax_ctrl._core.op import Taped
    from tf2jax_ctrl._core.replicas import Scope
    from tf2jax_ctrl._core.tensor import Tensor
    from tf2jax_ctrl._core.variable import Variable
    from tf2jax_ctrl._graph.builder import GraphBuilder
    from tf2jax_ctrl._library.distribute.group import Replica
    from tf2jax_ctrl._program.function.directives import Feature
    from tf2jax_ctrl._runtime.executor import Executor
    from tf2jax_ctrl._runtime.frame import Frame
    from tf2jax_ctrl._tools.diagnose.observer import Observer

Function = Callable[..., Any]
# From a random op's kind, its seed and the number of elements that it draws, to its stream.
StreamSource = Callable[[Hashable, int | None, int], "Tensor"]


class Recorder(Protocol):
    """Whatever sees each op that runs: a tape, a forward accumulator, or a log."""

    _runs_ops: bool  # `_record` runs ops of its own

    def _record(self, node: "Taped", /) -> None: ...

    def _tracks(self, value: Any, /) -> bool: ...

    def _lose(self, tensor: "Tensor", /) -> None:
        """Notes that a tensor went into plain JAX code."""


class Context(threading.local):
    trace: "Frame | GraphBuilder | None" = None  # of the function being traced
    graph: "GraphBuilder | None" = None  # where ops are being recorded
    recorders: tuple[Recorder, ...] = ()  # outermost first
    in_function: bool = False  # inside tf.function, compiled or not
    jit_compile: bool = False  # in the Python of a tf.function that has that option, or that such a one calls
    executor: "Executor | None" = None  # runs the bodies and branches of a graph that is running in segments
    shape_checks: list[_errors.DynamicShapeError] | None = (
        None  # graph breaks that compiled code finds as it runs
    )
    streams: dict[Hashable, Any] | None = None  # the positions of the seeded random ops that Python runs
    own_streams: StreamSource | None = None  # in a function of a dataset's elements
    features: "tuple[Feature, ...]" = ()  # AutoGraph's optional conversions
    keep_origins: bool = False  # concrete tensors remember their op too, for tf.gradients
    journal: "dict[Cell, Any] | None" = None  # what each cell held before a block wrote to it
    created: "list[Variable] | None" = None  # the Variables made by the running tf.function
    creators: tuple[Function, ...] = ()  # those of `tf.variable_creator_scope`, outermost first
    depth: int = (
        0  # of the graph's loops and Python calls that are running, out of which gradients come dense
    )
    on_mesh: bool = False  # in the lanes of a pfor that is split over devices
    distribution: "Scope | None" = None  # of a tf.distribute strategy
    replica: "Replica | None" = None  # the one whose ops are running, or being compiled
    leaves_host: bool = False  # `tf.device` has named another device, so NumPy takes no op
    loose_shapes: bool = False  # TensorFlow would not know every shape here, so loop state may change its own
    convert: Callable[[Function], Function] | None = None  # AutoGraph's converter, while it is on
    observer: "Observer | None" = None  # `explain` or `verify`, which loops report to
    name_scope: str = ""  # empty, or ends with a slash
    runtime_checks: bool | None = None  # under the user's own jax.jit, each check raises, or none is made
    failures: tuple[Any, list[Any]] | None = None  # a JAX trace, and what `as_jax` has gathered in it


class Settings(TypedDict, total=False):
    """The fields of `Context`, for a type checker. A test keeps the two alike."""

    trace: "Frame | GraphBuilder | None"
    graph: "GraphBuilder | None"
    recorders: tuple[Recorder, ...]
    in_function: bool
    jit_compile: bool
    executor: "Executor | None"
    shape_checks: list[_errors.DynamicShapeError] | None
    streams: dict[Hashable, Any] | None
    own_streams: StreamSource | None
    features: "tuple[Feature, ...]"
    keep_origins: bool
    journal: "dict[Cell, Any] | None"
    created: "list[Variable] | None"
    creators: tuple[Function, ...]
    depth: int
    on_mesh: bool
    distribution: "Scope | None"
    replica: "Replica | None"
    leaves_host: bool
    loose_shapes: bool
    convert: Callable[[Function], Function] | None
    observer: "Observer | None"
    name_scope: str
    runtime_checks: bool | None
    failures: tuple[Any, list[Any]] | None


context = Context()


class setting:
    """Sets fields of the context for a block. A class costs a third of what a generator does."""

    def __init__(self, **values: Unpack[Settings]) -> None:
        self._values = values

    def __enter__(self) -> None:
        self._previous = {name: getattr(context, name) for name in self._values}
        vars(context).update(self._values)

    def __exit__(self, *exception: object) -> None:
        vars(context).update(self._previous)


class Reusable:
    """A block that can be entered again, as TensorFlow's can. `make` gives one that cannot."""

    def __init__(self, make: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._make, self._open = make, list[contextlib.AbstractContextManager[Any]]()

    def __enter__(self) -> Any:
        value = (block := self._make()).__enter__()
        self._open.append(block)
        return value

    def __exit__(self, *exception: Any) -> None:
        self._open.pop().__exit__(None, None, None)


class Runtime(Protocol):
    """What `jax_runtime` offers, for code that must not import JAX before it is needed."""

    EAGER: Any
    jax: Any
    jnp: Any
    alarm: Any
    callbacks: Any
    evaluating: Any
    trace_state: Any

    def transforming(self) -> bool: ...
    def is_narrowed(self) -> bool: ...
    def wide(self, fn: Function) -> Function: ...
    def staging(self) -> bool: ...
    def on_cpu(self) -> bool: ...
    def eager_on_cpu(self) -> bool: ...
    def restart(self) -> None: ...
    def is_on_replicas(self, array: Any) -> bool: ...
    def is_from_replicas(self, array: Any) -> bool: ...
    def on_one_mesh(self, run: Any, values: Any, error: Exception) -> Any: ...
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


def graph_being_recorded() -> "GraphBuilder":
    """For code that is reached only while there is one."""
    assert context.graph is not None
    return context.graph


def tracing() -> bool:
    """Whether ops are being traced, by this package or by one of JAX's transformations."""
    return _config.on_jax() and (context.trace is not None or runtime().transforming())


def can_run_op_by_op() -> bool:
    """Whether code that cannot be compiled may run step by step instead."""
    return context.trace is None and not (tracing() and runtime().staging())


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
    return (_GraphArgumentError if context.in_function else _errors.InvalidArgumentError)(None, None, message)


def invalid_dtype(message: str) -> Exception:
    """The error for a bad dtype, likewise."""
    return TypeError(message) if context.in_function else _errors.InvalidArgumentError(None, None, message)


def converted(fn: Function) -> Function:
    """`fn` as AutoGraph has it, where that is on."""
    return fn if context.convert is None else context.convert(fn)


@contextlib.contextmanager
def as_users_code() -> Iterator[None]:
    """A block of the user's own Python, which a node of a graph may have called."""
    outer, _errors.running.instruction = _errors.running.instruction, None
    try:
        yield
    finally:
        _errors.running.instruction = outer


@contextlib.contextmanager
def outside_traces() -> Iterator[None]:
    """Runs the block eagerly and unrecorded, whatever is being traced."""
    untraced = setting(
        trace=None,
        graph=None,
        recorders=(),
        in_function=False,
        executor=None,
        journal=None,
        created=None,
        keep_origins=False,
        own_streams=None,
    )
    with untraced, as_users_code(), runtime().evaluating() if _config.on_jax() else contextlib.nullcontext():
        yield
