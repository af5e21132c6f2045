"""Simplifies a loop's body, given the range of its counter.

Index checks and the wrapping of negative indices then drop out, which in a small body is most of the work.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core

from tf2jax_ctrl.backend._jax.program import Atom, Computation, is_literal

Interval = tuple[int, int]  # the least and the greatest value of an integer or boolean scalar

# Each takes its extremes at the ends of its operands' intervals.
_MONOTONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "gt", "ge")},
    **dict.fromkeys(["convert_element_type", "reduce_and", "reduce_or"], int),
    "max": max,
    "min": min,
}
_ON_BOOLEANS: dict[str, Callable[..., Any]] = {"and": min, "or": max, "not": operator.not_}


def simplified(body: Computation, place: int, low: int, high: int) -> Computation:
    """`body`, for calls in which the input at `place` is between `low` and `high`."""
    known: dict[Atom, Interval] = {body.jaxpr.invars[place]: (low, high)}
    renamed: dict[Atom, Atom] = {}
    eqns = []

    def current(atoms: list[Atom]) -> list[Atom]:
        return [atom if is_literal(atom) else renamed.get(atom, atom) for atom in atoms]

    for eqn in body.jaxpr.eqns:
        name, operands = eqn.primitive.name, current(eqn.invars)
        given = [_of_literal(atom) if is_literal(atom) else known.get(atom) for atom in operands]
        if len(eqn.outvars) == 1:
            (out,) = eqn.outvars
            same, found = _chosen(name, operands, given), _result(name, given, out.aval)
            if found and found[0] == found[1]:
                same = core.Literal(np.asarray(found[0], out.aval.dtype)[()], out.aval)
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
    return (0, 1) if aval.dtype == bool else (np.iinfo(aval.dtype).min, np.iinfo(aval.dtype).max)


def _of_literal(atom: Atom) -> Interval | None:
    limits = None if isinstance(atom.val, jax.Array) else _limits(atom.aval)
    return (int(atom.val),) * 2 if limits and limits[0] <= int(atom.val) <= limits[1] else None


def _chosen(name: str, operands: list[Atom], given: list[Interval | None]) -> Atom | None:
    """The operand that the result always equals."""
    if name == "select_n" and given[0] and given[0][0] == given[0][1] and 0 <= given[0][0] < len(given) - 1:
        return operands[1 + given[0][0]]
    if name in ("max", "min") and given[0] and given[1]:
        for lower, upper in ((0, 1), (1, 0)):
            if given[lower][1] <= given[upper][0]:  # type: ignore[index]
                return operands[upper if name == "max" else lower]
    return None


def _result(name: str, given: list[Interval | None], aval: Any) -> Interval | None:
    limits = _limits(aval)
    if limits is None or aval.manual_axis_type.varying:
        return None
    rule = _MONOTONE.get(name)
    if aval.dtype == bool and name in _ON_BOOLEANS:
        rule, given = _ON_BOOLEANS[name], [interval or limits for interval in given]
    if rule is None or None in given:
        return None
    corners = [int(rule(*corner)) for corner in itertools.product(*given)]  # type: ignore[arg-type]
    # Outside the dtype's limits a value wraps around.
    return (min(corners), max(corners)) if limits[0] <= min(corners) <= max(corners) <= limits[1] else None
