"""`jvp`, `vjp` and `vmap` on flat lists, which also tell what they leave untouched.

None stands for a derivative that is known to be zero. A real zero would not do: it turns into NaN where
it meets an infinite slope.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero

from tf2jax_ctrl.backend._jax import arrays
from tf2jax_ctrl.backend._jax.arrays import Aval, fill, pick, present
from tf2jax_ctrl.backend._protocol import Array, Flat

Function = Callable[[Flat], Flat]


class Axis(NamedTuple):
    """The axis of a `vmap`."""

    size: int
    name: Any = None
    mesh_axis: Any = None


def jvp(fn: Function, primals: Flat, tangents: Flat) -> tuple[Flat, Flat]:
    """The outputs and their tangents."""
    perturbed = present(tangents)
    if not any(perturbed):
        outs = fn(primals)
        return outs, [None] * len(outs)
    moving: list[bool] = []

    @jax.custom_jvp
    def probe(inputs: Flat, outs: Flat) -> Flat:
        return outs

    def rule(values: Any, directions: Any) -> tuple[Flat, Flat]:
        pairs = zip(values[1], directions[1])
        moving[:] = [not isinstance(t, SymbolicZero) and arrays.is_inexact(jax.typeof(x)) for x, t in pairs]
        return values[1], directions[1]

    probe.defjvp(rule, symbolic_zeros=True)

    def probed(inputs: Flat) -> tuple[Flat, Flat]:
        outs = fn(fill(perturbed, inputs, primals))
        probe(inputs, list(outs))  # with the inputs, so that the rule runs even if no output moves
        return pick(outs, moving), outs

    _, found, outs = jax.jvp(probed, [pick(primals, perturbed)], [pick(tangents, perturbed)], has_aux=True)
    return list(outs), fill(moving, found)


def vjp(fn: Function, primals: Flat, wanted: Sequence[bool], given: Sequence[bool]) -> tuple[Flat, Function]:
    """The outputs, and a map from the cotangents of the `given` outputs to those of all inputs.

    An input has None if it is not `wanted` or if nothing reaches it.
    """
    reached = [False] * sum(wanted)

    @jax.custom_vjp
    def probe(inputs: Flat) -> Flat:
        return inputs

    def backward(_: None, cotangents: Flat) -> tuple[Flat]:
        reached[:] = [not isinstance(ct, SymbolicZero) for ct in cotangents]
        return (fill(reached, pick(cotangents, reached)),)

    probe.defvjp(lambda inputs: ([x.value for x in inputs], None), backward, symbolic_zeros=True)

    def probed(inputs: Flat) -> tuple[Flat, Flat]:
        outs = fn(fill(wanted, probe(inputs), primals))
        return pick(outs, given), outs

    _, pullback, outs = jax.vjp(probed, pick(primals, wanted), has_aux=True)

    def pull(cotangents: Flat) -> Flat:
        (found,) = pullback(list(cotangents))
        return fill(wanted, fill(reached, pick(found, reached)))

    return list(outs), pull


def vmap(
    fn: Function, args: Flat, batched: Sequence[bool], axis: Axis, at_least: Sequence[bool] | None = None
) -> tuple[Flat, list[bool]]:
    """The outputs, and which of them have the lanes as their first axis, as the `batched` inputs do."""
    spread: list[bool] = []

    @jax.custom_batching.custom_vmap
    def probe(inputs: Flat, outs: Flat) -> Flat:
        return []

    @probe.def_vmap
    def rule(size: int, in_batched: Any, inputs: Flat, outs: Flat) -> tuple[Flat, list[bool]]:
        spread[:] = in_batched[1]
        return [], []

    def probed(lane: Array, inputs: Flat) -> tuple[Flat, Flat]:
        outs = fn(fill(batched, inputs, args))
        probe([lane], list(outs))  # with the lane's number, so that the rule runs even if no output has lanes
        spread[:] = arrays.either(spread, at_least or spread)
        return pick(outs, spread), pick(outs, [not flag for flag in spread])

    inputs = pick(args, batched)
    named = {} if axis.name is None else {"axis_name": axis.name}
    mapped = jax.vmap(probed, out_axes=(0, None), spmd_axis_name=axis.mesh_axis, **named)
    with_lanes, shared = mapped(inputs[0] if inputs else lax.iota("int32", axis.size), inputs)
    rest = iter(shared)
    return [next(rest) if out is None else out for out in fill(spread, with_lanes)], spread


def settle(flags: list[bool], spread: Callable[[list[bool]], Sequence[bool]]) -> list[bool]:
    """`flags`, and all that repeated calls of `spread` raise."""
    while (more := arrays.either(flags, spread(flags))) != flags:
        flags = more
    return flags


def dry_run(fn: Callable[[Flat], Any], types: Sequence[Aval]) -> Any:
    """What `fn` returns for values of these types. It must not return the values themselves."""
    result = []
    jax.make_jaxpr(lambda *args: result.append(fn(list(args))))(*types)
    return result[0]


def tangent_zeros(value: Array) -> Array:
    return arrays.zeros(jax.typeof(value).to_tangent_aval())


def materialize(derivatives: Flat, values: Flat, flags: Sequence[bool]) -> Flat:
    """The flagged derivatives, with zeros in place of None."""
    return [tangent_zeros(value) if d is None else d for d, value in pick(zip(derivatives, values), flags)]
