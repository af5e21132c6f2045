"""Derivatives of flat JAX functions, in TensorFlow's convention for complex numbers."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tf2jax_ctrl._core import jax_runtime
from tf2jax_ctrl.backend._jax import gate, primitives

Flat = list[Any]
Indices = tuple[int, ...]
Run = Callable[[Flat], Flat]


def silent() -> contextlib.AbstractContextManager[Any]:
    """Code that runs again, for a derivative, must not print again."""
    return gate.scope(False)


def compile_inline(run: Run, name: str) -> Run:
    """Compiled when called eagerly; spliced into the caller's jaxpr when traced."""

    def named(values: Flat) -> Flat:
        return run(values)

    named.__name__ = name
    # An unused argument may be all that says which mesh the results belong on.
    return jax.jit(named, inline=True, keep_unused=True)


def conjugate(values: Any) -> Flat:
    """TensorFlow's gradient is the conjugate of JAX's."""
    return [jnp.conj(x) if jnp.iscomplexobj(x) else x for x in values]


def is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def run_with(run: Run, values: Flat, wrt: Indices, chosen: Any) -> Flat:
    """`run(values)`, with the inputs `wrt` replaced by `chosen`."""
    replacements = dict(zip(wrt, chosen))
    return run([replacements.get(i, value) for i, value in enumerate(values)])


def _restricted(run: Run, values: Flat, wrt: Indices, used: Indices) -> Callable[..., Flat]:
    def fn(*chosen: Any) -> Flat:
        with silent():
            results = run_with(run, values, wrt, chosen)
        return [results[j] for j in used]

    return fn


def vjp(run: Run, count: int, wrt: Indices, used: Indices) -> Run:
    def backward(values: Flat) -> Flat:
        _, pull = jax.vjp(_restricted(run, values[:count], wrt, used), *(values[i] for i in wrt))
        return conjugate(pull(conjugate(values[count:])))

    return backward


def jvp(run: Run, count: int, wrt: Indices, used: Indices) -> Run:
    def forward(values: Flat) -> Flat:
        primals, tangents = [jnp.asarray(values[i]) for i in wrt], values[count:]
        fn = _restricted(run, values[:count], wrt, used)
        if not primitives.contains(primitives.opened(jax.make_jaxpr(fn)(*primals)), primitives.CUSTOM_VJP):
            return jax.jvp(fn, primals, tangents)[1]
        # JAX has no forward mode for a custom gradient. Like TensorFlow, transpose the gradient.
        results, pull = jax.vjp(fn, *primals)
        return jax.vjp(pull, [jnp.zeros_like(y) for y in results])[1](tuple(tangents))[0]

    return forward


def linearize(op: Any, values: Flat, wrt: Indices) -> tuple[Flat, Any]:
    """Runs a loop so that its gradient needs no second forward pass, where the unused part costs nothing."""
    return linearized(op, values, wrt) if jax_runtime.staging() else (op.run(values), None)


def linearized(op: Any, values: Flat, wrt: Indices) -> tuple[Flat, Any]:
    def fn(*chosen: Any) -> tuple[dict[int, Any], Flat]:
        results = run_with(op.run, values, wrt, chosen)
        return {j: y for j, y in enumerate(results) if is_inexact(y)}, results

    primals = [values[i] for i in wrt]
    _, push, results = jax.linearize(fn, *primals, has_aux=True)

    def pullback(used: Indices, cotangents: Flat) -> Flat:
        # Only the used outputs are transposed: a zero cotangent for another could meet an infinity.
        def push_used(*tangents: Any) -> Flat:
            found = push(*tangents)
            return [found[j] for j in used]

        with silent():
            return conjugate(jax.linear_transpose(push_used, *primals)(conjugate(cotangents)))

    return results, pullback


@functools.lru_cache(maxsize=4096)
@jax_runtime.wide
def data_flow(run: Run, types: tuple[tuple[Any, Any], ...]) -> list[frozenset[int]]:
    """For each result of `run`, the inputs that reach it through floats."""
    jaxpr = primitives.opened(jax.make_jaxpr(run)([jax.ShapeDtypeStruct(*pair) for pair in types]))
    sources = {id(var): frozenset([i]) for i, var in enumerate(jaxpr.invars)}
    for eqn in jaxpr.eqns:
        found = frozenset().union(*(sources.get(id(var), ()) for var in eqn.invars))
        sources.update({id(var): found for var in eqn.outvars if is_inexact(var.aval)})
    return [sources.get(id(var), frozenset()) for var in jaxpr.outvars]
