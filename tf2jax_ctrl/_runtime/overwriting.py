"""Runs a traced function so that large Variables are updated in place.

XLA overwrites a buffer that it is given to keep, but copies it after all if any reader is not known to come
before the write. So where a few rows change, the function is compiled in two parts, and only the second is
given the arrays. It has those writes and whatever reads their result. Where every element changes, it has
all.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from tf2jax_ctrl._core import in_place, ownership
from tf2jax_ctrl._core.cells import Cell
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
    """A function of a flat list. `writes` has the row writes to each target, or none if all of it changes."""

    def __init__(self, whole: Computation, consts: Flat, writes: dict[Target, list[Equation]]) -> None:
        self.targets, self._consts = list(writes), consts
        jaxpr = whole.jaxpr
        late = _following(jaxpr, [eqn for chain in writes.values() for eqn in chain] or jaxpr.eqns)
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
        self._early_count = len(early)
        first_eqns = [eqn for eqn in jaxpr.eqns if id(eqn) not in late or id(eqn) in views]
        self.first = whole.rewired(outvars=[*early, *crossing], eqns=first_eqns).pruned()
        self.second = whole.rewired(
            [*jaxpr.invars, *crossing], pick(jaxpr.outvars, self._is_late), second_eqns
        )
        self._is_table = [k in self._tables for k in range(len(self.second.in_avals))]
        self._run_first = jax.jit(
            lambda values: self.first(values), compiler_options=cache.compiler_options(self.first.jaxpr)
        )
        options = cache.compiler_options(self.second.jaxpr)
        self._run_second = jax.jit(self._second, donate_argnums=0, compiler_options=options)

    def _second(self, tables: Flat, others: Flat) -> Flat:
        values = fill([not flag for flag in self._is_table], others)
        for place, table in zip(self._tables, tables):
            values[place] = table
        return self.second.pruned()(values)

    def __call__(self, values: Flat, cells: Sequence[Cell], finish: Callable[[Flat], Any]) -> Flat:
        """The outputs, after those of the targets have gone to `cells`. It empties `values`."""
        values[:0] = self._consts
        early, crossing = split(self._run_first(values), self._early_count)
        others = pick(values + crossing, [not flag for flag in self._is_table])
        values.clear()
        finish(early)
        with in_place.taken(cells, on_device=True) as held:
            others = self._run_second(held.arrays, others)
            outs = fill(self._is_late, others, fill([not flag for flag in self._is_late], early))
            held.replace([outs[target.output] for target in self.targets])
        return outs

    def suits(self, values: Flat, cells: Sequence[Cell]) -> bool:
        """Whether this call may overwrite the arrays of `cells`."""
        is_open = all(map(in_place.is_open, cells)) and len(set(cells)) == len(cells)
        return is_open and all(map(ownership.can_hold, values))


def is_worth_planning(jaxpr: primitives.Jaxpr, count: int) -> bool:
    """A quick look, which spares most functions a second trace. The state follows `count` outputs."""
    largest = max((nbytes([atom.aval]) for atom in jaxpr.outvars[count:]), default=0)
    return largest >= ownership.worth_donating() or (
        largest >= ownership.LARGE and primitives.contains(jaxpr, *primitives.WRITES)
    )


def plan(fn: Callable[[Flat], Flat], values: Flat, targets: Sequence[Target]) -> Overwriting | None:
    """How to overwrite some of the `targets`, or None if nothing would be gained."""
    whole, consts = trace(fn, avals(values))
    whole = whole.inlined(with_rules=True).pruned()
    jaxpr = whole.jaxpr
    makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
    chains = {
        target: chain
        for target in targets
        if (chain := _chain(makers, jaxpr.invars[len(consts) + target.input], jaxpr.outvars[target.output]))
    }
    if chains:
        late = _following(jaxpr, [eqn for chain in chains.values() for eqn in chain])
        if not any(eqn.effects for eqn in jaxpr.eqns if id(eqn) in late):
            return Overwriting(whole, consts, chains)
    least = ownership.worth_donating()
    huge: dict[Target, list[Equation]] = {t: [] for t in targets if values[t.input].nbytes >= least}
    return Overwriting(whole, consts, huge) if huge and not jaxpr.effects else None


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
