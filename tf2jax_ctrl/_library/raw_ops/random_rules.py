"""The rules for random numbers. With a seed or a key they are TensorFlow's own."""

import functools
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import LOCK
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._library.raw_ops.table import direct, rule, rules
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.random import draws, generator, philox, shape_rules, state, stateless
from tf2jax_ctrl._ops.shape_rules import shape_from

_AUTO_SELECT = stateless.Algorithm.AUTO_SELECT.value


def _drawn(kind: str, source: draws.Source, dtype: Any, inputs: list[Tensor]) -> Tensor:
    if kind == "categorical":
        return draws.categorical(kind, source, inputs[0], inputs[1], dtype)
    if kind == "bits":
        return draws.full_integers(kind, source, inputs[0], dtype)
    if kind == "uniform":
        low, high = inputs[1:] or (0, 1)
        return draws.uniform(kind, source, inputs[0], low, high, dtype)
    return draws.normal(kind, source, inputs[0], 0, 1, dtype, truncated=kind == "truncated_normal")


def _drawn_spec(kind: str, dtype: Any, inputs: list[Tensor], *_: Any) -> TensorSpec:
    if kind == "categorical":
        return shape_rules.categorical(kind, inputs[0], inputs[1], dtype)
    return TensorSpec(shape_from(kind, inputs[0]), dtype)


def _stream_of(xp: Namespace, key: Array, counter: Array) -> Array:
    wide = xp.concatenate([counter[:2], key])
    return xp.stack([wide, wide >> np.uint64(32)], -1).astype(np.uint32).ravel()


def _key_and_counter(xp: Namespace, seed: Array) -> tuple[Array, Array]:
    words = philox.from_seed(xp, seed).astype(np.uint64)
    wide = words[::2] | words[1::2] << np.uint64(32)
    return wide[2:], wide[:2]


@operation("raw.keyed_draw", shape=_drawn_spec, no_gradient=True)
def keyed_draw(kind: str, dtype: Any, inputs: list[Tensor], key: Tensor, counter: Tensor) -> Tensor:
    sizes.require(key.shape == [1] and counter.ndim == 1 and len(counter) > 1, f"{kind}: bad key or counter.")
    return _drawn(kind, lambda size: apply(_stream_of, key, counter), dtype, inputs)


def _moved(xp: Namespace, position: Array, seeds: Array, step: Array) -> tuple[Array, Array]:
    return xp.concatenate([position, seeds]), xp.stack(
        philox.add([position[0], position[1]], step[0], step[1])
    )


def _seeded_stream(kind: Any, seeds: tuple[int, int], size: int) -> Tensor:
    words = np.array([seed % 2**64 for seed in reversed(seeds)], "<u8").view("<u4")
    with LOCK, setting(streams=None):  # on NumPy too, the position is the node's and not its caller's
        position = state._position((kind, seeds[0]), seeds[1])
        stream, moved = apply_many(_moved, position.read(), Tensor(words), state.step_for(size))
        position.write(moved)
    return stream


@operation("raw.seeded_draw", shape=_drawn_spec, effects=Effects.RANDOM, no_gradient=True)
def seeded_draw(kind: str, dtype: Any, inputs: list[Tensor], seeds: tuple[int, int], node: str) -> Tensor:
    """The graph's seed is in the op, so `set_seed` does not enter. Each node has its own position."""
    source = functools.partial(_seeded_stream, (kind, node), seeds) if any(seeds) else state.source(None)
    return _drawn(kind, source, dtype, inputs)


def _spec_of_keys(seed: Tensor) -> list[TensorSpec]:
    return [TensorSpec([size], dtypes.uint64) for size in (1, 2)]


@operation("raw.key_and_counter", shape=_spec_of_keys, tf="StatelessRandomGetKeyCounter", no_gradient=True)
def key_and_counter(seed: Tensor) -> list[Tensor]:
    return list(apply_many(_key_and_counter, shape_rules.require_seed("StatelessRandomGetKeyCounter", seed)))


def _require_philox(alg: Tensor) -> None:
    is_philox = math.equal(alg, stateless.Algorithm.PHILOX.value) | math.equal(alg, _AUTO_SELECT)
    sizes.require(is_philox, "Of the algorithms for random numbers, only Philox is provided.")


def _family(kind: str, stateful: str, by_seed: str, by_key: str) -> None:
    def keyed(
        shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, *bounds: Tensor, dtype: Any
    ) -> Tensor:
        _require_philox(alg)
        return keyed_draw(kind, dtype, [shape, *bounds], key, counter)

    def from_seed(shape: Tensor, seed: Tensor, *bounds: Tensor, dtype: Any) -> Tensor:
        return keyed_draw(kind, dtype, [shape, *bounds], *key_and_counter(seed))

    def seeded(*inputs: Tensor, seed: int, seed2: int, dtype: Any = None, node: str = "") -> Tensor:
        return seeded_draw(kind, dtype or inputs[1].dtype, list(inputs), (seed, seed2), node)

    for names, fn in ((stateful, seeded), (by_seed, from_seed), (by_key, keyed)):
        rule(*names.split())(fn)


# For each kind of draw, the ops that keep a state, that take a seed, and that take a key and a counter.
FAMILIES = {
    "uniform": (
        "RandomUniform RandomUniformInt",
        "StatelessRandomUniform StatelessRandomUniformInt",
        "StatelessRandomUniformV2 StatelessRandomUniformIntV2",
    ),
    "bits": ("", "StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2"),
    "normal": ("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2"),
    "truncated_normal": ("TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2"),
}
for _kind, _names in FAMILIES.items():
    _family(_kind, *_names)

direct(key_and_counter)
direct(stateless.stateless_categorical, output_dtype="dtype")
rules(StatelessRandomGetAlg=lambda: array.fill([], stateless.Algorithm.PHILOX.value))


@rule("Multinomial")
def _multinomial(*inputs: Tensor, seed: int, seed2: int, output_dtype: Any, node: str = "") -> Tensor:
    return seeded_draw("categorical", output_dtype, list(inputs), (seed, seed2), node)


@rule("RngReadAndSkip")
def _read_and_skip(variable: Variable, alg: Tensor, delta: Tensor) -> Tensor:
    _require_philox(alg)
    before = variable.read_value()
    generator._skip(variable, delta)
    return before
