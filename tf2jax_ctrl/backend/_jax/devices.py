"""Runs a computation on each device of a mesh, by `jax.shard_map`.

The computation is traced, differentiated and batched outside the `shard_map`, and enters it only to be
lowered. Traced inside, it could not close over arrays that live on a mesh with Explicit axes.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

from tf2jax_ctrl.backend._jax import arrays, transforms
from tf2jax_ctrl.backend._jax.arrays import Aval, fill, pick, present, split
from tf2jax_ctrl.backend._jax.computations import Computation, trace
from tf2jax_ctrl.backend._jax.routine import Linear, Routine, with_lanes
from tf2jax_ctrl.backend._jax.transforms import Axis, Function
from tf2jax_ctrl.backend._protocol import Array, Flat


def placed(value: Array, mesh: Any, divided: bool) -> Array:
    """`value`, with its rows divided among the devices or whole on each. Auto axes see to that themselves."""
    if not mesh.explicit_axes:
        return value
    spec = PartitionSpec(mesh.explicit_axes) if divided else PartitionSpec()
    return jax.sharding.reshard(value, NamedSharding(mesh, spec))


def can_take(consts: Flat, mesh: Any) -> bool:
    """Whether one device can run code traced on these values, whose types must not pin it to others."""
    mixed = mesh.explicit_axes and mesh.auto_axes
    return not mixed and not any(map(arrays.is_sharded, arrays.avals(consts)))


def number() -> Array:
    """Which device of an enclosing `shard_map` this is, or -1 outside one."""
    return _number.bind()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OnEachDevice(Routine):
    """Gives each device its rows of the `divided` inputs, and joins the outputs. The gate is input 0."""

    computation: Computation
    consts: Flat  # the computation's first inputs
    divided: list[bool]
    mesh: Any

    @classmethod
    def tracing(cls, fn: Function, types: Sequence[Aval], divided: list[bool], mesh: Any) -> "OnEachDevice":
        return cls(*trace(fn, types), divided, mesh)

    def apply(self, args: Flat) -> Flat:
        return self([placed(arg, self.mesh, flag) for arg, flag in zip(args, self.divided)])

    @property
    def _types(self) -> list[Aval]:
        return self.computation.in_avals[len(self.consts) :]

    def _block(self, args: Flat) -> Flat:
        return self.computation(self.consts + args)

    def run(self, args: Flat) -> Flat:
        rows = PartitionSpec(self.mesh.axis_names)
        specs = tuple(rows if flag else PartitionSpec() for flag in self.divided)
        jaxpr = jax.make_jaxpr(lambda *values: self._block(list(values)))(*self._types)

        def block(*values: Array) -> Flat:
            return _embed.bind(*values, jaxpr=jaxpr)

        return jax.shard_map(block, mesh=self.mesh, in_specs=specs, out_specs=rows, check_vma=False)(*args)

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        turned = [has_lanes and flag for has_lanes, flag in zip(batched, self.divided)]

        def turn(values: Flat) -> Flat:
            return [jnp.swapaxes(x, 0, 1) if flag else x for x, flag in zip(values, turned)]

        def block(values: Flat) -> Flat:
            outs, spread = transforms.vmap(self._block, turn(values), batched, Axis(axis.size))
            outs = with_lanes(outs, spread, [True] * len(outs), Axis(axis.size))
            return [jnp.swapaxes(out, 0, 1) for out in outs]

        def widened(values: Flat) -> list[Aval]:
            return arrays.avals(turn(with_lanes(values, [False] * len(values), batched, Axis(axis.size))))

        mapped = self.tracing(block, transforms.dry_run(widened, self._types), self.divided, self.mesh)
        outs = mapped.apply(turn(args))
        return [jnp.swapaxes(out, 0, 1) for out in outs], [True] * len(outs)

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        perturbed, count = present(tangents), len(args)
        moving: list[bool] = []

        def push_block(values: Flat) -> Flat:
            primals, directions = split(values, count)
            found = transforms.jvp(self._block, primals, fill(perturbed, directions))[1]
            moving[:] = present(found)
            return pick(found, moving)

        types = self._types + [aval.to_tangent_aval() for aval in pick(self._types, perturbed)]
        push = self.tracing(push_block, types, self.divided + pick(self.divided, perturbed), self.mesh)

        def pull(known: Flat, cotangents: Flat) -> Flat:
            given = fill(moving, present(cotangents), [False] * len(moving))
            return pick(self._pull(known, perturbed, given, pick(cotangents, present(cotangents))), perturbed)

        known = [placed(arrays.shut(self._types[0]), self.mesh, False), *args[1:]]
        found = Linear(count, push.apply, pull)(known + pick(tangents, perturbed)) if any(moving) else []
        return self(args), fill(moving, found)

    def _pull(self, args: Flat, wanted: list[bool], given: list[bool], cotangents: Flat) -> Flat:
        """Each device finds its share of the cotangent of an undivided input, and the shares are added."""
        reached: list[bool] = []

        def block(values: Flat) -> Flat:
            primals, cotangents = split(values, len(args))
            found = transforms.vjp(self._block, primals, wanted, given)[1](cotangents)
            reached[:] = present(found)
            return [ct if flag else ct[None] for ct, flag in pick(zip(found, self.divided), reached)]

        types = self._types + [aval.to_tangent_aval() for aval in pick(self.computation.out_avals, given)]
        pull = self.tracing(block, types, self.divided + [True] * len(cotangents), self.mesh)
        pairs = zip(pull.apply(args + cotangents), pick(self.divided, reached))
        return fill(reached, [ct if flag else ct.sum(0) for ct, flag in pairs])


def _embed_types(*avals: Aval, jaxpr: Any) -> Any:
    return [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in jaxpr.out_avals], jaxpr.effects


def _embed_lowering(ctx: Any, *args: Any, jaxpr: Any) -> Any:
    ctx = ctx.replace(avals_in=jaxpr.in_avals, avals_out=jaxpr.out_avals)
    return mlir.lower_fun(core.jaxpr_as_fun(jaxpr), multiple_results=True)(ctx, *args)


def _number_lowering(ctx: Any) -> Any:
    context = ctx.module_context.axis_context
    manual = getattr(context, "manual_axes", ())
    axes = tuple(name for name in context.mesh.axis_names if name in manual) if manual else ()
    return mlir.lower_fun(lambda: lax.axis_index(axes) if axes else np.int32(-1), multiple_results=False)(ctx)


_embed = core.Primitive("on_this_device")
_embed.multiple_results = True
_embed.def_effectful_abstract_eval(_embed_types)
mlir.register_lowering(_embed, _embed_lowering)

_number = core.Primitive("device_number")
_number.def_impl(lambda: jnp.int32(-1))
_number.def_abstract_eval(lambda: jax.core.ShapedArray((), np.int32))
mlir.register_lowering(_number, _number_lowering)
