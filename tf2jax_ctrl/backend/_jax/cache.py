"""The compile cache, keyed on the structure of jaxprs so that fresh lambdas do not compile again.

Two jaxprs have one key if they differ only in the names of their variables. Whatever cannot be compared by
value is compared by identity, so a doubt costs a compile and never gives the wrong code. Everything that the
backend compiles is an entry here, and the entry that has gone unused for longest makes way for a new one.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import cachetools
import jax
import numpy as np
from jax.extend import core

from tf2jax_ctrl.backend._jax import primitives
from tf2jax_ctrl.backend._jax.computations import Atom, Computation, is_literal
from tf2jax_ctrl.backend._protocol import Array, Flat

T = TypeVar("T")

CAPACITY = 512  # a while loop takes two: what is known of it, and its code
_SMALL = 256  # NumPy constants with more elements than this are known by identity and a digest

_entries: cachetools.LRUCache[Hashable, Any] = cachetools.LRUCache(CAPACITY)
_lock = threading.Lock()

with jax.core.eval_context():
    _NO_TRACE = core.get_opaque_trace_state()


def lowering(
    build: Callable[..., T],
    computations: Sequence[Computation],
    options: tuple[Any, ...],
    args: Sequence[Array],
) -> T:
    """`build(*computations, *options)`, or what it gave before for computations of the same structure.

    `args` are the values that the result will be called on.
    """
    # With nothing being traced no derivative can be taken, so the rules for one do not matter.
    traced = is_traced(args)
    key = (build, options, *(_structure(computation.jaxpr, traced) for computation in computations))
    with _lock:
        if (found := _entries.get(key)) is not None:
            return found
    built = build(*computations, *options)
    with _lock:
        return _entries.setdefault(key, built)  # type: ignore[no-any-return]


def is_traced(args: Sequence[Array]) -> bool:
    """Whether a call on `args` is part of something that JAX is tracing."""
    return core.get_opaque_trace_state() != _NO_TRACE or any(isinstance(a, jax.core.Tracer) for a in args)


def compiler_options(*jaxprs: primitives.Jaxpr) -> dict[str, Any] | None:
    """What to pass to an outermost `jit` of this code. JAX refuses options on any other.

    On a CPU, LLVM's level 1 compiles a fifth faster than its level 3, and far faster still on long straight
    code. Only a scatter runs slower for it. A level that the user has chosen stands.
    """
    chosen = "xla_backend_optimization_level" in os.environ.get("XLA_FLAGS", "")
    if chosen or jax.config.read("jax_disable_most_optimizations") or jax.default_backend() != "cpu":
        return None
    if any(primitives.contains(jaxpr, *primitives.SCATTERS) for jaxpr in jaxprs):
        return None
    return {"xla_backend_optimization_level": 1}


def jit(fn: Callable[..., Flat], *computations: Computation) -> Callable[..., Flat]:
    """`jax.jit` of a function of a flat list, and perhaps more, whose work is these computations."""
    nested = jax.jit(fn)

    @functools.cache
    def outermost() -> Callable[..., Flat]:
        return jax.jit(fn, compiler_options=compiler_options(*(each.jaxpr for each in computations)))

    return lambda args, *more: (nested if is_traced([*args, *more]) else outermost())(args, *more)


class _Identity:
    """Equal only for the same object, which it keeps alive so that the id is not reused."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _structure(jaxpr: Any, rules: bool) -> Hashable:
    numbers: dict[Atom, int] = {}

    def define(variables: Sequence[Atom]) -> Hashable:
        for var in variables:
            numbers[var] = len(numbers)
        return tuple([var.aval for var in variables])

    def use(atoms: Sequence[Atom]) -> Hashable:
        return tuple([(a.aval, _value(a.val, rules)) if is_literal(a) else numbers[a] for a in atoms])

    parts = [define(jaxpr.constvars), define(jaxpr.invars)]
    for eqn in jaxpr.eqns:
        ignored = () if rules else primitives.RULES.get(primitives.name(eqn), ())
        params = tuple([(name, _value(p, rules)) for name, p in eqn.params.items() if name not in ignored])
        parts.append((eqn.primitive, eqn.ctx, params, use(eqn.invars), define(eqn.outvars)))
    return (*parts, use(jaxpr.outvars))


def _value(value: Any, rules: bool) -> Hashable:
    if isinstance(value, core.ClosedJaxpr):
        return _structure(primitives.opened(value), rules), _value(value.consts, rules)
    if isinstance(value, core.Jaxpr):
        return _structure(value, rules)
    if isinstance(value, tuple | list):
        return (type(value), *[_value(item, rules) for item in value])
    if isinstance(value, jax.Array):
        return _Identity(value)
    if isinstance(value, float | complex) or hasattr(value, "__array__") and not isinstance(value, type):
        # Bytes, because 0.0 == -0.0 and NaN != NaN.
        array = np.asarray(value)
        if array.size <= _SMALL:
            return array.dtype, array.shape, array.tobytes()
        return _Identity(value), hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()
    try:
        hash(value)
    except TypeError:
        return _Identity(value)
    return value.__class__, value
