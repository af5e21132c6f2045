"""Writers, and this thread's choice of writer, of step and of when to record.

As in TensorFlow, a graph keeps the choices that stood while it was recorded. A step or a condition that is
a Variable is read when the graph runs.
"""

import contextlib
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base._wire.protos import protobuf
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.replicas import Role, replicas_in_sync
from tf2jax_ctrl._core.scopes import name_scope
from tf2jax_ctrl._core.static import require_static, static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io.summaries.events import EVENTS, EventFile
from tf2jax_ctrl._library.io.tensor_protos import to_proto
from tf2jax_ctrl._ops.strings.common import bad_value, items, one_string, strings
from tf2jax_ctrl._program.control.conditionals import cond


class _Choices(threading.local):
    writer: "SummaryWriter | None" = None
    step: Any = None
    condition: Any = True
    tracing = False


_choices = _Choices()


@contextlib.contextmanager
def _choosing(**values: Any) -> Iterator[None]:
    previous = {name: getattr(_choices, name) for name in values}
    vars(_choices).update(values)
    try:
        yield
    finally:
        vars(_choices).update(previous)


class SummaryWriter:
    """Where summaries go. Make one with `create_file_writer` or `create_noop_writer`."""

    def __init__(self, file: EventFile | None = None) -> None:
        self._file, self._closed = file, False

    def _chosen(self, step: Any) -> dict[str, Any]:
        if self._file is None:
            return {}  # TensorFlow's no-op writer leaves the default as it is
        self.init()
        return {"writer": self} if step is None else {"writer": self, "step": step}

    def set_as_default(self, step: Any = None) -> None:
        """Sends this thread's summaries here from now on, and with `step` sets their default step."""
        vars(_choices).update(self._chosen(step))

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator["SummaryWriter"]:
        """The same, for a block."""
        with _choosing(**self._chosen(step)):
            yield self

    def init(self) -> None:
        """Checks that the writer is open."""
        if self._closed:
            raise RuntimeError("SummaryWriter is already closed. Make another with create_file_writer.")

    def flush(self) -> None:
        """Each summary is flushed as it is written, so there is nothing to do."""

    def close(self) -> None:
        if self._file is not None:
            on_host("close", self._close, [], [], stateful=True)

    def _close(self) -> list[Any]:
        assert self._file
        self._closed = True
        self._file.close()
        return []


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: Any = None,
) -> SummaryWriter:
    """A writer to a new event file in `logdir`. Nothing is queued, so the options about that are hints."""
    if logdir is None:
        raise ValueError("create_file_writer needs a logdir.")
    if experimental_mesh is not None:
        raise NotImplementedError("create_file_writer: DTensor is out of scope. Leave out experimental_mesh.")
    if isinstance(logdir, Tensor):
        logdir = require_static("create_file_writer", "logdir", logdir).item()
    return SummaryWriter(EventFile(logdir, ".v2" if filename_suffix is None else filename_suffix))


def create_noop_writer() -> SummaryWriter:
    """A writer that does nothing."""
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Each summary is flushed as it is written, so there is nothing to do."""
    if writer is not None and not isinstance(writer, SummaryWriter):
        raise ValueError(f"flush takes a SummaryWriter, not {writer!r}.")


def get_step() -> Any:
    """The step of summaries that are given none."""
    return _choices.step


def set_step(step: Any) -> None:
    _choices.step = step


def record_if(condition: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose summaries are written only if a bool, or a function's result, is true."""
    return _choosing(condition=condition)


def should_record_summaries() -> Tensor:
    """Whether a summary would be written here. Of several replicas, only the first writes."""
    condition = _choices.writer is not None and _choices.condition
    wanted = convert_to_tensor(
        condition() if callable(condition) else condition is None or condition, dtypes.bool
    )
    scope = context.distribution
    if _choices.writer is None or scope is None or scope.role is not Role.REPLICA or replicas_in_sync() == 1:
        return wanted
    return wanted & (scope.strategy.extended._replica_number() == 0)


def present_choices() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Makes a block in which another thread has this one's writer, step and condition."""
    values = dict(vars(_choices))
    return lambda: _choosing(**values)


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """A name scope, which gives a summary's tag and the scope's name. A tag may have any characters."""
    name = name or default_name
    tag = context.name_scope + name
    with name_scope(re.sub(r"[^-\w./]", "", name) or default_name) as scope:
        yield tag, scope


def emit(make_inputs: Callable[[], list[Tensor]], summaries: Callable[..., list[Any]], step: Any) -> Tensor:
    """Writes an event for each Summary that `summaries` makes of the inputs' arrays, if one is wanted."""
    writer, step = _choices.writer, _choices.step if step is None else step

    def add(step: np.ndarray, *arrays: np.ndarray) -> list[Any]:
        assert writer and writer._file
        if step.ndim:
            raise bad_value(f"A summary's step must be a scalar, not of shape {step.shape}.")
        for summary in summaries(*arrays):
            writer._file.add(step=int(step), summary=summary)
        return []

    def record() -> Tensor:
        if step is None:
            raise ValueError("No step set. Pass step=, or call tf.summary.experimental.set_step.")
        number = convert_to_tensor(step, dtype_hint=dtypes.int64)
        if not number.dtype.is_numeric:
            raise invalid_argument(f"A summary's step must be a number, not {number.dtype.name}.")
        on_host("summary", add, [number, *make_inputs()], [], stateful=True)
        return convert_to_tensor(True)

    wanted = should_record_summaries()
    if (known := static_value(wanted)) is not None:
        return record() if known else convert_to_tensor(False)
    return cond(wanted, record, lambda: convert_to_tensor(False))


def summary_of(tag: str | bytes, array: np.ndarray, metadata: Any) -> list[Any]:
    return [EVENTS["Summary"](value=[{"tag": tag, "tensor": to_proto(array), "metadata": metadata}])]


def write(
    tag: TensorLike, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Writes any tensor, or a function's result, with a SummaryMetadata. Returns whether it did."""

    def inputs() -> list[Tensor]:
        described = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata
        value = convert_to_tensor(tensor() if callable(tensor) else tensor)
        return [
            one_string("write", "tag", tag),
            value,
            strings("write", b"" if described is None else described),
        ]

    def summaries(tag: np.ndarray, array: np.ndarray, described: np.ndarray) -> list[Any]:
        return summary_of(tag.item(), array, _parsed("SummaryMetadata", described.item()))

    return emit(inputs, summaries, step)


def _parsed(message: str, data: bytes) -> Any:
    try:
        return EVENTS[message].FromString(data)
    except protobuf("message").DecodeError:
        raise bad_value(f"{data[:80]!r} is not a serialized {message}.") from None


def write_raw_pb(tensor: TensorLike, step: Any = None, name: str | None = None) -> Tensor:
    """Writes serialized Summary messages, as one event."""
    return emit(
        lambda: [strings("write_raw_pb", tensor)], lambda x: [_parsed("Summary", b"".join(items(x)))], step
    )


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Starts a trace. There is no GraphDef to collect here, so `trace_export` only warns."""
    _choices.tracing = True


def trace_off() -> None:
    _choices.tracing = False


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Ends the trace, and warns that TensorBoard will show no graph."""
    if not _choices.tracing:
        raise ValueError("Must enable trace before export. Call tf.summary.trace_on first.")
    trace_off()
    message = (
        "trace_export writes no graph or profile. See tf2jax_ctrl.explain, and tf.profiler.experimental."
    )
    warnings.warn(message, stacklevel=2)
