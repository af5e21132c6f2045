"""Replicas on a mesh of one axis: their collectives, and a function run once on each device.

The collectives are primitives with no axis name and no effect, which find the mesh only when they are
lowered. So a replica's code is traced and differentiated outside `shard_map`, like any loop body.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tf2jax_ctrl.backend._jax import devices, primitives
from tf2jax_ctrl.backend._protocol import Array, Flat

AXIS = "tf_replica"
number = devices.number

_total = core.Primitive("replica_sum")
total = _total.bind
_total.def_abstract_eval(lambda x: x)
mlir.register_lowering(_total, mlir.lower_fun(lambda x: lax.psum(x, AXIS), multiple_results=False))
ad.deflinear2(_total, lambda cotangent, _: [total(cotangent)])
primitives.define_batching(_total, lambda args, dims: (_total.bind(*args), dims[0]))

_stacked = core.Primitive("replica_stack")
_stacked.def_abstract_eval(lambda x, *, count: jax.core.ShapedArray((count, *x.shape), x.dtype))
mlir.register_lowering(
    _stacked, mlir.lower_fun(lambda x, *, count: lax.all_gather(x, AXIS), multiple_results=False)
)
ad.deflinear2(_stacked, lambda cotangent, _, *, count: [total(cotangent)[number()]])
primitives.define_batching(_stacked, lambda args, dims, *, count: (stacked(args[0], count), dims[0] + 1))


def stacked(x: Array, count: int) -> Array:
    """The values of all `count` replicas, along a new first axis."""
    return _stacked.bind(x, count=count)


def few_stacked(x: Array, count: int) -> Array:
    """The same for a few integers, as a sum, which XLA can join to the all-reduce of the gradients."""
    own = (jnp.arange(count, dtype=np.int32) == number()).reshape(count, *[1] * x.ndim)
    return total(jnp.where(own, x, jnp.zeros_like(x)))


@functools.cache
def sharding(group: tuple[Any, ...], divided: bool) -> NamedSharding:
    """A row on each of these devices, or else the whole array."""
    return NamedSharding(Mesh(np.array(group), (AXIS,)), PartitionSpec(AXIS) if divided else PartitionSpec())


def on_each(
    group: tuple[Any, ...],
    fn: Callable[[Flat], Flat],
    values: Flat,
    divided: Sequence[bool],
    joined: Sequence[bool],
) -> Flat:
    """`fn` on each device, which gets its row of each `divided` value.

    The `joined` results are stacked. The others must be the same on every device.
    """

    def block(*given: Array) -> Flat:
        results = fn([x[0] if flag else x for x, flag in zip(given, divided)])
        return [y[None] if flag else y for y, flag in zip(results, joined, strict=True)]

    shapes = [(1, *x.shape[1:]) if flag else x.shape for x, flag in zip(values, divided)]
    jaxpr = jax.make_jaxpr(block)(*(jax.ShapeDtypeStruct(s, x.dtype) for s, x in zip(shapes, values)))
    # With `check_vma`, JAX would sum the gradient of a shared value itself, and the optimizer would again.
    return jax.shard_map(  # type: ignore[no-any-return]
        lambda *given: devices._embed.bind(*given, jaxpr=jaxpr),
        mesh=sharding(group, True).mesh,
        in_specs=tuple(sharding(group, flag).spec for flag in divided),
        out_specs=[sharding(group, flag).spec for flag in joined],
        check_vma=False,
    )(*values)


def regrouped(array: Array, old: tuple[Any, ...], new: tuple[Any, ...], divided: bool) -> Array:
    """This process's part of an array, as a part of one on other devices. No data goes between processes."""
    if not (
        isinstance(array, jax.Array) and array.sharding.is_equivalent_to(sharding(old, divided), array.ndim)
    ):
        array = jax.device_put(array, sharding(old, divided))
    shape = (len(new), *array.shape[1:]) if divided else array.shape
    shards = [shard.data for shard in array.addressable_shards]
    return jax.make_array_from_single_device_arrays(shape, sharding(new, divided), shards)
