"""`tf.profiler.experimental`, on JAX's profiler, whose files TensorBoard also reads."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core.context import require_jax, runtime
from tf2jax_ctrl._library.io.paths import local


@dataclasses.dataclass(frozen=True)
class ProfilerOptions:
    """How much to collect: hints with no effect."""

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


def start(logdir: Any, options: ProfilerOptions | None = None) -> None:
    """Starts to profile, until `stop`."""
    require_jax("The profiler")
    try:
        runtime().jax.profiler.start_trace(local(logdir))
    except RuntimeError as error:
        raise _errors.AlreadyExistsError(None, None, f"Another profiler is running: {error}") from error


def stop(save: bool = True) -> None:
    """Stops, and writes the profile whatever `save` says."""
    require_jax("The profiler")
    try:
        runtime().jax.profiler.stop_trace()
    except RuntimeError as error:
        raise _errors.UnavailableError(None, None, f"No profiler is running: {error}") from error


@contextlib.contextmanager
def Profile(logdir: Any, options: ProfilerOptions | None = None) -> Iterator[None]:
    """Profiles a block."""
    start(logdir, options)
    try:
        yield
    finally:
        stop()


def Trace(name: str, **kwargs: Any) -> contextlib.AbstractContextManager[Any]:
    """Names a block in the profile, if one is being taken."""
    return (
        runtime().jax.profiler.TraceAnnotation(name, **kwargs)
        if _config.on_jax()
        else contextlib.nullcontext()
    )
