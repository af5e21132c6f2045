"""The hidden state of the stateful ops. It lives in cells, so compiled code draws anew each time it runs.

As in TensorFlow, the global seed is a stream's key and the op's seed is the upper half of its counter.
An op with no seed of its own takes the next one of a sequence. An op with a seed moves along its stream.
"""

import contextlib
import functools
import operator
import os
import random
import sys
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import LOCK, Cell
from tf2jax_ctrl._core.context import context, outside_traces, runtime
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.lanes import LANE, lane_within
from tf2jax_ctrl._core.replicas import REPLICA
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.random import philox
from tf2jax_ctrl._ops.random.draws import Source

_MODULUS = 2**31 - 1  # TensorFlow cuts seeds down to this
_DEFAULT_SEED = 87654321  # its global seed for an op that has a seed, when none is set
# Eager TensorFlow takes op seeds from Python's Mersenne Twister, which compiled code cannot run. So
# the first few are listed, in a table that is small enough to stay on the host.
_LISTED = 250
_ZERO = np.zeros(2, np.uint32)

REFUSAL = (
    "A stateful random op cannot run under jax.jit or another JAX transformation, which would repeat the "
    "same numbers. Use tf.function or the tf.random.stateless_* ops, or get a pure function from "
    "tf2jax_ctrl.extract and call it with key=."
)


def furthest(xp: Namespace, states: Array) -> Array:
    """Of the lanes' states, each of which begins with its counter, the one that has moved most."""
    moved = states[:, 0] - states[0, 0]
    return states[xp.argmax(moved if moved.dtype.kind == "i" else moved.astype(np.int32))]


def in_lane(xp: Namespace, stream: Array, lane: Array) -> Array:
    """Lanes start from one state, so each has a key of its own. Outside `pfor` the lane is zero."""
    return stream ^ xp.where(np.arange(6) == 5, lane, np.uint32(0))


class _HiddenCell(Cell):
    is_random = True

    def refusal(self) -> Exception:
        return RuntimeError(REFUSAL)


class _Counter(_HiddenCell):
    """A 64-bit count, as two words."""

    merge = staticmethod(furthest)


def _seeds(seed: int | None) -> np.ndarray:
    """The key for ops without a seed, the key for those with one, and the listed op seeds."""
    twister = random.Random(seed)
    if seed is None:
        keys = [twister.getrandbits(32), twister.getrandbits(32), _DEFAULT_SEED, 0]
    else:
        keys = [seed % _MODULUS, 0] * 2
    return np.array(keys + [twister.randint(0, _MODULUS) for _ in range(_LISTED)], np.uint32)


with outside_traces():
    _SEEDS = _HiddenCell(_seeds(None), "the global seed")
    _DRAWS = _Counter(_ZERO, "the number of draws")
_positions: dict[Hashable, _Counter] = {}  # of the eager ops that have a seed
_every_position: weakref.WeakSet[_Counter] = weakref.WeakSet()


def _reseed_child() -> None:
    # Forked workers must not all draw the same numbers, unless a seed says so.
    if isinstance(_SEEDS.value, np.ndarray) and _SEEDS.value[0] != _SEEDS.value[2]:
        _SEEDS.value = _seeds(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed_child)


def _integer(seed: Any) -> int:
    try:
        return int(seed) if isinstance(seed, float) and seed.is_integer() else operator.index(seed)
    except TypeError:
        raise TypeError(f"A seed must be an integer or None, not {seed!r}.") from None


def set_seed(seed: int | None) -> None:
    """Starts every stateful op afresh, also in functions that are compiled already. None unsets the seed.

    Inside a `tf.function` it acts once, while the graph is recorded.
    """
    seeds = _seeds(None if seed is None else _integer(seed))
    with outside_traces() if context.graph else contextlib.nullcontext(), LOCK:
        _SEEDS.write(Tensor(seeds))
        for cell in (_DRAWS, *_every_position):
            cell.write(Tensor(_ZERO))


