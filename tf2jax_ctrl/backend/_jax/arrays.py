"""Small facts about JAX arrays and their types, which the lowerings share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad

from tf2jax_ctrl.backend._protocol import Array, Flat

Aval = Any
T = TypeVar("T")

_NOMINAL_SIZE = 64  # stands for a symbolic dimension of `jax.export` in estimates of memory


def avals(values: Iterable[Array]) -> list[Aval]:
    return [jax.typeof(value) for value in values]


def zeros(aval: Aval, *leading: int) -> Array:
    """Zeros of a type, with its sharding, under any `leading` dimensions."""
    return lax.broadcast(ad.zeros_like_aval(aval), leading)


def shut(gate: Aval) -> Array:
    """A gate that is off. Once `vmap` has been through a routine, its gate may have lanes."""
    return jnp.zeros(gate.shape, bool)


def stacked(aval: Aval, length: int) -> Aval:
    """The type of `length` such values."""
    return core.unmapped_aval(length, 0, aval)


def is_sharded(aval: Aval) -> bool:
    """Whether the type says that a value is split over a mesh, as it does with Explicit axes."""
    return any(axes is not None for axes in aval.sharding.spec)


def size(*dimensions: Any) -> int:
    return math.prod(int(d) if isinstance(d, int | np.integer) else _NOMINAL_SIZE for d in dimensions)


def nbytes(types: Iterable[Aval]) -> int:
    return sum(size(*aval.shape) * aval.dtype.itemsize for aval in types if hasattr(aval, "dtype"))


def is_inexact(aval: Aval) -> bool:
    return bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def count(value: Array) -> Array:
    """`value` in the dtype that counts steps: 64 bits wide where JAX allows it."""
    return jnp.asarray(value, jax.dtypes.canonicalize_dtype(np.int64))


def strong(value: Array) -> Array:
    """`value` without a weak type, which a loop's state cannot keep."""
    aval = jax.typeof(value)
    if not aval.weak_type:
        return value
    if isinstance(value, jax.Array):
        return lax.convert_element_type(value, aval.dtype)
    return np.array(value, aval.dtype)


def varying(aval: Aval) -> frozenset[Any]:
    """The axes of an enclosing `shard_map` over which a value may differ."""
    return frozenset(aval.manual_axis_type.varying)


def vary(value: Array, axes: frozenset[Any]) -> Array:
    """`value`, typed as differing over `axes` of an enclosing `shard_map`."""
    missing = axes and axes - varying(jax.typeof(value))
    return lax.pcast(value, tuple(missing), to="varying") if missing else value


def split(values: Sequence[T], *counts: int) -> list[list[T]]:
    """`values` in runs of these lengths, and the rest."""
    runs, start = [], 0
    for n in counts:
        runs.append(list(values[start : start + n]))
        start += n
    return [*runs, list(values[start:])]


def pick(values: Iterable[T], flags: Iterable[bool]) -> list[T]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def fill(flags: Sequence[bool], picked: Iterable[Array], others: Sequence[Array] | None = None) -> Flat:
    """Undoes `pick`. Where a flag is off, the value comes from that place in `others`, or is None."""
    source = iter(picked)
    return [next(source) if flag else others and others[k] for k, flag in enumerate(flags)]


def either(these: Iterable[bool], those: Iterable[bool]) -> list[bool]:
    return [a or b for a, b in zip(these, those, strict=True)]


def present(values: Iterable[Array | None]) -> list[bool]:
    return [value is not None for value in values]


def put_row(stack: Array, slot: Array, row: Array) -> Array:
    # State can gain a mesh in the loop, and JAX wants the same one on both sides of an update.
    held, given = jax.typeof(stack).sharding, jax.typeof(row).sharding
    if held.mesh.empty and given.mesh.explicit_axes:
        stack = jax.sharding.reshard(stack, given.update(spec=jax.P(None, *given.spec)))
    elif given.mesh.empty and held.mesh.explicit_axes:
        row = jax.sharding.reshard(row, held.update(spec=jax.P(*held.spec[1:])))
    return lax.dynamic_update_index_in_dim(stack, row, slot, 0, allow_negative_indices=False)


def take_row(stack: Array, slot: Array) -> Array:
    return lax.dynamic_index_in_dim(stack, slot, 0, keepdims=False, allow_negative_indices=False)
