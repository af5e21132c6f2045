"""The few things that tensors need from JAX itself. Importing this turns on JAX's 64-bit mode."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.extend.backend
import jax.extend.core
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding

from tf2jax_ctrl._base._errors import PrintsOnManyDevices
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl.backend._jax import alarm as alarm
from tf2jax_ctrl.backend._jax import callbacks as callbacks
from tf2jax_ctrl.backend._jax import replicas

F = TypeVar("F", bound=Callable[..., Any])

evaluating = jax.core.eval_context
trace_state = jax.extend.core.get_opaque_trace_state
_Tracer = jax.core.Tracer

with evaluating():
    EAGER = trace_state()


def transforming() -> bool:
    """Whether any JAX transformation is under way."""
    return not EAGER.__eq__(trace_state())  # the class has no `__ne__`, which makes `!=` slow


@functools.cache
def on_cpu() -> bool:
    """Whether JAX computes on this process's own CPU unless it is told otherwise."""
    return jax.default_backend() == "cpu" and jax.process_count() == 1


def eager_on_cpu() -> bool:
    return EAGER.__eq__(trace_state()) and on_cpu()


@functools.cache
def _one_device() -> bool:
    return jax.device_count() == 1


# Newer releases of JAX deprecate the class, and older ones lack the function.
_is_on_one_device: Callable[[Any], bool] = getattr(
    jax.sharding, "is_single_device_sharding", lambda x: type(x) is jax.sharding.SingleDeviceSharding
)


def is_plain(array: Any) -> bool:
    """Whether a JAX array is concrete, and neither sharded nor put on a chosen one of several devices."""
    if isinstance(array, _Tracer):
        return False
    return _is_on_one_device(array.sharding) and (_one_device() or not array.committed)


def restart() -> None:
    """Drops JAX's devices, so that it reads its options again. No array may be alive."""
    jax.extend.backend.clear_backends()
    on_cpu.cache_clear()
    _one_device.cache_clear()


def is_on_replicas(array: Any) -> bool:
    """Whether it is a concrete array on the devices of a strategy."""
    sharding = None if isinstance(array, _Tracer) else getattr(array, "sharding", None)
    return isinstance(sharding, NamedSharding) and sharding.mesh.axis_names == (replicas.AXIS,)


def is_from_replicas(array: Any) -> bool:
    """Whether it is whole on each of them, as what a compiled step gives for all replicas is."""
    return is_on_replicas(array) and array.sharding.is_fully_replicated


def on_one_mesh(run: Callable[[list[Any]], Any], values: list[Any], error: Exception) -> Any:
    """`run(values)`, which has raised `error`, once more if a strategy has left values on other devices."""
    if "ordered effects are not supported" in str(error):
        raise PrintsOnManyDevices("tf.print is in a program that runs on several devices") from None
    if "incompatible devices" not in str(error) or not any(map(is_from_replicas, values)):
        raise error
    values = [np.asarray(x) if is_from_replicas(x) else x for x in values]
    try:
        return run(values)
    except ValueError as again:
        return on_one_mesh(run, values, again)


def staging() -> bool:
    """Whether JAX is building a jaxpr, as under `jit`, and not only differentiating or batching."""
    return is_tracer(jax.lax.optimization_barrier(np.zeros((), bool)))


def is_tracer(value: Any) -> bool:
    return isinstance(value, _Tracer)


def peek(tracer: Any) -> np.ndarray | None:
    """The value under a tracer of `jax.grad` or `jax.jvp`. Other tracers have none."""
    value = tracer.to_concrete_value()
    return None if value is None else np.asarray(value)


def is_narrowed() -> bool:
    """Whether someone has turned the 64-bit mode off again."""
    return dtypes.X64 and not jax.enable_x64.value


def wide(fn: F) -> F:
    """`fn`, with the 64-bit mode on for the call. A trace that began with it off cannot be widened."""

    @functools.wraps(fn)
    def in_64_bits(*args: Any, **kwargs: Any) -> Any:
        if not is_narrowed():
            return fn(*args, **kwargs)
        if transforming():
            raise RuntimeError(
                "JAX's 64-bit mode has been turned off, perhaps by another library, so tf code under this "
                "JAX transformation would lose precision. Call it under `with jax.enable_x64(True):`, or "
                "start the program with JAX_ENABLE_X64=0 to use 32-bit types throughout."
            )
        with jax.enable_x64(True):
            return fn(*args, **kwargs)

    return cast(F, in_64_bits)


@wide
def to_jax(value: Any) -> Any:
    return jnp.asarray(value)


def to_device(value: Any) -> Any:
    """A concrete JAX array, even while tracing."""
    with evaluating():
        return _put(value)


_put = wide(jax.device_put)

if dtypes.X64 and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
    if transforming():
        raise RuntimeError(
            "The tf namespace was first used inside a JAX transformation, which is too late to turn on "
            "64-bit types. Write `from tf2jax_ctrl import tf` at the top of the program."
        )
    jax.config.update("jax_enable_x64", True)