def global_key() -> tuple[int, bool]:
    """The key of ops that have a seed, and whether `set_seed` has given it."""
    seeds = np.asarray(_SEEDS.value)
    return int(seeds[2]), bool(seeds[0] == seeds[2])


def _next_unseeded(xp: Namespace, seeds: Array, draws: Array, lane: Array) -> tuple[Array, Array]:
    low, high = draws[0], draws[1]
    listed = (high == 0) & (low < _LISTED)
    op_seed = xp.where(listed, seeds[4:][xp.minimum(low, _LISTED - 1)], low)
    upper = xp.stack([op_seed, high + (~listed).astype(np.uint32)])
    stream = xp.concatenate([_ZERO, upper, seeds[:2]])
    return in_lane(xp, stream, lane), xp.stack(philox.add([low, high], np.uint32(1)))


def _next_seeded(
    xp: Namespace, seeds: Array, position: Array, lane: Array, seed: Array, step: Array
) -> tuple[Array, Array]:
    seed = xp.where((seed == 0) & (seeds[2] == 0), np.uint32(_MODULUS), seed)
    stream = xp.concatenate([position, xp.stack([seed, xp.zeros_like(seed)]), seeds[2:4]])
    return in_lane(xp, stream, lane), xp.stack(philox.add([position[0], position[1]], step[0], step[1]))


def step_for(size: int) -> Tensor:
    """The two words by which a draw of `size` elements moves a counter."""
    return Tensor(np.array([size * philox.BLOCKS_PER_ELEMENT % 2**64], "<u8").view("<u4"))


def _caller() -> Hashable:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tf2jax_ctrl."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, frame.f_lasti


def _position(kind: Hashable, seed: int) -> _Counter:
    """Eager ops of one kind and seed share a position. In a graph each op has its own."""
    key: Hashable = kind, seed
    if _errors.running.instruction is not None:
        positions = _errors.running.instruction.streams
    elif context.graph is not None:
        positions = {}
    elif context.in_function and context.streams is not None:
        positions, key = context.streams, (key, _caller())
    else:
        positions = _positions
    with LOCK:
        if key not in positions:
            with outside_traces():
                positions[key] = _Counter(_ZERO, f"the stream of seed {seed}")
            _every_position.add(positions[key])
        return positions[key]


def _stream(kind: Hashable, seed: int | None, size: int) -> Tensor:
    if context.own_streams is not None:
        return context.own_streams(kind, seed, size)
    return shared_stream(kind, seed, size)


def shared_stream(kind: Hashable, seed: int | None, size: int) -> Tensor:
    """The next stream from the state that the whole program shares."""
    return _next(_DRAWS, None, 0) if seed is None else _next(_position(kind, seed), seed, size)


def _next(cell: _Counter, seed: int | None, size: int) -> Tensor:
    with LOCK:
        if seed is None:
            # Replicas start from one state, as lanes do. Only an op with a seed draws alike on each.
            lane = LANE.read() if context.replica is None else apply(lane_within, LANE.read(), REPLICA.read())
            stream, moved = apply_many(_next_unseeded, _SEEDS.read(), cell.read(), lane)
        else:
            own, step = Tensor(np.array(seed, np.uint32)), step_for(size)
            stream, moved = apply_many(_next_seeded, _SEEDS.read(), cell.read(), LANE.read(), own, step)
        cell.write(moved)
    return stream


def source(seed: int | None, *kind: Hashable) -> Source:
    """Where an op of this `kind` gets its stream from."""
    return functools.partial(_stream, kind, None if seed is None else _integer(seed) % _MODULUS)


def is_keyed(cell: Cell) -> bool:
    """Whether `cell` is hidden random state, which a JAX key stands in for. A Generator's is not."""
    return isinstance(cell, _HiddenCell)


def state_from_key(cell: Cell, key_data: Array) -> Array:
    """What such a cell holds for a JAX key's uint32 words. It can be traced."""
    xp = runtime().jnp
    if cell is not _SEEDS:
        return xp.asarray(_ZERO)
    stream = xp.resize(key_data, 6)
    return philox.bits(xp, stream, shape=_SEEDS.value.shape, dtype=dtypes.uint32)
