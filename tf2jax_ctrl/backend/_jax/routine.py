"""One JAX primitive for every computation that has its own rules for `vmap` and for derivatives.

`custom_jvp`, `custom_vjp` and `custom_vmap` each supply one rule and lose the others. A `Routine` has
all three. Its equation holds the jaxpr that runs, so the lowering can be read from `jax.make_jaxpr`.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tf2jax_ctrl.backend._jax import arrays, primitives, transforms
from tf2jax_ctrl.backend._jax.arrays import fill, pick, present
from tf2jax_ctrl.backend._jax.transforms import Axis, Function
from tf2jax_ctrl.backend._protocol import Array, Flat


class Routine:
    """A function from a flat list to a flat list. It must not close over tracers."""

    def __call__(self, args: Sequence[Array]) -> Flat:
        jaxpr = jax.make_jaxpr(lambda *values: self.run(list(values)))(*arrays.avals(args))
        return list(_primitive.bind(*args, jaxpr=jaxpr, routine=self))

    def __repr__(self) -> str:
        return type(self).__name__

    def run(self, args: Flat) -> Flat:
        """What is compiled when no transformation applies."""
        raise NotImplementedError

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        """As `transforms.jvp`."""
        raise NotImplementedError

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        """As `transforms.vmap`."""
        raise NotImplementedError

    def transpose(self, args: Flat, linear: list[bool], cotangents: Flat) -> Flat:
        """The cotangents of the inputs that it is `linear` in, which are zeros in `args`."""
        given = present(cotangents)
        return transforms.vjp(self, args, linear, given)[1](pick(cotangents, given))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Shortcut(Routine):
    """Two functions with the same values: `fast` runs, and `exact` is differentiated."""

    fast: Function
    exact: Function
    in_lanes: Function | None = None  # what runs under `vmap`, if not `fast`

    def run(self, args: Flat) -> Flat:
        return self.fast(args)

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        return transforms.jvp(self.exact, args, tangents)

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        fast = self.in_lanes or self.fast
        if fast == self.exact:
            return transforms.vmap(fast, args, batched, axis)
        mapped = _Mapped(fast, batched, axis)
        return Shortcut(mapped, lambda values: mapped.alike(self.exact, values))(args), mapped.spread


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SizedShortcut(Routine):
    """A `Shortcut` that picks what to differentiate once it knows how many lanes `vmap` has given it."""

    fast: Function
    exact_for: Callable[[int], Function]  # from the number of lanes
    in_lanes: Function

    def run(self, args: Flat) -> Flat:
        return self.fast(args)

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        return transforms.jvp(self.exact_for(1), args, tangents)

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        mapped = _Mapped(self.in_lanes, batched, axis)

        def exact_for(lanes: int) -> Function:
            return functools.partial(mapped.alike, self.exact_for(lanes * arrays.size(axis.size)))

        return SizedShortcut(mapped, exact_for, mapped)(args), mapped.spread


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Linear(Routine):
    """A linear map and its transpose. The first `known` inputs are parameters of the map."""

    known: int
    push: Function  # differentiable
    pull: Callable[[Flat, Flat], Flat]  # from the parameters and cotangents to the other inputs' cotangents

    def run(self, args: Flat) -> Flat:
        return self.push(args)

    def jvp(self, args: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        return transforms.jvp(self.push, args, tangents)

    def transpose(self, args: Flat, linear: list[bool], cotangents: Flat) -> Flat:
        return [None] * self.known + self.pull(args[: self.known], cotangents)

    def vmap(self, args: Flat, batched: list[bool], axis: Axis) -> tuple[Flat, list[bool]]:
        push = _Mapped(self.push, batched, axis, all_spread=True)
        known_batched, linear_batched = arrays.split(batched, self.known)

        def pull(known: Flat, cotangents: Flat) -> Flat:
            given = present(cotangents)
            reached: list[bool] = []

            def pull_lane(values: Flat) -> Flat:
                found = self.pull(values[: self.known], fill(given, values[self.known :]))
                reached[:] = present(found)
                return pick(found, reached)

            flags = known_batched + [True] * sum(given)
            found = _Mapped(pull_lane, flags, axis, all_spread=True)([*known, *pick(cotangents, given)])
            pairs = zip(found, pick(linear_batched, reached))
            return fill(reached, [ct if has_lanes else ct.sum(0) for ct, has_lanes in pairs])

        return Linear(self.known, push, pull)(args), push.spread


def transpose(fn: Function, types: Sequence[arrays.Aval], cotangents: Flat) -> Flat:
    """The cotangents of the inputs of the linear `fn`, with None for those that nothing reaches."""
    reached = [False] * len(types)

    def note(_: Flat, found: Flat) -> Flat:
        reached[:] = present(found)
        return found

    def probed(inputs: Flat) -> Flat:
        return fn(Linear(0, list, note)(inputs))

    (found,) = jax.linear_transpose(probed, [arrays.zeros(aval) for aval in types])(cotangents)
    return fill(reached, pick(found, reached))


class _Mapped:
    """`fn` under a `vmap`. After a call, `spread` tells which outputs have lanes."""

    def __init__(self, fn: Function, batched: list[bool], axis: Axis, all_spread: bool = False) -> None:
        self.fn, self.batched, self.axis, self.all_spread = fn, batched, axis, all_spread
        self.spread: list[bool] = []

    def __call__(self, args: Flat) -> Flat:
        outs, spread = transforms.vmap(self.fn, args, self.batched, self.axis)
        self.spread = [True] * len(outs) if self.all_spread else spread
        return with_lanes(outs, spread, self.spread, self.axis)

    def alike(self, twin: Function, args: Flat) -> Flat:
        """The outputs of a function that equals `fn`, laid out as those of `fn` are."""
        outs, spread = transforms.vmap(twin, args, self.batched, self.axis, at_least=self.spread)
        return [out[0] if has and not should else out for out, has, should in zip(outs, spread, self.spread)]


def with_lanes(values: Flat, have: Sequence[bool], should: Sequence[bool], axis: Axis) -> Flat:
    """`values`, repeated along a new first axis where they should have lanes and do not."""
    triples = zip(values, have, should, strict=True)
    return [lax.broadcast(x, (axis.size,)) if wanted and not has else x for x, has, wanted in triples]


def _run(*args: Array, jaxpr: Any, routine: Routine) -> Flat:
    return list(core.jaxpr_as_fun(jaxpr)(*args))


def _jvp(args: Flat, tangents: Flat, *, jaxpr: Any, routine: Routine) -> tuple[Flat, Flat]:
    moving = [type(t) is not ad.Zero and arrays.is_inexact(jax.typeof(x)) for x, t in zip(args, tangents)]
    if any(moving):
        outs, found = routine.jvp(list(args), fill(moving, pick(tangents, moving)))
    else:
        outs = _primitive.bind(*args, jaxpr=jaxpr, routine=routine)
        found = [None] * len(outs)
    return outs, [ad.Zero(jax.typeof(x).to_tangent_aval()) if t is None else t for x, t in zip(outs, found)]


def _transpose(cotangents: Flat, *args: Array, jaxpr: Any, routine: Routine) -> Flat:
    linear = [ad.is_undefined_primal(arg) for arg in args]
    given = [type(ct) is not ad.Zero for ct in cotangents]
    if not any(given):
        return [None] * len(args)
    values = [arrays.zeros(arg.aval) if unknown else arg for arg, unknown in zip(args, linear)]
    found = routine.transpose(values, linear, fill(given, pick(cotangents, given)))
    return fill(linear, pick(found, linear))


def _vmap(data: Any, args: Flat, dims: Sequence[int | None], *, jaxpr: Any, routine: Routine) -> Any:
    batched = present(dims)
    named = any(getattr(effect, "name", None) == data.name for effect in jaxpr.effects)
    if not any(batched) and not named:
        outs = _primitive.bind(*args, jaxpr=jaxpr, routine=routine)
        return outs, [None] * len(outs)
    args = [x if dim is None else batching.bdim_at_front(x, dim, data.size) for x, dim in zip(args, dims)]
    # JAX cannot batch a jaxpr over lanes that are split over Explicit axes, so they are gathered.
    layouts = [aval.sharding for aval in arrays.avals(pick(args, batched)) if aval.sharding.spec[0]]
    if layouts:
        args = [_with_rows_on(None, layouts[0], x) if flag else x for x, flag in zip(args, batched)]
    outs, spread = routine.vmap(args, batched, Axis(data.size, data.name, data.spmd_name))
    if layouts:
        outs = [_with_rows_on(layouts[0].spec[0], layouts[0], x) if f else x for x, f in zip(outs, spread)]
    return outs, [0 if flag else None for flag in spread]


def _with_rows_on(axes: Any, layout: Any, value: Array) -> Array:
    return jax.sharding.reshard(value, layout.update(spec=jax.P(axes, *jax.typeof(value).sharding.spec[1:])))


_primitive = core.Primitive(primitives.ROUTINE)
_primitive.multiple_results = True
_primitive.def_impl(_run)
_primitive.def_effectful_abstract_eval(lambda *_, jaxpr, routine: (jaxpr.out_avals, jaxpr.effects))
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
primitives.define_batching_with_axis(_primitive, _vmap)
