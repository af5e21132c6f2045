"""Finds the trip count of a loop that steps an integer up or down to a static limit.

The test is read as a conjunction. A term that compares an integer of the state with a constant, where the
body adds a constant to that integer, bounds the steps. If every term is such, the least bound is exact. A
term that is not understood only makes the count inexact, so the answer may be vague but is never false.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax_ctrl.backend._jax import primitives
from tf2jax_ctrl.backend._jax.computations import Atom, Computation, is_literal
from tf2jax_ctrl.backend._protocol import Array


class Counter(NamedTuple):
    """An integer of the state that starts from a static value and moves by a constant."""

    place: int  # among the body's inputs
    start: int
    stride: int

    def span(self, steps: int) -> tuple[int, int]:
        """The least and the greatest value that the body sees in this many steps."""
        last = self.start + (steps - 1) * self.stride
        return min(self.start, last), max(self.start, last)

    def values(self, count: int, dtype: Any) -> Array:
        # The product may wrap around, but then the sum wraps back.
        steps = jax.lax.iota("int32", count).astype(dtype)
        return steps * np.asarray(self.stride).astype(dtype) + np.asarray(self.start, dtype)


class Trips(NamedTuple):
    """What is known of a loop's trip count."""

    most: int | None = None
    exact: bool = False  # nothing else ends the loop: it takes `most` steps, or never ends if that is None
    counter: Counter | None = None  # one that does not wrap around within `most` steps

    def __and__(self, other: "Trips") -> "Trips":
        limits = [most for most in (self.most, other.most) if most is not None]
        return Trips(min(limits, default=None), self.exact and other.exact, self.counter or other.counter)


def is_static(value: Array) -> bool:
    """Whether a compiled loop may depend on `value`. A `jax.Array` can change without compiling again."""
    return not isinstance(value, jax.Array | jax.Ref | jax.core.Tracer)


def trips(test: Computation, body: Computation, args: Sequence[Array]) -> Trips:
    """The trip count, given the inputs that both computations take. The loop's state is the last of them."""
    if test.jaxpr.effects:
        return Trips()
    fixed = len(args) - len(body.jaxpr.outvars)
    known = [np.asarray(arg) if is_static(arg) and np.size(arg) == 1 else None for arg in args]
    in_test, in_body = _Reader(test, known[:fixed]), _Reader(body, known[:fixed])

    def until(atom: Atom) -> Trips:
        if (constant := in_test.constant(atom)) is not None:
            return Trips(None if constant.item() else 0, exact=True)
        eqn = in_test.makers.get(in_test.origin(atom))
        name = primitives.name(eqn) if eqn else ""
        if eqn and name == primitives.AND:
            return until(eqn.invars[0]) & until(eqn.invars[1])
        if eqn and name in primitives.MIRRORS:
            left, right = eqn.invars
            return compare(left, name, right) or compare(right, primitives.MIRRORS[name], left) or Trips()
        return Trips()

    def compare(atom: Atom, relation: str, other: Atom) -> Trips | None:
        place, limit = in_test.places.get(in_test.origin(atom), -1), in_test.constant(other)
        start = known[place] if place >= fixed else None
        if start is None or limit is None or not np.issubdtype(atom.aval.dtype, np.integer):
            return None
        counter = body.jaxpr.invars[place]
        stride = in_body.stride(counter, body.jaxpr.outvars[place - fixed])
        if stride is None or not np.issubdtype(counter.aval.dtype, np.integer):
            return None
        return _count(place, start.astype(counter.aval.dtype), stride, relation, limit.item())

    return until(test.jaxpr.outvars[0])


def _count(place: int, start: Any, stride: int, relation: str, limit: int) -> Trips | None:
    holds = primitives.ON_NUMPY[relation]
    sign = 1 if holds(0, 1) else -1
    distance = sign * (limit - start.item()) + bool(holds(0, 0))
    if distance <= 0:
        return Trips(0, exact=True)
    if sign * stride <= 0:
        return None
    steps = -(-distance // abs(stride))
    # A counter that wraps around on its last step passes the test again.
    bounds = np.iinfo(start.dtype)
    if not bounds.min <= start.item() + steps * stride <= bounds.max:
        return None
    return Trips(steps, True, Counter(place, start.item(), stride))


class _Reader:
    """Answers questions about the single numbers in a computation."""

    def __init__(self, computation: Computation, known: Sequence[Any]) -> None:
        self.makers = {var: eqn for eqn in computation.jaxpr.eqns for var in eqn.outvars}
        self.places = {var: place for place, var in enumerate(computation.jaxpr.invars)}
        pairs = zip(computation.jaxpr.invars, known)
        self.values = {var: value.astype(var.aval.dtype) for var, value in pairs if value is not None}

    def constant(self, atom: Atom) -> Any:
        """The value of an integer or boolean that is the same on every step, or None."""
        if atom.aval.size != 1 or not any(np.issubdtype(atom.aval.dtype, k) for k in (np.integer, np.bool_)):
            return None
        if is_literal(atom):
            return np.asarray(atom.val).astype(atom.aval.dtype) if is_static(atom.val) else None
        if atom not in self.values:
            self.values[atom] = self._fold(atom)
        return self.values[atom]

    def _fold(self, var: Atom) -> Any:
        eqn = self.makers.get(var)
        name = primitives.name(eqn) if eqn else ""
        fold = np.asarray if name in primitives.COPIES else primitives.ON_NUMPY.get(name)
        if not eqn or not fold:
            return None
        operands = [self.constant(atom) for atom in eqn.invars]
        if any(operand is None for operand in operands):
            return None
        with np.errstate(over="ignore"):
            return np.asarray(fold(*operands)).astype(var.aval.dtype)

    def origin(self, atom: Atom) -> Atom | None:
        """The variable that `atom` is a copy of, through conversions that lose nothing."""
        while (
            not is_literal(atom)
            and (eqn := self.makers.get(atom))
            and primitives.name(eqn) in primitives.COPIES
        ):
            if atom.aval.size != 1 or not np.can_cast(eqn.invars[0].aval.dtype, atom.aval.dtype):
                break
            atom = eqn.invars[0]
        return None if is_literal(atom) else atom

    def stride(self, before: Atom, after: Atom) -> int | None:
        """The constant that is added to `before` to give `after`, or None."""
        eqn = self.makers.get(self.origin(after))
        if eqn is None or primitives.name(eqn) not in (primitives.ADD, primitives.SUB):
            return None
        left, right = eqn.invars
        if primitives.name(eqn) == primitives.ADD and self.origin(right) is before:
            left, right = right, left
        amount = self.constant(right) if self.origin(left) is before else None
        return (
            None
            if amount is None
            else int(amount.item()) * (1 if primitives.name(eqn) == primitives.ADD else -1)
        )
