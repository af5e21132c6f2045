"""How random numbers are written. With a seed they are the same in TensorFlow."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import OpDef
from tf2jax_ctrl._library.raw_ops.random_rules import FAMILIES, key_and_counter, keyed_draw, seeded_draw
from tf2jax_ctrl._library.saved_model.writing.array_rules import vector
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.random import draws, state, stateful, stateless

_AUTO_SELECT = stateless.Algorithm.AUTO_SELECT.value


def _op_for(kind: str, place: int, dtype: Any) -> str:
    return FAMILIES[kind][place].split()[-1 if dtype.is_integer else 0]


@writes("raw.keyed_draw")
def _keyed(kind: str, dtype: Any, inputs: list[Any], key: Any, counter: Any) -> Any:
    return raw(
        _op_for(kind, 2, dtype), vector(inputs[0]), key, counter, _AUTO_SELECT, *inputs[1:], dtype=dtype
    )


@writes("raw.seeded_draw")
def _seeded(kind: str, dtype: Any, inputs: list[Any], seeds: tuple[int, int], node: str) -> Any:
    attrs = {"seed": seeds[0], "seed2": seeds[1]}
    if kind == "categorical":
        return raw("Multinomial", *inputs, output_dtype=dtype, **attrs)
    return raw(
        _op_for(kind, 0, dtype),
        vector(inputs[0]),
        *inputs[1:],
        **attrs,
        **({} if dtype.is_integer else {"dtype": dtype}),
    )


def _seeds(seed: int | None) -> tuple[int, int]:
    """An op with no seed of its own draws afresh in each process, also after `set_seed`."""
    modulus, key = 2**31 - 1, state.global_key()[0]
    return (0, 0) if seed is None else (key, seed % modulus or (0 if key else modulus))


def _drawn(kind: str, draw: Any, shape: Any, first: Any, second: Any, dtype: Any) -> Any:
    """`draw` takes a kind and the inputs. The two numbers are the bounds, or the mean and the deviation."""
    if kind != "uniform":
        return draws.shifted(lambda: draw(kind, [vector(shape)]), first, second, dtype)
    if not dtype.is_integer:
        return draws.stretched(lambda: draw(kind, [vector(shape)]), first, second, dtype)
    if first is None:
        return draw("bits", [vector(shape)])
    return draw(kind, [vector(shape), *(convert_to_tensor(x, dtype) for x in (first, second))])


def _draw_of(definition: OpDef, seed: Any, dtype: Any) -> Any:
    if "stateless" in definition.name:
        return lambda kind, inputs: keyed_draw(kind, dtype, inputs, *key_and_counter(convert_to_tensor(seed)))
    return lambda kind, inputs: seeded_draw(kind, dtype, inputs, _seeds(seed), "")


@writes("random.uniform", "random.stateless_uniform")
def _uniform(
    definition: OpDef, shape: Any, seed: Any, minval: Any, maxval: Any, dtype: Any, alg: Any = None
) -> Any:
    dtype = dtypes.as_dtype(dtype)
    return _drawn("uniform", _draw_of(definition, seed, dtype), shape, minval, maxval, dtype)


@writes(*(f"random.{how}{kind}normal" for how in ("", "stateless_") for kind in ("", "truncated_")))
def _normal(
    definition: OpDef, shape: Any, seed: Any, mean: Any, stddev: Any, dtype: Any, alg: Any = None
) -> Any:
    kind, dtype = "truncated_normal" if "truncated" in definition.name else "normal", dtypes.as_dtype(dtype)
    return _drawn(kind, _draw_of(definition, seed, dtype), shape, mean, stddev, dtype)


def _from_generator(variable: Any, shape: Any, dtype: Any) -> Any:
    def draw(kind: str, inputs: list[Any]) -> Any:
        count = math.cast(math.reduce_prod(vector(shape)), dtypes.uint64)
        words = math.bitcast(
            raw("RngReadAndSkip", variable, stateless.Algorithm.PHILOX.value, count), dtypes.uint64
        )
        return _keyed(kind, dtype, inputs, words[2:3], words[:2])

    return draw


writers(
    "random.",
    categorical=lambda logits, num_samples, dtype, seed, result: _seeded(
        "categorical", result, [logits, num_samples], _seeds(seed), ""
    ),
    split=lambda seed, num, alg, result: stateless.stateless_uniform([num, 2], seed, None, None, result),
    fold_in=lambda seed, data, alg, result: array.stack(
        [stateless.stateless_uniform([], seed, None, None, result), data]
    ),
)
writers(
    "random.Generator.",
    normal=lambda state, op, shape, dtype, truncated, result: _from_generator(state, shape, result)(
        "truncated_normal" if truncated else "normal", [shape]
    ),
    uniform=lambda state, op, shape, minval, maxval, dtype, result: _drawn(
        "uniform", _from_generator(state, shape, result), shape, minval, maxval, result
    ),
    uniform_full_int=lambda state, op, shape, dtype, result: _from_generator(state, shape, result)(
        "bits", [shape]
    ),
)


@writes("random.Generator.skip")
def _skip(state: Any, delta: Any) -> None:
    raw("RngReadAndSkip", state, stateless.Algorithm.PHILOX.value, delta)


@writes("nn.dropout", "nn.experimental.stateless_dropout")
def _dropout(definition: OpDef, x: Any, rate: Any, noise_shape: Any, seed: Any, rng_alg: Any = None) -> Any:
    shape = array.shape(x)
    if isinstance(noise_shape, list | tuple):
        noise_shape = [shape[k] if size is None else size for k, size in enumerate(noise_shape)]
    draw: Any = stateful.uniform if definition.name == "nn.dropout" else stateless.stateless_uniform
    noise = draw(shape if noise_shape is None else noise_shape, seed=seed, dtype=x.dtype)
    rate = convert_to_tensor(rate, x.dtype)
    return array.where(noise >= rate, x / (1 - rate), array.zeros([], x.dtype))
