"""Traced functions: making them, calling them and cutting them down.

The lowerings read and rewrite a body before they run it, so each is traced once into a `Computation`. What
the body closes over becomes its first inputs. It therefore holds no tracer, and can be cached, and called
under any transformation. The user's code also takes the gate (see `gate`), as input 0.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import partial_eval

from tf2jax_ctrl.backend._jax import arrays, gate, primitives
from tf2jax_ctrl.backend._jax.arrays import Aval
from tf2jax_ctrl.backend._protocol import Array, Flat

Atom = Any  # a variable or a literal of a jaxpr
_CONTROL_FLOW = primitives.WHILE, primitives.SCAN, primitives.COND


@dataclasses.dataclass(frozen=True, eq=False)
class Computation:
    """A jaxpr with no constants of its own, called on a flat list."""

    jaxpr: Any

    def __call__(self, args: Sequence[Array]) -> Flat:
        return list(jax.core.eval_jaxpr(self.jaxpr, (), *args))

    @property
    def in_avals(self) -> list[Aval]:
        return [var.aval for var in self.jaxpr.invars]

    @property
    def out_avals(self) -> list[Aval]:
        return [atom.aval for atom in self.jaxpr.outvars]

    def rewired(
        self,
        invars: Sequence[Atom] | None = None,
        outvars: Sequence[Atom] | None = None,
        eqns: Sequence[Any] | None = None,
    ) -> "Computation":
        """The same computation but for the parts that are given."""
        old = self.jaxpr
        return _assemble(
            old,
            old.invars if invars is None else invars,
            old.outvars if outvars is None else outvars,
            old.eqns if eqns is None else eqns,
        )

    def only(self, outputs: Sequence[bool]) -> "Computation":
        """The computation that takes the same inputs and computes just these outputs."""
        return Computation(partial_eval.dce_jaxpr(self.jaxpr, list(outputs), instantiate=True)[0])

    def pruned(self) -> "Computation":
        """The same, without the equations that matter to no output and have no effect."""
        return self.only([True] * len(self.jaxpr.outvars))

    def reads(self) -> list[bool]:
        """Which inputs matter to an output or an effect."""
        return list(partial_eval.dce_jaxpr(self.jaxpr, [True] * len(self.jaxpr.outvars))[1])

    def without_effects(self, outputs: Sequence[bool]) -> "Computation":
        """As `only`, but with no effects either. These outputs must not depend on one."""
        lost = self._reached([False] * len(self.jaxpr.invars), effects=True)
        eqns = [e for e in self.jaxpr.eqns if not e.effects and lost.isdisjoint(variables(e.invars))]
        kept = self.rewired(outvars=arrays.pick(self.jaxpr.outvars, outputs), eqns=eqns)
        return kept.only([True] * sum(outputs))

    def downstream(self, inputs: Sequence[bool], effects: bool = False) -> list[bool]:
        """Which outputs may depend on these inputs, or with `effects`, on an equation that has one."""
        reached = self._reached(inputs, effects)
        return [not is_literal(atom) and atom in reached for atom in self.jaxpr.outvars]

    def _reached(self, inputs: Sequence[bool], effects: bool) -> set[Atom]:
        reached = set(arrays.pick(self.jaxpr.invars, inputs))
        for eqn in self.jaxpr.eqns:
            if (effects and eqn.effects) or not reached.isdisjoint(variables(eqn.invars)):
                reached.update(eqn.outvars)
        return reached

    def inlined(self, with_rules: bool = False) -> "Computation":
        """The computation with its straight-line `jit` calls opened, so that patterns in it can be seen.

        `with_rules` opens the calls that have a custom derivative too, which is then lost.
        """
        eqns: list[Any] = []
        outvars = _inline(self.jaxpr, self.jaxpr.invars, eqns, with_rules)
        return self.rewired(outvars=outvars, eqns=eqns)

    def contains(self, name: str) -> bool:
        """Whether it has that primitive, at any depth."""
        return primitives.contains(self.jaxpr, name)

    @functools.cached_property
    def is_harmless(self) -> bool:
        """Whether it can run on any values at all: it must end, and nothing outside sees it run."""
        return all(map(primitives.is_harmless, primitives.equations(self.jaxpr)))

    def require_no_meeting(self, axes: frozenset[Any]) -> None:
        """Refuses a gradient in which devices would wait for others that go another way along `axes`."""
        summed = (axis for eqn in primitives.equations(self.jaxpr) for axis in primitives.summed_axes(eqn))
        if axes and (shared := axes.intersection(summed)):
            raise ValueError(
                "Inside shard_map, the gradient of a value that devices share cannot be summed in a loop or "
                "branch that each device takes on its own: they would wait for ever. Before it, pass the "
                f"value through jax.lax.pcast(value, {tuple(shared)}, to='varying'), or use pfor with mesh=."
            )

    @functools.cached_property
    def footprint(self) -> int:
        """The bytes of all its intermediate values, which bound what its gradient keeps."""
        return _footprint(self.jaxpr)


def trace(fn: Callable[[Flat], Sequence[Array]], types: Sequence[Aval]) -> tuple[Computation, Flat]:
    """`fn` as a computation, and the values that it closes over, which are the computation's first inputs."""
    closed = jax.make_jaxpr(lambda *args: list(fn(list(args))))(*types)
    jaxpr = primitives.opened(closed)
    return _assemble(jaxpr, [*jaxpr.constvars, *jaxpr.invars], jaxpr.outvars, jaxpr.eqns), list(closed.consts)


