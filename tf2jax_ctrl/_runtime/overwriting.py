"""Runs a traced function so that large Variables are updated in place.

XLA overwrites a buffer that it is given to keep, but copies it after all if any reader is not known to come
before the write. And a failed check must leave the old value. So the function is compiled in two parts, and
only the second is given the arrays.

Where a few rows change, the second part is those writes and whatever reads their result. The first part also
fetches the rows that are about to be lost, from which a failed check, or a journal, puts the old value back.
Where every element changes, the first part is only what decides whether a check fails, and the second does
not run if one has.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax_ctrl._core import in_place, ownership
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.checks import raise_if_failed
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl.backend._jax import cache, primitives
from tf2jax_ctrl.backend._jax.arrays import avals, fill, nbytes, pick, split
from tf2jax_ctrl.backend._jax.computations import Atom, Computation, is_literal, trace, variables
from tf2jax_ctrl.backend._jax.primitives import Equation

_LARGEST_SHARE = 4  # writes to more than one part in so many count as writes to all


class Target(NamedTuple):
    """A large array that a function both takes and returns."""

    input: int
    output: int


class Overwriting:
    """A function of a flat list, whose last output is the failed check if it `can_fail`."""

    def __init__(
        self, whole: Computation, consts: Flat, writes: dict[Target, list[Equation]], can_fail: bool
    ) -> None:
        self.targets, self._consts, self._writes, self._can_fail = list(writes), consts, writes, can_fail
        self.can_undo = all(writes.values())
        jaxpr = whole.jaxpr
        if self.can_undo:
            late = _following(jaxpr, [eqn for chain in writes.values() for eqn in chain])
        else:
            late = set(map(id, jaxpr.eqns)) - _preceding(jaxpr, jaxpr.outvars[-1:] if can_fail else [])
        views = _views(jaxpr)
        second_eqns = [eqn for eqn in jaxpr.eqns if id(eqn) in late | views]
        made_late = {var for eqn in jaxpr.eqns if id(eqn) in late for var in eqn.outvars}
        self._is_late = [not is_literal(atom) and atom in made_late for atom in jaxpr.outvars]
        for target in writes:
            self._is_late[target.output] = True
        self._tables = [len(consts) + target.input for target in writes]

        at_hand = {*jaxpr.invars, *(var for eqn in second_eqns for var in eqn.outvars)}
        used = variables(
            [*(atom for eqn in second_eqns for atom in eqn.invars), *pick(jaxpr.outvars, self._is_late)]
        )
        crossing = list(dict.fromkeys(var for var in used if var not in at_hand))
        early = pick(jaxpr.outvars, [not flag for flag in self._is_late])
        places = [atom for chain in writes.values() for eqn in chain for atom in primitives.write_place(eqn)]
        self._counts = len(early), len(crossing)
        first_eqns = [eqn for eqn in jaxpr.eqns if id(eqn) not in late or id(eqn) in views]
        self.first = whole.rewired(outvars=[*early, *crossing, *places], eqns=first_eqns).pruned()
        self.second = whole.rewired(
            [*jaxpr.invars, *crossing], pick(jaxpr.outvars, self._is_late), second_eqns
        )
        self._is_table = [k in self._tables for k in range(len(self.second.in_avals))]
        self._run_first = jax.jit(self._first, compiler_options=cache.compiler_options(self.first.jaxpr))
        options = cache.compiler_options(self.second.jaxpr)
        self._run_second = jax.jit(self._second, donate_argnums=0, compiler_options=options)

    def _first(self, values: Flat) -> tuple[Flat, Flat, list[list[tuple[Flat, Any]]]]:
        """The early outputs, what the second part needs, and each write's place and what was there."""
        early, crossing, places = split(self.first(values), *self._counts)
        rest, lost = iter(places), []
        for table, chain in zip(self._tables, self._writes.values()):
            found = [[next(rest) for _ in primitives.write_place(eqn)] for eqn in chain]
            lost.append(
                [(at, primitives.overwritten(eqn, values[table], at)) for eqn, at in zip(chain, found)]
            )
        return early, crossing, lost

    def _second(self, tables: Flat, others: Flat) -> Flat:
        values = fill([not flag for flag in self._is_table], others)
        for place, table in zip(self._tables, tables):
            values[place] = table
        return self.second.pruned()(values)

    def __call__(self, values: Flat, cells: Sequence[Cell], finish: Callable[[Flat], Any]) -> Flat:
        """The outputs, after those of the targets have gone to `cells`. It empties `values`."""
        values[:0] = self._consts
        early, crossing, lost = self._run_first(values)
        others = pick(values + crossing, [not flag for flag in self._is_table])
        values.clear()
        finish(early)
        if self._can_fail and not self._is_late[-1]:
            raise_if_failed(early[-1])
        undos = [functools.partial(_undo, *pair) for pair in zip(self._writes.values(), lost)]
        with in_place.taken(cells, on_device=True) as held:
            outs = fill(
                self._is_late,
                self._run_second(held.arrays, others),
                fill([not f for f in self._is_late], early),
            )
            held.replace([outs[target.output] for target in self.targets])
            if self._can_fail and np.asarray(outs[-1])[0] > 0:
                held.replace([undo(array) for undo, array in zip(undos, held.arrays)])
                raise_if_failed(outs[-1])
            held.undos = undos
        return outs

    def suits(self, values: Flat, cells: Sequence[Cell]) -> bool:
        """Whether this call may overwrite the arrays of `cells`."""
        if not (self.can_undo or context.journal is None) or not all(map(in_place.is_open, cells)):
            return False
        return len(set(cells)) == len(cells) and all(map(ownership.can_hold, values))


