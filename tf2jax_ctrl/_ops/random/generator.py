"""`tf.random.Generator`: a stream whose state is a Variable."""

import functools
import secrets
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes, scopes
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.context import context, outside_traces
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.lanes import LANE
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.replicas import REPLICA
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.math._common import FLOAT, result_dtype
from tf2jax_ctrl._ops.random import draws, philox, shape_rules
from tf2jax_ctrl._ops.random.state import furthest, in_lane, step_for
from tf2jax_ctrl._ops.random.stateless import Algorithm, algorithm_number
from tf2jax_ctrl._ops.shape_rules import (
    no_result,
)

# A state is two int64 of counter and one of key. With 64-bit types turned off, each is two int32.
_WIDTH = 1 if dtypes.X64 else 2


def _widened(xp: Namespace, x: Array) -> Array:
    return xp.stack([x, x >> 31], -1).ravel()


def _int64s(values: Any) -> Tensor:
    """The integers of a nest as one vector. Those past int64's range wrap round."""
    parts = [convert_to_tensor([], dtypes.int64)]
    for leaf in _nest.leaves(values):
        if isinstance(leaf, int | np.integer | np.ndarray):
            unsigned = np.array([int(item) % 2**64 for item in np.ravel(np.array(leaf, object))], "<u8")
            parts.append(Tensor(unsigned.view(f"<i{8 // _WIDTH}")))
        else:
            flat = array.reshape(math.cast(leaf, dtypes.int64), [-1])
            parts.append(flat if dtypes.X64 else apply(_widened, flat))
    return array.concat(parts, 0)


def _checked_state(state: Any) -> Tensor:
    is_whole = isinstance(state, Tensor | Variable) and state.shape == (3 * _WIDTH,)
    tensor = math.cast(state, dtypes.int64) if is_whole else _int64s(state)
    if len(tensor) != 3 * _WIDTH:
        raise ValueError(f"A Philox state is three integers, not {len(tensor) // _WIDTH}. Use from_seed.")
    return tensor


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """A state from an integer of up to 192 bits, or from a few integers, which become its last ones."""
    algorithm_number(alg)
    words = _int64s([seed >> 64 * i for i in range(3)] if isinstance(seed, int) else seed)[: 3 * _WIDTH]
    return array.pad(words, [[3 * _WIDTH - len(words), 0]])


def _advance(xp: Namespace, state: Array, lane: Array, step: Array) -> tuple[Array, Array]:
    stream = state.view(np.uint32)
    counter = xp.stack(philox.add([stream[i] for i in range(4)], step[0], step[1]))
    return in_lane(xp, stream, lane), xp.concatenate([counter, stream[4:]]).view(state.dtype)


def _step(xp: Namespace, delta: Array) -> Array:
    return xp.stack([delta << 8, delta >> 24]).astype(np.uint32)


def _moved(state: Variable, step: Tensor) -> Tensor:
    """The stream that starts at `state`, which moves on by `step`."""
    with LOCK:
        stream, moved = apply_many(_advance, state._cell.read(), LANE.read(), step)
        state._cell.write(moved)
    if state._cell.is_distributed and context.replica is not None:
        return apply(_for_replica, stream, REPLICA.read())
    return stream


def _for_replica(xp: Namespace, stream: Array, number: Array) -> Array:
    """A Generator that was made in a strategy's scope hashes its key with the replica's number."""
    start = xp.concatenate([number.astype(np.uint32)[None], xp.zeros(3, np.uint32), stream[4:]])
    return xp.concatenate([stream[:4], philox.bits(xp, start, shape=(2,), dtype=dtypes.uint32)])


def _source(state: Variable) -> draws.Source:
    return lambda size: _moved(state, step_for(size))


_on_state = functools.partial(operation, effects=Effects.WRITES, resource="state")


@_on_state("random.Generator.skip", shape=no_result, tf="RngReadAndSkip")
def _skip(state: Variable, delta: Tensor) -> None:
    _moved(state, apply(_step, delta))


def _normal_shape(state: Variable, op: str, shape: TensorLike, dtype: Any, truncated: bool) -> TensorSpec:
    return shape_rules.normal(op, shape, 0, 1, dtype)


@_on_state("random.Generator.normal", shape=_normal_shape)
def _standard_normal(state: Variable, op: str, shape: TensorLike, dtype: Any, truncated: bool) -> Tensor:
    return draws.normal(op, _source(state), shape, 0, 1, dtype, truncated)


def _normal(
    state: Variable, op: str, shape: TensorLike, mean: Any, stddev: Any, dtype: Any, truncated: bool
) -> Tensor:
    dtype = result_dtype(op, dtype, FLOAT)
    return draws.shifted(lambda: _standard_normal(state, op, shape, dtype, truncated), mean, stddev, dtype)


