"""The few things that tensors need from JAX itself. Importing this turns on JAX's 64-bit mode."""

from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from tf2jax_ctrl._core import dtypes

evaluating = jax.core.eval_context
trace_state = jax.extend.core.get_opaque_trace_state
_Tracer = jax.core.Tracer

with evaluating():
    EAGER = trace_state()


def transforming() -> bool:
    """Whether any JAX transformation is under way."""
    return trace_state() != EAGER


def staging() -> bool:
    """Whether JAX is building a jaxpr, as under `jit`, and not only differentiating or batching."""
    return is_tracer(jax.lax.optimization_barrier(np.zeros((), bool)))


def is_tracer(value: Any) -> bool:
    return isinstance(value, _Tracer)


def peek(tracer: Any) -> np.ndarray | None:
    """The value under a tracer of `jax.grad` or `jax.jvp`. Other tracers have none."""
    value = tracer.to_concrete_value()
    return None if value is None else np.asarray(value)


def to_jax(value: Any) -> Any:
    return jnp.asarray(value)


def to_device(value: Any) -> Any:
    """A concrete JAX array, even while tracing."""
    with evaluating():
        return jax.device_put(value)


if dtypes.X64 and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
    if transforming():
        raise RuntimeError(
            "The tf namespace was first used inside a JAX transformation, which is too late to turn on "
            "64-bit types. Write `from tf2jax_ctrl import tf` at the top of the program."
        )
    jax.config.update("jax_enable_x64", True)