def trace_gated(fn: Callable[[Flat], Sequence[Array]], types: Sequence[Aval]) -> tuple[Computation, Flat]:
    """Like `trace`, for the user's code. The inputs are the gate, the closed-over values and the rest."""

    def gated(args: Flat) -> Flat:
        with gate.scope(args[0]):
            return [arrays.strong(out) for out in fn(args[1:])]

    computation, consts = trace(gated, [jax.ShapeDtypeStruct((), bool), *types])
    closed_over, switch, rest = arrays.split(computation.jaxpr.invars, len(consts), 1)
    return computation.rewired(invars=[*switch, *closed_over, *rest]), consts


def gate_for(*computations: Computation) -> Array:
    """The gate to pass to these computations: a constant if none of them has an effect to hold back."""
    return (
        gate.current()
        if any(computation.jaxpr.effects or _uses_gate(computation) for computation in computations)
        else True
    )


def _uses_gate(computation: Computation) -> bool:
    jaxpr = computation.jaxpr
    atoms = [*jaxpr.outvars, *(atom for eqn in jaxpr.eqns for atom in eqn.invars)]
    return any(atom is jaxpr.invars[0] for atom in atoms)


def share_consts(traced: Sequence[tuple[Computation, Flat]]) -> tuple[list[Computation], Flat]:
    """Gives gated computations one list of closed-over values, in which each value appears once."""
    shared = {id(const): const for _, consts in traced for const in consts}
    computations = []
    for computation, consts in traced:
        switch, own, rest = arrays.split(computation.jaxpr.invars, 1, len(consts))
        found = {id(const): var for const, var in zip(consts, own)}
        common = [found.get(key) or core.Var(jax.typeof(const)) for key, const in shared.items()]
        computations.append(computation.rewired(invars=[*switch, *common, *rest]))
    return computations, list(shared.values())


def is_literal(atom: Atom) -> bool:
    return isinstance(atom, core.Literal)


def variables(atoms: Iterable[Atom]) -> list[Atom]:
    return [atom for atom in atoms if not is_literal(atom)]


def _assemble(like: Any, invars: Sequence[Atom], outvars: Sequence[Atom], eqns: Sequence[Any]) -> Computation:
    names = like.debug_info.with_unknown_names()
    return Computation(
        core.Jaxpr([], list(invars), list(outvars), list(eqns), like.effects, names, like.is_high)
    )


def _footprint(jaxpr: Any) -> int:
    total = 0
    for eqn in jaxpr.eqns:
        inside = sum(_footprint(inner) for inner in primitives.inner(eqn))
        repeats = arrays.size(primitives.repeats(eqn))
        total += max(inside * repeats, arrays.nbytes(var.aval for var in eqn.outvars))
    return total


def _inline(jaxpr: Any, args: Sequence[Atom], eqns: list[Any], with_rules: bool) -> list[Atom]:
    renamed = dict(zip(jaxpr.invars, args))

    def read(atoms: Sequence[Atom]) -> list[Atom]:
        return [atom if is_literal(atom) else renamed[atom] for atom in atoms]

    for eqn in jaxpr.eqns:
        callee = primitives.plain_callee(eqn) or (primitives.primal_callee(eqn) if with_rules else None)
        # A call that holds a loop stays closed, because JAX caches the derivative of each call.
        if callee is not None and (with_rules or not primitives.contains(callee, *_CONTROL_FLOW)):
            outs = _inline(callee, read(eqn.invars), eqns, with_rules)
        else:
            outs = [core.Var(var.aval) for var in eqn.outvars]
            eqns.append(eqn.replace(invars=read(eqn.invars), outvars=outs))
        renamed.update(zip(eqn.outvars, outs))
    return read(jaxpr.outvars)