@_on_state("random.Generator.uniform", shape=lambda state, *given: shape_rules.uniform(*given))
def _uniform(state: Variable, op: str, shape: TensorLike, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    return draws.uniform(op, _source(state), shape, minval, maxval, dtype)


@_on_state("random.Generator.uniform_full_int", shape=lambda state, *given: shape_rules.full_integers(*given))
def _full_integers(state: Variable, op: str, shape: TensorLike, dtype: Any) -> Tensor:
    return draws.full_integers(op, _source(state), shape, dtype)


@_on_state(
    "random.Generator.binomial", shape=lambda state, *given: shape_rules.binomial(*given), no_gradient=True
)
def _binomial(state: Variable, op: str, shape: TensorLike, counts: Any, probs: Any, dtype: Any) -> Tensor:
    return draws.binomial(op, _source(state), shape, counts, probs, dtype)


class Generator(Trackable):
    """Gives TensorFlow's numbers for the same state, but for `binomial`. Make one with `from_seed`."""

    def __init__(self, copy_from: "Generator | None" = None, state: Any = None, alg: Any = None) -> None:
        if (copy_from is None) == (state is None) or (state is None) != (alg is None):
            raise ValueError("Generator takes either copy_from, or both state and alg.")
        if copy_from is not None:
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        self._alg, start = algorithm_number(alg), _checked_state(state)
        if not isinstance(state, Variable):
            with scopes.name_scope("random_generator"):
                state = Variable(start, trainable=False, name="StateVar")
        elif state.dtype is not start.dtype:
            raise ValueError(f"A Generator's state must be {start.dtype.name}, not {state.dtype.name}.")
        self._state_var: Variable = state
        self._mark_random()

    def _mark_random(self) -> None:
        self._state_var._cell.is_random, self._state_var._cell.merge = True, furthest

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return {"_state_var": self._state_var}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._mark_random()

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> "Generator":
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> "Generator":
        alg = Algorithm.PHILOX if alg is None else alg
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> "Generator":
        return cls.from_seed(secrets.randbits(192), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> "Generator":
        return cls(state=[counter, key], alg=alg)

    def reset(self, state: Any) -> None:
        self._state_var.assign(_checked_state(state))

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset([counter, key])

    @property
    def state(self) -> Variable:
        return self._state_var

    @property
    def algorithm(self) -> int:
        return self._alg

    @property
    def key(self) -> Tensor:
        return self._state_var[2 * _WIDTH]

    def skip(self, delta: TensorLike) -> Tensor:
        """Moves on as a draw of `delta` elements would. Returns the state before."""
        before = self._state_var.read_value()
        _skip(self._state_var, math.cast(delta, dtypes.int64))
        return before

    def normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        return _normal(self._state_var, "Generator.normal", shape, mean, stddev, dtype, truncated=False)

    def truncated_normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        op = "Generator.truncated_normal"
        return _normal(self._state_var, op, shape, mean, stddev, dtype, truncated=True)

    def uniform(
        self,
        shape: TensorLike,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        op, state = "Generator.uniform", self._state_var
        if draws.uniform_dtype(op, dtype).is_integer:
            return _uniform(state, op, shape, minval, maxval, dtype)
        return draws.stretched(lambda: _uniform(state, op, shape, 0, 1, dtype), minval, maxval, dtype)

    def uniform_full_int(
        self, shape: TensorLike, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        return _full_integers(self._state_var, "Generator.uniform_full_int", shape, dtype)

    def binomial(
        self,
        shape: TensorLike,
        counts: TensorLike,
        probs: TensorLike,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        return _binomial(self._state_var, "Generator.binomial", shape, counts, probs, dtype)

    def make_seeds(self, count: TensorLike = 1) -> Tensor:
        """Seeds for the stateless ops, as the columns of a `[2, count]` tensor."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return array.stack([keys, array.zeros_like(keys)])

    def split(self, count: int = 1) -> list["Generator"]:
        """`count` independent generators."""
        keys = self.uniform_full_int([static_int("Generator.split", "count", count)], dtypes.int64)
        return [Generator(state=[0, 0, key], alg=self._alg) for key in array.unstack(keys)]


_global: Generator | None = None


def get_global_generator() -> Generator:
    """The process's generator, which starts from entropy. `set_seed` does not affect it."""
    global _global
    with LOCK, outside_traces():
        if _global is None:
            _global = Generator.from_non_deterministic_state()
        return _global


def set_global_generator(generator: Generator) -> None:
    """Replaces it. Functions that are traced already keep the old one, so prefer its `reset_from_seed`."""
    global _global
    _global = generator
