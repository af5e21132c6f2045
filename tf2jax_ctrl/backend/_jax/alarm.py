"""A failed check in code that someone else compiles, where nothing looks at it after the call.

A failure is a pair of int32, whose first is positive. `report` raises its error. That happens in a callback,
which runs only on failure, and only where raising is safe. It is not on several devices, where the others
would wait for ever in their next collective; nor under `vmap`, whose finished lanes may fail harmlessly; nor
in an export, which holds no callback. So the results are also spoiled.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import mlir

from tf2jax_ctrl.backend._jax import arrays, primitives
from tf2jax_ctrl.backend._protocol import Array, Flat

Report = Callable[[Array], None]


def first_of(failures: Sequence[Array]) -> Array:
    first = failures[-1]
    for failure in reversed(failures[:-1]):
        first = jnp.where(failure[0] > 0, failure, first)
    return first


def guarded(failure: Array, results: Flat, report: Report) -> Flat:
    """`results`, unless there is a failure.

    Then floats and their derivatives are NaN, and integers extreme.
    """
    carries = [x.size != 0 and jnp.issubdtype(x.dtype, jnp.number) for x in results]
    if not any(carries):
        announce(failure, report)
        return results
    code = _raise.bind(failure, report=report, merges=False)[0]
    return [_spoiled(x, code) if flag else x for x, flag in zip(results, carries)]


def _spoiled(x: Array, code: Array) -> Array:
    if apart := arrays.varying(jax.typeof(code)) - arrays.varying(jax.typeof(x)):
        code = lax.pmax(code, tuple(apart))  # what is the same on every device must stay so
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        return lax.complex(_spoiled(x.real, code), _spoiled(x.imag, code))
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x * jnp.where(code > 0, np.nan, 1).astype(x.dtype)
    limits = np.iinfo(x.dtype)
    return jnp.where(code > 0, x.dtype.type(limits.min or limits.max), x)


def announce(failure: Array, report: Report) -> None:
    """For a failure that has no result to spoil. Where it cannot raise, it warns. `jax.export` refuses it."""

    def warn(failure: Array) -> None:
        try:
            report(failure)
        except Exception as error:
            warnings.warn(f"A check has failed in compiled code: {error}", RuntimeWarning, stacklevel=1)

    failure = _raise.bind(failure, report=report, merges=True)
    lax.cond(failure[0] > 0, lambda: jax.debug.callback(warn, failure), lambda: None)


def _raise_now(failure: Array, *, report: Report, merges: bool = False) -> Array:
    report(failure)
    return failure


def _lowering(ctx: Any, failure: Any, *, report: Report, merges: bool) -> Any:
    if not primitives.runs_on_one_device_here(ctx):
        return [failure]

    def call_back(failure: Array) -> Array:
        like = jax.ShapeDtypeStruct(failure.shape, failure.dtype)
        returned = jax.pure_callback(lambda x: _raise_now(x, report=report), like, failure)
        return arrays.vary(returned, arrays.varying(jax.typeof(failure)))

    def on_failure(failure: Array) -> Array:
        return lax.cond(failure[0] > 0, call_back, lambda x: x, failure)

    return mlir.lower_fun(on_failure, multiple_results=False)(ctx, failure)


def _in_lanes(args: Flat, dims: Sequence[int], *, report: Report, merges: bool) -> tuple[Array, int | None]:
    """With `merges` the lanes give one failure, since JAX would write out a callback for each."""
    failures = jnp.moveaxis(args[0], dims[0], 0)
    if not (merges and failures.shape[0] != 0):
        return failures, 0
    return failures[jnp.argmax(failures[:, 0] > 0)], None


_raise = core.Primitive("raise_if_failed")
_raise.def_impl(_raise_now)
_raise.def_abstract_eval(lambda failure, **_: failure)
mlir.register_lowering(_raise, _lowering)
primitives.define_batching(_raise, _in_lanes)
