"""Simplifies a loop's body, given the range of its counter.

Index checks and the wrapping of negative indices then drop out, which in a small body is most of the work.
"""

import itertools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from tf2jax_ctrl.backend._jax import primitives
from tf2jax_ctrl.backend._jax.computations import Atom, Computation, is_literal


class Interval(NamedTuple):
    """The least and the greatest value of an integer or boolean scalar."""

    low: int
    high: int


def simplified(body: Computation, place: int, low: int, high: int) -> Computation:
    """`body`, for calls in which the input at `place` is between `low` and `high`."""
    known: dict[Atom, Interval] = {body.jaxpr.invars[place]: Interval(low, high)}
    renamed: dict[Atom, Atom] = {}
    eqns = []

    def current(atoms: list[Atom]) -> list[Atom]:
        return [atom if is_literal(atom) else renamed.get(atom, atom) for atom in atoms]

    for eqn in body.jaxpr.eqns:
        name, operands = primitives.name(eqn), current(eqn.invars)
        given = [_of_literal(atom) if is_literal(atom) else known.get(atom) for atom in operands]
        if len(eqn.outvars) == 1:
            (out,) = eqn.outvars
            same, found = _chosen(name, operands, given), _result(name, given, out.aval)
            if found and found.low == found.high:
                same = core.Literal(np.asarray(found.low, out.aval.dtype)[()], out.aval)
            if same is not None and same.aval == out.aval:
                renamed[out] = same
                continue
            if found:
                known[out] = found
        eqns.append(eqn.replace(invars=operands))
    return body.rewired(outvars=current(body.jaxpr.outvars), eqns=eqns)


def _limits(aval: Any) -> Interval | None:
    if getattr(aval, "shape", None) != () or getattr(aval.dtype, "kind", "V") not in "biu":
        return None
    return (
        Interval(0, 1) if aval.dtype == bool else Interval(np.iinfo(aval.dtype).min, np.iinfo(aval.dtype).max)
    )


def _of_literal(atom: Atom) -> Interval | None:
    limits = None if isinstance(atom.val, jax.Array) else _limits(atom.aval)
    return (
        Interval(int(atom.val), int(atom.val))
        if limits and limits.low <= int(atom.val) <= limits.high
        else None
    )


def _chosen(name: str, operands: list[Atom], given: list[Interval | None]) -> Atom | None:
    """The operand that the result always equals."""
    if name == primitives.SELECT and (index := given[0]):
        _, *cases = operands
        return cases[index.low] if 0 <= index.low == index.high < len(cases) else None
    if name in (primitives.MAX, primitives.MIN):
        for (lower, below), (upper, above) in itertools.permutations(zip(operands, given)):
            if below and above and below.high <= above.low:
                return upper if name == primitives.MAX else lower
    return None


def _result(name: str, given: list[Interval | None], aval: Any) -> Interval | None:
    limits = _limits(aval)
    if limits is None or aval.manual_axis_type.varying:
        return None
    rule = primitives.MONOTONE.get(name)
    if aval.dtype == bool and name in primitives.MONOTONE_ON_BOOLEANS:
        rule, given = primitives.MONOTONE_ON_BOOLEANS[name], [interval or limits for interval in given]
    if rule is None or None in given:
        return None
    corners = [int(rule(*corner)) for corner in itertools.product(*given)]  # type: ignore[arg-type]
    # Outside the dtype's limits a value wraps around.
    found = Interval(min(corners), max(corners))
    return found if limits.low <= found.low and found.high <= limits.high else None
