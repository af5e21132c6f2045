"""Runs a jaxpr inside `jax.shard_map`, on values that differ between devices where its own types say not.

JAX refuses to mix the two kinds. So each equation gets operands of the kind that it was traced for, and its
results are then typed as differing too. Neither cast moves any data.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, mlir

from tf2jax_ctrl.backend._jax import arrays, primitives
from tf2jax_ctrl.backend._protocol import Array, Flat


def evaluate(jaxpr: primitives.Jaxpr, consts: Sequence[Array], args: Sequence[Array]) -> Flat:
    """`jax.core.eval_jaxpr`."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return list(jax.core.eval_jaxpr(jaxpr, consts, *args))
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*consts, *args)))

    def read(atom: Any) -> Array:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for eqn in jaxpr.eqns:
        values.update(zip(eqn.outvars, _equation(jaxpr, eqn, [*map(read, eqn.invars)])))
    return [*map(read, jaxpr.outvars)]


def _equation(jaxpr: primitives.Jaxpr, eqn: primitives.Equation, operands: Flat) -> Flat:
    if primitives.name(eqn) == primitives.VARY:
        return [arrays.vary(operands[0], arrays.varying(eqn.outvars[0].aval))]
    traced = [arrays.varying(atom.aval) for atom in eqn.invars]
    axes = frozenset().union(*(arrays.varying(jax.typeof(x)) - own for x, own in zip(operands, traced)))
    if axes:
        operands = [_retyped(arrays.vary(x, axes), own) for x, own in zip(operands, traced)]
    results = primitives.run_alone(jaxpr, eqn, operands)
    return [_retyped(x, arrays.varying(jax.typeof(x)) | axes) for x in results] if axes else results


def _retyped(x: Array, axes: frozenset[Any]) -> Array:
    before = arrays.varying(jax.typeof(x))
    return x if before == axes else _retype.bind(x, before=before, after=axes)


def _retyped_type(aval: Any, *, before: frozenset[Any], after: frozenset[Any]) -> Any:
    sharding = aval.sharding.update(mesh=jax.sharding.get_abstract_mesh())
    return aval.update(sharding=sharding, manual_axis_type=aval.manual_axis_type.update(varying=after))


_retype = core.Primitive("retype")
_retype.def_impl(lambda x, **_: x)
_retype.def_abstract_eval(_retyped_type)
mlir.register_lowering(_retype, lambda ctx, x, **_: [x])
ad.deflinear2(_retype, lambda ct, x, *, before, after: [_retyped(ct, before)])
primitives.define_batching(_retype, lambda args, dims, **axes: (_retype.bind(*args, **axes), dims[0]))