def is_worth_planning(jaxpr: primitives.Jaxpr, count: int) -> bool:
    """A quick look, which spares most functions a second trace. The state follows `count` outputs."""
    largest = max((nbytes([atom.aval]) for atom in jaxpr.outvars[count:]), default=0)
    return largest >= ownership.HUGE or (
        largest >= ownership.LARGE and primitives.contains(jaxpr, *primitives.WRITES)
    )


def plan(
    fn: Callable[[Flat], Flat], values: Flat, targets: Sequence[Target], count: int
) -> Overwriting | None:
    """How to overwrite some of the `targets`, or None if nothing would be gained.

    `fn` has `count` outputs, and then the failed check if one can fail.
    """
    whole, consts = trace(fn, avals(values))
    whole = whole.inlined(with_rules=True).pruned()
    jaxpr, can_fail = whole.jaxpr, len(whole.out_avals) > count
    makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
    chains = {
        target: chain
        for target in targets
        if (chain := _chain(makers, jaxpr.invars[len(consts) + target.input], jaxpr.outvars[target.output]))
    }
    if chains:
        late = _following(jaxpr, [eqn for chain in chains.values() for eqn in chain])
        places = [atom for chain in chains.values() for eqn in chain for atom in primitives.write_place(eqn)]
        # The rows that will be lost are fetched first, so their places must be known by then.
        if late.isdisjoint(_preceding(jaxpr, places)) and not any(
            e.effects for e in jaxpr.eqns if id(e) in late
        ):
            return Overwriting(whole, consts, chains, can_fail)
    huge: dict[Target, list[Equation]] = {t: [] for t in targets if values[t.input].nbytes >= ownership.HUGE}
    return Overwriting(whole, consts, huge, can_fail) if huge and not jaxpr.effects else None


def _undo(chain: list[Equation], lost: list[tuple[Flat, Any]], array: Any) -> Any:
    for eqn, (place, rows) in zip(chain, lost):
        array = primitives.put_back(eqn, array, place, rows)
    return array


def _chain(makers: dict[Atom, Equation], before: Atom, after: Atom) -> list[Equation]:
    """The writes that lead from `before` to `after`, if they are small and nothing else does."""
    writes = []
    while after is not before:
        eqn = None if is_literal(after) else makers.get(after)
        if eqn is None or not (primitives.is_view(eqn) or primitives.name(eqn) in primitives.WRITES):
            return []
        if not primitives.is_view(eqn):
            writes.append(eqn)
        after = eqn.invars[0]
    written = sum(primitives.write_size(eqn) for eqn in writes)
    return writes if _LARGEST_SHARE * written <= before.aval.size else []


def _views(jaxpr: primitives.Jaxpr) -> set[int]:
    """The equations that only rename an input. Both parts have them, since passing one on would copy it."""
    renamed, found = set(jaxpr.invars), set()
    for eqn in jaxpr.eqns:
        if primitives.is_view(eqn) and not renamed.isdisjoint(variables(eqn.invars)):
            renamed.update(eqn.outvars)
            found.add(id(eqn))
    return found


def _following(jaxpr: primitives.Jaxpr, sources: Sequence[Equation]) -> set[int]:
    """These equations and those that depend on them, by id."""
    found = set(map(id, sources))
    reached: set[Atom] = set()
    for eqn in jaxpr.eqns:
        if id(eqn) in found or not reached.isdisjoint(variables(eqn.invars)):
            found.add(id(eqn))
            reached.update(eqn.outvars)
    return found


def _preceding(jaxpr: primitives.Jaxpr, atoms: Sequence[Atom]) -> set[int]:
    """The equations on which these depend, by id."""
    found, needed = set(), set(variables(atoms))
    for eqn in reversed(jaxpr.eqns):
        if not needed.isdisjoint(eqn.outvars):
            found.add(id(eqn))
            needed.update(variables(eqn.invars))
    return found
