"""Branches: `lax.switch`, or, where lanes disagree, each branch that some lane takes.

Under `vmap`, JAX would run every branch on every lane's operands. A branch could then hang, or put a NaN
into the gradient of a value that lanes share. Here a lane that does not take a branch borrows the operands
of one that does, with its gate shut, and a branch that no lane takes is skipped. Harmless branches are simply
all run, until a derivative is wanted. A derivative runs its branch again, so it keeps only the operands.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax_ctrl.backend._jax import arrays, cache, idling, transforms
from tf2jax_ctrl.backend._jax.arrays import fill, pick, present, split
from tf2jax_ctrl.backend._jax.computations import Computation, gate_for, share_consts, trace, trace_gated
from tf2jax_ctrl.backend._jax.routine import Linear, Routine, Shortcut
from tf2jax_ctrl.backend._jax.transforms import Axis, Function
from tf2jax_ctrl.backend._protocol import Array, Flat


def switch(index: Array, branches: Sequence[Callable[[], Flat]]) -> Flat:
    computations, consts = share_consts([trace_gated(functools.partial(_call, fn), []) for fn in branches])
    args = [index, gate_for(*computations), *consts]
    return cache.lowering(_compile, computations, (), args)(args)


def _call(branch: Callable[[], Flat], _: Flat) -> Flat:
    return branch()


def _compile(*computations: Computation) -> Function:
    def switch(args: Flat) -> Flat:
        index, switched_on, *consts = args
        # Under `shard_map`, cast outside the branches: the gradient of a cast waits for every device.
        axes = [arrays.varying(jax.typeof(index))] * len(computations[0].out_avals)
        for computation in computations:
            axes = [known | arrays.varying(aval) for known, aval in zip(axes, computation.out_avals)]
        branches = [functools.partial(_varied, computation, axes) for computation in computations]
        harmless = all(computation.is_harmless for computation in computations)
        return Switch(branches, harmless)([index, switched_on, *consts])

    return cache.jit(switch, *computations)


def _varied(computation: Computation, axes: list[frozenset[str]], args: Flat) -> Flat:
    return [arrays.vary(out, over) for out, over in zip(computation(args), axes)]


def recomputed(fn: Function, args: Flat) -> Flat:
    """`fn(args)`, which is run again with the gate `args[0]` shut when its gradient is needed."""
    return Switch([fn], harmless=False)([jnp.int32(0), *args])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Switch(Routine):
    """Maps `[index, gate, *operands]` to `branches[index]([gate, *operands])`.

    Its derivatives are switches too, so they are as safe under `vmap` as it is.
    """

    branches: Sequence[Function]
    harmless: bool  # whether a branch may run on operands that are not meant for it

    def run(self, args: Flat) -> Flat:
        if len(self.branches) == 1:
            return self.branches[0](args[1:])
        return lax.switch(args[0], self.branches, args[1:])

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        if batched[0]:
            diverged = Shortcut(self._select, self._guarded) if self.harmless else self._guarded
            return transforms.vmap(diverged, args, batched, axis)

        def spread(values: Flat) -> list[bool]:
            found = [transforms.vmap(branch, values, batched[1:], axis)[1] for branch in self.branches]
            return functools.reduce(arrays.either, found)

        flags = transforms.dry_run(spread, arrays.avals(args[1:]))

        def mapped(branch: Function, values: Flat) -> Flat:
            return transforms.vmap(branch, values, batched[1:], axis, flags)[0]

        return self._of(mapped)(args), flags

    def _of(self, transform: Callable[[Function, Flat], Flat]) -> "Switch":
        return Switch([functools.partial(transform, branch) for branch in self.branches], self.harmless)

    def _select(self, args: Flat) -> Flat:
        return _choose(args[0], [branch(args[1:]) for branch in self.branches])

    def _guarded(self, args: Flat) -> Flat:
        index, switched_on, *operands = args

        def run(number: int, branch: Function) -> Flat:
            taken = index == number
            computation, consts = trace(branch, arrays.avals(args[1:]))
            return lax.cond(
                idling.any_lane(taken),
                lambda: computation([*consts, switched_on & taken, *idling.borrow(taken, operands)]),
                lambda: [arrays.zeros(aval) for aval in computation.out_avals],
            )

        return _choose(index, [run(number, branch) for number, branch in enumerate(self.branches)])

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        index, gate, *operands = args
        outs, gate_type = self(args), jax.typeof(gate)
        perturbed = present(tangents[2:])
        directions = pick(tangents[2:], perturbed)
        types = arrays.avals(operands)
        moving, needed = self._influence(gate_type, types, perturbed, arrays.avals(directions))
        if not any(moving):
            return outs, [None] * len(outs)
        n_needed = sum(needed)

        def restored(values: Flat) -> tuple[Flat, Flat]:
            """The operands, with zeros for those that no derivative reads, and the values after them."""
            (shut,), kept, rest = split(values, 1, n_needed)
            blanks = [None if flag else arrays.zeros(aval) for aval, flag in zip(types, needed)]
            return [shut, *fill(needed, kept, blanks)], rest

        def push_branch(branch: Function, values: Flat) -> Flat:
            primals, directions = restored(values)
            outs, found = transforms.jvp(branch, primals, [None, *fill(perturbed, directions)])
            return transforms.materialize(found, outs, moving)

        def push(values: Flat) -> Flat:
            return self._of(push_branch)([values[0], arrays.shut(gate_type), *values[1:]])

        def pull(known: Flat, cotangents: Flat) -> Flat:
            given = fill(moving, present(cotangents), [False] * len(moving))
            values = [arrays.shut(gate_type), *known[1:], *pick(cotangents, present(cotangents))]

            def pull_all(branch: Function, values: Flat) -> tuple[Flat, Flat]:
                primals, cotangents = restored(values)
                return transforms.vjp(branch, primals, [False, *perturbed], given)[1](cotangents), primals

            def spread(values: Flat) -> list[bool]:
                return functools.reduce(
                    arrays.either, [present(pull_all(b, values)[0]) for b in self.branches]
                )

            reached = transforms.dry_run(spread, arrays.avals(values))
            switch = self._of(
                lambda branch, values: transforms.materialize(*pull_all(branch, values), reached)
            )
            if diverging := arrays.varying(jax.typeof(known[0])):
                trace(switch.run, arrays.avals([known[0], *values]))[0].require_no_meeting(diverging)
            return pick(fill(reached, switch([known[0], *values]))[1:], perturbed)

        found = Linear(1 + n_needed, push, pull)([index, *pick(operands, needed), *directions])
        return outs, fill(moving, found)

    def _influence(
        self,
        gate_type: arrays.Aval,
        types: list[arrays.Aval],
        perturbed: list[bool],
        directions: list[arrays.Aval],
    ) -> tuple[list[bool], list[bool]]:
        """Which outputs have a tangent, and which operands those tangents read."""
        moving, needed = [], []

        def tangents_of(branch: Function, values: Flat) -> Flat:
            operands, given = split(values, len(types))
            _, found = transforms.jvp(
                branch, [arrays.shut(gate_type), *operands], [None, *fill(perturbed, given)]
            )
            moving.append(present(found))
            return pick(found, moving[-1])

        for branch in self.branches:
            computation, consts = trace(functools.partial(tangents_of, branch), types + directions)
            needed.append(split(computation.reads(), len(consts), len(types))[1])
        return functools.reduce(arrays.either, moving), functools.reduce(arrays.either, needed)


def _choose(index: Array, results: Sequence[Flat]) -> Flat:
    return [lax.select_n(index, *choices) for choices in zip(*results)]
